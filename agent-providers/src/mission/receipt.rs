//! The stored record of a mission.

use std::time::SystemTime;

use agent_core::capability::ChangeKind;
use agent_core::provider::Usage;
use agent_jail::process::{Report, SandboxSpec};
use serde::{Deserialize, Serialize};

use super::Manifest;

/// What one mission was, how it was confined, and what came of it. It holds no prompt and no file's content.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Receipt {
    schema_version: u64,
    /// Its name in the store. Ids sort by their time of starting.
    pub id: String,
    /// When it started, in RFC 3339.
    pub started_at: String,
    /// How long it took.
    pub duration_ms: u64,
    /// The kind of work.
    pub capability: String,
    /// The provider's id.
    pub provider: String,
    /// The [hash](Manifest::sha256) of the provider's manifest.
    pub manifest_sha256: String,
    /// The root of the workspace.
    pub workspace: String,
    /// How it ended.
    pub status: MissionStatus,
    /// Why, unless it is done. It is redacted, and may quote a failing program.
    pub reason: Option<String>,
    /// Each sandbox that was built, with the guarantees that it really enforced.
    pub sandboxes: Vec<Confined>,
    /// The tokens that the provider reported.
    pub usage: Usage,
    /// The cost in US dollars, if the provider reported one.
    pub cost_usd: Option<f64>,
    /// The files that the provider changed, as it left them.
    pub artifacts: Vec<Artifact>,
    /// The SHA-256 of the answer, if there was one.
    pub answer_sha256: Option<String>,
    /// The SHA-256 of the diff, if there was one.
    pub diff_sha256: Option<String>,
}

impl Receipt {
    pub(super) fn begin(
        capability: &str,
        manifest: &Manifest,
        workspace: &std::path::Path,
    ) -> Self {
        let now = jiff::Timestamp::try_from(SystemTime::now()).unwrap_or_default();
        let started_at = format!("{now:.6}");
        Self {
            schema_version: 1,
            id: format!(
                "{}-{:08x}",
                started_at.replace(['-', ':', '.'], ""),
                uuid::Uuid::new_v4().as_fields().0
            ),
            started_at,
            duration_ms: 0,
            capability: capability.into(),
            provider: manifest.id().into(),
            manifest_sha256: manifest.sha256(),
            workspace: workspace.to_string_lossy().into(),
            status: MissionStatus::Unfinished,
            reason: None,
            sandboxes: Vec::new(),
            usage: Usage::default(),
            cost_usd: None,
            artifacts: Vec::new(),
            answer_sha256: None,
            diff_sha256: None,
        }
    }
}

/// How a mission ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MissionStatus {
    /// The provider finished, and the capability's check passed.
    Done,
    /// It never began: the task cannot succeed, or the provider declined it.
    Refused,
    /// The provider asked for more than its manifest declares.
    Overreached,
    /// The provider did not finish.
    Failed,
    /// The provider finished, and the check did not pass.
    Rejected,
    /// It ran out of time.
    TimedOut,
    /// The host cancelled it.
    Cancelled,
    /// It is still running, or its host dropped it or died.
    Unfinished,
}

impl MissionStatus {
    /// Whether the work was done and checked.
    pub fn is_done(self) -> bool {
        self == Self::Done
    }
}

/// One sandbox of a mission.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Confined {
    /// Whose programs ran in it.
    pub purpose: Purpose,
    /// What was asked of it.
    pub spec: SandboxSpec,
    /// What it enforced on that machine, and what it did not.
    pub report: Report,
}

/// Whose programs ran in a sandbox.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Purpose {
    /// The provider's.
    Work,
    /// Those of the capability's check.
    Check,
}

/// One file that a mission changed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Artifact {
    /// Its path from the workspace.
    pub path: String,
    /// What happened to it.
    pub change: ChangeKind,
    /// The SHA-256 of its content in hex, if it is a regular file that could be read.
    pub sha256: Option<String>,
}
