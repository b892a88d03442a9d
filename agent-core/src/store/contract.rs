//! The trait that every store implements.

use std::io;
use std::path::Path;

use async_trait::async_trait;

use super::{BlobId, LogId, LogInfo, LogState, Query};

/// Keeps append-only logs and blobs, each under a tenant.
///
/// An entry is one line of JSON with a version of its own. A store gives it back byte for byte, and need not
/// read it. A method that changes anything returns only once the change would outlive a crash.
#[async_trait]
pub trait Store: Send + Sync {
    /// Adds `entry` to a log that holds exactly `position` entries, and sets the log's state, in one step.
    ///
    /// Position 0 creates the log. At any other length this fails with [`StoreError::Conflict`], even if the entry
    /// there is the same: of two writers that are about to make one call, only one may go on.
    async fn append(
        &self,
        log: &LogId,
        position: u64,
        state: LogState,
        entry: &str,
    ) -> Result<(), StoreError>;

    /// The entries from position `from` on. A log that does not exist has none.
    async fn load(&self, log: &LogId, from: u64) -> Result<Vec<String>, StoreError>;

    /// The first logs that `query` admits, in the order of their ids.
    async fn list(&self, query: &Query) -> Result<Vec<LogInfo>, StoreError>;

    /// Removes a log, if it exists. Blobs stay, as logs may share them.
    async fn delete(&self, log: &LogId) -> Result<(), StoreError>;

    /// Keeps `content` under [`BlobId::of`] it. Putting it again changes nothing.
    async fn put_blob(&self, tenant: &str, content: &[u8]) -> Result<BlobId, StoreError>;

    /// The content, if this tenant has put it.
    async fn get_blob(&self, tenant: &str, id: &BlobId) -> Result<Option<Vec<u8>>, StoreError>;

    /// Removes a blob, if it exists.
    async fn delete_blob(&self, tenant: &str, id: &BlobId) -> Result<(), StoreError>;

    /// The canonical path of the folder that holds its files, if it has one. Checkpoints of a workspace leave it out.
    fn folder(&self) -> Option<&Path> {
        None
    }
}

/// Why a [`Store`] did not do what was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The log is not of the length that the writer expected. Nothing was changed.
    #[error("another writer has changed or deleted the log; load it again")]
    Conflict,
    /// The store failed, or refuses what it holds. A change may or may not have been made.
    #[error(transparent)]
    Io(#[from] io::Error),
}
