//! Changing a file's mode, owner, times, length or extended attributes, most of which Landlock does not guard.

use std::fs::File;
use std::os::fd::AsFd;

use rustix::fs::{
    self, AtFlags, CWD, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags, fstat,
};
use rustix::io::{Errno, Result};

use super::name::Found;
use super::open::kind;
use super::state::Files;
use super::view::Permission;
use crate::disk::{Stamp, proc_path};
use crate::process::guard::Version;
use crate::process::tier::linux::broker::caller::Caller;
use crate::process::tier::linux::broker::reply::Reply;
use crate::process::tier::linux::broker::request::{At, Attribute};
use crate::write_sets::Extent;

impl Files {
    pub fn set(&self, caller: &Caller<'_>, at: &At, attribute: &Attribute) -> Result<Reply> {
        if at.must_be_open {
            self.check_is_open(caller, at.folder)?;
        }
        let name = match self.find(caller, at)? {
            Found::Named(name) => name.path,
            Found::Unnamed(it) if it.rights.write => return self.apply(&it.file, attribute),
            Found::Unnamed(_) => return Err(Errno::PERM),
        };
        let file = self.locate(&self.view.real(&name))?;
        if self.permission(&name) != Permission::Write
            || self
                .view
                .is_hidden_link(Stamp::from(fstat(&file)?).identity)
        {
            return Err(self.refusal_to_change(&name));
        }
        self.note_change(&name, Extent::Entry);
        let Some(sensitivity) = self
            .guard
            .sensitivity(&name)
            .filter(|_| fstat(&file).is_ok_and(|it| kind(&it).is_file()))
        else {
            return self.apply(&file, attribute);
        };
        let harmless = self
            .check_harmless(&name, sensitivity)?
            .ok_or(Errno::ACCESS)?;
        let ledger = &self.guard.ledger;
        let changes_version = matches!(attribute, Attribute::Times(_) | Attribute::Length(_));
        let touches_foreign_file = !harmless.is_own && matches!(attribute, Attribute::Times(_));
        if !changes_version || touches_foreign_file {
            let reply = self.apply(&harmless.file, attribute)?;
            if harmless.is_own
                && Version::from(&fstat(&harmless.file)?) == Version::from(&harmless.stat)
            {
                ledger.adopt(&harmless.stat);
            }
            return Ok(reply);
        }
        ledger.change(harmless.file, &harmless.stat, |file| {
            self.apply(file, attribute)
        })
    }

    /// `file` is an `O_PATH` descriptor.
    fn apply(&self, file: impl AsFd + Copy, attribute: &Attribute) -> Result<Reply> {
        let path = proc_path(file);
        let kind = kind(&fstat(file)?);
        match *attribute {
            Attribute::Mode(_) if kind.is_symlink() => Err(Errno::OPNOTSUPP),
            // A setuid file would run with the user's rights for whoever can reach it.
            Attribute::Mode(mode)
                if mode & (libc::S_ISUID | libc::S_ISGID) != 0 && !kind.is_dir() =>
            {
                Err(Errno::PERM)
            }
            Attribute::Mode(mode) => fs::chmod(path, Mode::from_raw_mode(mode)),
            Attribute::Owner { user, group } => {
                let user = (user != u32::MAX).then(|| Uid::from_raw(user));
                let group = (group != u32::MAX).then(|| Gid::from_raw(group));
                fs::chownat(file, "", user, group, AtFlags::EMPTY_PATH)
            }
            Attribute::Times(times) => {
                let [last_access, last_modification] =
                    times.map(|[tv_sec, tv_nsec]| Timespec { tv_sec, tv_nsec });
                fs::utimensat(
                    CWD,
                    path,
                    &Timestamps {
                        last_access,
                        last_modification,
                    },
                    AtFlags::empty(),
                )
            }
            Attribute::Length(..0) => Err(Errno::INVAL),
            Attribute::Length(_) if kind.is_dir() => Err(Errno::ISDIR),
            Attribute::Length(_) if !kind.is_file() => Err(Errno::INVAL),
            Attribute::Length(length) if length as u64 > self.view.max_file_bytes => {
                Err(Errno::FBIG)
            }
            Attribute::Length(length) => {
                let opened = File::from(self.reopen(file, OFlags::WRONLY | OFlags::NONBLOCK)?);
                fs::ftruncate(opened, length as u64)
            }
            Attribute::Extended {
                ref name,
                ref value,
                flags,
            } => fs::setxattr(
                path,
                name,
                value,
                XattrFlags::from_bits_retain(flags as u32),
            ),
            Attribute::NoExtended(ref name) => fs::removexattr(path, name),
        }?;
        Ok(Reply::DONE)
    }
}
