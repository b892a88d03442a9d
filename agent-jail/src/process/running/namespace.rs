//! The processes in a PID namespace, from the host's side.

use std::ops::ControlFlow;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::fs::fstat;
use rustix::io::Result;
use rustix::process::{Pid, Signal};

use super::leader::Leader;
use super::members::Members;
use super::procfs::{Process, Procfs};

/// Dropping this kills every process inside, and returns when they are gone.
#[derive(Debug)]
pub struct PidNamespace {
    init: Leader,
    everyone: View,
    /// PID 1 reads the other end, so it exits and takes the rest along if the host dies.
    _lifeline: OwnedFd,
}

/// The processes in one mount namespace. None can leave it, so it marks those of one command.
#[derive(Debug)]
pub struct View {
    proc: Arc<Procfs>,
    /// Held, so that no other namespace gets its inode.
    mounts: OwnedFd,
    /// Whether `proc` shows no other process, but for PID 1.
    is_alone: bool,
    /// PID 1, as `proc` numbers it.
    init: Pid,
}

impl PidNamespace {
    /// `proc` is the namespace's own, or else the host's.
    pub fn new(init: Leader, proc: Procfs, mounts: OwnedFd, lifeline: OwnedFd) -> Self {
        let is_own = !proc.shows_the_host();
        let everyone = View {
            proc: Arc::new(proc),
            mounts,
            is_alone: is_own,
            init: if is_own { Pid::INIT } else { init.pid() },
        };
        Self {
            init,
            everyone,
            _lifeline: lifeline,
        }
    }

    pub fn init(&self) -> &Leader {
        &self.init
    }

    /// The mount namespace that was created with it.
    pub fn mounts(&self) -> BorrowedFd<'_> {
        self.everyone.mounts.as_fd()
    }

    /// Those of its processes that are in the mount namespace `mounts`.
    pub fn view(&self, mounts: OwnedFd) -> View {
        View {
            proc: self.everyone.proc.clone(),
            mounts,
            is_alone: false,
            init: self.everyone.init,
        }
    }
}

impl Members for PidNamespace {
    fn any(&self, leader: &Leader) -> bool {
        self.everyone.any(leader)
    }

    fn signal(&self, leader: &Leader, signal: Signal) {
        if signal == Signal::KILL {
            self.init.kill();
        } else {
            self.everyone.signal(leader, signal);
        }
    }
}

impl View {
    fn search(&self, mut visit: impl FnMut(Process) -> ControlFlow<()>) -> Result<bool> {
        let ours = fstat(&self.mounts)?.st_ino;
        self.proc.search(|pid| {
            if pid == self.init {
                return Ok(ControlFlow::Continue(()));
            }
            let process = self.proc.open(pid)?;
            if self.is_alone || process.mount_namespace()? == ours {
                return Ok(visit(process));
            }
            Ok(ControlFlow::Continue(()))
        })
    }
}

impl Members for View {
    fn any(&self, _: &Leader) -> bool {
        self.search(|_| ControlFlow::Break(())).unwrap_or(true)
    }

    fn signal(&self, _: &Leader, signal: Signal) {
        let _ = self.search(|process| {
            process.signal(signal);
            ControlFlow::Continue(())
        });
    }
}
