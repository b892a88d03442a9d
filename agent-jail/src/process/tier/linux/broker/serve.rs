//! The broker's thread: takes each stopped call, and answers it.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result, retry_on_intr};

use super::caller::Caller;
use super::decode::decode;
use super::files::Files;
use super::network::Network;
use super::reply::{Attempt, Reply};
use super::request::Request;
use super::signals;
use super::sys::{self, Listener, Notification};
use crate::process::running::procfs::Procfs;

/// Each holds a descriptor. One more fails with `EAGAIN`.
const MAX_WAITING: usize = 64;
/// How often the calls that would block are tried again.
const RETRY: Duration = Duration::from_millis(2);
/// How often the broker looks for what the command has closed.
const HOUSEKEEPING: Duration = Duration::from_millis(25);

pub struct Broker {
    listener: Listener,
    proc: Procfs,
    files: Files,
    /// Absent where a network namespace does its work.
    network: Option<Network>,
    waiting: Vec<(Notification, Attempt)>,
    next_housekeeping: Option<Instant>,
}

impl Broker {
    pub fn new(listener: OwnedFd, files: Files, network: Option<Network>) -> Result<Self> {
        Ok(Self {
            listener: Listener::new(listener),
            proc: Procfs::of_host()?,
            files,
            network,
            waiting: Vec::new(),
            next_housekeeping: None,
        })
    }

    /// Answers calls until the command's last process is gone, or until `until` is readable.
    pub fn serve(&mut self, until: Option<BorrowedFd<'_>>) {
        loop {
            let listener = PollFd::new(&self.listener, PollFlags::IN);
            let mut events = [
                listener.clone(),
                until.map_or(listener, |it| PollFd::from_borrowed_fd(it, PollFlags::IN)),
            ];
            let watched = &mut events[..1 + usize::from(until.is_some())];
            let pause = self
                .next_housekeeping
                .map(|time| time.saturating_duration_since(Instant::now()));
            let pause = pause.and_then(|pause| Timespec::try_from(pause).ok());
            if retry_on_intr(|| poll(watched, pause.as_ref())).is_err() {
                return;
            }
            let [calls, ended] = events.map(|event| event.revents());
            if calls.contains(PollFlags::IN) {
                self.take_call();
            } else if !calls.is_empty() || !ended.is_empty() {
                return;
            }
            if self
                .next_housekeeping
                .is_some_and(|time| time <= Instant::now())
            {
                self.do_housekeeping();
            }
        }
    }

    fn take_call(&mut self) {
        let Ok(notification) = self.listener.receive() else {
            return;
        };
        let caller = Caller {
            notification,
            listener: &self.listener,
            proc: &self.proc,
        };
        let reply = decode(notification.number, notification.args, &caller).and_then(|request| {
            caller.check()?;
            perform(request, &caller, &self.files, self.network.as_mut())
        });
        self.send(notification, reply);
        if self.files.take_needs_housekeeping()
            || self.network.as_ref().is_some_and(Network::has_copies)
        {
            self.schedule_housekeeping(HOUSEKEEPING);
        }
    }

    fn send(&mut self, notification: Notification, reply: Result<Reply>) {
        let outcome = match reply {
            Ok(Reply::Value(value)) => Ok(value),
            Ok(Reply::Continue) => return self.listener.resume(notification.id),
            Ok(Reply::Descriptor {
                file,
                closes_on_exec,
            }) => {
                match self
                    .listener
                    .answer_with(notification.id, file.as_fd(), closes_on_exec)
                {
                    Ok(()) => return,
                    Err(errno) => Err(errno),
                }
            }
            Ok(Reply::Later(attempt)) if self.waiting.len() < MAX_WAITING => {
                self.waiting.push((notification, attempt));
                return self.schedule_housekeeping(RETRY);
            }
            Ok(Reply::Later(_)) => Err(Errno::AGAIN),
            Err(errno) => Err(errno),
        };
        self.listener.answer(notification.id, outcome);
    }

    fn schedule_housekeeping(&mut self, within: Duration) {
        let latest = Instant::now() + within;
        self.next_housekeeping = Some(
            self.next_housekeeping
                .map_or(latest, |planned| planned.min(latest)),
        );
    }

    fn do_housekeeping(&mut self) {
        self.next_housekeeping = None;
        for (notification, mut attempt) in std::mem::take(&mut self.waiting) {
            let caller = Caller {
                notification,
                listener: &self.listener,
                proc: &self.proc,
            };
            let reply = caller.process().and_then(|process| match attempt()? {
                Some(reply) => Ok(reply),
                // The kernel interrupts a call that the broker has received only for a fatal signal, so we do it.
                None if process.has_signal_to_handle()? => Err(sys::RESTART),
                None => Ok(Reply::Later(attempt)),
            });
            self.send(notification, reply);
        }
        let has_copies = self
            .network
            .as_mut()
            .is_some_and(|network| network.drop_closed(&self.proc));
        if self.files.catch_up() || has_copies {
            self.schedule_housekeeping(HOUSEKEEPING);
        }
    }
}

fn perform(
    request: Request,
    caller: &Caller<'_>,
    files: &Files,
    network: Option<&mut Network>,
) -> Result<Reply> {
    let network = network.ok_or(Errno::NOSYS);
    match request {
        Request::Open { at, flags, mode } => files.open(caller, &at, flags, mode),
        Request::Query { at, query } => files.query(caller, &at, &query),
        Request::Create { at, node } => files.create(caller, &at, &node),
        Request::Remove { at, flags } => files.remove(caller, &at, flags),
        Request::Rename { from, to, flags } => files.rename(caller, &from, to, flags),
        Request::Link { from, to } => files.link(caller, &from, to),
        Request::Set { at, attribute } => files.set(caller, &at, &attribute),
        Request::Socket {
            family,
            kind,
            protocol,
        } => network?.socket(family, kind, protocol),
        Request::Bind { socket, address } => network?.bind(caller, files, socket, address),
        Request::Listen { socket, backlog } => network?.listen(caller, socket, backlog),
        Request::Connect { socket, address } => network?.connect(caller, files, socket, address),
        Request::Kill { target, signal } => {
            signals::kill(files.membership(), caller, target, signal)
        }
        Request::ActOnProcess(target) => {
            signals::act_on_process(files.membership(), caller, target)
        }
        Request::OnChildExit(action) => signals::restart_after_child_exit(caller, action),
        Request::NoOp => Ok(Reply::DONE),
        Request::InvalidQuery => Ok(Reply::Continue),
    }
}
