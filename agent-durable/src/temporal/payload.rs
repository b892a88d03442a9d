//! All that Temporal's history holds of a run. Histories must replay, so a new field needs a default.

use std::time::Duration;

use agent_core::store::{LogId, LogState};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

/// The input of a workflow, and what it hands on when it continues as new.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    pub version: Version,
    pub log: LogId,
    pub settings: Settings,
    pub last: Report,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Settings {
    pub workspace: Option<Workspace>,
    pub heartbeat_timeout: Duration,
    pub max_history_events: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Workspace {
    pub queue: String,
    pub patience: Duration,
}

/// The input of a step.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Order {
    pub log: LogId,
    /// Stays when the workflow continues as new, and changes when the run is resumed.
    pub workflow: String,
    pub last: Report,
    pub is_cancelled: bool,
}

/// The result of a step.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Report {
    pub state: LogState,
    /// The log of updates has at least this many entries.
    pub updates: u64,
}

/// Of a plan, and of each entry in the logs beside a run's.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Version(u64);

impl Version {
    pub const LATEST: Self = Self(1);
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let version = u64::deserialize(deserializer)?;
        let latest = Self::LATEST.0;
        if (1..=latest).contains(&version) {
            return Ok(Self(version));
        }
        Err(D::Error::custom(format!(
            "it has format version {version}, and this release reads up to {latest}; open it with a newer release"
        )))
    }
}
