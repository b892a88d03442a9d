//! Watches a command's processes until the last one is gone.
//!
//! This blocks, on a thread that each command has to itself, so it finishes even if the runtime does not.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::Signal;

use super::exit::Exit;
use super::processes::Processes;
use crate::process::report::Scope;

/// The time between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(3);
/// How long a finished command waits for what it left behind, so that `cmd > >(tee log)` loses nothing.
const LINGER: Duration = Duration::from_millis(100);
/// How long killed processes get to vanish. One that waits on a dead disk never does.
const DYING: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(5);
/// How often processes that were left running are looked for.
const SLOW_TICK: Duration = Duration::from_millis(100);

/// A started command and its descendants.
pub struct Tree {
    processes: Box<dyn Processes>,
    started: Instant,
}

impl Tree {
    pub fn new(processes: impl Processes + 'static) -> Self {
        Self {
            processes: Box::new(processes),
            started: Instant::now(),
        }
    }

    /// Waits until the leader exits, or until the other end of one of `stops` is closed.
    ///
    /// Only a session's command that exited by itself leaves anything running.
    pub fn wait(&mut self, stops: &[BorrowedFd<'_>], scope: Scope) -> io::Result<Exit> {
        let mut stopped = false;
        while !self.has_exited() && !stopped {
            let tick = self.processes.exit_signal().is_none().then_some(TICK);
            stopped = self.pause(tick, stops, true) && !self.has_exited();
        }
        if stopped {
            self.stop();
        }
        let has_leftovers = !stopped && !self.ends_within(LINGER, None);
        let left_running = has_leftovers && scope == Scope::Session;
        if has_leftovers && !left_running {
            self.kill();
        }
        Ok(Exit {
            stopped,
            killed_leftovers: has_leftovers && !left_running,
            left_running,
            ..self.exit()?
        })
    }

    /// Waits until what was left running has ended, or has been stopped.
    pub fn wait_for_the_rest(&mut self, stops: &[BorrowedFd<'_>]) -> io::Result<Exit> {
        let mut stopped = false;
        while !stopped && self.is_alive() {
            stopped = self.pause(Some(SLOW_TICK), stops, false);
        }
        if stopped {
            self.stop();
        }
        Ok(Exit {
            stopped,
            ..self.exit()?
        })
    }

    fn exit(&mut self) -> io::Result<Exit> {
        let status = self.processes.status()?;
        let status = status.ok_or_else(|| io::Error::other("it has not yet died of SIGKILL"))?;
        Ok(Exit {
            code: status.code,
            signal: status.signal,
            stopped: false,
            killed_leftovers: false,
            left_running: false,
            secret_exposed: false,
            duration: self.started.elapsed(),
        })
    }

    fn stop(&mut self) {
        self.processes.signal(Signal::TERM);
        if !self.ends_within(GRACE, None) {
            self.kill();
        }
    }

    fn kill(&mut self) {
        self.ends_within(DYING, Some(Signal::KILL));
    }

    /// Says whether the last process was gone in time. A `signal` is repeated, to catch those just started.
    fn ends_within(&mut self, limit: Duration, signal: Option<Signal>) -> bool {
        let deadline = Instant::now() + limit;
        loop {
            if let Some(signal) = signal {
                self.processes.signal(signal);
            }
            if !self.is_alive() {
                return true;
            }
            if Instant::now() >= deadline {
                return false;
            }
            self.pause(Some(TICK), &[], false);
        }
    }

    fn is_alive(&mut self) -> bool {
        !self.has_exited() || self.processes.any_left()
    }

    fn has_exited(&mut self) -> bool {
        // `exit` reports the error, if there is one.
        !matches!(self.processes.status(), Ok(None))
    }

    /// Sleeps until there may be news, and says whether a stop was asked for.
    fn pause(&self, limit: Option<Duration>, stops: &[BorrowedFd<'_>], until_exit: bool) -> bool {
        let exit = self.processes.exit_signal().filter(|_| until_exit);
        let watched = stops.iter().copied().chain(exit);
        let mut events: Vec<_> = watched
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
            .collect();
        let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
        // A command that cannot be watched is stopped.
        let is_blind = retry_on_intr(|| poll(&mut events, limit.as_ref())).is_err();
        is_blind
            || events[..stops.len()]
                .iter()
                .any(|stop| !stop.revents().is_empty())
    }
}
