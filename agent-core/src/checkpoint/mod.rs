//! Checkpoints of files, so that a rewind takes back what tools did as well as what was said.
//!
//! This crate touches no workspace. `agent-tools` implements [`Checkpoints`] for a jailed directory.

mod contract;
mod id;
mod restoration;

pub use contract::{CheckpointError, Checkpoints};
pub use id::CheckpointId;
pub use restoration::{Action, FileChange, LeftOut, Reason, Restoration};

/// How the names of the logs begin that hold checkpoints. No conversation may have such a name, so a host that lists a
/// tenant's conversations passes over these.
pub const LOG_PREFIX: &str = "checkpoints:";
