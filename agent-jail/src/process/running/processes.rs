//! A command's processes, as the thread that watches them needs to know them.

use std::io;
use std::os::fd::BorrowedFd;

use rustix::process::Signal;

use super::leader::{Leader, Status};
use super::members::Members;

/// Dropping this kills the first process, and releases whatever held the rest.
pub trait Processes: Send {
    /// Becomes readable when the first process exits. Without one, that is polled.
    fn exit_signal(&self) -> Option<BorrowedFd<'_>>;

    /// How the first process ended, if it has.
    fn status(&mut self) -> io::Result<Option<Status>>;

    /// Whether any other is alive, once the first has exited.
    fn any_left(&mut self) -> bool;

    /// Signals those alive now.
    fn signal(&mut self, signal: Signal);
}

/// A child of the host, and those that its tier counts with it.
pub struct DirectChild<M> {
    /// First, since a PID namespace cannot end until this has been reaped.
    pub leader: Leader,
    pub members: M,
}

impl<M: Members> Processes for DirectChild<M> {
    fn exit_signal(&self) -> Option<BorrowedFd<'_>> {
        self.leader.pidfd()
    }

    fn status(&mut self) -> io::Result<Option<Status>> {
        let status = self.leader.status()?;
        if status.is_some() && !self.members.need_the_leader() {
            self.leader.reap()?;
        }
        Ok(status)
    }

    fn any_left(&mut self) -> bool {
        self.members.any(&self.leader)
    }

    fn signal(&mut self, signal: Signal) {
        if signal == Signal::KILL {
            self.leader.kill();
        }
        self.members.signal(&self.leader, signal);
    }
}
