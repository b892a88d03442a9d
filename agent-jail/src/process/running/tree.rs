//! Watches a command's processes until the last one is gone.
//!
//! This blocks, on a thread that each command has to itself, so it finishes even if the runtime does not.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{
    Pid, Signal, WaitOptions, WaitStatus, kill_process, kill_process_group,
    test_kill_process_group, waitpid,
};

use super::child::Exit;
use super::namespace::PidNamespace;

/// The time between SIGTERM and SIGKILL.
pub(in crate::process) const GRACE: Duration = Duration::from_secs(3);
/// How long what a finished command left behind may go on, so that `cmd > >(tee log)` loses nothing.
const LINGER: Duration = Duration::from_millis(100);
const TICK: Duration = Duration::from_millis(5);

/// The three standard streams of a command, from its side.
pub(in crate::process) struct Stdio {
    pub stdin: Option<OwnedFd>,
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
}

/// A started command and its descendants.
pub(in crate::process) struct Tree {
    /// A child of this process, and the leader of its own process group.
    pub leader: Pid,
    /// Becomes readable when the leader exits. Without it, the leader is polled.
    pub exited: Option<OwnedFd>,
    /// Holds every descendant. Dropping it kills them, and waits until the leader has been reaped.
    pub namespace: Option<PidNamespace>,
}

impl Tree {
    /// Waits until the leader exits or the other end of `stop` is closed, then ends what is left.
    pub fn supervise(&mut self, stop: OwnedFd) -> io::Result<Exit> {
        let started = Instant::now();
        let mut status = self.wait_for_leader(&stop);
        let stopped = matches!(status, Ok(None));
        if stopped {
            self.terminate();
        }
        let deadline = Instant::now() + if stopped { GRACE } else { LINGER };
        let survivors = loop {
            if matches!(status, Ok(None)) {
                status = reap(self.leader, WaitOptions::NOHANG);
            }
            let alive = matches!(status, Ok(None)) || self.has_members();
            if !alive || Instant::now() >= deadline {
                break alive;
            }
            std::thread::sleep(TICK);
        };
        if survivors {
            let _ = kill_process_group(self.leader, Signal::KILL);
        }
        if matches!(status, Ok(None)) {
            let _ = kill_process(self.leader, Signal::KILL);
            status = reap(self.leader, WaitOptions::empty());
        }
        // Taking a namespace down is slow, and the caller need not wait for that if it is empty.
        self.namespace
            .take_if(|namespace| namespace.has_members() != Some(false));
        let status = status?.ok_or(Errno::CHILD)?;
        Ok(Exit {
            code: status.exit_status(),
            signal: status.terminating_signal(),
            stopped,
            killed_leftovers: survivors && !stopped,
            duration: started.elapsed(),
        })
    }

    /// Gives `None` if asked to stop first.
    fn wait_for_leader(&self, stop: &OwnedFd) -> io::Result<Option<WaitStatus>> {
        let tick = Timespec::try_from(TICK)
            .ok()
            .filter(|_| self.exited.is_none());
        let exited = self.exited.as_ref().unwrap_or(stop);
        loop {
            let mut events =
                [stop, exited].map(|fd| PollFd::from_borrowed_fd(fd.as_fd(), PollFlags::IN));
            // A command that cannot be watched is stopped.
            let is_blind = retry_on_intr(|| poll(&mut events, tick.as_ref())).is_err();
            let status = reap(self.leader, WaitOptions::NOHANG)?;
            if status.is_some() || is_blind || !events[0].revents().is_empty() {
                return Ok(status);
            }
        }
    }

    fn terminate(&self) {
        if self
            .namespace
            .as_ref()
            .and_then(PidNamespace::terminate_members)
            .is_none()
        {
            let _ = kill_process_group(self.leader, Signal::TERM);
        }
    }

    fn has_members(&self) -> bool {
        let in_namespace = self.namespace.as_ref().and_then(PidNamespace::has_members);
        in_namespace.unwrap_or_else(|| test_kill_process_group(self.leader).is_ok())
    }
}

pub(in crate::process) fn reap(child: Pid, options: WaitOptions) -> io::Result<Option<WaitStatus>> {
    Ok(retry_on_intr(|| waitpid(Some(child), options))?.map(|(_, status)| status))
}
