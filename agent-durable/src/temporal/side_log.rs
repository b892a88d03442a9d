//! The two logs that lie beside a run's journal.

use std::io;
use std::sync::Arc;

use agent_core::Store;
use agent_core::store::{BlobId, LogId, LogState, StoreError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::io_error;
use super::payload::Version;

#[derive(Clone)]
pub(super) struct SideLog {
    store: Arc<dyn Store>,
    id: LogId,
}

#[derive(Serialize, Deserialize)]
struct Entry<T> {
    version: Version,
    body: T,
}

impl SideLog {
    /// What hosts have sent to the run.
    pub fn inbox(store: &Arc<dyn Store>, run: &LogId) -> Self {
        Self::beside(store, run, "inbox")
    }

    /// What the run has reported.
    pub fn updates(store: &Arc<dyn Store>, run: &LogId) -> Self {
        Self::beside(store, run, "updates")
    }

    /// The run's name may be as long as a name can be, so this has its hash.
    fn beside(store: &Arc<dyn Store>, run: &LogId, kind: &str) -> Self {
        let hash = BlobId::of(run.name().as_bytes());
        Self {
            store: store.clone(),
            id: LogId::new(
                run.tenant(),
                format!("temporal-{kind}-{:.32}", hash.as_str()),
            ),
        }
    }

    pub async fn read<T: DeserializeOwned>(&self, from: u64) -> io::Result<Vec<T>> {
        let entries = self.store.load(&self.id, from).await.map_err(io_error)?;
        let parse = |(position, entry): (u64, &String)| match serde_json::from_str(entry) {
            Ok(Entry { body, .. }) => Ok(body),
            Err(error) => Err(io::Error::new(
                io::ErrorKind::InvalidData,
                format!("{}: entry {position}: {error}", self.id),
            )),
        };
        (from..).zip(&entries).map(parse).collect()
    }

    /// Appends after whatever others have added from `position` on, and returns the log's length.
    pub async fn append(&self, mut position: u64, body: &impl Serialize) -> io::Result<u64> {
        let version = Version::LATEST;
        let entry = serde_json::to_string(&Entry { version, body })?;
        loop {
            // As ended, it is in no list of the runs that need a driver or a person.
            let appended = self
                .store
                .append(&self.id, position, LogState::Ended, &entry);
            match appended.await {
                Ok(()) => return Ok(position + 1),
                Err(StoreError::Conflict) => {}
                Err(error) => return Err(io_error(error)),
            }
            let others = self
                .store
                .load(&self.id, position)
                .await
                .map_err(io_error)?;
            if others.is_empty() {
                let cause = format!("{} has been deleted", self.id);
                return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
            }
            position += others.len() as u64;
        }
    }

    pub async fn delete(&self) -> io::Result<()> {
        self.store.delete(&self.id).await.map_err(io_error)
    }
}
