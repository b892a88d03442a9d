//! Remembers which files of a sensitive name are the agent's own work, and so hold no secret.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use crate::disk::Stamp;
use crate::sync::lock;

/// Each path is from the root, with its stamp as the agent left it. Anyone else's write changes the stamp.
#[derive(Default)]
pub(crate) struct Authored(Mutex<HashMap<PathBuf, Stamp>>);

impl Authored {
    pub fn record(&self, path: &Path, stamp: Stamp) {
        self.stamps().insert(path.to_owned(), stamp);
    }

    /// Records a file that the jail has just written, and waits until anyone else's write would change its stamp.
    pub fn record_new(&self, path: &Path, stamp: Stamp) {
        self.record(path, stamp);
        std::thread::sleep(stamp.time_to_settle());
    }

    pub fn forget(&self, path: &Path) {
        self.stamps().remove(path);
    }

    pub fn holds(&self, path: &Path, stamp: Stamp) -> bool {
        self.stamps().get(path) == Some(&stamp)
    }

    fn stamps(&self) -> MutexGuard<'_, HashMap<PathBuf, Stamp>> {
        lock(&self.0)
    }
}

impl fmt::Debug for Authored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Authored").finish_non_exhaustive()
    }
}
