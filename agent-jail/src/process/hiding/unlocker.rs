//! Lets the host search the agent's folders with the rights that a command has, or can give itself.
//!
//! A command has no capabilities, and it can `chmod` its way into a folder that an earlier one locked.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{
    Access, AtFlags, CWD, Mode, OFlags, ResolveFlags, accessat, chmod, fstat, openat2,
};
use rustix::io::Errno;
use rustix::process::{getegid, geteuid};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

use crate::disk::proc_path;
use crate::process::error::SandboxError;
use crate::process::plan::Layout;

const SEARCH: Mode = Mode::RUSR.union(Mode::XUSR);

/// Dropping this gives the folders their modes back, and the calling thread its capabilities.
pub(super) struct Unlocker<'a> {
    pub layout: &'a Layout,
    capabilities: CapabilitySets,
    unlocked: BTreeMap<PathBuf, Mode>,
}

impl<'a> Unlocker<'a> {
    pub fn begin(layout: &'a Layout) -> Result<Self, SandboxError> {
        let failed = || SandboxError::os("set capabilities aside");
        let capabilities = capabilities(None).map_err(failed())?;
        let none = CapabilitySets {
            effective: CapabilitySet::empty(),
            ..capabilities
        };
        set_capabilities(None, none).map_err(failed())?;
        Ok(Self {
            layout,
            capabilities,
            unlocked: BTreeMap::new(),
        })
    }

    /// Unlocks `folder` and those above it, and says whether there was any to unlock.
    pub fn unlock(&mut self, folder: &Path) -> bool {
        if !is_locked(folder) {
            return false;
        }
        let steps: Vec<_> = folder.ancestors().collect();
        let locked = steps.into_iter().rev().filter(|step| is_locked(step));
        locked.filter(|step| self.unlock_one(step)).count() > 0
    }

    /// Makes `folder` writable, so that its entries can be renamed. Dropping `self` does not undo this.
    pub fn make_writable(&mut self, folder: &Path) {
        self.unlock(folder);
        if let Some((handle, mode)) =
            open_if_ours(folder).filter(|(_, mode)| !mode.contains(Mode::WUSR))
        {
            let _ = set_mode(&handle, mode | Mode::WUSR);
        }
    }

    /// Makes a locked folder searchable, once.
    fn unlock_one(&mut self, folder: &Path) -> bool {
        let is_new = self.layout.is_writable(folder) && !self.unlocked.contains_key(folder);
        let Some((handle, mode)) = is_new.then(|| open_if_ours(folder)).flatten() else {
            return false;
        };
        self.unlocked.insert(folder.components().collect(), mode);
        set_mode(&handle, mode | SEARCH).is_ok()
    }
}

impl Drop for Unlocker<'_> {
    fn drop(&mut self) {
        for (folder, before) in self.unlocked.iter().rev() {
            // A running command may have changed it since.
            if let Some((handle, _)) =
                open_if_ours(folder).filter(|(_, mode)| *mode == *before | SEARCH)
            {
                let _ = set_mode(&handle, *before);
            }
        }
        let _ = set_capabilities(None, self.capabilities);
    }
}

fn is_locked(folder: &Path) -> bool {
    let search = Access::READ_OK | Access::EXEC_OK;
    accessat(CWD, folder.join("."), search, AtFlags::EACCESS) == Err(Errno::ACCESS)
}

/// Opens a folder that has the host's user and group, and gives its mode. The set-up of a command can pass through a
/// locked folder only if its user namespace maps both.
fn open_if_ours(folder: &Path) -> Option<(OwnedFd, Mode)> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let handle = openat2(CWD, folder, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok()?;
    let stat = fstat(&handle).ok()?;
    let is_ours = (stat.st_uid, stat.st_gid) == (geteuid().as_raw(), getegid().as_raw());
    is_ours.then(|| (handle, Mode::from_raw_mode(stat.st_mode)))
}

/// `fchmod` refuses an `O_PATH` descriptor.
fn set_mode(handle: &OwnedFd, mode: Mode) -> Result<(), Errno> {
    chmod(proc_path(handle), mode)
}
