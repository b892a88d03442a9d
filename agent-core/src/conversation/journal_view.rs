//! The conversation as a journal sees it: one log, with the entries of each run that is not rewound.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agent_core::async_trait;
use agent_core::store::{BlobId, LogId, LogInfo, LogState, Query, Store, StoreError};
use serde_json::value::RawValue;

use super::ConversationError;
use super::log::Log;
use super::record::{Change, Entry};

pub(super) struct JournalView {
    log: Arc<Log>,
    /// What [`Store::load`] gives.
    entries: Mutex<Vec<Entry>>,
}

impl JournalView {
    pub fn new(log: Arc<Log>, entries: Vec<Entry>) -> Self {
        let entries = Mutex::new(entries);
        Self { log, entries }
    }

    /// Takes `latest` as its entries, if they begin with those that it has. Returns whether they do.
    pub fn extend_to(&self, latest: Vec<Entry>) -> bool {
        let mut entries = self.entries();
        // The runs form a tree, so only one path leads to an entry.
        let continues = entries.last().is_none_or(|last| {
            let same_place = latest.get(entries.len() - 1);
            same_place.is_some_and(|entry| Arc::ptr_eq(entry, last))
        });
        if continues {
            *entries = latest;
        }
        continues
    }

    fn entries(&self) -> MutexGuard<'_, Vec<Entry>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Store for JournalView {
    /// The log has other records too, so it keeps its own count of positions.
    async fn append(
        &self,
        _: &LogId,
        _: u64,
        state: LogState,
        entry: &str,
    ) -> Result<(), StoreError> {
        let entry = RawValue::from_string(entry.to_owned()).map_err(io::Error::from)?;
        let writer = self.log.writer().await.map_err(store_error)?;
        let change = {
            let mut staged = self.log.state();
            Change::Saved {
                begins: staged.begins.take(),
                takes: std::mem::take(&mut staged.takes),
                state,
                entry: entry.into(),
            }
        };
        writer.append(change).await.map_err(store_error)
    }

    async fn load(&self, _: &LogId, from: u64) -> Result<Vec<String>, StoreError> {
        let entries = self.entries();
        let wanted = entries.iter().skip(from as usize);
        Ok(wanted.map(|entry| entry.get().to_owned()).collect())
    }

    async fn list(&self, query: &Query) -> Result<Vec<LogInfo>, StoreError> {
        self.log.store.list(query).await
    }

    async fn delete(&self, log: &LogId) -> Result<(), StoreError> {
        self.log.store.delete(log).await
    }

    async fn put_blob(&self, tenant: &str, content: &[u8]) -> Result<BlobId, StoreError> {
        self.log.store.put_blob(tenant, content).await
    }

    async fn get_blob(&self, tenant: &str, id: &BlobId) -> Result<Option<Vec<u8>>, StoreError> {
        self.log.store.get_blob(tenant, id).await
    }

    async fn delete_blob(&self, tenant: &str, id: &BlobId) -> Result<(), StoreError> {
        self.log.store.delete_blob(tenant, id).await
    }
}

fn store_error(error: ConversationError) -> StoreError {
    match error {
        ConversationError::Store(error) => StoreError::Io(error),
        _ => StoreError::Conflict,
    }
}
