//! Systems without inotify, where every update is a scan.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

pub(super) enum Watcher {}

impl Watcher {
    pub fn new() -> Option<Self> {
        None
    }

    pub fn watch(&mut self, _: &Path, _: &OwnedFd, _: u64) -> bool {
        match *self {}
    }

    pub fn is_watching(&self, _: &Path) -> bool {
        match *self {}
    }

    pub fn forget(&mut self, _: &Path) {
        match *self {}
    }

    pub fn drain(&mut self, _: impl Fn(&Path, bool) -> bool) -> Option<BTreeSet<PathBuf>> {
        match *self {}
    }
}
