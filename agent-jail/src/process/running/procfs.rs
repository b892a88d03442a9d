//! Finds processes in a `/proc`, and signals them by descriptor, so that a reused id misleads nothing.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags, openat, statat};
use rustix::io::{Errno, Result, read};
use rustix::process::{Pid, RawPid, Signal, pidfd_send_signal};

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
        let status = openat(&self.0, "status", OFlags::CLOEXEC, Mode::empty())?;
        let mut text = [0; 4096];
        let length = read(status, &mut text)?;
        let text = String::from_utf8_lossy(&text[..length]);
        Ok(text.contains("\nState:\tZ") && text.contains("\nThreads:\t1\n"))
    }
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
