//! Calls that read no content, such as `stat`. None is refused: they only have to agree with what `open` gives.
//!
//! So the kernel makes nearly all of them, and a command that changes the path meanwhile misleads only itself.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::{Access, AtFlags, CWD, OFlags, accessat, fstat};
use rustix::io::{Errno, Result};

use super::name::{Found, Name};
use super::open::{How, kind};
use super::state::Files;
use super::view::Reach;
use crate::disk::{proc_path, read_link};
use crate::process::tier::linux::broker::caller::Caller;
use crate::process::tier::linux::broker::reply::Reply;
use crate::process::tier::linux::broker::request::{At, Look};
use crate::process::tier::linux::broker::sys;

impl Files {
    pub fn look(&self, caller: &Caller<'_>, at: &At, look: &Look) -> Result<Reply> {
        let is_plain = *look != Look::Enter && !self.could_be_replaced(&at.path);
        if is_plain || at.path.as_os_str().is_empty() {
            return Ok(Reply::Native);
        }
        let name = match self.find(caller, at) {
            Ok(Found::Named(name)) => name,
            // The way through an alias is not the kernel's, which could find the host's own file.
            Err(errno) if self.is_through_an_alias(caller, at) => return Err(errno),
            _ => return Ok(Reply::Native),
        };
        if matches!(look, Look::Enter | Look::Other) {
            return self.lead_to(caller, &name, look);
        }
        let Some(file) = self.in_place_of(&name, look)? else {
            return Ok(Reply::Native);
        };
        match *look {
            Look::Stat { buffer } => caller.write(buffer, &sys::stat_bytes(file.as_fd())?)?,
            Look::Statx { mask, buffer } => {
                caller.write(buffer, &sys::statx_bytes(file.as_fd(), mask)?)?
            }
            Look::Access { mode }
                if mode & libc::W_OK != 0 && self.reach(&name.path) != Reach::Write =>
            {
                return Err(Errno::ROFS);
            }
            Look::Access { mode } => accessat(
                CWD,
                proc_path(&file),
                Access::from_bits_retain(mode as _),
                AtFlags::EACCESS,
            )?,
            Look::ReadLink { size, .. } if size <= 0 || !kind(&fstat(&file)?).is_symlink() => {
                return Err(Errno::INVAL);
            }
            Look::ReadLink { buffer, size } => {
                let target = read_link(&file, "")?;
                let target = target.as_os_str().as_bytes();
                let target = &target[..target.len().min(size as usize)];
                return caller
                    .write(buffer, target)
                    .map(|()| Reply::Value(target.len() as i64));
            }
            Look::Attributes | Look::Enter | Look::Other => return Err(Errno::OPNOTSUPP),
        }
        Ok(Reply::DONE)
    }

    /// `O_PATH` gives no access to a file, and the kernel lets no broker hand such a descriptor over.
    pub(super) fn open_to_name(&self, caller: &Caller<'_>, at: &At, how: How) -> Result<Reply> {
        if self.view.has_private_root || !self.could_be_replaced(&at.path) {
            return Ok(Reply::Native);
        }
        let name = match self.find(caller, at) {
            Ok(Found::Named(name)) if name.through.is_some() => name,
            _ => return Ok(Reply::Native),
        };
        let kind = kind(&fstat(self.locate(&name.path)?)?);
        if !kind.is_dir() && !kind.is_file() {
            return self.lead_to(caller, &name, &Look::Other);
        }
        let flags = how.flags & (OFlags::DIRECTORY | OFlags::CLOEXEC);
        self.open_name(caller, &name.path, How { flags, ..how })
    }

    /// A link can make an innocent path lead to an alias or a stand-in.
    pub(super) fn note_if_entangling(&self, path: &Path) {
        if self.could_be_replaced(path) {
            self.guard.has_entangling_links.store(true, Relaxed);
        }
    }

    fn could_be_replaced(&self, path: &Path) -> bool {
        self.is_entangled.get()
            || self.guard.has_entangling_links.load(Relaxed)
            || self.view.could_be_replaced(path)
            || self.guard.could_be_sensitive(path)
    }

    fn is_through_an_alias(&self, caller: &Caller<'_>, at: &At) -> bool {
        self.absolute(caller, at)
            .is_ok_and(|path| self.view.alias(&path, true).is_some())
    }

    /// The file that the broker would give for `name`, unless the kernel finds the same.
    fn in_place_of(&self, name: &Name, look: &Look) -> Result<Option<OwnedFd>> {
        if let Some(stand_in) = self.view.stand_in(&name.path) {
            return self.locate(&stand_in).map(Some);
        }
        let is_stat = matches!(look, Look::Stat { .. } | Look::Statx { .. });
        if let Some(why) = self.guard.sensitivity(&name.path).filter(|_| is_stat)
            && let Ok(Some(cleared)) = self.clear(&name.path, why)
            && !self.guard.ledger.is_being_written(&cleared.stat)
        {
            return Ok(self.to_read(&name.path, why, cleared).ok());
        }
        name.through
            .as_ref()
            .map(|_| self.locate(&name.path))
            .transpose()
    }

    /// Lets the kernel find `name` for a call that only it can make.
    fn lead_to(&self, caller: &Caller<'_>, name: &Name, look: &Look) -> Result<Reply> {
        let is_special = self.view.stand_in(&name.path).is_some()
            || self.guard.sensitivity(&name.path).is_some();
        if *look == Look::Enter && (is_special || name.through.is_some()) {
            self.is_entangled.set(true);
        }
        if let Some((through, lookouts)) = name.through.as_ref().zip(self.view.lookouts.as_ref()) {
            self.locate(&name.path)?;
            lookouts.post(caller, through)?;
        }
        Ok(Reply::Native)
    }
}
