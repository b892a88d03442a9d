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
use super::open::{OpenHow, kind};
use super::state::Files;
use super::view::Permission;
use crate::disk::{proc_path, read_link};
use crate::process::tier::linux::broker::caller::Caller;
use crate::process::tier::linux::broker::reply::Reply;
use crate::process::tier::linux::broker::request::{At, Query};
use crate::process::tier::linux::broker::sys;

impl Files {
    pub fn query(&self, caller: &Caller<'_>, at: &At, query: &Query) -> Result<Reply> {
        let needs_no_broker = *query != Query::ChangeDir && !self.could_be_replaced(&at.path);
        if needs_no_broker || at.path.as_os_str().is_empty() {
            return Ok(Reply::Continue);
        }
        let name = match self.find(caller, at) {
            Ok(Found::Named(name)) => name,
            // The kernel knows no aliases, and could find the host's own file by that name.
            Err(errno) if self.is_through_an_alias(caller, at) => return Err(errno),
            _ => return Ok(Reply::Continue),
        };
        if matches!(query, Query::ChangeDir | Query::Other) {
            return self.leave_to_kernel(caller, &name, query);
        }
        let Some(file) = self.in_place_of(&name, query)? else {
            return Ok(Reply::Continue);
        };
        match *query {
            Query::Stat { buffer } => caller.write(buffer, &sys::stat_bytes(file.as_fd())?)?,
            Query::Statx { mask, buffer } => {
                caller.write(buffer, &sys::statx_bytes(file.as_fd(), mask)?)?
            }
            Query::Access { mode }
                if mode & libc::W_OK != 0 && self.permission(&name.path) != Permission::Write =>
            {
                return Err(Errno::ROFS);
            }
            Query::Access { mode } => accessat(
                CWD,
                proc_path(&file),
                Access::from_bits_retain(mode as _),
                AtFlags::EACCESS,
            )?,
            Query::ReadLink { size, .. } if size <= 0 || !kind(&fstat(&file)?).is_symlink() => {
                return Err(Errno::INVAL);
            }
            Query::ReadLink { buffer, size } => {
                let target = read_link(&file, "")?;
                let target = target.as_os_str().as_bytes();
                let target = &target[..target.len().min(size as usize)];
                return caller
                    .write(buffer, target)
                    .map(|()| Reply::Value(target.len() as i64));
            }
            Query::Attributes | Query::ChangeDir | Query::Other => return Err(Errno::OPNOTSUPP),
        }
        Ok(Reply::DONE)
    }

    /// `O_PATH` gives no access to a file, and the kernel lets no broker hand such a descriptor over.
    pub(super) fn open_o_path(&self, caller: &Caller<'_>, at: &At, how: OpenHow) -> Result<Reply> {
        if self.view.has_private_root || !self.could_be_replaced(&at.path) {
            return Ok(Reply::Continue);
        }
        let name = match self.find(caller, at) {
            Ok(Found::Named(name)) if name.through.is_some() => name,
            _ => return Ok(Reply::Continue),
        };
        let kind = kind(&fstat(self.locate(&name.path)?)?);
        if !kind.is_dir() && !kind.is_file() {
            return self.leave_to_kernel(caller, &name, &Query::Other);
        }
        let flags = how.flags & (OFlags::DIRECTORY | OFlags::CLOEXEC);
        self.open_name(caller, &name.path, OpenHow { flags, ..how })
    }

    /// Notes a new link's target, since a link can make an ordinary path lead to an alias or a stand-in.
    pub(super) fn note_link_target(&self, path: &Path) {
        if self.could_be_replaced(path) {
            self.guard.has_redirecting_links.store(true, Relaxed);
        }
    }

    fn could_be_replaced(&self, path: &Path) -> bool {
        self.resolves_every_path.get()
            || self.guard.has_redirecting_links.load(Relaxed)
            || self.view.could_be_replaced(path)
            || self.guard.could_be_sensitive(path)
    }

    fn is_through_an_alias(&self, caller: &Caller<'_>, at: &At) -> bool {
        self.absolute(caller, at)
            .is_ok_and(|path| self.view.alias(&path, true).is_some())
    }

    /// The file that the broker would give for `name`, unless the kernel finds the same.
    fn in_place_of(&self, name: &Name, query: &Query) -> Result<Option<OwnedFd>> {
        if let Some(stand_in) = self.view.stand_in(&name.path) {
            return self.locate(&stand_in).map(Some);
        }
        let is_stat = matches!(query, Query::Stat { .. } | Query::Statx { .. });
        if let Some(sensitivity) = self.guard.sensitivity(&name.path).filter(|_| is_stat)
            && let Ok(Some(harmless)) = self.check_harmless(&name.path, sensitivity)
            && !self.guard.ledger.is_being_written(&harmless.stat)
        {
            return Ok(self.to_read(&name.path, sensitivity, harmless).ok());
        }
        name.through
            .as_ref()
            .map(|_| self.locate(&name.path))
            .transpose()
    }

    /// Lets the kernel find `name` for a call that only it can make.
    fn leave_to_kernel(&self, caller: &Caller<'_>, name: &Name, query: &Query) -> Result<Reply> {
        let is_special = self.view.stand_in(&name.path).is_some()
            || self.guard.sensitivity(&name.path).is_some();
        if *query == Query::ChangeDir && (is_special || name.through.is_some()) {
            self.resolves_every_path.set(true);
        }
        if let Some((through, tmp_links)) = name.through.as_ref().zip(self.view.tmp_links.as_ref())
        {
            self.locate(&name.path)?;
            tmp_links.add(caller, through)?;
        }
        Ok(Reply::Continue)
    }
}
