//! The store as a step's journal sees it: an append succeeds, or never returns.
//!
//! A loop whose journal fails closes its run, and so audits the open calls as not run. Here another attempt is about to
//! run them. So a step that has lost its log is held where it stands, and dropped.

use std::sync::Arc;
use std::time::Duration;

use agent_core::store::{BlobId, LogId, LogInfo, LogState, Query, StoreError};
use agent_core::{Store, async_trait};
use tokio::sync::SetOnce;

use super::fault::{Fault, is_outage};

pub(super) const PAUSE_IN_OUTAGE: Duration = Duration::from_secs(1);

pub(super) struct Fence {
    store: Arc<dyn Store>,
    fault: SetOnce<Fault>,
}

impl Fence {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            fault: SetOnce::new(),
        }
    }

    /// Waits until an append is held.
    pub async fn fault(&self) -> Fault {
        self.fault.wait().await.clone()
    }
}

#[async_trait]
impl Store for Fence {
    /// Waits out an outage, since only this worker has the reply or the result that is to be saved.
    async fn append(
        &self,
        log: &LogId,
        position: u64,
        state: LogState,
        entry: &str,
    ) -> Result<(), StoreError> {
        let fault = loop {
            match self.store.append(log, position, state, entry).await {
                Ok(()) => return Ok(()),
                Err(StoreError::Conflict) => break Fault::Superseded,
                Err(StoreError::Io(error)) if is_outage(&error) => {
                    tracing::warn!(%log, %error, "a step waits for the store");
                    tokio::time::sleep(PAUSE_IN_OUTAGE).await;
                }
                Err(error) => break Fault::Unsaved(error.to_string()),
            }
        };
        // No append follows one that is held.
        let _ = self.fault.set(fault);
        std::future::pending().await
    }

    async fn load(&self, log: &LogId, from: u64) -> Result<Vec<String>, StoreError> {
        self.store.load(log, from).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<LogInfo>, StoreError> {
        self.store.list(query).await
    }

    async fn delete(&self, log: &LogId) -> Result<(), StoreError> {
        self.store.delete(log).await
    }

    async fn put_blob(&self, tenant: &str, content: &[u8]) -> Result<BlobId, StoreError> {
        self.store.put_blob(tenant, content).await
    }

    async fn get_blob(&self, tenant: &str, id: &BlobId) -> Result<Option<Vec<u8>>, StoreError> {
        self.store.get_blob(tenant, id).await
    }

    async fn delete_blob(&self, tenant: &str, id: &BlobId) -> Result<(), StoreError> {
        self.store.delete_blob(tenant, id).await
    }
}
