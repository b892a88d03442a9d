//! The ancestor of all of a command's processes, where there is no PID namespace.
//!
//! It inherits each orphan, so `setsid` and double forks escape nothing, and it kills them all when the host tells it
//! to or dies. No program on disk does that. So it never executes one: it goes on running in the host's memory, where
//! it makes nothing but raw system calls. The command's Landlock domain lies inside its own, and so cannot reach it.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};
use rustix::fs::{Mode, OFlags, RawDir, open};
use rustix::io::{Errno, read};
use rustix::net::{self, RecvFlags, SendFlags, Shutdown};
use rustix::process::{self, Pid, RawPid, Signal, WaitId, WaitIdOptions, WaitOptions};

use super::confine::{self, Confinement, Run};
use super::failure::{Failed, Outcome, Step};
use super::handover::{Handover, socket_pair};
use super::sys;
use super::vfork::{Stack, adopt, clone_vm, vfork};
use crate::process::running::leader::{Leader, Status};

/// The reaper sends this once the command has executed its program, or has failed to.
const STARTED: [u8; 1] = [0];
const BETWEEN_KILLS: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 1_000_000,
};

/// How the command's first process ended, and whether any other was alive then.
#[derive(Debug, Clone, Copy)]
pub struct Exited {
    pub status: Status,
    pub left_any: bool,
}

impl Exited {
    /// Reads the reaper's message without waiting. `None` means that it closed the socket, as the last process is gone.
    pub fn receive(socket: BorrowedFd<'_>) -> rustix::io::Result<Option<Self>> {
        let mut message = [0; 3];
        let (length, _) = net::recv(socket, &mut message, RecvFlags::DONTWAIT)?;
        let [has_exited, number, left_any] = message;
        let code = (has_exited == 1).then_some(number.into());
        let signal = (has_exited == 0).then_some(number.into());
        Ok((length == message.len()).then_some(Self {
            status: Status { code, signal },
            left_any: left_any == 1,
        }))
    }
}

/// What the reaper works with until it has said that the command started.
struct Start<'a> {
    confinement: &'a Confinement,
    run: Option<&'a Run<'a>>,
    handover: &'a Handover,
    socket: OwnedFd,
    stack: Stack,
    outcome: Outcome<'a>,
}

/// The host's hold on a reaper. Dropping this kills the command, and waits for the reaper to end.
///
/// It stays on the thread that made it, whose thread-local storage the reaper shares.
pub struct Reaper {
    socket: OwnedFd,
    process: Leader,
    _stack: Stack,
}

impl Reaper {
    /// Starts a reaper and its command. `serve` must answer the command's calls until its descriptor is readable.
    pub fn start<T>(
        confinement: &Confinement,
        run: Option<&Run<'_>>,
        handover: &Handover,
        serve: impl FnOnce(Pid, BorrowedFd<'_>) -> rustix::io::Result<T>,
    ) -> Result<(Self, T), Failed> {
        let (socket, theirs) = socket_pair()?;
        let unfinished = Err(Errno::SRCH).step("finish the set-up");
        let mut start = Start {
            confinement,
            run,
            handover,
            socket: theirs,
            stack: Stack::new()?,
            outcome: unfinished,
        };
        let mut stack = Stack::new()?;
        // Created now, since running out of descriptors later would leave the command waiting for its broker.
        let activity = epoll::create(epoll::CreateFlags::CLOEXEC).step("watch the reaper")?;
        // SAFETY: `reap` only makes system calls. `start` is not touched until the reaper is done with it or has
        // been reaped, and `Self` keeps the stack until then.
        let pid = unsafe { clone_vm(&mut stack, reap, &raw mut start) }?;
        let process = adopt(pid).ok_or(Errno::SRCH).step("start a process")?;
        let reaper = Self {
            socket,
            process,
            _stack: stack,
        };
        // A reaper that dies first never writes, and our copy of its end keeps the socket open.
        reaper.watch_with(&activity).step("watch the reaper")?;
        let served = match serve(reaper.process.pid(), activity.as_fd()) {
            // The broker's error comes first, since the child mistakes a broker that is gone for a kernel without
            // support.
            Err(errno) if errno != Errno::SRCH => Err(errno).step("start the broker")?,
            served => served,
        };
        let _ =
            rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&activity, PollFlags::IN)], None));
        net::recv(&reaper.socket, &mut [0], RecvFlags::DONTWAIT)
            .or(Err(Errno::SRCH))
            .step("finish the set-up")?;
        // SAFETY: the reaper wrote this before it sent the message, and has left it alone since.
        unsafe { (&raw const start.outcome).read_volatile() }?;
        Ok((reaper, served.step("start the broker")?))
    }

    /// Makes `epoll` readable once the reaper has written or ended.
    fn watch_with(&self, epoll: &OwnedFd) -> rustix::io::Result<()> {
        let data = epoll::EventData::new_u64(0);
        let mut sources = self
            .process
            .pidfd()
            .into_iter()
            .chain([self.socket.as_fd()]);
        sources.try_for_each(|source| epoll::add(epoll, source, data, epoll::EventFlags::IN))
    }

    pub fn pid(&self) -> Pid {
        self.process.pid()
    }

    /// Gives [`Exited`]. Shutting it down for writing kills the command.
    pub fn socket(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        let _ = net::shutdown(&self.socket, Shutdown::Write);
        let _ = self.process.reap();
    }
}

/// The reaper's whole life. Every signal is blocked in it.
fn reap(start: *mut Start<'_>) {
    // SAFETY: the host leaves it alone until it hears `STARTED`, and it is not used after that is sent.
    let start = unsafe { &mut *start };
    let mut command = 0;
    let mut signals = None;
    start.outcome = begin(start, &mut command, &mut signals);
    let socket = sys::forget_lifetime(start.socket.as_fd());
    sys::close_all_but([Some(socket), signals.as_ref().map(AsFd::as_fd)]);
    let _ = net::send(socket, &STARTED, SendFlags::NOSIGNAL);

    let mut is_killing = signals.is_none();
    while reap_children(command, socket) {
        if is_killing {
            kill_children();
        }
        let exits = signals.as_ref().map_or(socket, AsFd::as_fd);
        let mut events = [exits, socket].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        let _ = match is_killing {
            true => poll(&mut events[..1], Some(&BETWEEN_KILLS)),
            false => poll(&mut events, None),
        };
        is_killing |= !events[1].revents().is_empty();
        if let Some(signals) = &signals {
            let _ = read(signals, &mut [0; 128]);
        }
    }
}

fn begin<'a>(
    start: &mut Start<'a>,
    command: &mut RawPid,
    signals: &mut Option<OwnedFd>,
) -> Outcome<'a> {
    // Reapers and waiting commands notice the host's death when its descriptors close, so no copy may stay open here.
    let [stdin, stdout, stderr] = start.run.map_or([None; 3], Run::pipes);
    let socket = Some(start.socket.as_fd());
    let sender = Some(start.handover.sender());
    sys::close_all_but([stdin, stdout, stderr, socket, sender]);
    // Whatever kills the host's process group must leave this to clean up.
    process::setsid().step("start a session")?;
    process::set_child_subreaper(Some(Pid::INIT)).step("adopt orphans")?;
    *signals = Some(sys::child_exits().step("hear of children")?);
    let Start {
        confinement,
        run,
        handover,
        ..
    } = *start;
    let job = || confine::command(confinement, run, Some(handover));
    // SAFETY: the job only makes system calls. What it borrows is kept until this has reported or been reaped.
    unsafe { vfork(0, &mut start.stack, command, job) }
}

/// Reaps the children that have ended, tells the host if `command` is one, and says whether any is left.
fn reap_children(command: RawPid, socket: BorrowedFd<'_>) -> bool {
    // A child can choose another signal than `SIGCHLD` for its end.
    let options = WaitOptions::NOHANG | WaitOptions::from_bits_retain(libc::__WALL as u32);
    let mut ending = None;
    let is_any_left = loop {
        match process::wait(options) {
            Ok(Some((pid, status))) if pid.as_raw_pid() == command => {
                let exited = status.exit_status().map(|code| [1, code as u8]);
                ending = exited.or(status.terminating_signal().map(|signal| [0, signal as u8]));
            }
            Ok(Some(_)) => {}
            Ok(None) => break true,
            Err(errno) => break errno != Errno::CHILD,
        }
    };
    if let Some([has_exited, number]) = ending {
        let _ = net::send(
            socket,
            &[has_exited, number, is_any_left.into()],
            SendFlags::NOSIGNAL,
        );
    }
    is_any_left
}

/// Kills our children. Theirs then become ours, for the next round. No id can be reused until we have reaped it.
fn kill_children() {
    let Ok(proc) = open(c"/proc", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()) else {
        return;
    };
    let mut buffer = [MaybeUninit::uninit(); 1024];
    let mut entries = RawDir::new(proc, &mut buffer);
    let any_state = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let any_state = any_state | WaitIdOptions::from_bits_retain(libc::__WALL as u32);
    while let Some(Ok(entry)) = entries.next() {
        let pid = entry
            .file_name()
            .to_str()
            .ok()
            .and_then(|name| name.parse().ok());
        let is_child = |pid: &Pid| process::waitid(WaitId::Pid(*pid), any_state).is_ok();
        let Some(child) = pid.and_then(Pid::from_raw).filter(is_child) else {
            continue;
        };
        // One call reaches a whole group, however fast it forks. Each lies in a session that the command began.
        if let Ok(group) = process::getpgid(Some(child))
            && group != process::getpid()
            && group != Pid::INIT
        {
            let _ = process::kill_process_group(group, Signal::KILL);
        }
        let _ = process::kill_process(child, Signal::KILL);
    }
}
