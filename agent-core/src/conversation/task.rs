//! A task as a host sees it.

use std::fmt;

use agent_core::Status;
use agent_core::run::Cost;
use serde::{Deserialize, Serialize};

/// Names a task within its conversation, and in the forks that have it. A rewind does not free one for reuse.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskId(pub(super) u64);

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One message of the user's, and the work that it led to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Task {
    /// Its name.
    pub id: TaskId,
    /// The first 200 characters of the message. [`Conversation::transcript`](super::Conversation::transcript) has it
    /// whole.
    pub title: String,
    /// How it last stopped, or `None` if it is running, was killed, or has had its approvals and can go on.
    pub status: Option<Status>,
    /// What it had cost when it last stopped.
    pub cost: Cost,
}
