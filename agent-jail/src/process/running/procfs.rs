//! Finds processes in a `/proc`, and signals them by descriptor, so that a reused id misleads nothing.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags, openat, statat};
use rustix::io::{Errno, Result, read};
use rustix::process::{Pid, RawPid, Signal, pidfd_send_signal};

use crate::disk::read_link;

/// No chain of parents is followed further.
const MAX_GENERATIONS: usize = 4096;
/// How often one search lists the processes, if they keep ending while it looks.
const LISTINGS: usize = 16;
const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

/// An open `/proc`.
#[derive(Debug)]
pub struct Procfs(OwnedFd);

/// One process, and never a later one with its id.
pub struct Process(OwnedFd);

impl Procfs {
    pub fn of_host() -> Result<Self> {
        Self::at(CWD, "/proc")
    }

    pub fn at(folder: impl AsFd, path: &str) -> Result<Self> {
        openat(folder, path, FOLDER, Mode::empty()).map(Self)
    }

    /// Whether the caller is one of the processes here, as it is not in a command's own `/proc`.
    pub fn shows_the_host(&self) -> bool {
        !matches!(statat(&self.0, "self", AtFlags::empty()), Err(Errno::NOENT))
    }

    /// Calls `visit` for each process until it breaks, and says whether it did.
    ///
    /// `visit` fails with `NOENT` or `SRCH` for a process that has ended. That one may have started another
    /// first, as a daemon does, so the processes are then listed again.
    pub fn search(&self, mut visit: impl FnMut(Pid) -> Result<ControlFlow<()>>) -> Result<bool> {
        let mut seen = HashSet::new();
        for _ in 0..LISTINGS {
            let mut is_stale = false;
            for pid in self.list()?.into_iter().filter(|pid| seen.insert(*pid)) {
                match visit(pid) {
                    Ok(ControlFlow::Break(())) => return Ok(true),
                    Ok(ControlFlow::Continue(())) => {}
                    Err(Errno::NOENT | Errno::SRCH) => is_stale = true,
                    Err(Errno::ACCESS | Errno::PERM) => {}
                    Err(errno) => return Err(errno),
                }
            }
            if !is_stale {
                break;
            }
        }
        Ok(false)
    }

    /// Like [`search`](Self::search), for the processes that descend from `ancestor`.
    pub fn search_descendants(
        &self,
        ancestor: Pid,
        mut visit: impl FnMut(Process) -> Result<ControlFlow<()>>,
    ) -> Result<bool> {
        self.search(|pid| {
            let process = self.open(pid)?;
            match self.find_ancestor(&process, |pid| pid == ancestor)? {
                Some(_) => visit(process),
                None => Ok(ControlFlow::Continue(())),
            }
        })
    }

    /// The nearest of the process's ancestors that `is_wanted`.
    pub fn find_ancestor(
        &self,
        process: &Process,
        is_wanted: impl Fn(Pid) -> bool,
    ) -> Result<Option<Pid>> {
        let host = rustix::process::getpid();
        let mut parent = process.parent()?;
        for _ in 0..MAX_GENERATIONS {
            let Some(pid) = parent.filter(|pid| *pid != host) else {
                break;
            };
            if is_wanted(pid) {
                return Ok(Some(pid));
            }
            // If this one has ended, its children have another parent by now.
            parent = self
                .open(pid)
                .and_then(|it| it.parent())
                .or_else(|errno| match errno {
                    Errno::NOENT | Errno::SRCH => process.parent(),
                    _ => Err(errno),
                })?;
        }
        Ok(None)
    }

    /// A small file in a process's folder.
    pub fn read(process: impl AsFd, name: impl AsRef<Path>) -> Result<String> {
        let file = openat(process, name.as_ref(), OFlags::CLOEXEC, Mode::empty())?;
        let mut text = Vec::new();
        let mut piece = [0; 4096];
        loop {
            let length = read(&file, &mut piece)?;
            text.extend(&piece[..length]);
            if length < piece.len() {
                return Ok(String::from_utf8_lossy(&text).into_owned());
            }
        }
    }

    pub fn open(&self, pid: Pid) -> Result<Process> {
        openat(&self.0, pid.to_string(), FOLDER, Mode::empty()).map(Process)
    }

    fn list(&self) -> Result<Vec<Pid>> {
        let mut pids = Vec::new();
        for entry in Dir::read_from(&self.0)? {
            let number = entry?.file_name().to_string_lossy().parse().ok();
            pids.extend(number.and_then(Pid::from_raw));
        }
        Ok(pids)
    }
}

impl Process {
    pub fn signal(&self, signal: Signal) {
        // It may have ended since.
        let _ = pidfd_send_signal(&self.0, signal);
    }

    /// The inode of its mount namespace. A zombie has none.
    pub fn mount_namespace(&self) -> Result<u64> {
        let inode = |path: &str| statat(&self.0, path, AtFlags::empty()).map(|stat| stat.st_ino);
        inode("ns/mnt").or_else(|errno| {
            // Its first thread may have ended before the others.
            let threads = Procfs::at(&self.0, "task")?.list()?;
            let mut inodes = threads.iter().map(|id| inode(&format!("task/{id}/ns/mnt")));
            inodes.find_map(Result::ok).ok_or(errno)
        })
    }

    /// Whether all its threads have ended.
    pub fn is_zombie(&self) -> Result<bool> {
        let status = self.status()?;
        Ok(field_of(&status, "State")?.starts_with('Z') && field_of(&status, "Threads")? == "1")
    }

    pub fn umask(&self) -> Result<Mode> {
        let mask = u32::from_str_radix(field_of(&self.status()?, "Umask")?, 8);
        Ok(Mode::from_raw_mode(mask.or(Err(Errno::IO))?))
    }

    /// The ids of its process and of its thread, here or in its `innermost` PID namespace.
    pub fn ids(&self, innermost: bool) -> Result<[Pid; 2]> {
        let status = self.status()?;
        let id = |name| {
            let mut ids = field_of(&status, name)?.split_ascii_whitespace();
            let id = if innermost {
                ids.next_back()
            } else {
                ids.next()
            };
            id.and_then(|id| Pid::from_raw(id.parse().ok()?))
                .ok_or(Errno::IO)
        };
        Ok([id("NStgid")?, id("NSpid")?])
    }

    /// Whether a signal is sure to be delivered to this thread.
    pub fn has_signal_to_handle(&self) -> Result<bool> {
        let status = self.status()?;
        let set = |name| u64::from_str_radix(field_of(&status, name)?, 16).or(Err(Errno::IO));
        let shared = if field_of(&status, "Threads")? == "1" {
            set("ShdPnd")?
        } else {
            0
        };
        Ok((set("SigPnd")? | shared) & !set("SigBlk")? != 0)
    }

    /// The number of its controlling terminal in `/dev/pts`, if it has one.
    pub fn terminal(&self) -> Result<Option<u32>> {
        const PSEUDO_TERMINALS: u32 = 136;
        let device = u64::from(self.number_in_stat(4)? as u32);
        Ok((rustix::fs::major(device) == PSEUDO_TERMINALS).then(|| rustix::fs::minor(device)))
    }

    /// What the kernel calls each of its open files.
    pub fn descriptors(&self) -> Result<Vec<PathBuf>> {
        let folder = openat(&self.0, "fd", FOLDER, Mode::empty())?;
        let entries = Dir::read_from(&folder)?;
        Ok(entries
            .filter_map(|entry| read_link(&folder, entry.ok()?.file_name()).ok())
            .collect())
    }

    fn parent(&self) -> Result<Option<Pid>> {
        Ok(Pid::from_raw(self.number_in_stat(1)?))
    }

    /// `index` counts from the state, as the name before it may hold anything.
    fn number_in_stat(&self, index: usize) -> Result<i32> {
        let stat = Procfs::read(&self.0, "stat")?;
        let field = stat
            .rsplit_once(')')
            .and_then(|(_, fields)| fields.split_ascii_whitespace().nth(index));
        field
            .and_then(|field| field.parse().ok())
            .ok_or(Errno::SRCH)
    }

    fn status(&self) -> Result<String> {
        Procfs::read(&self.0, "status")
    }
}

impl From<OwnedFd> for Process {
    fn from(folder: OwnedFd) -> Self {
        Self(folder)
    }
}

impl AsFd for Process {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsFd for Procfs {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The value on the line `name: value`. The kernel escapes line breaks in what a process can choose.
pub fn field_of<'a>(text: &'a str, name: &str) -> Result<&'a str> {
    let value = text
        .split('\n')
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.map(str::trim).ok_or(Errno::SRCH)
}

/// The process group and the session of a process in the host's `/proc`.
#[allow(
    unsafe_code,
    reason = "`rustix` assumes ids above 0, which kernel threads lack"
)]
pub fn group_and_session(pid: Pid) -> Result<[RawPid; 2]> {
    let pid = pid.as_raw_pid();
    // SAFETY: these calls touch no memory.
    let ids = unsafe { [libc::getpgid(pid), libc::getsid(pid)] };
    if ids.contains(&-1) {
        Err(Errno::SRCH)
    } else {
        Ok(ids)
    }
}
