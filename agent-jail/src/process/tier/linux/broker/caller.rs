//! The thread whose call is stopped.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, openat, statat};
use rustix::io::{Errno, Result};
use rustix::process::Pid;

use super::arguments::Memory;
use super::sys::{self, Listener, Notification};
use crate::disk::read_link;
use crate::process::running::procfs::{Process, Procfs};
use crate::process::tier::linux::errno::replace_errno;

/// If this thread were killed, another could get its id. So each use of the id is followed by a check that the call
/// still waits.
pub struct Caller<'a> {
    pub notification: Notification,
    pub listener: &'a Listener,
    /// The host's `/proc`.
    pub proc: &'a Procfs,
}

impl Caller<'_> {
    pub fn check(&self) -> Result<()> {
        self.listener.check(self.notification.id)
    }

    pub fn process(&self) -> Result<Process> {
        let process = self
            .proc
            .open(Pid::from_raw(self.notification.thread).ok_or(Errno::SRCH)?)?;
        self.check()?;
        Ok(process)
    }

    /// The name in `/proc` of one of its descriptors, or of its working directory.
    pub fn link_to(&self, descriptor: i32) -> String {
        match descriptor {
            libc::AT_FDCWD => format!("{}/cwd", self.notification.thread),
            number => format!("{}/fd/{number}", self.notification.thread),
        }
    }

    /// What the kernel calls that file.
    pub fn name_of(&self, descriptor: i32) -> Result<PathBuf> {
        let name = read_link(self.proc, self.link_to(descriptor));
        self.check()?;
        name.map_err(replace_errno(Errno::NOENT, Errno::BADF))
    }

    /// Only for choosing an error, as the id is not checked again.
    pub fn is_folder(&self, descriptor: i32) -> Result<bool> {
        let stat = statat(self.proc, self.link_to(descriptor), AtFlags::empty())?;
        Ok(FileType::from_raw_mode(stat.st_mode).is_dir())
    }

    pub fn umask(&self) -> Result<Mode> {
        self.process()?.umask()
    }

    /// Goes through a descriptor, which stays with this process whatever becomes of its id.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let memory = openat(
            self.process()?.as_fd(),
            "mem",
            OFlags::WRONLY | OFlags::CLOEXEC,
            Mode::empty(),
        )?;
        File::from(memory)
            .write_all_at(bytes, address)
            .or(Err(Errno::FAULT))
    }

    pub fn lend(&self, file: BorrowedFd<'_>, number: u32) -> Result<()> {
        self.listener.lend(self.notification.id, file, number)
    }
}

impl Memory for Caller<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        sys::read_memory(self.notification.thread, address, buffer)
    }
}
