//! `/proc`, as the command would see it.
//!
//! The kernel lets the broker read all of the host's own entries, and those of every command. So a process's entries
//! are opened only through its folder, once that is known to be the command's.

use std::ffi::OsStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Mode, OFlags, ResolveFlags, Stat, fstat, openat, openat2};
use rustix::io::{Errno, Result};

use super::Files;
use super::view::beneath;
use crate::disk::{Stamp, read_link};
use crate::process::running::procfs::{Process, Procfs, field_of};
use crate::process::tier::linux::broker::caller::Caller;
use crate::process::tier::linux::broker::family::Kin;

/// What anyone may read of any process, and what `ps` needs.
const PUBLIC: [&str; 7] = ["", "cmdline", "comm", "stat", "statm", "status", "task"];

/// Where a link in a process's folder leads.
pub enum Magic {
    Named(PathBuf),
    Unnamed(Unnamed),
}

impl Magic {
    pub fn is_unnamed(&self) -> bool {
        matches!(self, Self::Unnamed(_))
    }
}

/// A pipe, a socket or a file that has been removed. The command may do with it what its descriptor allows.
pub struct Unnamed {
    /// It only names the file.
    pub file: OwnedFd,
    pub may_read: bool,
    pub may_write: bool,
}

impl Files {
    /// Where one of the caller's descriptors, or its working directory, leads.
    pub(super) fn descriptor(&self, caller: &Caller<'_>, number: i32) -> Result<Magic> {
        let link = if number == libc::AT_FDCWD {
            "cwd".into()
        } else {
            format!("fd/{number}")
        };
        let magic = self.follow(caller.process()?.as_fd(), link.as_ref());
        magic.map_err(|errno| {
            if errno == Errno::NOENT {
                Errno::BADF
            } else {
                errno
            }
        })
    }

    /// Where `name` leads, if it is one of the links whose target depends on who asks.
    pub(super) fn magic_link(&self, caller: &Caller<'_>, name: &Path) -> Result<Option<Magic>> {
        let Some(rest) = beneath(name, "/proc".as_ref()) else {
            return Ok(None);
        };
        if rest == "self" || rest == "thread-self" {
            let is_the_hosts = Procfs::at(&self.root, "proc")?.shows_the_host();
            let [process, thread] = caller.process()?.ids(!is_the_hosts)?;
            let target = if rest == "self" {
                process.to_string()
            } else {
                format!("{process}/task/{thread}")
            };
            return Ok(Some(Magic::Named(target.into())));
        }
        let Some((folder, entry)) = split(name) else {
            return Ok(None);
        };
        if !matches!(entry.to_str(), Some("cwd" | "exe" | "root"))
            && entry.parent() != Some("fd".as_ref())
        {
            return Ok(None);
        }
        match self.process(caller, folder)? {
            (Kin::Own, process) => self.follow(process.as_fd(), entry).map(Some),
            _ => Err(Errno::ACCESS),
        }
    }

    pub(super) fn is_in_a_process(&self, name: &Path) -> bool {
        split(name).is_some()
    }

    /// Opens a name in `/proc` for reading.
    pub(super) fn open_in_proc(
        &self,
        caller: &Caller<'_>,
        name: &Path,
        flags: OFlags,
    ) -> Result<OwnedFd> {
        let Some((folder, entry)) = split(name) else {
            return self.open_exact(name, flags, Mode::empty());
        };
        let (kin, process) = self.process(caller, folder)?;
        if kin != Kin::Own && !PUBLIC.iter().any(|public| entry == *public) {
            return Err(Errno::ACCESS);
        }
        let confined = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        openat2(
            process,
            Path::new(".").join(entry),
            flags | OFlags::CLOEXEC,
            Mode::empty(),
            confined,
        )
    }

    fn process(&self, caller: &Caller<'_>, folder: &Path) -> Result<(Kin, Process)> {
        let process = Process::from(self.open_exact(folder, OFlags::DIRECTORY, Mode::empty())?);
        match self.family.kinship(caller, &process)? {
            Kin::Stranger => Err(Errno::NOENT),
            kin => Ok((kin, process)),
        }
    }

    /// A file that still has its name is judged by that, whatever the descriptor allows.
    fn follow(&self, process: BorrowedFd<'_>, link: &Path) -> Result<Magic> {
        let file = openat(process, link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let stat = fstat(&file)?;
        let name = read_link(&self.proc, format!("self/fd/{}", file.as_raw_fd()))?;
        let identity = |stat| Stamp::from(stat).identity;
        let named = name
            .is_absolute()
            .then(|| self.locate(&name).and_then(fstat));
        if named.is_some_and(|named| named.map(identity) == Ok(identity(stat))) {
            return Ok(Magic::Named(name));
        }
        let is_pipe =
            !name.is_absolute() && FileType::from_raw_mode(stat.st_mode) == FileType::Fifo;
        let (may_read, may_write) = match link.strip_prefix("fd") {
            _ if is_pipe => (true, true),
            Ok(number) => rights_of(process, number.as_os_str(), &stat)?,
            Err(_) => (false, false),
        };
        Ok(Magic::Unnamed(Unnamed {
            file,
            may_read,
            may_write,
        }))
    }
}

/// Whether a descriptor can read and write. It has no right if it has been given to another file meanwhile.
fn rights_of(process: BorrowedFd<'_>, number: &OsStr, file: &Stat) -> Result<(bool, bool)> {
    let facts = Procfs::read(process, Path::new("fdinfo").join(number))?;
    let flags = OFlags::from_bits_retain(
        u32::from_str_radix(field_of(&facts, "flags")?, 8).or(Err(Errno::IO))?,
    );
    if flags.contains(OFlags::PATH) || field_of(&facts, "ino")? != file.st_ino.to_string() {
        return Ok((false, false));
    }
    let access = flags & OFlags::ACCMODE;
    Ok((
        access == OFlags::RDONLY || access == OFlags::RDWR,
        access == OFlags::WRONLY || access == OFlags::RDWR,
    ))
}

/// The folder of the process or thread that `name` lies in, and the rest.
fn split(name: &Path) -> Option<(&Path, &Path)> {
    let is_id = |part: Option<&OsStr>| {
        part.is_some_and(|it| it.as_encoded_bytes().iter().all(u8::is_ascii_digit))
    };
    let mut parts = beneath(name, "/proc".as_ref())?.iter();
    if !is_id(parts.next()) {
        return None;
    }
    let mut deeper = parts.clone();
    if deeper.next() == Some("task".as_ref()) && is_id(deeper.next()) {
        parts = deeper;
    }
    let entry = parts.as_path();
    Some((name.ancestors().nth(entry.iter().count())?, entry))
}
