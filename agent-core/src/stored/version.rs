//! The version of each stored format.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

/// Declares the number that opens a format's records. Its default is the latest, and any from 1 to that is read.
macro_rules! versions {
    ($($version:ident: $format:literal, $latest:literal;)*) => {$(
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
        pub(crate) struct $version(pub(crate) u64);

        impl Default for $version {
            fn default() -> Self {
                Self($latest)
            }
        }

        impl<'de> Deserialize<'de> for $version {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                known(deserializer, $format, $latest).map(Self)
            }
        }
    )*};
}

versions! {
    CallVersion: "call", 1;
    ChainVersion: "chained audit log", 1;
    ConversationVersion: "conversation", 1;
    EntryVersion: "journal entry", 2;
    JournalVersion: "journal", 2;
    RecordingVersion: "recording", 2;
    RunVersion: "stored run", 2;
}

fn known<'de, D: Deserializer<'de>>(
    deserializer: D,
    format: &str,
    latest: u64,
) -> Result<u64, D::Error> {
    let version = u64::deserialize(deserializer)?;
    if (1..=latest).contains(&version) {
        return Ok(version);
    }
    Err(D::Error::custom(format!(
        "this {format} has format version {version}, and this release reads up to {latest}; open it with a newer \
         release"
    )))
}
