//! Keeps other processes from changing files between a tool's first look and its last rename.
//!
//! The lock is `flock` on each file itself, so it leaves nothing behind and ends with its process.

use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use agent_jail::fs::{Jail, Slot};

/// Whoever holds a file longer than this is not a tool in the middle of a change.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
/// Files are locked in path order, but hard links can still make a cycle. Letting go after this long breaks it.
const ONE_ATTEMPT: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_micros(500);

/// A device and an inode.
type Identity = (u64, u64);

fn identity(file: &File) -> Option<Identity> {
    let metadata = file.metadata().ok()?;
    Some((metadata.dev(), metadata.ino()))
}

#[derive(Default)]
pub(super) struct Locks(Vec<(Option<Identity>, File)>);

impl Locks {
    /// Locks those of `paths` that exist. The error is the path that someone else held for too long.
    pub fn take(
        jail: &Jail,
        mut paths: Vec<PathBuf>,
        is_wanted: impl Fn() -> bool,
    ) -> Result<Self, PathBuf> {
        paths.sort();
        paths.dedup();
        let started = Instant::now();
        loop {
            let mut locks = Self::default();
            let Some(busy) = paths.iter().find(|path| !locks.add(jail, path)) else {
                return Ok(locks);
            };
            if started.elapsed() > TIMEOUT || !is_wanted() {
                return Err(busy.clone());
            }
            drop(locks);
            sleep(POLL * 4);
        }
    }

    /// Returns `false` if the file stays busy.
    fn add(&mut self, jail: &Jail, path: &Path) -> bool {
        let started = Instant::now();
        while started.elapsed() < ONE_ATTEMPT {
            let Ok(file) = jail.open_file(path) else {
                return true;
            };
            let found = identity(&file);
            if self.has(found) {
                return true;
            }
            // Any other error is from a file system that has no locks.
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                sleep(POLL);
                continue;
            }
            // The last holder may have renamed another file into its place.
            if jail
                .open_file(path)
                .is_ok_and(|now| identity(&now) == found)
            {
                self.0.push((found, file));
                return true;
            }
        }
        false
    }

    /// Whether the slot is vacant, or holds a file that is locked here.
    pub fn protects(&self, slot: &Slot) -> bool {
        let file = slot.open_file().ok();
        file.is_none_or(|file| self.has(identity(&file)))
    }

    fn has(&self, file: Option<Identity>) -> bool {
        self.0.iter().any(|(held, _)| *held == file)
    }
}

impl Drop for Locks {
    /// Closing would not do, as a process that was forked meanwhile shares the descriptors.
    fn drop(&mut self) {
        for (_, file) in &self.0 {
            _ = file.unlock();
        }
    }
}
