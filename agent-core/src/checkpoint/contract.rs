//! The trait that keeps a conversation's files.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;

use super::{CheckpointId, Restoration};
use crate::store::{LogId, StoreError};

/// The history of one conversation's files: what they were at each checkpoint, and who has changed them since.
///
/// It learns what is the agent's work from [`Toolbox::with_checkpoints`](crate::Toolbox::with_checkpoints). Save,
/// preview and restore only while no call runs.
#[async_trait]
pub trait Checkpoints: Send + Sync {
    /// Records the files as they are. The id outlives the process, and is the last one again if nothing has happened.
    async fn save(&self) -> Result<CheckpointId, CheckpointError>;

    /// What [`restore`](Self::restore) would do now. It changes no file.
    async fn preview(&self, to: CheckpointId) -> Result<Restoration, CheckpointError>;

    /// Saves the files, and then takes back what the agent has changed since `to`.
    ///
    /// A restore counts as the agent's work, so restoring an earlier checkpoint takes it back. One that was cut short
    /// is finished by calling this again.
    async fn restore(&self, to: CheckpointId) -> Result<Restoration, CheckpointError>;

    /// Gives up the checkpoints that are older than `before`, and the content that nothing else needs.
    async fn prune(&self, before: CheckpointId) -> Result<(), CheckpointError>;

    /// Copies this history for a new `conversation`. The ids so far hold in both, and each is pruned by itself.
    async fn fork(&self, conversation: &LogId) -> Result<Arc<dyn Checkpoints>, CheckpointError>;

    /// A call that may change files is about to run.
    async fn call_starts(&self) {}

    /// That call has ended. This is not called if its run is dropped.
    async fn call_ended(&self) {}
}

/// Why [`Checkpoints`] did not do what was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CheckpointError {
    /// There is no such checkpoint. Nothing was changed.
    #[error("{0} has been pruned, or is another conversation's; choose a later one")]
    Unknown(CheckpointId),
    /// The store failed, or another writer has the same conversation open.
    #[error("the checkpoints' store: {0}")]
    Store(#[from] StoreError),
    /// The workspace cannot be read or is over a limit, or what was stored cannot be used.
    #[error(transparent)]
    Io(#[from] io::Error),
}
