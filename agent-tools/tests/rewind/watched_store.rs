//! A store that shows all that it holds, and lets a test step in before any of its operations.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::{Arc, Mutex};

use agent_core::async_trait;
use agent_core::store::{BlobId, LogId, LogInfo, LogState, MemoryStore, Query, Store, StoreError};

type Interruption = Pin<Box<dyn Future<Output = Result<(), StoreError>> + Send>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    AppendToCatalog,
    AppendToTimeline,
    GetBlob,
    DeleteBlob,
}

pub struct WatchedStore {
    inner: Arc<dyn Store>,
    /// The blobs that it holds now.
    pub blobs: Mutex<BTreeMap<BlobId, Vec<u8>>>,
    entries: Mutex<String>,
    interruption: Mutex<Option<(Operation, usize, Interruption)>>,
}

impl WatchedStore {
    pub fn new(inner: impl Store + 'static) -> Self {
        Self {
            inner: Arc::new(inner),
            blobs: Mutex::default(),
            entries: Mutex::default(),
            interruption: Mutex::default(),
        }
    }

    pub fn in_memory() -> Self {
        Self::new(MemoryStore::new())
    }

    /// How often `text` occurs in its blobs and logs.
    pub fn count(&self, text: &str) -> usize {
        let blobs = self.blobs.lock().unwrap();
        let in_blob = |blob: &Vec<u8>| String::from_utf8_lossy(blob).matches(text).count();
        blobs.values().map(in_blob).sum::<usize>()
            + self.entries.lock().unwrap().matches(text).count()
    }

    pub fn bytes(&self) -> usize {
        let blobs = self.blobs.lock().unwrap();
        blobs.values().map(Vec::len).sum::<usize>() + self.entries.lock().unwrap().len()
    }

    /// Runs `work` once, before such an operation, when `skipped` others have passed. Its error fails the operation.
    pub fn before(
        &self,
        operation: Operation,
        skipped: usize,
        work: impl Future<Output = Result<(), StoreError>> + Send + 'static,
    ) {
        *self.interruption.lock().unwrap() = Some((operation, skipped, Box::pin(work)));
    }

    pub fn fail(&self, operation: Operation, skipped: usize) {
        self.before(operation, skipped, async {
            Err(std::io::Error::other("out of order").into())
        });
    }

    pub fn was_interrupted(&self) -> bool {
        self.interruption.lock().unwrap().is_none()
    }

    async fn step(&self, operation: Operation) -> Result<(), StoreError> {
        let is_due = |(awaited, skipped, _): &mut (Operation, usize, Interruption)| {
            let is_due = *awaited == operation && *skipped == 0;
            *skipped = skipped.saturating_sub(usize::from(*awaited == operation));
            is_due
        };
        let due = self.interruption.lock().unwrap().take_if(is_due);
        match due {
            Some((.., work)) => work.await,
            None => Ok(()),
        }
    }
}

#[async_trait]
impl Store for WatchedStore {
    async fn append(
        &self,
        log: &LogId,
        position: u64,
        state: LogState,
        entry: &str,
    ) -> Result<(), StoreError> {
        match log.name() {
            "checkpoints:contents" => self.step(Operation::AppendToCatalog).await?,
            _ => self.step(Operation::AppendToTimeline).await?,
        }
        self.inner.append(log, position, state, entry).await?;
        self.entries.lock().unwrap().push_str(entry);
        Ok(())
    }

    async fn load(&self, log: &LogId, from: u64) -> Result<Vec<String>, StoreError> {
        self.inner.load(log, from).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<LogInfo>, StoreError> {
        self.inner.list(query).await
    }

    async fn delete(&self, log: &LogId) -> Result<(), StoreError> {
        self.inner.delete(log).await
    }

    async fn put_blob(&self, tenant: &str, content: &[u8]) -> Result<BlobId, StoreError> {
        let id = self.inner.put_blob(tenant, content).await?;
        self.blobs
            .lock()
            .unwrap()
            .insert(id.clone(), content.into());
        Ok(id)
    }

    async fn get_blob(&self, tenant: &str, id: &BlobId) -> Result<Option<Vec<u8>>, StoreError> {
        self.step(Operation::GetBlob).await?;
        self.inner.get_blob(tenant, id).await
    }

    async fn delete_blob(&self, tenant: &str, id: &BlobId) -> Result<(), StoreError> {
        self.step(Operation::DeleteBlob).await?;
        self.blobs.lock().unwrap().remove(id);
        self.inner.delete_blob(tenant, id).await
    }
}
