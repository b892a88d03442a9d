//! Opening a file.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{
    CWD, FileType, Mode, OFlags, PROC_SUPER_MAGIC, Stat, fcntl_setfl, fstat, fstatfs, major, openat,
};
use rustix::io::{Errno, Result};
use rustix::pipe::{PipeFlags, SpliceFlags, pipe_with, tee};

use super::name::{Found, ends_as_a_folder};
use super::state::{Files, add_to_mode};
use super::view::{Permission, beneath};
use crate::disk::{Stamp, proc_path};
use crate::process::tier::linux::broker::caller::Caller;
use crate::process::tier::linux::broker::reply::Reply;
use crate::process::tier::linux::broker::request::At;
use crate::write_sets::Extent;

/// `open` ignores any other flag, and `openat2` refuses it.
const KNOWN: i32 = libc::O_ACCMODE
    | libc::O_APPEND
    | libc::O_CLOEXEC
    | libc::O_CREAT
    | libc::O_DIRECT
    | libc::O_EXCL
    | libc::O_NOATIME
    | libc::O_NOCTTY
    | libc::O_NOFOLLOW
    | libc::O_NONBLOCK
    | libc::O_SYNC
    | libc::O_TMPFILE
    | libc::O_TRUNC;

/// How a command asks for a file.
#[derive(Clone, Copy)]
pub struct OpenHow {
    pub flags: OFlags,
    pub mode: Mode,
}

impl OpenHow {
    pub fn reads(self) -> bool {
        self.flags & OFlags::ACCMODE != OFlags::WRONLY
    }

    pub fn writes(self) -> bool {
        self.flags & OFlags::ACCMODE != OFlags::RDONLY || self.flags.contains(OFlags::TRUNC)
    }

    pub fn creates(self) -> bool {
        self.flags.contains(OFlags::CREATE) || self.flags.contains(OFlags::TMPFILE)
    }

    pub fn is_exclusive(self) -> bool {
        self.flags.contains(OFlags::CREATE | OFlags::EXCL)
    }

    /// The broker itself never waits in an open, and takes no terminal for the host.
    pub fn brokers_flags(self) -> OFlags {
        self.flags | OFlags::NONBLOCK | OFlags::NOCTTY
    }

    pub fn hand_over(self, file: OwnedFd) -> Result<Reply> {
        if !self.flags.contains(OFlags::NONBLOCK) {
            fcntl_setfl(&file, self.flags)?;
        }
        Ok(Reply::Descriptor {
            file,
            closes_on_exec: self.flags.contains(OFlags::CLOEXEC),
        })
    }
}

impl Files {
    pub fn open(&self, caller: &Caller<'_>, at: &At, flags: i32, mode: u32) -> Result<Reply> {
        let how = OpenHow {
            flags: OFlags::from_bits_retain((flags & KNOWN) as u32),
            mode: Mode::from_raw_mode(mode),
        };
        if flags & libc::O_PATH != 0 {
            return self.open_o_path(caller, at, how);
        }
        if let Some(name) = self
            .lexical_name(&self.joined(caller, at)?)
            .filter(|name| self.is_plainly_allowed(name, how))
        {
            self.note_open(&name, how);
            match self.open_allowed(caller, &name, how) {
                Err(Errno::LOOP | Errno::ACCESS) => {}
                outcome => return outcome,
            }
        }
        let absolute = self.absolute(caller, at)?;
        if how.flags.contains(OFlags::CREATE)
            && absolute.as_os_str().as_encoded_bytes().ends_with(b"/")
        {
            return self.entry(caller, at).and(Err(Errno::ISDIR));
        }
        match self.walk(caller, &absolute, at.follows || ends_as_a_folder(&absolute))? {
            Found::Named(name) => self.open_name(caller, &name.path, how),
            Found::Unnamed(it)
                if (how.reads() && !it.rights.read) || (how.writes() && !it.rights.write) =>
            {
                Err(Errno::ACCESS)
            }
            // Opening a pipe again never waits.
            Found::Unnamed(it) => how.hand_over(self.reopen(&it.file, how.brokers_flags())?),
        }
    }

    fn note_open(&self, name: &Path, how: OpenHow) {
        if how.writes() || how.creates() {
            self.note_change(name, Extent::Entry);
        }
    }

    fn is_plainly_allowed(&self, name: &Path, how: OpenHow) -> bool {
        let needed = if how.writes() || how.creates() {
            Permission::Write
        } else {
            Permission::Read
        };
        self.permission(name) >= needed
            && !self.is_terminal(name)
            && self.guard.sensitivity(name).is_none()
    }

    pub(super) fn open_name(
        &self,
        caller: &Caller<'_>,
        name: &Path,
        mut how: OpenHow,
    ) -> Result<Reply> {
        if self.is_terminal(name) {
            return how.hand_over(self.open_terminal(caller, name, how)?);
        }
        let real = self.view.real(name);
        let permission = self.permission(name);
        if permission != Permission::Write {
            let is_device = self.view.is_device(name);
            let would_create = how.creates() && self.locate(&real).is_err();
            let is_forbidden = permission == Permission::None || how.writes() || would_create;
            if (is_forbidden && !is_device) || how.is_exclusive() {
                return Err(self.refusal_to_open(&real, permission, how));
            }
            how.flags -= OFlags::CREATE;
        }
        if beneath(name, "/proc".as_ref()).is_some() {
            return how.hand_over(self.open_in_proc(caller, name, how.brokers_flags())?);
        }
        self.note_open(&real, how);
        match self.guard.sensitivity(&real) {
            Some(sensitivity) => self.open_sensitive(caller, name, sensitivity, how),
            None => self.open_allowed(caller, &real, how),
        }
    }

    /// Programs go by the error, so a file that is missing or already there is reported as that.
    fn refusal_to_open(&self, real: &Path, permission: Permission, how: OpenHow) -> Errno {
        match self.locate(real).and_then(fstat) {
            Ok(_) if how.is_exclusive() => Errno::EXIST,
            Ok(stat) if how.flags.contains(OFlags::DIRECTORY) && !kind(&stat).is_dir() => {
                Errno::NOTDIR
            }
            Ok(stat) if kind(&stat).is_symlink() => Errno::LOOP,
            Ok(stat) if kind(&stat).is_dir() && how.writes() && !how.creates() => Errno::ISDIR,
            Err(errno) if errno != Errno::NOENT || !how.creates() => errno,
            _ if permission == Permission::None => Errno::ACCESS,
            _ => Errno::ROFS,
        }
    }

    pub(super) fn open_allowed(
        &self,
        caller: &Caller<'_>,
        real: &Path,
        how: OpenHow,
    ) -> Result<Reply> {
        // A file must not be emptied before it is known not to be a hard link to a hidden one.
        let empties_later = how.flags.contains(OFlags::TRUNC) && self.view.has_hidden_links();
        let mut at_first = how;
        if empties_later {
            at_first.flags -= OFlags::TRUNC;
        }
        let file = match self.open_or_create(caller, real, at_first) {
            Err(Errno::NXIO) if !how.flags.contains(OFlags::NONBLOCK) => {
                return self.wait_for_a_reader(real, how);
            }
            file => file?,
        };
        let stat = fstat(&file)?;
        if self.view.is_hidden_link(Stamp::from(stat).identity) || is_in_another_proc(&file, &stat)?
        {
            return Err(Errno::ACCESS);
        }
        if empties_later && stat.st_size > 0 {
            self.reopen(&file, how.brokers_flags())?;
        }
        let only_reads = how.flags & (OFlags::ACCMODE | OFlags::NONBLOCK) == OFlags::RDONLY;
        if kind(&stat).is_fifo() && only_reads {
            return wait_for_a_writer(file, how);
        }
        how.hand_over(file)
    }

    pub(super) fn open_or_create(
        &self,
        caller: &Caller<'_>,
        real: &Path,
        how: OpenHow,
    ) -> Result<OwnedFd> {
        let flags = how.brokers_flags();
        if !how.creates() {
            return self.open_exact(real, flags, Mode::empty());
        }
        let (mode, lacking) = self.creation_mode(caller, how.mode)?;
        if lacking.is_empty() {
            return self.open_exact(real, flags, mode);
        }
        // Only a new file is to get those bits.
        let exclusive = if flags.contains(OFlags::CREATE) {
            flags | OFlags::EXCL
        } else {
            flags
        };
        match self.open_exact(real, exclusive, mode) {
            Ok(file) => add_to_mode(&file, lacking).map(|()| file),
            Err(Errno::EXIST) if !how.is_exclusive() => self.open_exact(real, flags, mode),
            Err(errno) => Err(errno),
        }
    }

    fn wait_for_a_reader(&self, real: &Path, how: OpenHow) -> Result<Reply> {
        let fifo = self.locate(real)?;
        if !kind(&fstat(&fifo)?).is_fifo() {
            return Err(Errno::NXIO);
        }
        let flags = (how.brokers_flags() | OFlags::CLOEXEC) - (OFlags::CREATE | OFlags::NOFOLLOW);
        Reply::when_ready(
            move || match openat(CWD, proc_path(&fifo), flags, Mode::empty()) {
                Err(Errno::NXIO) => Ok(None),
                file => how.hand_over(file?).map(Some),
            },
        )
    }
}

/// The FIFO stays open meanwhile, as that is what lets a writer in.
fn wait_for_a_writer(fifo: OwnedFd, how: OpenHow) -> Result<Reply> {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    Reply::when_ready(move || {
        let mut events = [PollFd::new(&fifo, PollFlags::IN)];
        let has_had_one = poll(&mut events, Some(&Timespec::default()))? > 0;
        // On an empty FIFO, `tee` gives 0 if there is no writer, and `EAGAIN` if there is one.
        let (_reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
        if !has_had_one && tee(&fifo, writer, 1, SpliceFlags::NONBLOCK) == Ok(0) {
            return Ok(None);
        }
        how.hand_over(rustix::io::fcntl_dupfd_cloexec(&fifo, 0)?)
            .map(Some)
    })
}

/// A granted folder may have a `/proc` mounted in it, which would show the broker the host's memory.
fn is_in_another_proc(file: impl AsFd, stat: &Stat) -> Result<bool> {
    let could_be = major(stat.st_dev) == 0 && stat.st_size == 0 && kind(stat).is_file();
    Ok(could_be && fstatfs(file)?.f_type == PROC_SUPER_MAGIC)
}

pub fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}
