//! Keeps a picture of a tree up to date.

mod update;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use super::moment::{Author, Moment, Moments};
use super::state::State;
use super::watcher::Watcher;
use crate::disk::Stamp;
use crate::fs::{FileKind, Jail};

/// Beyond this, the path of an entry might not fit in `PATH_MAX`.
const MAX_FOLDER_PATH: usize = 4096 - 260;

/// How much to track of one entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tracking {
    /// Nothing.
    Skip,
    /// The entry, but nothing beneath it.
    Entry,
    /// The entry and, if it is a folder, whatever is in scope beneath it.
    Tree,
}

type Filter = dyn Fn(&Path, FileKind) -> Tracking + Send + Sync;

/// A picture of the tree under a jail's root, which [`update`](Self::update) compares with the disk.
///
/// It holds two descriptors, a watch for each folder and no thread. Every call blocks, and so does dropping
/// it, for some milliseconds.
pub struct Tracker {
    jail: Jail,
    scope: Box<Filter>,
    limit: usize,
    waits: bool,
    folders: HashMap<PathBuf, Folder>,
    count: usize,
    watcher: Option<Watcher>,
    /// Whether events alone can bring the picture up to date.
    is_current: bool,
    /// To examine at the next update, whatever the events say.
    to_recheck: BTreeSet<PathBuf>,
    moments: Moments,
}

#[derive(Default)]
struct Folder {
    /// The folder's stamp when it was listed, which any new, removed or renamed entry changes. `None` if it was too
    /// recent to rely on.
    listed: Option<Stamp>,
    entries: BTreeMap<OsString, State>,
}

impl Tracker {
    /// Tracks what `scope` selects, given each path from the root. The picture is empty until the first update.
    ///
    /// `scope` must give the same answer for as long as an entry exists, and tell kinds apart only as folders and
    /// others.
    pub fn new(
        jail: &Jail,
        scope: impl Fn(&Path, FileKind) -> Tracking + Send + Sync + 'static,
    ) -> Self {
        Self {
            jail: jail.clone(),
            scope: Box::new(scope),
            limit: usize::MAX,
            waits: true,
            folders: HashMap::new(),
            count: 0,
            watcher: Watcher::new(),
            is_current: false,
            to_recheck: BTreeSet::new(),
            moments: Moments::default(),
        }
    }

    /// Scans at every update. That suits a tracker that is updated rarely, or must miss nothing.
    #[must_use]
    pub fn without_watches(mut self) -> Self {
        self.watcher = None;
        self
    }

    /// Has an update return at once. A further write may then leave a file's state as it is, unless that
    /// [is settled](State::is_settled).
    #[must_use]
    pub fn without_waiting(mut self) -> Self {
        self.waits = false;
        self
    }

    /// Makes an update fail with [`io::ErrorKind::QuotaExceeded`] past this many entries. There is no default.
    #[must_use]
    pub fn with_limit(mut self, entries: usize) -> Self {
        self.limit = entries;
        self
    }

    /// The moment of the last update.
    pub fn now(&mut self) -> Moment {
        self.moments.add()
    }

    /// What the last update found at a path from the root.
    pub fn get(&self, path: &Path) -> Option<State> {
        let folder = self.folders.get(path.parent()?)?;
        folder.entries.get(path.file_name()?).copied()
    }

    /// All that the last update found beneath a folder, nearest first. The root is the empty path.
    pub fn beneath(&self, folder: &Path) -> impl Iterator<Item = (PathBuf, State)> {
        let mut queue = VecDeque::from_iter(self.children(folder));
        std::iter::from_fn(move || {
            let (path, state) = queue.pop_front()?;
            queue.extend(self.children(&path));
            Some((path, state))
        })
    }

    /// Takes in what has changed since the last update, as the work of `author`.
    ///
    /// Time stamps are coarse, so if a file has only just changed this waits until another write would show:
    /// 10 ms at most, or 2 seconds on a file system that keeps no fractions. After an error the next update
    /// makes up for this one.
    pub fn update(&mut self, author: Author) -> io::Result<()> {
        self.update_with(author, &mut |_| false, &mut |_| ())
    }

    /// Has the next update examine `path` even if no event names it.
    pub fn recheck(&mut self, path: &Path) {
        self.to_recheck.insert(path.to_owned());
    }

    /// Has the next update scan, and so find changes that cause no event.
    pub fn recheck_all(&mut self) {
        self.is_current = false;
    }

    fn children(&self, folder: &Path) -> impl Iterator<Item = (PathBuf, State)> {
        let entries = self
            .folders
            .get(folder)
            .into_iter()
            .flat_map(|it| &it.entries);
        entries.map(move |(name, state)| (folder.join(name), *state))
    }
}

/// Whether a folder's path from the root is too long for it to be searched.
pub(crate) fn is_too_deep(jail: &Jail, folder: &Path) -> bool {
    jail.root().as_os_str().len() + folder.as_os_str().len() > MAX_FOLDER_PATH
}

impl fmt::Debug for Tracker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracker")
            .field("root", &self.jail.root())
            .field("entries", &self.count)
            .field("watching", &self.watcher.is_some())
            .finish_non_exhaustive()
    }
}
