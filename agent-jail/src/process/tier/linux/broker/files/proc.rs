//! `/proc`, as the command would see it.
//!
//! The kernel lets the broker read all of the host's own entries, and those of every command. So a process's entries
//! are opened only through its folder, once that is known to be the command's.

use std::ffi::OsStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, FileType, Mode, OFlags, ResolveFlags, Stat, StatxFlags, fstat, openat, openat2, statx,
};
use rustix::io::{Errno, Result};

use super::state::Files;
use super::view::beneath;
use crate::disk::{Stamp, read_link};
use crate::process::running::procfs::{Process, Procfs, field_of};
use crate::process::tier::linux::broker::caller::Caller;
use crate::process::tier::linux::broker::membership::Relation;
use crate::process::tier::linux::errno::replace_errno;

/// What anyone may read of any process, and what `ps` needs.
const PUBLIC: [&str; 7] = ["", "cmdline", "comm", "stat", "statm", "status", "task"];

/// The kernel adds this to the name of an open file that has been removed.
pub const REMOVED: &[u8] = b" (deleted)";

/// Where a link in a process's folder leads.
pub enum Magic {
    Named(PathBuf),
    Unnamed(Unnamed),
}

/// A pipe, a socket or a file that has been removed.
pub struct Unnamed {
    /// An `O_PATH` descriptor.
    pub file: OwnedFd,
    pub rights: Rights,
}

/// What a command may do with a file that has no name to be judged by.
#[derive(Clone, Copy, Default)]
pub struct Rights {
    pub read: bool,
    pub write: bool,
}

impl Rights {
    const ALL: Self = Self {
        read: true,
        write: true,
    };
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
        magic.map_err(replace_errno(Errno::NOENT, Errno::BADF))
    }

    /// Fails as the kernel does for an `O_PATH` descriptor.
    pub(super) fn check_is_open(&self, caller: &Caller<'_>, number: i32) -> Result<()> {
        let facts = Procfs::read(caller.process()?, format!("fdinfo/{number}"));
        match flags_in(&facts.or(Err(Errno::BADF))?)?.contains(OFlags::PATH) {
            true => Err(Errno::BADF),
            false => Ok(()),
        }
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
            (Relation::Own, process) => self.follow(process.as_fd(), entry).map(Some),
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
        let (relation, process) = self.process(caller, folder)?;
        if relation != Relation::Own && !PUBLIC.iter().any(|public| entry == *public) {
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

    fn process(&self, caller: &Caller<'_>, folder: &Path) -> Result<(Relation, Process)> {
        let process = Process::from(self.open_exact(folder, OFlags::DIRECTORY, Mode::empty())?);
        match self.membership.relation_to(caller, &process)? {
            Relation::Outside => Err(Errno::NOENT),
            relation => Ok((relation, process)),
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
        let opened = match link.strip_prefix("fd") {
            _ if is_pipe => Some(Rights::ALL),
            Ok(number) => rights_of(process, number.as_os_str(), &file)?,
            Err(_) => None,
        };
        let rights = match opened {
            Some(_) if self.was_ordinary(&name, &stat) => Rights::ALL,
            opened => opened.unwrap_or_default(),
        };
        Ok(Magic::Unnamed(Unnamed { file, rights }))
    }

    /// Whether the command had every right to a file that the kernel calls `name`, which no longer leads to it.
    fn was_ordinary(&self, name: &Path, stat: &Stat) -> bool {
        let former = name.as_os_str().as_bytes().strip_suffix(REMOVED);
        let former = former.map(|former| Path::new(OsStr::from_bytes(former)));
        former
            .into_iter()
            .chain([name])
            .all(|it| self.is_ordinary(it))
            && !self.view.is_hidden_link(Stamp::from(*stat).identity)
    }
}

/// What a descriptor was opened for. `None` if it is an `O_PATH` one, or has been given to another file meanwhile.
fn rights_of(process: BorrowedFd<'_>, number: &OsStr, file: &OwnedFd) -> Result<Option<Rights>> {
    let facts = Procfs::read(process, Path::new("fdinfo").join(number))?;
    let flags = flags_in(&facts)?;
    let ours = statx(
        file,
        "",
        AtFlags::EMPTY_PATH,
        StatxFlags::INO | StatxFlags::MNT_ID,
    )?;
    // A command can make pipes until one has the inode number of a secret.
    let is_same_file = field_of(&facts, "ino")? == ours.stx_ino.to_string()
        && field_of(&facts, "mnt_id")? == ours.stx_mnt_id.to_string();
    let access = flags & OFlags::ACCMODE;
    let rights = Rights {
        read: access == OFlags::RDONLY || access == OFlags::RDWR,
        write: access == OFlags::WRONLY || access == OFlags::RDWR,
    };
    Ok((is_same_file && !flags.contains(OFlags::PATH)).then_some(rights))
}

fn flags_in(descriptor_facts: &str) -> Result<OFlags> {
    let flags = u32::from_str_radix(field_of(descriptor_facts, "flags")?, 8);
    Ok(OFlags::from_bits_retain(flags.or(Err(Errno::IO))?))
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

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;

    #[test]
    fn a_descriptor_lends_no_rights_to_a_file_of_the_same_number_elsewhere() {
        let process = File::open("/proc/self").unwrap();
        let [proc, terminals] =
            ["/proc", "/dev/pts"].map(|it| OwnedFd::from(File::open(it).unwrap()));
        let [first, second] = [&proc, &terminals].map(|it| fstat(it).unwrap().st_ino);
        assert_eq!(first, second);
        let number = proc.as_raw_fd().to_string();
        let has_rights = |file| {
            rights_of(process.as_fd(), number.as_ref(), file)
                .unwrap()
                .is_some()
        };
        assert_eq!([&proc, &terminals].map(has_rights), [true, false]);
    }
}
