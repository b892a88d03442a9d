//! Brings the contents that a timeline's next entry needs into the store.

use std::collections::BTreeMap;

use agent_core::store::{BlobId, StoreError};

use super::catalog::{Appended, Catalog, Claim, Record};

/// Large enough to make the syncs few, and small enough to read or rewrite for the sake of one file.
const PACK_BYTES: usize = 4 << 20;

pub(super) struct Upload<'a> {
    catalog: &'a mut Catalog,
    claim: Claim,
    waiting: BTreeMap<BlobId, Vec<u8>>,
    waiting_bytes: usize,
}

impl<'a> Upload<'a> {
    /// For the entry after which the log of `timeline` has this many.
    pub fn new(catalog: &'a mut Catalog, timeline: &str, entries: u64) -> Self {
        Self {
            catalog,
            claim: Claim::new(timeline, entries),
            waiting: BTreeMap::new(),
            waiting_bytes: 0,
        }
    }

    /// Relies on content that the store has, and says whether it does.
    pub fn reuse(&mut self, id: &BlobId) -> bool {
        let pack = self.catalog.pack_of(id);
        self.claim.packs.extend(pack.cloned());
        pack.is_some()
    }

    pub async fn add(&mut self, id: &BlobId, content: Vec<u8>) -> Result<(), StoreError> {
        if self.reuse(id) || self.waiting.contains_key(id) {
            return Ok(());
        }
        self.waiting_bytes += content.len();
        self.waiting.insert(id.clone(), content);
        match self.waiting_bytes < PACK_BYTES {
            true => Ok(()),
            false => self.flush().await,
        }
    }

    /// Says whether all of it is safe. If not, a prune came in between, and the upload must be made again.
    pub async fn finish(mut self) -> Result<bool, StoreError> {
        if !self.waiting.is_empty() || !self.claim.packs.is_empty() {
            self.flush().await?;
        }
        Ok(self.claim.packs.iter().all(|id| self.catalog.has_pack(id)))
    }

    async fn flush(&mut self) -> Result<(), StoreError> {
        let mut pack = self.catalog.put(&self.waiting).await?;
        loop {
            let mut claim = self.claim.clone();
            claim.packs.extend(pack.iter().map(|pack| pack.id.clone()));
            let added = pack.iter().cloned().map(Record::Added);
            let records = Vec::from_iter(added.chain([Record::Claimed(claim.clone())]));
            if let Appended::Done = self.catalog.append(&records).await? {
                self.claim = claim;
                self.waiting.clear();
                self.waiting_bytes = 0;
                return Ok(());
            }
            if self.reuse_arrivals()
                && let Some(outdated) = pack
            {
                self.catalog.delete(&outdated.id).await?;
                pack = self.catalog.put(&self.waiting).await?;
            }
        }
    }

    /// Drops what another conversation has stored meanwhile, and says whether there was any.
    fn reuse_arrivals(&mut self) -> bool {
        let mut waiting = std::mem::take(&mut self.waiting);
        let count = waiting.len();
        waiting.retain(|id, _| !self.reuse(id));
        self.waiting = waiting;
        self.waiting.len() < count
    }
}
