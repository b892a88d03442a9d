//! One update: examines the entries that events have named, or scans the whole tree.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{io, mem};

use rustix::fs::{AtFlags, Dir, FileType, OFlags, fstat, statat};
use rustix::io::Errno;

use super::{Tracker, Tracking, is_too_deep};
use crate::changes::moment::{Author, Change};
use crate::changes::state::State;
use crate::disk::{READ, Stamp, found};
use crate::fs::FileKind;

/// Tries to make a folder searchable, and says whether it did.
type Unlock<'a> = &'a mut dyn FnMut(&Path) -> bool;
type Listener<'a> = &'a mut dyn FnMut(&Change);

/// One update.
struct Pass<'a> {
    author: Author,
    unlock: Unlock<'a>,
    listener: Listener<'a>,
    is_scan: bool,
    /// Last first, so that a folder is examined before what it holds.
    pending: Vec<PathBuf>,
    /// The paths that events have named, until each is examined.
    named: BTreeSet<PathBuf>,
    /// The time after which another write to any changed file is sure to give it another stamp.
    settled: SystemTime,
}

impl Tracker {
    /// Like [`update`](Self::update), and tells `listener` of each change, so that none need be kept.
    pub(crate) fn update_with<'a>(
        &mut self,
        author: Author,
        unlock: Unlock<'a>,
        listener: Listener<'a>,
    ) -> io::Result<()> {
        let named = self.events().filter(|_| self.is_current);
        self.is_current = false;
        let mut pass = Pass {
            author,
            unlock,
            listener,
            is_scan: named.is_none(),
            pending: Vec::from_iter(named.is_none().then(PathBuf::new)),
            named: named.unwrap_or_default(),
            settled: SystemTime::UNIX_EPOCH,
        };
        while let Some(path) = pass.pending.pop().or_else(|| pass.named.first().cloned()) {
            self.examine(&path, &mut pass)?;
            if self.count > self.limit {
                let text = format!("there are over {} entries to track", self.limit);
                return Err(io::Error::new(io::ErrorKind::QuotaExceeded, text));
            }
        }
        self.is_current = true;
        if self.waits
            && let Ok(wait) = pass.settled.duration_since(SystemTime::now())
        {
            std::thread::sleep(wait);
        }
        Ok(())
    }

    fn events(&mut self) -> Option<BTreeSet<PathBuf>> {
        let to_recheck = mem::take(&mut self.to_recheck);
        let matters = |path: &Path, is_folder| {
            let kind = match is_folder {
                true => FileKind::Directory,
                false => FileKind::File,
            };
            (self.scope)(path, kind) != Tracking::Skip
        };
        let mut named = self.watcher.as_mut()?.drain(matters)?;
        named.extend(to_recheck);
        Some(named)
    }

    fn examine(&mut self, path: &Path, pass: &mut Pass<'_>) -> io::Result<()> {
        let is_named = pass.named.remove(path);
        let Some(parent) = path.parent() else {
            let stamp = fstat(&self.jail)?.into();
            return Ok(self.search(path, stamp, is_named, pass)?);
        };
        if !self.folders.contains_key(parent) {
            return Ok(());
        }
        let stamp = self.stamp(path, pass)?;
        let scope = stamp.map_or(Tracking::Skip, |it| {
            (self.scope)(path, FileKind::from_mode(it.mode))
        });
        let Some(stamp) = stamp.filter(|_| scope != Tracking::Skip) else {
            self.forget_beneath(path, pass);
            self.set(path, None, pass);
            return Ok(());
        };
        let mut state = State::new(stamp);
        let is_searched = scope == Tracking::Tree && state.kind() == FileKind::Directory;
        let identity = self.get(path).map(|old| old.stamp.identity);
        if !is_searched || identity != Some(stamp.identity) {
            self.forget_beneath(path, pass);
        }
        if is_searched && found(self.search(path, stamp, is_named, pass))?.is_none() {
            self.forget_beneath(path, pass);
            state.unsearchable = true;
        }
        self.set(path, Some(state), pass);
        Ok(())
    }

    fn stamp(&self, path: &Path, pass: &mut Pass<'_>) -> io::Result<Option<Stamp>> {
        let stat = || statat(&self.jail, path, AtFlags::SYMLINK_NOFOLLOW);
        match unlocking(path.parent().unwrap_or(path), pass, stat) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
            stat => Ok(Some(stat?.into())),
        }
    }

    /// Queues whatever in a folder may have changed.
    fn search(
        &mut self,
        path: &Path,
        stamp: Stamp,
        is_named: bool,
        pass: &mut Pass<'_>,
    ) -> Result<(), Errno> {
        let known = self.folders.get(path);
        let is_watched = self.watcher.as_ref().is_some_and(|it| it.is_watching(path));
        if known.is_some() && is_watched && !is_named && !pass.is_scan {
            return Ok(());
        }
        let mut names: BTreeSet<_> = known
            .iter()
            .flat_map(|it| it.entries.keys())
            .cloned()
            .collect();
        let lacks_watch = self.watcher.is_some() && !is_watched;
        if lacks_watch || known.is_none_or(|known| known.listed != Some(stamp)) {
            let is_settled = stamp.is_settled();
            self.list(path, stamp, &mut names, pass)?;
            let folder = self.folders.entry(path.to_owned()).or_default();
            folder.listed = is_settled.then_some(stamp);
        }
        pass.pending
            .extend(names.iter().map(|name| path.join(name)));
        Ok(())
    }

    fn list(
        &mut self,
        path: &Path,
        stamp: Stamp,
        names: &mut BTreeSet<OsString>,
        pass: &mut Pass<'_>,
    ) -> Result<(), Errno> {
        if is_too_deep(&self.jail, path) {
            return Err(Errno::NAMETOOLONG);
        }
        let open = || {
            let folder = self.jail.open_exact(path, READ | OFlags::DIRECTORY)?;
            // This fails for a folder that can be listed but not entered.
            statat(&folder, c".", AtFlags::empty()).map(|_| folder)
        };
        let folder = unlocking(path, pass, open)?;
        // The watch comes first, so that nothing falls between the listing and the events.
        self.watcher
            .take_if(|watcher| !watcher.watch(path, &folder, stamp.identity.0));
        for entry in Dir::new(folder)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let is_skipped = |kind| (self.scope)(&path.join(name), kind) == Tracking::Skip;
            let kind = Some(entry.file_type()).filter(|kind| *kind != FileType::Unknown);
            if name != "." && name != ".." && !kind.map(FileKind::from_type).is_some_and(is_skipped)
            {
                names.insert(name.to_owned());
            }
        }
        Ok(())
    }

    fn forget_beneath(&mut self, folder: &Path, pass: &mut Pass<'_>) {
        if let Some(watcher) = &mut self.watcher {
            watcher.forget(folder);
        }
        let entries: Vec<_> = self.beneath(folder).collect();
        for (path, _) in entries.iter().rev() {
            self.folders.remove(path);
            self.watcher.iter_mut().for_each(|it| it.forget(path));
            self.set(path, None, pass);
        }
        self.folders.remove(folder);
    }

    fn set(&mut self, path: &Path, after: Option<State>, pass: &mut Pass<'_>) {
        let parent = path.parent().and_then(|it| self.folders.get_mut(it));
        let Some((parent, name)) = parent.zip(path.file_name()) else {
            return;
        };
        let before = match after {
            Some(state) => parent.entries.insert(name.to_owned(), state),
            None => parent.entries.remove(name),
        };
        if before == after {
            return;
        }
        self.count += usize::from(after.is_some());
        self.count -= usize::from(before.is_some());
        if let Some(state) = after {
            let settled = SystemTime::now() + state.stamp.time_to_settle();
            pass.settled = pass.settled.max(settled);
        }
        let change = Change {
            path: path.to_owned(),
            before,
            after,
            author: pass.author,
        };
        (pass.listener)(&change);
        self.moments.record(&change);
    }
}

/// Tries again if `folder`, or one above it, was locked and could be unlocked.
fn unlocking<T>(
    folder: &Path,
    pass: &mut Pass<'_>,
    attempt: impl Fn() -> Result<T, Errno>,
) -> Result<T, Errno> {
    match attempt() {
        Err(Errno::ACCESS) if (pass.unlock)(folder) => attempt(),
        outcome => outcome,
    }
}
