//! All that Temporal's history holds of a run. Histories must replay, so a new field needs a default.

use std::time::Duration;

use agent_core::store::{LogId, LogState};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

/// What a workflow starts with, and hands on when it continues as new.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WorkflowInput {
    version: Version,
    pub log: LogId,
    pub settings: Settings,
    pub previous: StepOutput,
}

impl WorkflowInput {
    pub fn new(log: LogId, settings: Settings) -> Self {
        Self {
            version: Version::LATEST,
            log,
            settings,
            previous: StepOutput::NONE,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Settings {
    pub workspace_queue: Option<WorkspaceQueue>,
    pub heartbeat_timeout: Duration,
    pub max_history_events: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WorkspaceQueue {
    pub name: String,
    /// How long a step may wait in it.
    pub timeout: Duration,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StepInput {
    pub log: LogId,
    /// It stays the same when the workflow continues as new, and changes when the run is resumed.
    pub workflow: String,
    pub previous: StepOutput,
    pub is_cancelled: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct StepOutput {
    pub state: LogState,
    /// The log of updates has at least this many entries.
    pub updates: u64,
}

impl StepOutput {
    /// What comes before a workflow's first step.
    pub const NONE: Self = Self {
        state: LogState::Running,
        updates: 0,
    };
}

/// The format of a workflow's input, and of each entry in a run's inbox and updates.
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
