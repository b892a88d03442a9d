//! Why a coding agent could not be put together.

use std::path::PathBuf;

use agent_core::conversation::ConversationError;
use agent_core::toolbox::ToolboxError;
use agent_jail::fs::JailError;
use agent_jail::process::{ReachError, SandboxError};

use crate::command::CommandSetupError;

/// Why a [`CodingPreset`](super::CodingPreset) could not be opened or built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CodingError {
    /// The directory could not be opened.
    #[error(transparent)]
    Jail(#[from] JailError),
    /// The machine cannot confine commands, or only with a gap that was not accepted.
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    /// The shell could not be set up.
    #[error(transparent)]
    Shell(#[from] CommandSetupError),
    /// A tool could not join the toolbox.
    #[error(transparent)]
    Toolbox(#[from] ToolboxError),
    /// The store's folder is not known to be out of the agent's reach.
    #[error("the conversation cannot be kept in that store: {0}")]
    Store(ReachError),
    /// The workspace or a write grant lies in the store's folder.
    #[error(
        "the agent can write to {path:?}, which lies in the store's folder {store:?}; give the store a folder of its own"
    )]
    #[non_exhaustive]
    InsideStore {
        /// The workspace or the grant.
        path: PathBuf,
        /// The store's folder.
        store: PathBuf,
    },
    /// The agent could change an audit log of the toolbox.
    #[error("the audit log cannot be kept in {path:?}: {reason}")]
    #[non_exhaustive]
    AuditLog {
        /// The log's file.
        path: PathBuf,
        /// Where the agent can write.
        reason: ReachError,
    },
    /// The stored conversation could not be opened.
    #[error(transparent)]
    Conversation(#[from] ConversationError),
    /// [`without_tool`](super::CodingPreset::without_tool) named a tool that the preset does not have.
    #[error("the preset has no tool {name:?} to leave out; it has {}", known.join(", "))]
    #[non_exhaustive]
    UnknownTool {
        /// The name that was given.
        name: String,
        /// The preset's tools.
        known: Vec<String>,
    },
}
