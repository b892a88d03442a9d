//! The state that the tools of one agent share.

use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use agent_jail::fs::Jail;

use super::FileLimits;
use super::history::History;
use super::line_index::LineIndexCache;
use super::seen::Memory;

pub(super) struct Workspace {
    pub jail: Jail,
    pub limits: FileLimits,
    pub history: Mutex<History>,
    pub seen: Memory,
    pub line_indexes: LineIndexCache,
    /// Held by the one search that may have a very long line in memory.
    pub long_line: Mutex<()>,
    access: RwLock<()>,
}

impl Workspace {
    pub fn new(jail: Jail, limits: FileLimits) -> Self {
        Self {
            jail,
            limits,
            history: Mutex::default(),
            seen: Memory::default(),
            line_indexes: LineIndexCache::default(),
            long_line: Mutex::default(),
            access: RwLock::default(),
        }
    }

    /// Keeps changes out, so that what is read is still true when it is remembered.
    pub fn read_lock(&self) -> RwLockReadGuard<'_, ()> {
        self.access.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Only one change runs at a time, from its first read of a file to its last rename.
    pub fn write_lock(&self) -> RwLockWriteGuard<'_, ()> {
        self.access.write().unwrap_or_else(PoisonError::into_inner)
    }
}
