//! The store as a step's journal sees it: an append succeeds, or never returns.
//!
//! If the append failed, the loop would close the run and audit its open calls as not run, though another attempt is about
//! to run them. So the loop is left waiting, and the step drops it.

use std::path::Path;
use std::sync::Arc;

use agent_core::store::{BlobId, LogId, LogInfo, LogState, Query, StoreError};
use agent_core::{Store, async_trait};
use tokio::sync::SetOnce;

use super::step_error::{PAUSE_IN_OUTAGE, StepError, is_outage};

pub(super) struct Fence {
    store: Arc<dyn Store>,
    refusal: SetOnce<StepError>,
}

impl Fence {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            refusal: SetOnce::new(),
        }
    }

    /// Waits until the store has refused an append.
    pub async fn refusal(&self) -> StepError {
        self.refusal.wait().await.clone()
    }
}

#[async_trait]
#[warn(
    clippy::missing_trait_methods,
    reason = "a method with a default must be forwarded too"
)]
impl Store for Fence {
    /// Waits out an outage, since only this worker has the reply or the result that is to be saved.
    async fn append(
        &self,
        log: &LogId,
        position: u64,
        state: LogState,
        entry: &str,
    ) -> Result<(), StoreError> {
        let refusal = loop {
            match self.store.append(log, position, state, entry).await {
                Ok(()) => return Ok(()),
                Err(StoreError::Conflict) => break StepError::Superseded,
                Err(StoreError::Io(error)) if is_outage(&error) => {
                    tracing::warn!(%log, %error, "a step waits for the store");
                    tokio::time::sleep(PAUSE_IN_OUTAGE).await;
                }
                Err(error) => break StepError::Unsaved(error.to_string()),
            }
        };
        // It is set only once, since this append never returns.
        let _ = self.refusal.set(refusal);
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

    fn folder(&self) -> Option<&Path> {
        self.store.folder()
    }
}
