//! Times as the wire writes them: UTC with three decimals.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serializer};
use serde_json::Value;

/// After the epoch as the wire writes it, and early enough that the end of its day can still be written.
pub(super) fn is_valid(time: SystemTime) -> bool {
    const YEAR_9999: Duration = Duration::from_secs(253_370_764_800);
    time.duration_since(SystemTime::UNIX_EPOCH)
        .is_ok_and(|age| age.as_millis() > 0 && age < YEAR_9999)
}

pub(super) fn format(time: SystemTime) -> String {
    format!(
        "{:.3}",
        Timestamp::try_from(time).unwrap_or(Timestamp::UNIX_EPOCH)
    )
}

pub(super) fn parse(text: &str) -> Option<SystemTime> {
    text.parse::<Timestamp>()
        .ok()?
        .try_into()
        .ok()
        .filter(|time| is_valid(*time))
}

pub(super) fn serialize<S: Serializer>(
    time: &SystemTime,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&format(*time))
}

/// A missing or invalid time is the time of receipt.
pub(super) fn or_now<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SystemTime, D::Error> {
    Ok(Value::deserialize(deserializer)?
        .as_str()
        .and_then(parse)
        .unwrap_or_else(SystemTime::now))
}
