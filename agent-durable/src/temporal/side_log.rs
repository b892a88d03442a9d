//! A log beside a run's journal, to which several writers append.

use std::io;
use std::sync::Arc;

use agent_core::Store;
use agent_core::store::{LogId, LogState, StoreError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::io_error;
use super::payload::Version;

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
    pub fn new(store: Arc<dyn Store>, id: LogId) -> Self {
        Self { store, id }
    }

    pub async fn exists(&self) -> io::Result<bool> {
        Ok(!self.load(0).await?.is_empty())
    }

    pub async fn read<T: DeserializeOwned>(&self, from: u64) -> io::Result<Vec<T>> {
        let entries = self.load(from).await?;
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
        loop {
            match self.append_at(position, body).await? {
                Appended::Yes => return Ok(position + 1),
                Appended::No { length } => position = length,
            }
        }
    }

    /// Appends only if no other writer has taken `position`.
    pub async fn append_at(&self, position: u64, body: &impl Serialize) -> io::Result<Appended> {
        let version = Version::LATEST;
        let entry = serde_json::to_string(&Entry { version, body })?;
        // As ended, it is in no list of the runs that need a driver or a person.
        let state = LogState::Ended;
        match self.store.append(&self.id, position, state, &entry).await {
            Ok(()) => return Ok(Appended::Yes),
            Err(StoreError::Conflict) => {}
            Err(error) => return Err(io_error(error)),
        }
        let others = self.load(position).await?;
        if others.is_empty() {
            let cause = format!("{} has been deleted", self.id);
            return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        }
        let length = position + others.len() as u64;
        Ok(Appended::No { length })
    }

    pub async fn delete(&self) -> io::Result<()> {
        self.store.delete(&self.id).await.map_err(io_error)
    }

    async fn load(&self, from: u64) -> io::Result<Vec<String>> {
        self.store.load(&self.id, from).await.map_err(io_error)
    }
}

#[derive(PartialEq)]
pub(super) enum Appended {
    Yes,
    /// Other writers have made the log this long.
    No {
        length: u64,
    },
}
