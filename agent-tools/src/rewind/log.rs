//! A log in a store, as records of one type.

use std::io;
use std::marker::PhantomData;
use std::sync::Arc;

use agent_core::store::{LogId, LogState, Store, StoreError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// Of both logs and of the packs that they name.
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Entry<R> {
    version: u64,
    records: R,
}

pub(super) struct Log<T> {
    pub store: Arc<dyn Store>,
    pub id: LogId,
    /// How many entries have been read or written.
    pub length: u64,
    records: PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned + Sync> Log<T> {
    pub fn new(store: Arc<dyn Store>, id: LogId) -> Self {
        Self {
            store,
            id,
            length: 0,
            records: PhantomData,
        }
    }

    /// The records that have not been read or written yet.
    pub async fn read_new(&mut self) -> Result<Vec<T>, StoreError> {
        let entries = self.store.load(&self.id, self.length).await?;
        let mut records = Vec::new();
        for entry in &entries {
            records.append(&mut parse(entry).map_err(|cause| self.unusable(&cause))?);
        }
        self.length += entries.len() as u64;
        Ok(records)
    }

    /// Adds all of `records` or none.
    pub async fn append(&mut self, records: &[T]) -> Result<(), StoreError> {
        let entry = Entry {
            version: VERSION,
            records,
        };
        let entry = serde_json::to_string(&entry).map_err(io::Error::from)?;
        // Nothing here waits for a driver or a person.
        let state = LogState::Ended;
        self.store
            .append(&self.id, self.length, state, &entry)
            .await?;
        self.length += 1;
        Ok(())
    }

    fn unusable(&self, cause: &str) -> io::Error {
        io::Error::new(io::ErrorKind::InvalidData, format!("{} {cause}", self.id))
    }
}

fn parse<T: DeserializeOwned>(entry: &str) -> Result<Vec<T>, String> {
    let damaged =
        |cause| format!("is no record of checkpoints ({cause}); restore it from a backup");
    let Entry { version, records } =
        serde_json::from_str::<Entry<Option<&RawValue>>>(entry).map_err(damaged)?;
    if version != VERSION {
        return Err(format!(
            "holds checkpoints of format version {version}, and this release reads up to {VERSION}; open it with a \
             newer release"
        ));
    }
    serde_json::from_str(records.map_or("null", RawValue::get)).map_err(damaged)
}
