//! Checkpoints of files, so that a rewind takes back what tools did as well as what was said.
//!
//! This crate touches no workspace. `agent-tools` implements [`Checkpoints`] for a jailed directory.

mod contract;
mod id;
mod restoration;

pub use contract::{CheckpointError, Checkpoints};
pub use id::CheckpointId;
pub use restoration::{Action, FileChange, LeftOut, Reason, Restoration};

/// The name of every log that holds checkpoints begins with this, and no conversation's name may.
///
/// To list a tenant's conversations, pass over these logs.
pub const LOG_PREFIX: &str = "checkpoints:";
