//! What a conversation stores.

use std::sync::Arc;

use agent_core::Status;
use agent_core::checkpoint::CheckpointId;
use agent_core::message::UserMessage;
use agent_core::run::Cost;
use agent_core::store::{BlobId, LogState};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Task, TaskId};
use crate::stored::version::ConversationVersion;

/// One entry of the log.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    /// It is not named `version`, so that a journal is not taken for a newer conversation.
    pub conversation: ConversationVersion,
    /// In the first record alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    pub change: Change,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Change {
    /// The conversation starts as a fork, with these [`InheritedRun`]s.
    Forked(Vec<BlobId>),
    /// A message waits. The position of this record names it.
    Sent(Pending),
    /// These messages no longer wait.
    Withdrawn(Vec<u64>),
    /// The journal has a new entry. The record also lists the pending messages that the entry `takes`, so a message is
    /// always either pending or in the history, and never both.
    Saved {
        #[serde(skip_serializing_if = "Option::is_none")]
        begins: Option<RunStart>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        takes: Vec<u64>,
        state: LogState,
        entry: Entry,
    },
    /// The files as they were before the latest task.
    Checkpoint(CheckpointId),
    /// The latest run has ended or is suspended.
    Stopped { status: Status, cost: Cost },
    /// The conversation goes back `to` an earlier point. An undo returns to `from`.
    Rewound { to: Point, from: Point },
    /// The latest rewind is taken back.
    Unrewound,
    /// The files are about to be restored. Writing this first stops a stale writer before it touches one.
    Restoring,
    /// The files have been restored.
    Restored,
}

/// One entry of a run's journal.
pub(super) type Entry = Arc<RawValue>;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Pending {
    pub is_steering: bool,
    pub message: UserMessage,
}

/// What the first record of a run says of it.
#[derive(Serialize, Deserialize)]
pub(super) struct RunStart {
    pub kind: RunKind,
    pub title: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum RunKind {
    Task,
    Compaction,
    /// It only holds what the host had remembered before the first task.
    Preamble,
}

/// A state of the messages, and of the files if they go with them.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Point {
    pub last: Option<TaskId>,
    pub files: Option<CheckpointId>,
}

/// One run of the conversation, with all that was stored of it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StoredRun {
    pub task: Task,
    pub kind: RunKind,
    /// The run whose last state its first entry builds on.
    pub parent: Option<TaskId>,
    pub checkpoint: Option<CheckpointId>,
    pub entries: Vec<Entry>,
}

/// A run as a blob, which any number of forks share, and which outlives the log that it came from.
#[derive(Serialize, Deserialize)]
pub(super) struct InheritedRun {
    pub conversation: ConversationVersion,
    #[serde(rename = "chapter")]
    pub run: StoredRun,
}
