//! A child of the host. Until it is reaped, no other process or process group can take its id.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, WaitIdStatus, kill_process, waitid};

/// Dropping this kills the process and reaps it.
#[derive(Debug)]
pub struct Leader {
    pid: Pid,
    /// Without one, the process is polled.
    pidfd: Option<OwnedFd>,
    status: Option<Status>,
    is_reaped: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Status {
    pub code: Option<i32>,
    pub signal: Option<i32>,
}

impl Leader {
    /// Takes charge of a child that nothing else will reap.
    pub fn adopt(pid: Pid) -> Self {
        #[cfg(target_os = "linux")]
        let pidfd = rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty()).ok();
        #[cfg(not(target_os = "linux"))]
        let pidfd = None;
        Self {
            pid,
            pidfd,
            status: None,
            is_reaped: false,
        }
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Becomes readable when the process exits.
    pub fn pidfd(&self) -> Option<BorrowedFd<'_>> {
        self.pidfd.as_ref().map(AsFd::as_fd)
    }

    /// How the process ended, if it has. This does not reap it.
    pub fn status(&self) -> io::Result<Option<Status>> {
        if self.is_reaped {
            return Ok(Some(self.status.ok_or(Errno::CHILD)?));
        }
        self.wait(WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT)
    }

    /// Whether the id still names this process, or what is left of it.
    pub fn holds_its_id(&self) -> bool {
        !self.is_reaped && self.status().is_ok()
    }

    pub fn kill(&self) {
        #[cfg(target_os = "linux")]
        if let Some(pidfd) = &self.pidfd {
            let _ = rustix::process::pidfd_send_signal(pidfd, Signal::KILL);
            return;
        }
        if self.holds_its_id() {
            let _ = kill_process(self.pid, Signal::KILL);
        }
    }

    /// Waits for the process to end, and gives up its id.
    pub fn reap(&mut self) -> io::Result<Status> {
        while !self.is_reaped {
            let status = self.wait(WaitIdOptions::empty());
            self.is_reaped = !matches!(status, Ok(None));
            self.status = status?;
        }
        Ok(self.status.ok_or(Errno::CHILD)?)
    }

    fn wait(&self, options: WaitIdOptions) -> io::Result<Option<Status>> {
        let options = options | WaitIdOptions::EXITED;
        let status = retry_on_intr(|| waitid(WaitId::Pid(self.pid), options))?;
        // A child that asked to be traced also reports its stops.
        let has_ended = |it: &WaitIdStatus| it.exited() || it.killed() || it.dumped();
        Ok(status.filter(has_ended).map(|status| Status {
            code: status.exit_status(),
            signal: status.terminating_signal(),
        }))
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        if !self.is_reaped {
            self.kill();
            let _ = self.reap();
        }
    }
}
