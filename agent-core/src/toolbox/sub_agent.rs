//! What passes between a run and the sub-agent of one of its calls.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use serde::ser::Error as _;
use serde::{Deserialize, Serialize, Serializer};
use tokio::sync::{mpsc, oneshot};

use super::approval::ApprovalRequest;
use crate::message::{CallId, ErrorCode};
use crate::tool::ToolError;
use crate::usage::Tally;

/// What a sub-agent needs to start, or to go on.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct SubAgentInput {
    #[serde(rename = "allowance")]
    pub share: BudgetShare,
    pub is_resumed: bool,
    /// Its journal so far.
    pub entries: Vec<Arc<str>>,
    /// The approvals and denials of its waiting calls.
    pub decisions: Vec<(CallId, Decision)>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub saver: Option<Saver>,
}

/// A sub-agent's share of what its parent has left.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct BudgetShare {
    pub tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    pub hard_cost_usd: Option<f64>,
    /// How many it may start in turn.
    pub sub_agents: u32,
    /// How deep those may nest.
    pub depth: u32,
}

impl BudgetShare {
    pub fn too_deep() -> ToolError {
        let text = "A sub-agent here would pass the limit on how deep they may nest. Do the work yourself.";
        ToolError::new(ErrorCode::SUB_AGENT_LIMIT, text)
    }

    pub fn too_many(limit: u32) -> ToolError {
        let text = format!(
            "Another sub-agent would pass the limit of {limit} for this task. Do the work yourself."
        );
        ToolError::new(ErrorCode::SUB_AGENT_LIMIT, text)
    }
}

/// A person's answer to an [`ApprovalRequest`].
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Decision {
    Approved {
        person: Option<String>,
    },
    Denied {
        reason: String,
        person: Option<String>,
    },
}

/// Takes a sub-agent's saves to whoever drives its parent.
#[derive(Debug)]
pub(crate) struct Saver(pub AssertUnwindSafe<mpsc::UnboundedSender<Box<Save>>>);

/// This always fails: the parent's run relies on each save, and would get none from another process.
impl Serialize for Saver {
    fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(S::Error::custom(
            "a call that `SubAgentSaves` records must be performed in the same process",
        ))
    }
}

/// One more entry of a sub-agent's journal.
#[derive(Debug)]
pub(crate) struct Save {
    pub call_id: CallId,
    pub position: usize,
    pub entry: Arc<str>,
    pub tally: Tally,
    /// The sub-agent waits for this, and stops if it is dropped.
    pub is_stored: oneshot::Sender<()>,
}

/// A call whose sub-agent waits for a person. Give it to [`Run::answered`](crate::run::Run::answered), which keeps the
/// sub-agent until the call is handed out again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PausedCall {
    pub(crate) call_id: CallId,
    /// Where `entries` go in the sub-agent's journal.
    pub(crate) position: usize,
    pub(crate) entries: Vec<Arc<str>>,
    pub(crate) tally: Tally,
    pub(crate) waiting: Vec<ApprovalRequest>,
}

impl PausedCall {
    /// The call's id.
    pub fn call_id(&self) -> &CallId {
        &self.call_id
    }

    /// The sub-agent's calls that wait.
    pub fn waiting(&self) -> &[ApprovalRequest] {
        &self.waiting
    }
}
