//! A store that lasts as long as the process.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;

use super::{BlobId, LogId, LogInfo, LogState, Query, Store, StoreError};

/// Keeps everything in memory. Clones share it.
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    logs: BTreeMap<LogId, Log>,
    blobs: HashMap<(String, BlobId), Vec<u8>>,
}

struct Log {
    state: LogState,
    entries: Vec<String>,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn append(
        &self,
        log: &LogId,
        position: u64,
        state: LogState,
        entry: &str,
    ) -> Result<(), StoreError> {
        let logs = &mut self.contents().logs;
        match logs.get_mut(log) {
            Some(found) if found.entries.len() as u64 == position => {
                found.entries.push(entry.to_owned());
                found.state = state;
            }
            None if position == 0 => {
                let entries = vec![entry.to_owned()];
                logs.insert(log.clone(), Log { state, entries });
            }
            _ => return Err(StoreError::Conflict),
        }
        Ok(())
    }

    async fn load(&self, log: &LogId, from: u64) -> Result<Vec<String>, StoreError> {
        let contents = self.contents();
        let from = usize::try_from(from).unwrap_or(usize::MAX);
        let entries = contents
            .logs
            .get(log)
            .and_then(|log| log.entries.get(from..));
        Ok(entries.unwrap_or_default().to_vec())
    }

    async fn list(&self, query: &Query) -> Result<Vec<LogInfo>, StoreError> {
        let contents = self.contents();
        let found = contents
            .logs
            .iter()
            .filter(|(id, log)| query.admits_id(id) && query.admits_state(log.state))
            .map(|(id, log)| LogInfo::new(id.clone(), log.state));
        Ok(found.take(query.limit).collect())
    }

    async fn delete(&self, log: &LogId) -> Result<(), StoreError> {
        self.contents().logs.remove(log);
        Ok(())
    }

    async fn put_blob(&self, tenant: &str, content: &[u8]) -> Result<BlobId, StoreError> {
        let id = BlobId::of(content);
        let key = (tenant.to_owned(), id.clone());
        self.contents()
            .blobs
            .entry(key)
            .or_insert_with(|| content.to_vec());
        Ok(id)
    }

    async fn get_blob(&self, tenant: &str, id: &BlobId) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self
            .contents()
            .blobs
            .get(&(tenant.to_owned(), id.clone()))
            .cloned())
    }

    async fn delete_blob(&self, tenant: &str, id: &BlobId) -> Result<(), StoreError> {
        self.contents()
            .blobs
            .remove(&(tenant.to_owned(), id.clone()));
        Ok(())
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}
