//! Starts a confined process. This is the crate's only unsafe code.
//!
//! `fork` would copy the host's page tables, which takes tens of milliseconds from a large host. So each
//! child here borrows the host's memory, as with `vfork`, until it executes a program or exits. Until
//! then it must not allocate, lock or panic: the host prepares a [`Plan`], and the child only makes
//! system calls.
//!
//! With namespaces there are three children. The first enters them and starts the other two as children
//! of the host: PID 1, which builds the root and becomes `cat`, and then the command.

mod confine;
mod root;
mod sys;

use std::ffi::{CStr, CString, OsStr};
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags, open, statat};
use rustix::io::{Errno, write};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{self, Pid, PidfdFlags, RawPid, Resource, Signal, WaitOptions};

pub(super) use self::root::COVER;
pub(super) use self::sys::landlock_abi;
use self::sys::{Stack, Strings};
use super::landlock::Ruleset;
use super::mounts::Mount;
use crate::process::plan::PROXY_PORT;
use crate::process::running::namespace::PidNamespace;
use crate::process::running::tree::{Stdio, Tree, reap};
use crate::process::{Command, SandboxError};

/// Everything that the children need, built beforehand.
pub(super) struct Plan<'a> {
    pub isolation: Option<Isolation>,
    pub ruleset: Ruleset,
    pub filter: Vec<libc::sock_filter>,
    pub limits: Vec<(Resource, u64)>,
    pub current_dir: CString,
    /// Without this, the child exits once it is confined.
    pub run: Option<(Exec, &'a Stdio)>,
}

pub(super) struct Isolation {
    mounts: Vec<Mount>,
    init: Exec,
    proxied: bool,
    id_files: [(&'static CStr, String); 3],
}

impl Isolation {
    pub fn new(mounts: Vec<Mount>, init: Exec, proxied: bool) -> Self {
        let unchanged = |id: u32| format!("{id} {id} 1");
        let id_files = [
            (c"/proc/self/setgroups", "deny".into()),
            (
                c"/proc/self/uid_map",
                unchanged(process::geteuid().as_raw()),
            ),
            (
                c"/proc/self/gid_map",
                unchanged(process::getegid().as_raw()),
            ),
        ];
        Self {
            mounts,
            init,
            proxied,
            id_files,
        }
    }
}

/// The arguments of `execve`.
pub(super) struct Exec {
    path: CString,
    args: Strings,
    env: Strings,
}

impl Exec {
    pub fn command(command: &Command) -> Self {
        let name = c_string(command.program.path());
        let variables = command
            .env
            .iter()
            .map(|(name, value)| [name, value].join("=".as_ref()));
        Self {
            path: c_string(command.program.real_path()),
            args: [name]
                .into_iter()
                .chain(command.args.iter().map(c_string))
                .collect(),
            env: variables.map(c_string).collect(),
        }
    }

    pub fn init(cat: &Path) -> Self {
        Self {
            path: c_string(cat),
            args: [c"cat".into()].into_iter().collect(),
            env: [].into_iter().collect(),
        }
    }
}

/// Arguments and variables were checked for NUL. A path with one becomes empty, which names no file.
pub(super) fn c_string(text: impl AsRef<OsStr>) -> CString {
    CString::new(text.as_ref().as_bytes()).unwrap_or_default()
}

/// A step that failed in a child, told without allocating.
#[derive(Clone, Copy)]
struct Failure<'a> {
    step: &'static str,
    path: &'a CStr,
    errno: Errno,
}

type Outcome<'a, T = ()> = Result<T, Failure<'a>>;

trait Step<T>: Sized {
    fn step_on<'a>(self, step: &'static str, path: &'a CStr) -> Outcome<'a, T>;

    fn step(self, step: &'static str) -> Outcome<'static, T> {
        self.step_on(step, c"")
    }
}

impl<T> Step<T> for Result<T, Errno> {
    fn step_on<'a>(self, step: &'static str, path: &'a CStr) -> Outcome<'a, T> {
        self.map_err(|errno| Failure { step, path, errno })
    }
}

impl From<Failure<'_>> for SandboxError {
    fn from(Failure { step, path, errno }: Failure<'_>) -> Self {
        Self::os(format!("{step} {}", path.to_string_lossy()).trim_end())(errno)
    }
}

/// What the children leave for the host. The first shares its descriptors, in order to open these.
#[derive(Default)]
struct Started {
    /// These two are 0 until there is a child to reap.
    init: RawPid,
    command: RawPid,
    proc: Option<OwnedFd>,
    listener: Option<OwnedFd>,
}

pub(super) fn start(plan: &Plan<'_>) -> Result<(Tree, Option<TcpListener>), SandboxError> {
    // Declared first, so that they outlast any child that has to be killed below.
    let (mut stack, mut inner_stack, mut started) =
        (Stack::new(), Stack::new(), Started::default());
    let (lifeline, held);
    let mut namespace = None;
    let outcome = match &plan.isolation {
        // SAFETY: `confine::command` only makes system calls.
        None => unsafe {
            sys::vfork(0, &mut stack, &mut started.command, || {
                confine::command(plan)
            })
        },
        Some(isolation) => {
            (lifeline, held) = pipe_with(PipeFlags::CLOEXEC).step("create a pipe")?;
            let flags =
                libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWNET | libc::CLONE_NEWIPC;
            let mut first = 0;
            let job = || enter(plan, isolation, &lifeline, &mut inner_stack, &mut started);
            // SAFETY: `enter` only makes system calls.
            let outcome =
                unsafe { sys::vfork(flags | libc::CLONE_FILES, &mut stack, &mut first, job) };
            let status =
                Pid::from_raw(first).and_then(|first| reap(first, WaitOptions::empty()).ok()?);
            let proc = started.proc.take();
            namespace = Pid::from_raw(started.init).map(|init| PidNamespace {
                init,
                proc,
                _lifeline: held,
            });
            // If it was killed, the child that it waited for is still running in the host's memory.
            let has_finished = status.is_some_and(|status| status.exited());
            outcome.and(
                has_finished
                    .then_some(())
                    .ok_or(Errno::SRCH)
                    .step("finish the set-up"),
            )
        }
    };
    let command = Pid::from_raw(started.command);
    let leader = outcome.and_then(|()| command.ok_or(Errno::SRCH).step("finish the set-up"));
    let leader = leader.inspect_err(|_| {
        // PID 1 cannot finish exiting while the command is a zombie.
        if let Some(command) = command {
            let _ = process::kill_process(command, Signal::KILL);
            let _ = reap(command, WaitOptions::empty());
        }
    })?;
    let exited = process::pidfd_open(leader, PidfdFlags::empty()).ok();
    Ok((
        Tree {
            leader,
            exited,
            namespace,
        },
        started.listener.map(Into::into),
    ))
}

/// The work of the first child, inside the new namespaces.
fn enter<'a>(
    plan: &'a Plan<'_>,
    isolation: &'a Isolation,
    lifeline: &OwnedFd,
    stack: &mut Stack,
    started: &mut Started,
) -> Outcome<'a> {
    for (path, text) in &isolation.id_files {
        let file = open(*path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty());
        file.and_then(|file| write(file, text.as_bytes()))
            .step_on("write", path)?;
    }
    let socket = net::socket_with(
        AddressFamily::INET,
        SocketType::STREAM,
        SocketFlags::CLOEXEC,
        None,
    );
    let socket = socket.step("open a socket")?;
    sys::raise_loopback(socket.as_fd()).step("bring up the private loopback")?;
    if isolation.proxied {
        let bound = net::bind(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, PROXY_PORT));
        bound
            .and_then(|()| net::listen(&socket, 1024))
            .step("listen for the proxy")?;
        started.listener = Some(socket);
    }
    sys::new_pid_namespace().step("create a PID namespace")?;

    let mut is_built = false;
    let init = || {
        root::build(&isolation.mounts)?;
        is_built = true;
        confine::init(plan, &isolation.init, lifeline.as_fd())
    };
    // PID 1 gets descriptors of its own. In the host's table, another thread's child could copy one and so
    // keep a mount busy.
    // SAFETY: the job only makes system calls, and `start` reaps the child before it frees anything.
    unsafe { sys::vfork(libc::CLONE_PARENT, stack, &mut started.init, init) }?;
    // A child that is killed reports no failure.
    is_built
        .then_some(())
        .ok_or(Errno::SRCH)
        .step("build the root")?;
    // Changing the root has moved this process too. It is outside the PID namespace, so a `/proc` that
    // shows it is the host's, whose processes must never be taken for the command's.
    let proc =
        open(c"/proc", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).step("open /proc")?;
    started.proc = Some(proc)
        .filter(|proc| matches!(statat(proc, c"self", AtFlags::empty()), Err(Errno::NOENT)));
    // SAFETY: the job only makes system calls, and `start` reaps the child before it frees anything.
    unsafe {
        sys::vfork(libc::CLONE_PARENT, stack, &mut started.command, || {
            confine::command(plan)
        })
    }
}
