//! Where and when each command of a workspace may have written.
#![cfg_attr(
    not(all(feature = "process", target_os = "linux")),
    allow(dead_code, reason = "only a sandbox's broker leaves footprints")
)]

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Instant, SystemTime};

use crate::sync::lock;

/// A command that names more paths than this may have changed any.
const MAX_PATHS: usize = 100_000;
/// So may one whose paths take more bytes than this, as each can be 4 KiB long and need not exist.
const MAX_PATH_BYTES: usize = 16 << 20;
/// A listener that has not asked for this many commands keeps only the times of the older ones.
const MAX_DETAILED: usize = 64;

/// How much a command may have changed at a path that it named.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    Entry,
    /// And all beneath it, as a rename does.
    Tree,
}

/// Of one command, from its start until its last process is gone.
#[derive(Debug)]
pub struct Footprint {
    started: Instant,
    marks: Mutex<Marks>,
}

#[derive(Debug, Default)]
struct Marks {
    /// From the root. `None` if it may have changed anything.
    paths: Option<HashMap<PathBuf, Extent>>,
    path_bytes: usize,
    is_job: bool,
    ended: Option<(Instant, SystemTime)>,
}

impl Footprint {
    /// Called before the command gets to change `path`, which is from the root.
    pub fn note(&self, path: &Path, extent: Extent) {
        let mut marks = lock(&self.marks);
        let Marks {
            paths, path_bytes, ..
        } = &mut *marks;
        paths.take_if(|paths| paths.len() == MAX_PATHS || *path_bytes > MAX_PATH_BYTES);
        if let Some(paths) = paths {
            let known = paths.entry(path.to_owned()).or_insert_with(|| {
                *path_bytes += path.as_os_str().len();
                extent
            });
            *known = extent.max(*known);
        }
    }

    /// It goes on though nobody waits for it.
    pub fn become_job(&self) {
        lock(&self.marks).is_job = true;
    }

    pub fn end(&self) {
        lock(&self.marks).ended = Some((Instant::now(), SystemTime::now()));
    }

    pub fn is_job(&self) -> bool {
        lock(&self.marks).is_job
    }

    pub fn started_since(&self, time: Instant) -> bool {
        self.started >= time
    }

    /// Whether it could have made the last change at `path`, which was stamped `changed` unless it was a removal.
    pub fn explains(&self, path: &Path, changed: Option<SystemTime>) -> bool {
        let marks = lock(&self.marks);
        let times = marks.ended.zip(changed);
        if times.is_some_and(|((_, ended), changed)| changed > ended) {
            return false;
        }
        marks.paths.as_ref().is_none_or(|paths| {
            let is_moved = |folder| paths.get(folder) == Some(&Extent::Tree);
            paths.contains_key(path) || path.ancestors().any(is_moved)
        })
    }

    fn ended(&self) -> Option<(Instant, SystemTime)> {
        lock(&self.marks).ended
    }
}

/// What every handle on one root shares.
#[derive(Debug, Default)]
pub struct Footprints(Mutex<Registry>);

#[derive(Debug, Default)]
struct Registry {
    running: Vec<Weak<Footprint>>,
    listeners: Vec<Weak<Listener>>,
    last_own_write: Option<Instant>,
}

impl Footprints {
    /// For a command that is about to start. Paths are kept only if a broker notes them all, and someone listens.
    pub fn begin(&self, has_broker: bool) -> Arc<Footprint> {
        let mut registry = lock(&self.0);
        registry.tidy();
        let keeps_paths = has_broker && !registry.listeners.is_empty();
        let footprint = Arc::new(Footprint {
            started: Instant::now(),
            marks: Mutex::new(Marks {
                paths: keeps_paths.then(HashMap::new),
                ..Marks::default()
            }),
        });
        registry.running.push(Arc::downgrade(&footprint));
        for listener in registry.listeners.iter().filter_map(Weak::upgrade) {
            listener.add(footprint.clone());
        }
        footprint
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
        let runs = |it: &Weak<Footprint>| it.upgrade().is_some_and(|it| it.ended().is_none());
        self.running.retain(runs);
        self.listeners.retain(|it| it.strong_count() > 0);
    }
}

/// The footprints that one reader has yet to finish with, the oldest first.
#[derive(Debug)]
pub struct Listener(Mutex<Vec<Arc<Footprint>>>);

impl Listener {
    pub fn since(&self, time: Instant) -> Vec<Arc<Footprint>> {
        let mut footprints = lock(&self.0);
        footprints.retain(|it| it.ended().is_none_or(|(ended, _)| ended >= time));
        footprints.clone()
    }

    fn add(&self, footprint: Arc<Footprint>) {
        let mut footprints = lock(&self.0);
        if footprints.len() >= MAX_DETAILED {
            let ended = Vec::from_iter(footprints.extract_if(.., |it| it.ended().is_some()));
            footprints.extend(summary(&ended));
        }
        footprints.push(footprint);
    }
}

/// One footprint that may have done whatever any of `ended` did.
fn summary(ended: &[Arc<Footprint>]) -> Option<Arc<Footprint>> {
    Some(Arc::new(Footprint {
        started: ended.iter().map(|it| it.started).max()?,
        marks: Mutex::new(Marks {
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
        let footprints = Footprints::default();
        let _listener = footprints.listen();
        let footprint = footprints.begin(true);
        let folder = PathBuf::from("long/".repeat(800));
        (0..5000).for_each(|_| footprint.note(&folder, Extent::Entry));
        assert!(!footprint.explains("other".as_ref(), None));
        (0..5000).for_each(|it| footprint.note(&folder.join(it.to_string()), Extent::Entry));
        assert!(footprint.explains("other".as_ref(), None));
    }
}
