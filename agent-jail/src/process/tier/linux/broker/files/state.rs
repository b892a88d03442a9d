//! What a broker keeps of one command's files, and the steps that all calls on them share.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Mode, OFlags, ResolveFlags, fstat, openat, openat2};
use rustix::io::{Errno, Result};

use super::view::{Permission, View, beneath};
use crate::disk::{Identity, Stamp, proc_path};
use crate::process::guard::Guard;
use crate::process::running::procfs::Procfs;
use crate::process::tier::linux::broker::caller::Caller;
use crate::process::tier::linux::broker::membership::Membership;
use crate::write_sets::Extent;

/// One command's files.
pub struct Files {
    pub(super) view: View,
    /// The command's root folder.
    pub(super) root: OwnedFd,
    /// The host's `/proc`.
    pub(super) proc: Procfs,
    pub(super) guard: Arc<Guard>,
    pub(super) membership: Membership,
    /// The kernel applies it to whatever the broker creates.
    host_umask: Mode,
    pub(super) snapshots: RefCell<Snapshots>,
    pub(super) terminals: RefCell<Terminals>,
    /// Set once the command has entered or opened a folder in which an ordinary name can lead to a stand-in. The text
    /// of a path then no longer shows whether a query needs the broker.
    pub(super) resolves_every_path: Cell<bool>,
    pub(super) needs_housekeeping: Cell<bool>,
}

/// The latest copies, so that `stat` and `open` agree on a file's inode, as `cp` demands.
#[derive(Default)]
pub struct Snapshots(pub HashMap<Identity, Snapshot>);

pub struct Snapshot {
    pub copy: OwnedFd,
    /// The original's, as it was copied.
    pub stamp: Stamp,
    /// Whether a later write is sure to change that stamp.
    pub is_settled: bool,
}

/// By name. The descriptor is kept, since the name may be reused for somebody else's terminal.
#[derive(Default)]
pub struct Terminals(pub HashMap<PathBuf, OwnedFd>);

impl Files {
    pub fn new(
        view: View,
        root: OwnedFd,
        guard: Arc<Guard>,
        membership: Membership,
    ) -> Result<Self> {
        let proc = Procfs::of_host()?;
        Ok(Self {
            host_umask: proc.open(rustix::process::getpid())?.umask()?,
            resolves_every_path: Cell::new(view.starts_in_stand_in),
            view,
            root,
            proc,
            guard,
            membership,
            snapshots: RefCell::default(),
            terminals: RefCell::default(),
            needs_housekeeping: Cell::new(false),
        })
    }

    pub fn membership(&self) -> &Membership {
        &self.membership
    }

    /// Whether the command has begun to write a sensitive file since this was last asked.
    pub fn take_needs_housekeeping(&self) -> bool {
        self.needs_housekeeping.take()
    }

    /// Notes which sensitive files the command has finished writing, and says whether any is left.
    pub fn catch_up(&self) -> bool {
        self.guard.ledger.catch_up()
    }

    /// What the view allows, except that a repository is read-only if the user has made it since the command started.
    pub(super) fn permission(&self, name: &Path) -> Permission {
        let permission = self.view.permission(name);
        if permission == Permission::Write && self.is_in_users_new_repository(name) {
            return Permission::Read;
        }
        permission
    }

    fn is_in_users_new_repository(&self, name: &Path) -> bool {
        let Some(folder) = self.guard.repository_around(name) else {
            return false;
        };
        if self.view.repositories.contains(folder) {
            return false;
        }
        match self.metadata(folder) {
            Ok(found) => found.is_dir() && !self.guard.ledger.has_made(&found),
            Err(errno) => !matches!(errno, Errno::NOENT | Errno::NOTDIR | Errno::LOOP),
        }
    }

    /// Whether the command may do as it likes with a file called `name`.
    pub(super) fn is_ordinary(&self, name: &Path) -> bool {
        self.permission(name) == Permission::Write && self.guard.sensitivity(name).is_none()
    }

    /// Called before the command gets to change `name`.
    pub(super) fn note_change(&self, name: &Path, extent: Extent) {
        let path = self.guard.in_workspace(name);
        if let Some((write_set, path)) = self.view.write_set.as_ref().zip(path) {
            write_set.note(path, extent);
        }
    }

    /// The only way in which the broker opens a name.
    pub(super) fn open_exact(&self, name: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        let beneath = beneath(name, "/".as_ref()).filter(|it| !it.as_os_str().is_empty());
        let flags = flags | OFlags::CLOEXEC;
        openat2(
            &self.root,
            beneath.unwrap_or(".".as_ref()),
            flags,
            mode,
            ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH,
        )
    }

    /// Opens an `O_PATH` descriptor. A link at the end is not followed.
    pub(super) fn locate(&self, name: &Path) -> Result<OwnedFd> {
        self.open_exact(name, OFlags::PATH | OFlags::NOFOLLOW, Mode::empty())
    }

    pub(super) fn metadata(&self, name: &Path) -> Result<Metadata> {
        File::from(self.locate(name)?).metadata().or(Err(Errno::IO))
    }

    pub(super) fn reopen(&self, file: impl AsFd, flags: OFlags) -> Result<OwnedFd> {
        let link = format!("self/fd/{}", file.as_fd().as_raw_fd());
        let flags = flags - (OFlags::NOFOLLOW | OFlags::CREATE | OFlags::EXCL);
        openat(&self.proc, link, flags | OFlags::CLOEXEC, Mode::empty())
    }

    /// The mode to create with, and the bits to add afterwards because the host's umask takes them.
    pub(super) fn creation_mode(&self, caller: &Caller<'_>, asked: Mode) -> Result<(Mode, Mode)> {
        let umask = caller.umask()?;
        // The kernel knows better, as a folder's default ACL takes the umask's place.
        if umask == self.host_umask {
            return Ok((asked, Mode::empty()));
        }
        Ok((asked - umask, (asked - umask) & self.host_umask))
    }
}

/// Gives a new file the bits that [`Files::creation_mode`] said it would lack.
pub(super) fn add_to_mode(file: impl AsFd, lacking: Mode) -> Result<()> {
    if lacking.is_empty() {
        return Ok(());
    }
    let mode = Mode::from_raw_mode(fstat(&file)?.st_mode);
    rustix::fs::chmod(proc_path(&file), mode | lacking)
}
