//! The state that the tools of one agent share.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use agent_jail::fs::Jail;
use sha2::{Digest, Sha256};

use super::FileLimits;
use super::history::History;

/// Stands for a file's content. Modification times miss quick changes, and move without any.
pub(super) type Fingerprint = [u8; 32];

pub(super) fn fingerprint(content: &[u8]) -> Fingerprint {
    Sha256::digest(content).into()
}

pub(super) struct Workspace {
    pub jail: Jail,
    pub limits: FileLimits,
    pub history: Mutex<History>,
    seen: Mutex<HashMap<PathBuf, Fingerprint>>,
    turn: RwLock<()>,
}

impl Workspace {
    pub fn new(jail: Jail, limits: FileLimits) -> Self {
        Self {
            jail,
            limits,
            history: Mutex::default(),
            seen: Mutex::default(),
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

    /// Notes what the model now knows of a file: its content, or nothing.
    pub fn remember(&self, path: &Path, content: Option<Fingerprint>) {
        match content {
            Some(content) => lock(&self.seen).insert(path.into(), content),
            None => lock(&self.seen).remove(path),
        };
    }

    /// Whether the model last saw other content in this file.
    pub fn is_stale(&self, path: &Path, content: &[u8]) -> bool {
        let seen = lock(&self.seen).get(path).copied();
        seen.is_some_and(|seen| seen != fingerprint(content))
    }
}

/// Nothing here is left half updated by a panic, so poison means nothing.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
