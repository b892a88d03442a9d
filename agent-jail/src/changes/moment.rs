//! A point in time, and the changes that have followed it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use serde::{Deserialize, Serialize};

use super::state::State;
use crate::sync::lock;

/// Who made a change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Author {
    /// The agent, through a command or a tool.
    Agent,
    /// Anyone else.
    Other,
    /// It could have been either.
    Unknown,
}

/// How one path differs from what it was.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// From the root.
    pub path: PathBuf,
    /// `None` if it has been added.
    pub before: Option<State>,
    /// `None` if it has been removed.
    pub after: Option<State>,
    /// Who changed it last.
    pub author: Author,
}

type Journal = Mutex<BTreeMap<PathBuf, Change>>;

/// A point in time, from [`Tracker::now`](super::Tracker::now). Changes are remembered only while it is kept.
#[derive(Debug)]
pub struct Moment(Arc<Journal>);

impl Moment {
    /// What differs between then and the tracker's last update, sorted by path. What came and went is left out.
    pub fn changes(&self) -> Vec<Change> {
        let journal = lock(&self.0);
        journal.values().cloned().collect()
    }
}

/// The moments that somebody still keeps.
#[derive(Default)]
pub(super) struct Moments(Vec<Weak<Journal>>);

impl Moments {
    pub fn add(&mut self) -> Moment {
        self.0.retain(|journal| journal.strong_count() > 0);
        let journal = Arc::default();
        self.0.push(Arc::downgrade(&journal));
        Moment(journal)
    }

    pub fn record(&self, change: &Change) {
        for journal in self.0.iter().filter_map(Weak::upgrade) {
            let mut journal = lock(&journal);
            let mut change = change.clone();
            if let Some(earlier) = journal.remove(&change.path) {
                change.before = earlier.before;
            }
            if change.before != change.after {
                journal.insert(change.path.clone(), change);
            }
        }
    }
}
