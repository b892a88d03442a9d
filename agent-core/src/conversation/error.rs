//! Why a conversation did not do what was asked.

use std::io;

use agent_core::WrongScope;
use agent_core::checkpoint::CheckpointError;
use agent_core::hook::MessageRejection;
use agent_core::run::NotWaiting;
use agent_core::store::LogId;

use super::TaskId;

/// Why a [`Conversation`](super::Conversation) did not do what was asked. All that it had stored stands.
///
/// A task that ran and failed is no error: its [`Outcome`](agent_core::Outcome) says how it ended.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConversationError {
    /// A task is running.
    #[error("a task is running; steer it, queue the message, interrupt it or wait for its end")]
    Busy,
    /// Another [`open`](super::Conversation::open) of the same log has written to it since.
    #[error("another writer has changed or deleted this conversation; open it again")]
    OtherWriter,
    /// The store failed, or holds what this release cannot read.
    #[error("the conversation could not be stored or read: {0}")]
    Store(io::Error),
    /// The agent's toolbox serves another tenant or workspace.
    #[error(transparent)]
    WrongScope(#[from] WrongScope),
    /// A hook kept the message out.
    #[error(transparent)]
    Rejected(#[from] MessageRejection),
    /// The interrupt came while hooks had the message, so it was not sent.
    #[error("the message was not sent, as an interrupt came while a hook had it")]
    Interrupted,
    /// A message or a value is empty or over a limit, or a name is [reserved](agent_core::checkpoint::LOG_PREFIX).
    #[error("{0}")]
    Invalid(String),
    /// There is nothing to resume, compact or take back.
    #[error("there is {0}")]
    NothingToDo(&'static str),
    /// No such call waits for approval.
    #[error(transparent)]
    NotWaiting(#[from] NotWaiting),
    /// The task is not one of this conversation's, or was rewound.
    #[error("the conversation has no task {0}; `Conversation::tasks` lists those that it has")]
    UnknownTask(TaskId),
    /// The task to fork at has not ended, and its calls must not run twice.
    #[error("task {0} has not ended; resume it, or fork at an earlier one")]
    Unfinished(TaskId),
    /// The name for a fork is taken.
    #[error("{0} exists already; give the fork another name")]
    Exists(LogId),
    /// Files cannot be restored: the task ran without checkpoints, they were pruned, or the conversation now has none.
    #[error(
        "the files' checkpoint is pruned, was never made, or needs `with_checkpoints`; `rewind_messages` takes back \
         the messages alone"
    )]
    NoCheckpoint,
    /// Files could not be saved or restored.
    #[error(transparent)]
    Checkpoint(CheckpointError),
}

impl From<CheckpointError> for ConversationError {
    fn from(error: CheckpointError) -> Self {
        match error {
            CheckpointError::Unknown(_) => Self::NoCheckpoint,
            other => Self::Checkpoint(other),
        }
    }
}

pub(super) type Result<T, E = ConversationError> = std::result::Result<T, E>;
