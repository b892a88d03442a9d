//! Where a tenant's file contents lie: once each, many to a blob, since a store syncs every blob.
//!
//! One log lists those packs for all conversations, and its appends put their saves and prunes in order. A save
//! claims the packs that it relies on before it writes its step, so a prune either sees the claim or fails to append.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use agent_core::checkpoint::LOG_PREFIX;
use agent_core::store::{BlobId, LogId, Store, StoreError};
use serde::{Deserialize, Serialize};

use super::log::Log;

const HEADER_BYTES: usize = 32;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Record {
    Added(Pack),
    Removed(BlobId),
    /// The blobs of these removed packs are gone.
    Deleted(BTreeSet<BlobId>),
    Claimed(Claim),
}

/// A blob that holds a header, and then these contents of these sizes.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Pack {
    pub id: BlobId,
    contents: Vec<(BlobId, usize)>,
}

/// Protects these packs from pruning until the log of `timeline` has this many entries, and so names their contents.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Claim {
    pub timeline: String,
    pub entries: u64,
    pub packs: BTreeSet<BlobId>,
}

impl Claim {
    pub fn new(timeline: &str, entries: u64) -> Self {
        Self {
            timeline: timeline.to_owned(),
            entries,
            packs: BTreeSet::new(),
        }
    }
}

pub(super) struct Catalog {
    log: Log<Record>,
    packs: BTreeMap<Arc<BlobId>, Vec<BlobId>>,
    places: HashMap<BlobId, (Arc<BlobId>, Range<usize>)>,
    /// The latest of each timeline.
    pub claims: BTreeMap<String, Claim>,
    /// Packs that were given up, whose blobs a kill may have left.
    pub removed: BTreeSet<BlobId>,
    /// The pack that was read last.
    cached: Option<(Arc<BlobId>, Vec<u8>)>,
}

/// What became of an attempt to append.
pub(super) enum Appended {
    Done,
    /// Others came first. The catalog has caught up with them, and they named these packs.
    Overtaken(BTreeSet<BlobId>),
}

impl Catalog {
    pub async fn load(store: Arc<dyn Store>, tenant: &str) -> Result<Self, StoreError> {
        let mut catalog = Self {
            log: Log::new(store, LogId::new(tenant, format!("{LOG_PREFIX}contents"))),
            packs: BTreeMap::new(),
            places: HashMap::new(),
            claims: BTreeMap::new(),
            removed: BTreeSet::new(),
            cached: None,
        };
        catalog.catch_up().await?;
        Ok(catalog)
    }

    pub fn store(&self) -> &Arc<dyn Store> {
        &self.log.store
    }

    pub fn tenant(&self) -> &str {
        self.log.id.tenant()
    }

    pub fn packs(&self) -> impl Iterator<Item = (&BlobId, &[BlobId])> {
        self.packs
            .iter()
            .map(|(id, contents)| (&**id, &contents[..]))
    }

    pub fn has_pack(&self, id: &BlobId) -> bool {
        self.packs.contains_key(id)
    }

    pub fn pack_of(&self, content: &BlobId) -> Option<&BlobId> {
        self.places.get(content).map(|(pack, _)| &**pack)
    }

    /// `None` if the store has lost it. Read the contents of one pack in a row.
    pub async fn read(&mut self, content: &BlobId) -> Result<Option<Vec<u8>>, StoreError> {
        loop {
            if let Some(bytes) = self.read_in_place(content).await? {
                return Ok(Some(bytes));
            }
            // Another conversation's prune may have moved it.
            if self.catch_up().await?.is_none() {
                return Ok(None);
            }
        }
    }

    pub fn drop_cache(&mut self) {
        self.cached = None;
    }

    /// Puts `contents` into a new blob, which counts once it is [added](Record::Added).
    pub async fn put(
        &self,
        contents: &BTreeMap<BlobId, Vec<u8>>,
    ) -> Result<Option<Pack>, StoreError> {
        if contents.is_empty() {
            return Ok(None);
        }
        // No two packs are equal, so deleting one never takes a blob that somebody else has put.
        let nonce = RandomState::new().hash_one(());
        let mut bytes = format!("checkpoint pack {nonce:016x}").into_bytes();
        contents.values().for_each(|content| bytes.extend(content));
        let sizes = contents
            .iter()
            .map(|(id, content)| (id.clone(), content.len()));
        Ok(Some(Pack {
            id: self.store().put_blob(self.tenant(), &bytes).await?,
            contents: sizes.collect(),
        }))
    }

    pub async fn delete(&self, pack: &BlobId) -> Result<(), StoreError> {
        self.store().delete_blob(self.tenant(), pack).await
    }

    /// Appends `records`, whatever others append meanwhile.
    pub async fn append_until_done(&mut self, records: &[Record]) -> Result<(), StoreError> {
        while let Appended::Overtaken(_) = self.append(records).await? {}
        Ok(())
    }

    pub async fn append(&mut self, records: &[Record]) -> Result<Appended, StoreError> {
        match self.log.append(records).await {
            Ok(()) => {
                self.apply(records);
                Ok(Appended::Done)
            }
            Err(StoreError::Conflict) => {
                let named = self.catch_up().await?;
                named.map(Appended::Overtaken).ok_or(StoreError::Conflict)
            }
            Err(error) => Err(error),
        }
    }

    /// Takes in what others have appended, if anything, and gives the packs that they named.
    pub async fn catch_up(&mut self) -> Result<Option<BTreeSet<BlobId>>, StoreError> {
        let records = self.log.read_new().await?;
        self.apply(&records);
        let mut named = BTreeSet::new();
        for record in &records {
            match record {
                Record::Added(Pack { id, .. }) | Record::Removed(id) => {
                    _ = named.insert(id.clone())
                }
                Record::Deleted(_) => {}
                Record::Claimed(claim) => named.extend(claim.packs.iter().cloned()),
            }
        }
        Ok((!records.is_empty()).then_some(named))
    }

    /// Like [`read`](Self::read), from where the catalog has it now.
    pub async fn read_in_place(&mut self, content: &BlobId) -> Result<Option<Vec<u8>>, StoreError> {
        let Some((pack, range)) = self.places.get(content).cloned() else {
            return Ok(None);
        };
        if self
            .cached
            .as_ref()
            .is_none_or(|(cached, _)| *cached != pack)
        {
            let bytes = match self.store().get_blob(self.tenant(), &pack).await {
                Err(StoreError::Io(cause)) if cause.kind() == io::ErrorKind::InvalidData => None,
                bytes => bytes?,
            };
            self.cached = Some((pack, bytes.unwrap_or_default()));
        }
        let bytes = self.cached.as_ref().and_then(|(_, bytes)| bytes.get(range));
        Ok(bytes
            .filter(|bytes| BlobId::of(bytes) == *content)
            .map(Vec::from))
    }

    fn apply(&mut self, records: &[Record]) {
        for record in records {
            match record {
                Record::Added(pack) => self.add(pack),
                Record::Removed(id) => self.remove(id),
                Record::Deleted(ids) => self.removed.retain(|id| !ids.contains(id)),
                Record::Claimed(claim) => {
                    _ = self.claims.insert(claim.timeline.clone(), claim.clone())
                }
            }
        }
    }

    fn add(&mut self, pack: &Pack) {
        let id = Arc::new(pack.id.clone());
        let mut start = HEADER_BYTES;
        for (content, size) in &pack.contents {
            let end = start.saturating_add(*size);
            self.places
                .insert(content.clone(), (id.clone(), start..end));
            start = end;
        }
        let contents = pack.contents.iter().map(|(content, _)| content.clone());
        self.packs.insert(id, contents.collect());
    }

    fn remove(&mut self, id: &BlobId) {
        for content in self.packs.remove(id).unwrap_or_default() {
            if self.pack_of(&content) == Some(id) {
                self.places.remove(&content);
            }
        }
        self.removed.insert(id.clone());
    }
}
