//! Deletes the contents that no checkpoint of a tenant needs any more.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use agent_core::store::{BlobId, LogId, StoreError};

use super::catalog::{Appended, Catalog, Pack, Record};
use super::timeline::Timeline;

/// An attempt fails only if another conversation starts to use a pack that was to be deleted.
const ATTEMPTS: usize = 8;

pub(super) async fn sweep(catalog: &mut Catalog) -> Result<(), StoreError> {
    catalog.catch_up().await?;
    for _ in 0..ATTEMPTS {
        let outdated = outdated_packs(catalog).await?;
        let mut added = Vec::new();
        for needed in outdated.values() {
            added.extend(repack(catalog, needed).await?);
        }
        if replace(catalog, outdated.into_keys().collect(), &added).await? {
            return delete_removed(catalog).await;
        }
        for pack in &added {
            catalog.delete(&pack.id).await?;
        }
    }
    Err(StoreError::Conflict)
}

/// The packs that hold something needless, each with what is still needed of it.
async fn outdated_packs(catalog: &Catalog) -> Result<BTreeMap<BlobId, Vec<BlobId>>, StoreError> {
    let mut needed = HashSet::new();
    let mut claimed = HashSet::new();
    for (name, claim) in &catalog.claims {
        let id = LogId::new(catalog.tenant(), name);
        let timeline = Timeline::load(catalog.store().clone(), id).await?;
        needed.extend(timeline.contents().cloned());
        if timeline.entries() < claim.entries {
            claimed.extend(&claim.packs);
        }
    }
    let mut outdated = BTreeMap::new();
    for (id, contents) in catalog.packs().filter(|(id, _)| !claimed.contains(id)) {
        let rest = Vec::from_iter(contents.iter().filter(|it| needed.contains(it)).cloned());
        if rest.len() < contents.len() {
            outdated.insert(id.clone(), rest);
        }
    }
    Ok(outdated)
}

async fn repack(catalog: &mut Catalog, needed: &[BlobId]) -> Result<Option<Pack>, StoreError> {
    let mut contents = BTreeMap::new();
    for id in needed {
        // Not `read`, which would take in others' claims unnoticed.
        if let Some(bytes) = catalog.read_in_place(id).await? {
            contents.insert(id.clone(), bytes);
        }
    }
    catalog.drop_cache();
    catalog.put(&contents).await
}

/// Replaces the `removed` packs with the `added` ones. Returns `false` if somebody has used one of them meanwhile.
async fn replace(
    catalog: &mut Catalog,
    removed: BTreeSet<BlobId>,
    added: &[Pack],
) -> Result<bool, StoreError> {
    if removed.is_empty() {
        return Ok(true);
    }
    let removals = removed.iter().cloned().map(Record::Removed);
    let records = Vec::from_iter(removals.chain(added.iter().cloned().map(Record::Added)));
    while let Appended::Overtaken(named) = catalog.append(&records).await? {
        if !named.is_disjoint(&removed) {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn delete_removed(catalog: &mut Catalog) -> Result<(), StoreError> {
    let removed = catalog.removed.clone();
    if removed.is_empty() {
        return Ok(());
    }
    for pack in &removed {
        catalog.delete(pack).await?;
    }
    catalog.append_until_done(&[Record::Deleted(removed)]).await
}
