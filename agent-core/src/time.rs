//! Times as events and audit records write them: UTC with three decimals.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serializer};
use serde_json::Value;

/// After the epoch as the wire writes it, and early enough that the end of its day can still be written.
pub(crate) fn is_valid(time: SystemTime) -> bool {
    const YEAR_9999: Duration = Duration::from_secs(253_370_764_800);
    time.duration_since(SystemTime::UNIX_EPOCH)
        .is_ok_and(|age| age.as_millis() > 0 && age < YEAR_9999)
}

pub(crate) fn format(time: SystemTime) -> String {
    format!(
        "{:.3}",
        Timestamp::try_from(time).unwrap_or(Timestamp::UNIX_EPOCH)
    )
}

pub(crate) fn parse(text: &str) -> Option<SystemTime> {
    text.parse::<Timestamp>()
        .ok()?
        .try_into()
        .ok()
        .filter(|time| is_valid(*time))
}

pub(crate) fn serialize<S: Serializer>(
    time: &SystemTime,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&format(*time))
}

/// A missing or invalid time is the time of receipt.
pub(crate) fn or_now<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SystemTime, D::Error> {
    Ok(Value::deserialize(deserializer)?
        .as_str()
        .and_then(parse)
        .unwrap_or_else(SystemTime::now))
}

/// The time, with no more to it than is written.
pub(crate) fn now_to_the_millisecond() -> SystemTime {
    let age = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    SystemTime::UNIX_EPOCH + Duration::new(age.as_secs(), age.subsec_millis() * 1_000_000)
}

/// For a field that may have no time, but no invalid one.
pub(crate) mod optional {
    use std::time::SystemTime;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(crate) fn serialize<S: Serializer>(
        time: &Option<SystemTime>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        time.map(super::format).serialize(serializer)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<SystemTime>, D::Error> {
        let parse = |text: String| {
            super::parse(&text).ok_or_else(|| D::Error::custom("not an RFC 3339 time"))
        };
        Option::deserialize(deserializer)?.map(parse).transpose()
    }
}
