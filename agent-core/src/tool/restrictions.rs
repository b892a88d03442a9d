//! Limits that policies put on the files and hosts that a call finds only as it runs.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use super::Effect;

type Filter = Box<dyn Fn(&Effect) -> bool + Send + Sync>;

/// Clones share the filters. A filter cannot be serialized, so all that travels is whether there was one.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "bool", into = "bool")]
pub(crate) struct Restrictions {
    filters: Arc<Mutex<Vec<Filter>>>,
    are_expected: bool,
}

impl Restrictions {
    pub fn add(&self, filter: Filter) {
        self.filters().push(filter);
    }

    pub fn permit(&self, effect: &Effect) -> bool {
        self.filters().iter().all(|permits| permits(effect))
    }

    /// Whether the toolbox that reviewed the call restricted it, and this one has not.
    pub fn are_lost(&self) -> bool {
        self.are_expected && self.filters().is_empty()
    }

    fn filters(&self) -> MutexGuard<'_, Vec<Filter>> {
        self.filters.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl From<bool> for Restrictions {
    fn from(are_expected: bool) -> Self {
        Self {
            filters: Arc::default(),
            are_expected,
        }
    }
}

impl From<Restrictions> for bool {
    fn from(restrictions: Restrictions) -> Self {
        restrictions.are_expected || !restrictions.filters().is_empty()
    }
}

impl fmt::Debug for Restrictions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Restrictions").finish_non_exhaustive()
    }
}
