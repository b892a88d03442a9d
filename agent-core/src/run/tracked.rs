//! A map that tracks which of its keys have changed since the last save.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(
    transparent,
    bound(deserialize = "K: Ord + Deserialize<'de>, V: Deserialize<'de>")
)]
pub(super) struct Tracked<K, V> {
    entries: Arc<BTreeMap<K, V>>,
    /// The keys changed since the last save, or `None` if no journal is known to hold the rest.
    #[serde(skip)]
    unsaved: Option<BTreeSet<K>>,
}

/// What turns one state of a [`Tracked`] map into the next.
#[derive(Serialize, Deserialize)]
#[serde(
    rename_all = "snake_case",
    bound(deserialize = "K: Ord + Deserialize<'de>, V: Deserialize<'de>")
)]
pub(super) enum Changes<K, V> {
    All(Arc<BTreeMap<K, V>>),
    /// `None` removes its key.
    Some(BTreeMap<K, Option<V>>),
}

impl<K: Ord + Clone, V: Clone> Tracked<K, V> {
    /// The entries as they are now, whatever happens to them later.
    pub(super) fn snapshot(&self) -> Arc<BTreeMap<K, V>> {
        self.entries.clone()
    }

    pub(super) fn set(&mut self, key: K, value: Option<V>) {
        if let Some(unsaved) = &mut self.unsaved {
            unsaved.insert(key.clone());
        }
        let entries = Arc::make_mut(&mut self.entries);
        match value {
            Some(value) => entries.insert(key, value),
            None => entries.remove(&key),
        };
    }

    /// Lets `edit` change each value. It must return whether it did.
    pub(super) fn edit_each(&mut self, mut edit: impl FnMut(&mut V) -> bool) {
        for (key, value) in Arc::make_mut(&mut self.entries) {
            if edit(value)
                && let Some(unsaved) = &mut self.unsaved
            {
                unsaved.insert(key.clone());
            }
        }
    }

    /// What a journal lacks, if anything. One that `has_last_save` needs only what has changed since.
    pub(super) fn changes(&self, has_last_save: bool) -> Option<Changes<K, V>> {
        let Some(unsaved) = self.unsaved.as_ref().filter(|_| has_last_save) else {
            return Some(Changes::All(self.snapshot()));
        };
        let change = |key: &K| (key.clone(), self.entries.get(key).cloned());
        (!unsaved.is_empty()).then(|| Changes::Some(unsaved.iter().map(change).collect()))
    }

    pub(super) fn apply(&mut self, changes: Option<Changes<K, V>>) {
        match changes {
            None => {}
            Some(Changes::All(entries)) => self.entries = entries,
            Some(Changes::Some(changes)) => changes
                .into_iter()
                .for_each(|(key, value)| self.set(key, value)),
        }
    }

    pub(super) fn mark_saved(&mut self) {
        self.unsaved = Some(BTreeSet::new());
    }
}

impl<K, V> Default for Tracked<K, V> {
    fn default() -> Self {
        Self {
            entries: Arc::default(),
            unsaved: None,
        }
    }
}

impl<K, V> Deref for Tracked<K, V> {
    type Target = BTreeMap<K, V>;

    fn deref(&self) -> &BTreeMap<K, V> {
        &self.entries
    }
}
