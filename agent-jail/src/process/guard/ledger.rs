//! Knows exactly which sensitive files hold nothing but the agent's own writing.
//!
//! A broker sees each open and no write. So a file is watched while the agent has it open for writing, and a write
//! counts as the agent's only if nobody else has opened it. After that, its version stands for its content.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, Seek};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, MutexGuard};
use std::time::SystemTime;

use rustix::fs::{Stat, fstat};
use rustix::io::{Errno, Result};

use super::watch::{self, Event, Watches};
use crate::disk::{self, Identity, Stamp};
use crate::sync::lock;

/// Each takes a descriptor. Past this the oldest watch ends, and that file's next write counts as someone else's.
const MAX_WATCHED: usize = 64;

/// Changes with a file's content, and not with its name or mode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::process) struct Version {
    identity: Identity,
    size: u64,
    modified: (i64, i64),
}

impl From<&Stat> for Version {
    #[allow(
        clippy::unnecessary_cast,
        reason = "the fields' types differ between platforms"
    )]
    fn from(stat: &Stat) -> Self {
        let Stamp { identity, size, .. } = Stamp::from(*stat);
        Self {
            identity,
            size,
            modified: (stat.st_mtime as i64, stat.st_mtime_nsec as i64),
        }
    }
}

#[derive(Default)]
pub(in crate::process) struct Ledger(Mutex<State>);

#[derive(Default)]
struct State {
    finished: HashMap<Identity, Version>,
    /// The `.git` folders that commands have made, with their time of creation, since the user's next one may get the
    /// same inode.
    repositories: HashMap<Identity, Option<SystemTime>>,
    /// The files that the agent has open for writing, by inotify watch.
    open: HashMap<i32, Writing>,
    watches: Watches,
}

struct Writing {
    /// Opened for reading before the watch began. If its mode forbids reading, this is an `O_PATH` descriptor.
    file: File,
    identity: Identity,
    writers: u32,
    /// Whether anybody but the broker has opened it. It is never reset, since inotify does not say who closed a file.
    opened_by_other: bool,
    /// Whether somebody else may have written to it.
    is_tainted: bool,
}

/// Whether the agent has a file open as its watch begins.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Opened {
    Already,
    NotYet,
}

impl Ledger {
    pub fn owns(&self, stat: &Stat) -> bool {
        self.updated_state().owns(stat.into())
    }

    /// Whether the agent has the file open for writing.
    pub fn is_being_written(&self, stat: &Stat) -> bool {
        self.updated_state()
            .find(Version::from(stat).identity)
            .is_some()
    }

    /// Takes in the latest events, and says whether any file is still being written.
    pub fn catch_up(&self) -> bool {
        !self.updated_state().open.is_empty()
    }

    /// Notes a file whose content is known to be the agent's.
    pub fn adopt(&self, stat: &Stat) {
        let version = Version::from(stat);
        self.state().finished.insert(version.identity, version);
    }

    pub fn forget(&self, identity: Identity) {
        self.state().finished.remove(&identity);
    }

    pub fn made_repository(&self, folder: &Metadata) {
        let identity = (folder.dev(), folder.ino());
        self.state()
            .repositories
            .insert(identity, folder.created().ok());
    }

    /// Whether a command made this `.git` folder.
    pub fn has_made(&self, folder: &Metadata) -> bool {
        let identity = (folder.dev(), folder.ino());
        self.state().repositories.get(&identity) == Some(&folder.created().ok())
    }

    /// Reads a watched file without opening it again, as inotify may report two opens as one.
    pub fn read_watched(&self, stat: &Stat, limit: u64) -> Option<io::Result<Option<Vec<u8>>>> {
        let state = self.updated_state();
        let (_, writing) = state.find(Version::from(stat).identity)?;
        let mut reader = &writing.file;
        Some(reader.rewind().and_then(|()| disk::content(reader, limit)))
    }

    /// Lets `open` open `file` for the agent to write, unless the file has changed since it was `judged`.
    pub fn write_to(
        &self,
        file: OwnedFd,
        judged: &Stat,
        open: impl FnOnce(BorrowedFd<'_>) -> Result<OwnedFd>,
    ) -> Result<OwnedFd> {
        let mut state = self.updated_state();
        let (watch, writing) = state.watch(file, judged, Opened::NotYet)?;
        let opened = open(writing.file.as_fd())?;
        writing.writers += 1;
        state.take_events(Some(watch));
        Ok(opened)
    }

    /// Notes that the agent has just created `file`, and has it open for writing.
    pub fn created(&self, file: OwnedFd, empty: &Stat) -> Result<()> {
        let mut state = self.updated_state();
        let (_, writing) = state.watch(file, empty, Opened::Already)?;
        writing.writers += 1;
        Ok(())
    }

    /// Like [`write_to`](Self::write_to), for a change that is over when `change` returns.
    pub fn change<T>(
        &self,
        file: OwnedFd,
        judged: &Stat,
        change: impl FnOnce(BorrowedFd<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut state = self.updated_state();
        let (watch, writing) = state.watch(file, judged, Opened::NotYet)?;
        let writers = writing.writers;
        writing.writers += 1;
        let outcome = change(writing.file.as_fd());
        state.take_events(Some(watch));
        state
            .open
            .entry(watch)
            .and_modify(|writing| writing.writers = writing.writers.min(writers));
        state.finish_closed();
        outcome
    }

    /// Runs `read`, which opens a file once, so that this open does not count as somebody else's.
    pub fn reading<T>(&self, stat: &Stat, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut state = self.updated_state();
        let identity = Version::from(stat).identity;
        let Some((watch, _)) = state.find(identity) else {
            drop(state);
            return read();
        };
        let outcome = read()?;
        state.take_events(Some(watch));
        Ok(outcome)
    }

    fn updated_state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state();
        if !state.open.is_empty() {
            state.take_events(None);
            state.finish_closed();
        }
        state
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }
}

impl State {
    fn find(&self, identity: Identity) -> Option<(i32, &Writing)> {
        let found = self.open.iter().find(|(_, it)| it.identity == identity);
        found.map(|(watch, writing)| (*watch, writing))
    }

    /// Finds or begins the watch on the `O_PATH` descriptor `file`. It fails if somebody else may have written to it.
    fn watch(
        &mut self,
        file: OwnedFd,
        judged: &Stat,
        opened: Opened,
    ) -> Result<(i32, &mut Writing)> {
        let watch = match self.find(Version::from(judged).identity) {
            Some((watch, _)) => watch,
            None => self.begin_watch(file, judged, opened)?,
        };
        let writing = self.open.get_mut(&watch).filter(|it| !it.is_tainted);
        Ok((watch, writing.ok_or(Errno::ACCESS)?))
    }

    fn begin_watch(&mut self, file: OwnedFd, judged: &Stat, opened: Opened) -> Result<i32> {
        let file = watch::reader(file);
        let watch = self.watches.add(&file)?;
        let now = Version::from(&fstat(&file)?);
        if now != Version::from(judged) && !self.owns(now) {
            self.watches.remove(watch);
            return Err(Errno::ACCESS);
        }
        self.make_room();
        let writing = Writing {
            opened_by_other: opened == Opened::NotYet && watch::has_writer(&file),
            file,
            identity: now.identity,
            writers: 0,
            is_tainted: false,
        };
        self.open.insert(watch, writing);
        Ok(watch)
    }

    fn owns(&self, version: Version) -> bool {
        match self.find(version.identity) {
            Some((_, writing)) => !writing.is_tainted,
            None => self.finished.get(&version.identity) == Some(&version),
        }
    }

    /// `expected` is the watch on a file that the broker has opened since the last events were taken.
    fn take_events(&mut self, mut expected: Option<i32>) {
        let Some(events) = self.watches.drain() else {
            self.open
                .values_mut()
                .for_each(|writing| writing.is_tainted = true);
            return;
        };
        for (watch, event) in events {
            let Some(writing) = self.open.get_mut(&watch) else {
                continue;
            };
            match event {
                Event::Opened if expected == Some(watch) => expected = None,
                Event::Opened => writing.opened_by_other = true,
                Event::Written | Event::ClosedByWriter => {
                    writing.is_tainted |= writing.opened_by_other || writing.writers == 0;
                    if event == Event::ClosedByWriter {
                        writing.writers = writing.writers.saturating_sub(1);
                    }
                }
            }
        }
    }

    fn finish_closed(&mut self) {
        let closed = self.open.iter().filter(|(_, writing)| writing.writers == 0);
        for watch in closed.map(|(watch, _)| *watch).collect::<Vec<_>>() {
            self.finish(watch);
        }
    }

    fn make_room(&mut self) {
        if self.open.len() >= MAX_WATCHED
            && let Some(&oldest) = self.open.keys().min()
        {
            self.finish(oldest);
        }
    }

    fn finish(&mut self, watch: i32) {
        let stat = self
            .open
            .get(&watch)
            .and_then(|writing| fstat(&writing.file).ok());
        // The events are taken after the version is read, so that every write in that version has been seen.
        self.take_events(None);
        self.watches.remove(watch);
        let Some(writing) = self.open.remove(&watch) else {
            return;
        };
        match stat.filter(|stat| !writing.is_tainted && stat.st_nlink > 0) {
            Some(stat) => self.finished.insert(writing.identity, Version::from(&stat)),
            None => self.finished.remove(&writing.identity),
        };
    }
}
