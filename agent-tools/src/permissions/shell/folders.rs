//! Which folder a script is in, given that any `cd` may fail or be passed over.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

const MAX_CANDIDATES: usize = 32;
const MAX_PATH_BYTES: usize = 4096;

/// The folders that a step may be taken in, or `None` if it could be any.
pub(in crate::permissions) type Candidates = Option<Rc<BTreeSet<PathBuf>>>;

pub(super) struct Folders {
    pub current: Candidates,
    /// Every folder that the script may have been in so far.
    visited: Candidates,
    /// What is being read may run more than once.
    pub is_in_loop: bool,
    /// A function or a trap runs later than it is read.
    pub has_deferred_code: bool,
    has_moved: bool,
    has_moved_in_loop: bool,
}

impl Folders {
    pub fn new(start: &str) -> Self {
        let start = Some(Rc::new(BTreeSet::from([start.into()])));
        Self {
            current: start.clone(),
            visited: start,
            is_in_loop: false,
            has_deferred_code: false,
            has_moved: false,
            has_moved_in_loop: false,
        }
    }

    /// Follows a `cd` to `target`, if that is known.
    pub fn change(&mut self, target: Option<&str>) {
        self.has_moved = true;
        self.has_moved_in_loop |= self.is_in_loop;
        // Bash takes `..` as text first, and else as the kernel does.
        let readings = |path: PathBuf| [normalized(&path), path];
        self.current = self
            .current
            .take()
            .zip(target)
            .and_then(|(folders, target)| {
                bounded(
                    folders
                        .iter()
                        .flat_map(|it| readings(it.join(target)))
                        .collect(),
                )
            });
        let both = self.visited.take().zip(self.current.clone());
        self.visited = both.and_then(|(visited, current)| bounded(&*visited | &*current));
    }

    /// For a command that runs whether or not each `cd` before it did.
    pub fn widen(&mut self) {
        self.current = self.visited.clone();
    }

    /// Whether a `cd` could precede steps that were read before it.
    pub fn are_unknown(&self) -> bool {
        self.has_moved_in_loop || self.has_moved && self.has_deferred_code
    }
}

fn bounded(folders: BTreeSet<PathBuf>) -> Candidates {
    let is_short = |path: &PathBuf| path.as_os_str().len() <= MAX_PATH_BYTES;
    (folders.len() <= MAX_CANDIDATES && folders.iter().all(is_short)).then(|| folders.into())
}

/// `path` with `.` and `..` taken as text.
pub(in crate::permissions) fn normalized(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if result.file_name().is_some() => _ = result.pop(),
            other => result.push(other),
        }
    }
    result
}
