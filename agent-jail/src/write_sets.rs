//! Where and when each command of a workspace may have written.
#![cfg_attr(
    not(all(feature = "process", target_os = "linux")),
    allow(dead_code, reason = "only a sandbox's broker notes paths")
)]

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Instant, SystemTime};

use crate::sync::lock;

/// Past this many paths, a command is taken to have changed anything.
const MAX_PATHS: usize = 100_000;
/// The same limit in bytes, since each path can be 4 KiB long and need not exist.
const MAX_PATH_BYTES: usize = 16 << 20;
/// Once a listener is this many commands behind, those that have ended are merged, and only their times are kept.
const MAX_DETAILED: usize = 64;

/// How much a command may have changed at a path that it named.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    Entry,
    /// The entry and all beneath it, as after a rename.
    Tree,
}

/// The paths that one command may have written, from its start until its last process is gone.
#[derive(Debug)]
pub struct WriteSet {
    started: Instant,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// From the root. `None` if it may have changed anything.
    paths: Option<HashMap<PathBuf, Extent>>,
    path_bytes: usize,
    is_job: bool,
    ended: Option<(Instant, SystemTime)>,
}

impl WriteSet {
    /// Called before the command gets to change `path`, which is from the root.
    pub fn note(&self, path: &Path, extent: Extent) {
        let mut state = lock(&self.state);
        let State {
            paths, path_bytes, ..
        } = &mut *state;
        paths.take_if(|paths| paths.len() == MAX_PATHS || *path_bytes > MAX_PATH_BYTES);
        if let Some(paths) = paths {
            let known = paths.entry(path.to_owned()).or_insert_with(|| {
                *path_bytes += path.as_os_str().len();
                extent
            });
            *known = extent.max(*known);
        }
    }

    /// Notes that the command goes on in the background.
    pub fn become_job(&self) {
        lock(&self.state).is_job = true;
    }

    pub fn end(&self) {
        lock(&self.state).ended = Some((Instant::now(), SystemTime::now()));
    }

    pub fn is_job(&self) -> bool {
        lock(&self.state).is_job
    }

    pub fn started_since(&self, time: Instant) -> bool {
        self.started >= time
    }

    /// Whether the command could have made the last change at `path`. `changed` is its time, or `None` for a removal.
    pub fn explains(&self, path: &Path, changed: Option<SystemTime>) -> bool {
        let state = lock(&self.state);
        let times = state.ended.zip(changed);
        if times.is_some_and(|((_, ended), changed)| changed > ended) {
            return false;
        }
        state.paths.as_ref().is_none_or(|paths| {
            let is_moved = |folder| paths.get(folder) == Some(&Extent::Tree);
            paths.contains_key(path) || path.ancestors().any(is_moved)
        })
    }

    fn ended(&self) -> Option<(Instant, SystemTime)> {
        lock(&self.state).ended
    }
}

/// What every handle on one root shares.
#[derive(Debug, Default)]
pub struct WriteSets(Mutex<Registry>);

#[derive(Debug, Default)]
struct Registry {
    running: Vec<Weak<WriteSet>>,
    listeners: Vec<Weak<Listener>>,
    last_own_write: Option<Instant>,
}

impl WriteSets {
    /// For a command that is about to start. Paths are kept only if a broker notes them all, and someone listens.
    pub fn begin(&self, has_broker: bool) -> Arc<WriteSet> {
        let mut registry = lock(&self.0);
        registry.tidy();
        let keeps_paths = has_broker && !registry.listeners.is_empty();
        let write_set = Arc::new(WriteSet {
            started: Instant::now(),
            state: Mutex::new(State {
                paths: keeps_paths.then(HashMap::new),
                ..State::default()
            }),
        });
        registry.running.push(Arc::downgrade(&write_set));
        for listener in registry.listeners.iter().filter_map(Weak::upgrade) {
            listener.add(write_set.clone());
        }
        write_set
    }

    /// The jail itself is about to change something.
    pub fn note_own_write(&self) {
        lock(&self.0).last_own_write = Some(Instant::now());
    }

    pub fn has_own_write_since(&self, time: Instant) -> bool {
        lock(&self.0).last_own_write >= Some(time)
    }

    pub fn listen(&self) -> Arc<Listener> {
        let mut registry = lock(&self.0);
        registry.tidy();
        let running = registry.running.iter().filter_map(Weak::upgrade);
        let listener = Arc::new(Listener(Mutex::new(running.collect())));
        registry.listeners.push(Arc::downgrade(&listener));
        listener
    }
}

impl Registry {
    fn tidy(&mut self) {
        let runs = |it: &Weak<WriteSet>| it.upgrade().is_some_and(|it| it.ended().is_none());
        self.running.retain(runs);
        self.listeners.retain(|it| it.strong_count() > 0);
    }
}

/// The write sets that one reader has yet to finish with, the oldest first.
#[derive(Debug)]
pub struct Listener(Mutex<Vec<Arc<WriteSet>>>);

impl Listener {
    pub fn since(&self, time: Instant) -> Vec<Arc<WriteSet>> {
        let mut write_sets = lock(&self.0);
        write_sets.retain(|it| it.ended().is_none_or(|(ended, _)| ended >= time));
        write_sets.clone()
    }

    fn add(&self, write_set: Arc<WriteSet>) {
        let mut write_sets = lock(&self.0);
        if write_sets.len() >= MAX_DETAILED {
            let ended = Vec::from_iter(write_sets.extract_if(.., |it| it.ended().is_some()));
            write_sets.extend(summary(&ended));
        }
        write_sets.push(write_set);
    }
}

/// One write set that may have done whatever any of `ended` did.
fn summary(ended: &[Arc<WriteSet>]) -> Option<Arc<WriteSet>> {
    Some(Arc::new(WriteSet {
        started: ended.iter().map(|it| it.started).max()?,
        state: Mutex::new(State {
            paths: None,
            path_bytes: 0,
            is_job: ended.iter().any(|it| it.is_job()),
            ended: ended.iter().filter_map(|it| it.ended()).max(),
        }),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_long_paths_are_forgotten_and_one_that_is_repeated_is_not() {
        let write_sets = WriteSets::default();
        let _listener = write_sets.listen();
        let write_set = write_sets.begin(true);
        let folder = PathBuf::from("long/".repeat(800));
        (0..5000).for_each(|_| write_set.note(&folder, Extent::Entry));
        assert!(!write_set.explains("other".as_ref(), None));
        (0..5000).for_each(|it| write_set.note(&folder.join(it.to_string()), Extent::Entry));
        assert!(write_set.explains("other".as_ref(), None));
    }
}
