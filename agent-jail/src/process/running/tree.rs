//! Watches a command's processes until the last one is gone.
//!
//! This blocks, on a thread that each command has to itself, so it finishes even if the runtime does not.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::Signal;

use super::exit::Exit;
use super::leader::Leader;
use super::members::Members;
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

/// Performs system calls on a command's behalf. Its descriptor is readable while one is waiting.
pub trait Broker: AsFd + Send {
    fn answer(&self);
}

/// A started command and its descendants.
pub struct Tree {
    /// First, since a PID namespace cannot end until this has been reaped.
    leader: Leader,
    members: Box<dyn Members>,
    broker: Option<Box<dyn Broker>>,
    started: Instant,
}

impl Tree {
    pub fn new(
        leader: Leader,
        members: impl Members + 'static,
        broker: Option<Box<dyn Broker>>,
    ) -> Self {
        Self {
            leader,
            members: Box::new(members),
            broker,
            started: Instant::now(),
        }
    }

    /// Waits until the leader exits, or until the other end of one of `stops` is closed.
    ///
    /// Only a session's command that exited by itself leaves anything running.
    pub fn wait(&mut self, stops: &[BorrowedFd<'_>], scope: Scope) -> io::Result<Exit> {
        let mut stopped = false;
        while !self.has_exited() && !stopped {
            let tick = self.leader.pidfd().is_none().then_some(TICK);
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

    fn exit(&self) -> io::Result<Exit> {
        let status = self.leader.status()?;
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
        self.members.signal(&self.leader, Signal::TERM);
        if !self.ends_within(GRACE, None) {
            self.kill();
        }
    }

    fn kill(&mut self) {
        self.leader.kill();
        self.ends_within(DYING, Some(Signal::KILL));
    }

    /// Says whether the last process was gone in time. A `signal` is repeated, to catch those just started.
    fn ends_within(&mut self, limit: Duration, signal: Option<Signal>) -> bool {
        let deadline = Instant::now() + limit;
        loop {
            if let Some(signal) = signal {
                self.members.signal(&self.leader, signal);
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
        !self.has_exited() || self.members.any(&self.leader)
    }

    fn has_exited(&mut self) -> bool {
        let has_exited = !matches!(self.leader.status(), Ok(None));
        if has_exited && !self.members.need_the_leader() {
            // `exit` reports the error, if this fails.
            let _ = self.leader.reap();
        }
        has_exited
    }

    /// Sleeps until there may be news, answers the broker, and says whether a stop was asked for.
    fn pause(
        &mut self,
        limit: Option<Duration>,
        stops: &[BorrowedFd<'_>],
        until_exit: bool,
    ) -> bool {
        let broker = self.broker.as_ref().map(|broker| broker.as_fd());
        let leader = self.leader.pidfd().filter(|_| until_exit);
        let watched = stops.iter().copied().chain(broker).chain(leader);
        let mut events: Vec<_> = watched
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
            .collect();
        let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
        // A command that cannot be watched is stopped.
        let is_blind = retry_on_intr(|| poll(&mut events, limit.as_ref())).is_err();
        let events: Vec<_> = events.iter().map(PollFd::revents).collect();
        let (stops, others) = events.split_at(stops.len());
        if let Some((broker, news)) = self.broker.as_ref().zip(others.first()) {
            if news.contains(PollFlags::IN) {
                broker.answer();
            } else if !news.is_empty() {
                self.broker = None;
            }
        }
        is_blind || stops.iter().any(|stop| !stop.is_empty())
    }
}
