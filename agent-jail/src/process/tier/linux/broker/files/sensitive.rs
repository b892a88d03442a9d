//! Files of a sensitive name that were not hidden when the command started: each is judged as it is opened.
//!
//! A reader gets a copy of what was judged. Through the file itself it would also read what the user saves later.

use std::fs::File;
use std::io::Write;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{
    AtFlags, MemfdFlags, Mode, OFlags, RenameFlags, Stat, Timespec, Timestamps, fchmod, fstat,
    futimens, memfd_create, openat, renameat_with, statat, unlinkat,
};
use rustix::io::{Errno, Result, fcntl_dupfd_cloexec};

use super::name::Entry;
use super::open::{OpenHow, kind};
use super::state::{Files, Snapshot};
use crate::disk::{self, CREATE_NEW, Stamp};
use crate::fs::credentials::MAX_JUDGED_BYTES;
use crate::process::guard::Sensitivity;
use crate::process::tier::linux::broker::caller::Caller;
use crate::process::tier::linux::broker::reply::Reply;

const MAX_SNAPSHOTS: usize = 8;

/// A regular file that holds no secret.
pub struct Harmless {
    /// An `O_PATH` descriptor.
    pub file: OwnedFd,
    pub stat: Stat,
    pub is_own: bool,
    /// Whether its stamp was settled before anything was read.
    was_settled: bool,
    /// What was judged, unless that is the agent's own.
    content: Option<Vec<u8>>,
}

impl Files {
    /// Fails with `EACCES` if `name` may hold a secret, and gives `None` if it is no regular file.
    pub(super) fn check_harmless(
        &self,
        name: &Path,
        sensitivity: Sensitivity,
    ) -> Result<Option<Harmless>> {
        let file = self.locate(name)?;
        let stat = fstat(&file)?;
        if !kind(&stat).is_file() {
            return Ok(None);
        }
        let was_settled = Stamp::from(stat).is_settled();
        if self.guard.is_own(name, &stat) {
            return Ok(Some(Harmless {
                file,
                stat,
                is_own: true,
                was_settled,
                content: None,
            }));
        }
        let content = self
            .content(&file, &stat)?
            .filter(|it| self.guard.is_harmless(name, sensitivity, it));
        Ok(Some(Harmless {
            file,
            stat,
            is_own: false,
            was_settled,
            content: Some(content.ok_or(Errno::ACCESS)?),
        }))
    }

    pub(super) fn open_sensitive(
        &self,
        caller: &Caller<'_>,
        name: &Path,
        sensitivity: Sensitivity,
        how: OpenHow,
    ) -> Result<Reply> {
        let harmless = match self.check_harmless(name, sensitivity) {
            Err(Errno::NOENT) if how.flags.contains(OFlags::CREATE) => {
                return self.create_sensitive(caller, name, how);
            }
            Ok(_) | Err(Errno::ACCESS) if how.is_exclusive() => return Err(Errno::EXIST),
            harmless => harmless?,
        };
        let Some(harmless) = harmless else {
            return self.open_sensitive_other(caller, name, how);
        };
        let flags = how.brokers_flags();
        if how.writes() {
            self.needs_housekeeping.set(true);
            let open = |file: BorrowedFd<'_>| self.reopen(file, flags);
            return how.hand_over(self.guard.ledger.write_to(
                harmless.file,
                &harmless.stat,
                open,
            )?);
        }
        let source = self.to_read(name, sensitivity, harmless)?;
        let open = || self.reopen(&source, flags);
        how.hand_over(self.guard.ledger.reading(&fstat(&source)?, open)?)
    }

    /// Gives the new name to a copy of what was judged, since the user may save under the old one at any moment.
    pub(super) fn move_by_copying(
        &self,
        from: &Entry,
        to: &Entry,
        flags: RenameFlags,
    ) -> Result<Reply> {
        let sensitivity = self.guard.sensitivity(&from.path).ok_or(Errno::XDEV)?;
        let harmless = self
            .check_harmless(&from.path, sensitivity)?
            .ok_or(Errno::XDEV)?;
        let content = self.harmless_content(&from.path, &harmless)?;
        // A writer would go on writing to the old file.
        let is_settled = !self.guard.ledger.is_being_written(&harmless.stat);
        let content = content.filter(|_| is_settled).ok_or(Errno::XDEV)?;

        let draft = format!(".moving-{:016x}", fastrand::u64(..));
        let copy = openat(&to.folder, &draft, CREATE_NEW, Mode::RUSR | Mode::WUSR)?;
        let moved = fill(copy, &harmless.stat, &content).and_then(|copy| {
            self.guard.ledger.adopt(&fstat(copy)?);
            renameat_with(&to.folder, &draft, &to.folder, &to.last, flags)
        });
        moved.inspect_err(|_| _ = unlinkat(&to.folder, &draft, AtFlags::empty()))?;
        let now = statat(&from.folder, &from.last, AtFlags::SYMLINK_NOFOLLOW)?;
        if Stamp::from(now) == Stamp::from(harmless.stat) {
            unlinkat(&from.folder, &from.last, AtFlags::empty())?;
        }
        Ok(Reply::DONE)
    }

    /// Opens a sensitive name that is no regular file. Only a folder is allowed, since secret managers serve files
    /// through FIFOs. The type is checked again after the open, as a file may have taken its place.
    fn open_sensitive_other(
        &self,
        caller: &Caller<'_>,
        name: &Path,
        mut how: OpenHow,
    ) -> Result<Reply> {
        self.resolves_every_path.set(true);
        let is_temporary = how.flags.contains(OFlags::TMPFILE);
        how.flags -= OFlags::TRUNC;
        if kind(&fstat(self.locate(name)?)?).is_fifo() {
            return Err(Errno::ACCESS);
        }
        let reply = self.open_allowed(caller, name, how)?;
        match &reply {
            Reply::Descriptor { file, .. } if is_temporary || kind(&fstat(file)?).is_dir() => {
                Ok(reply)
            }
            _ => Err(Errno::ACCESS),
        }
    }

    fn create_sensitive(&self, caller: &Caller<'_>, name: &Path, how: OpenHow) -> Result<Reply> {
        let exclusive = OpenHow {
            flags: how.flags | OFlags::EXCL,
            ..how
        };
        let file = match self.open_or_create(caller, name, exclusive) {
            // Somebody else was first.
            Err(Errno::EXIST) if !how.is_exclusive() => Err(Errno::ACCESS),
            file => file,
        }?;
        let stat = fstat(&file)?;
        if stat.st_size > 0 {
            return Err(Errno::ACCESS);
        }
        if how.writes() {
            self.needs_housekeeping.set(true);
            self.guard
                .ledger
                .created(self.reopen(&file, OFlags::PATH)?, &stat)?;
            return how.hand_over(file);
        }
        self.guard.ledger.adopt(&stat);
        how.hand_over(self.reopen(snapshot(&stat, &[])?, how.brokers_flags())?)
    }

    /// The file that a reader gets for `name`.
    pub(super) fn to_read(
        &self,
        name: &Path,
        sensitivity: Sensitivity,
        harmless: Harmless,
    ) -> Result<OwnedFd> {
        let stat = harmless.stat;
        // Such a folder is an environment of thousands of files, in which nobody types a secret.
        if harmless.is_own && sensitivity == Sensitivity::InDeniedFolder {
            return Ok(harmless.file);
        }
        let stamp = Stamp::from(stat);
        let is_settled = harmless.was_settled && !self.guard.ledger.is_being_written(&stat);
        let snapshots = &mut self.snapshots.borrow_mut().0;
        let latest = snapshots
            .get(&stamp.identity)
            .filter(|it| it.stamp == stamp);
        if let Some(latest) = latest.filter(|it| it.is_settled && is_settled) {
            return fcntl_dupfd_cloexec(&latest.copy, 0);
        }
        let Some(content) = self.harmless_content(name, &harmless)? else {
            return Ok(harmless.file);
        };
        let copy = match latest {
            Some(latest) if self.has_content(&latest.copy, &content) => {
                fcntl_dupfd_cloexec(&latest.copy, 0)?
            }
            _ => snapshot(&stat, &content)?,
        };
        if snapshots.len() >= MAX_SNAPSHOTS {
            snapshots.clear();
        }
        let newest = Snapshot {
            copy: fcntl_dupfd_cloexec(&copy, 0)?,
            stamp,
            is_settled,
        };
        snapshots.insert(stamp.identity, newest);
        Ok(copy)
    }

    fn has_content(&self, copy: &OwnedFd, content: &[u8]) -> bool {
        let Ok(reader) = self.reopen(copy, OFlags::RDONLY) else {
            return false;
        };
        matches!(disk::content(&reader.into(), MAX_JUDGED_BYTES), Ok(Some(held)) if held == content)
    }

    /// `None` if the file is too large to judge, as in [`content`](Self::content).
    fn harmless_content(&self, name: &Path, harmless: &Harmless) -> Result<Option<Vec<u8>>> {
        if harmless.content.is_some() {
            return Ok(harmless.content.clone());
        }
        let content = self.content(&harmless.file, &harmless.stat)?;
        let is_still_own = self.guard.is_own(name, &fstat(&harmless.file)?);
        is_still_own.then_some(content).ok_or(Errno::ACCESS)
    }

    fn content(&self, file: &OwnedFd, stat: &Stat) -> Result<Option<Vec<u8>>> {
        let content = match self.guard.ledger.read_watched(stat, MAX_JUDGED_BYTES) {
            Some(content) => content,
            None => disk::content(
                &self.reopen(file, OFlags::NONBLOCK)?.into(),
                MAX_JUDGED_BYTES,
            ),
        };
        content.or(Err(Errno::IO))
    }
}

fn snapshot(original: &Stat, content: &[u8]) -> Result<OwnedFd> {
    fill(
        memfd_create("snapshot", MemfdFlags::CLOEXEC)?,
        original,
        content,
    )
}

/// Gives an empty file `content`, and the mode and times of `original`.
fn fill(copy: OwnedFd, original: &Stat, content: &[u8]) -> Result<OwnedFd> {
    let mut copy = File::from(copy);
    copy.write_all(content).or(Err(Errno::NOSPC))?;
    fchmod(&copy, Mode::from_raw_mode(original.st_mode & 0o777))?;
    let modified = Timespec {
        tv_sec: original.st_mtime,
        tv_nsec: original.st_mtime_nsec as _,
    };
    futimens(
        &copy,
        &Timestamps {
            last_access: modified,
            last_modification: modified,
        },
    )?;
    Ok(copy.into())
}
