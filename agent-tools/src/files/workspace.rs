//! The state that the tools of one agent share.

use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use agent_jail::fs::Jail;

use super::FileLimits;
use super::history::History;
use super::seen::Memory;
use super::survey::Surveys;

pub(super) struct Workspace {
    pub jail: Jail,
    pub limits: FileLimits,
    pub history: Mutex<History>,
    pub seen: Memory,
    pub surveys: Surveys,
    /// Held by the one search that may have a very long line in memory.
    pub long_line: Mutex<()>,
    turn: RwLock<()>,
}

impl Workspace {
    pub fn new(jail: Jail, limits: FileLimits) -> Self {
        Self {
            jail,
            limits,
            history: Mutex::default(),
            seen: Memory::default(),
            surveys: Surveys::default(),
            long_line: Mutex::default(),
            turn: RwLock::default(),
        }
    }

    /// Keeps changes out, so that what is read is still true when it is remembered.
    pub fn reading(&self) -> RwLockReadGuard<'_, ()> {
        self.turn.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes take turns, each from its first look at a file to its last rename.
    pub fn changing(&self) -> RwLockWriteGuard<'_, ()> {
        self.turn.write().unwrap_or_else(PoisonError::into_inner)
    }
}
