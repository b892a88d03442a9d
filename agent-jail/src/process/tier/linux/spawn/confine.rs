//! The last steps of a child: giving up what it may not keep, and executing its program.

use std::ffi::CString;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode, OFlags, fstat, open};
use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::process::{self, Resource, Rlimit, Signal};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::failure::{Failed, Outcome, Step};
use super::handover::Handover;
use super::mount::locate;
use super::sys::{self, Strings};
use crate::process::command::Command;
use crate::process::plan::Plan;
use crate::process::report::{Scope, Tier};
use crate::process::running::streams::Stdio;
use crate::process::tier::linux::bpf::Filter;
use crate::process::tier::linux::c_string::c_string;
use crate::process::tier::linux::landlock::{Abi, FILE_RIGHTS, Ruleset};
use crate::process::tier::linux::limits;
use crate::process::tier::linux::seccomp;

/// What a process gives up.
#[derive(Debug)]
pub struct Confinement {
    pub ruleset: Ruleset,
    pub filter: Filter,
    pub limits: Vec<(Resource, u64)>,
}

impl Confinement {
    pub fn in_namespaces(plan: &Plan, scope: Scope, abi: Abi, has_broker: bool) -> Self {
        Self {
            ruleset: abi.over_mounts(&plan.layout, scope),
            filter: seccomp::filter(Tier::Namespaces, scope, abi, has_broker),
            limits: limits::rlimits(&plan.spec, Tier::Namespaces),
        }
    }
}

/// A command, ready to be executed.
pub struct Run<'a> {
    exec: Exec,
    current_dir: CString,
    stdio: &'a Stdio,
}

impl<'a> Run<'a> {
    pub fn new(command: &Command, stdio: &'a Stdio) -> Self {
        let name = c_string(command.program.path());
        let args = command.args.iter().map(c_string);
        let variables = command.env.iter();
        let variables = variables.map(|(name, value)| [name, value].join("=".as_ref()));
        Self {
            exec: Exec {
                path: c_string(command.program.real_path()),
                args: [name].into_iter().chain(args).collect(),
                env: variables.map(c_string).collect(),
            },
            current_dir: c_string(&command.current_dir),
            stdio,
        }
    }

    pub(super) fn pipes(&self) -> [Option<BorrowedFd<'_>>; 3] {
        pipes(self.stdio)
    }
}

/// The arguments of `execve`.
pub struct Exec {
    path: CString,
    args: Strings,
    env: Strings,
}

impl Exec {
    pub fn init(cat: &Path) -> Self {
        Self {
            path: c_string(cat),
            args: [c"cat".into()].into_iter().collect(),
            env: [].into_iter().collect(),
        }
    }
}

/// With nothing to `run`, the child exits once it is confined.
pub fn command<'a>(
    confinement: &'a Confinement,
    run: Option<&'a Run<'_>>,
    handover: Option<&Handover>,
) -> Outcome<'a> {
    let folder = run.map_or(c"/", |run| &run.current_dir);
    process::chdir(folder).step_on("enter", folder)?;
    // The thread that starts a command outlasts it, unless the host dies.
    process::set_parent_process_death_signal(Some(Signal::KILL)).step("follow the host's death")?;
    process::setsid().step("start a session")?;
    connect(run.map(|run| run.stdio)).step("set up the standard streams")?;
    for &(resource, value) in &confinement.limits {
        limit(resource, value).step("set a limit")?;
    }
    restrict(confinement)?;
    sys::reset_signals(false);
    if let Some(handover) = handover {
        handover.submit(run.is_none())?;
    }
    run.map_or(Ok(()), |run| execute(&run.exec))
}

/// PID 1 gets a Landlock domain of its own, so no command can reach its descriptors or memory.
pub fn init<'a>(
    confinement: &'a Confinement,
    cat: &'a Exec,
    lifeline: BorrowedFd<'_>,
) -> Outcome<'a> {
    process::setsid().step("start a session")?;
    redirect([Some(lifeline), None, None]).step("set up the standard streams")?;
    restrict(confinement)?;
    sys::reset_signals(true);
    execute(cat)
}

/// Binds the calling thread of the host, and no other, for good.
pub fn restrict_this_thread(ruleset: &Ruleset) -> Result<(), Failed> {
    thread::set_no_new_privs(true).step("forbid new privileges")?;
    Ok(landlock(ruleset)?)
}

/// Permanent, and for the calling thread alone. A broker calls this too, to have no right that its command lacks.
pub fn drop_capabilities() -> Result<(), Errno> {
    let none = CapabilitySet::empty();
    let sets = CapabilitySets {
        effective: none,
        permitted: none,
        inheritable: none,
    };
    thread::set_capabilities(None, sets)
}

fn execute(exec: &Exec) -> Outcome<'_> {
    Err(sys::execve(&exec.path, &exec.args, &exec.env)).step_on("execute", &exec.path)
}

fn limit(resource: Resource, value: u64) -> Result<(), Errno> {
    let ours = process::getrlimit(resource).maximum.unwrap_or(u64::MAX);
    // With a second to spare the kernel sends SIGXCPU first, which tells the caller why.
    let spare = u64::from(resource == Resource::Cpu);
    let limit = Rlimit {
        current: Some(ours.min(value)),
        maximum: Some(ours.min(value + spare)),
    };
    process::setrlimit(resource, limit)
}

fn restrict(confinement: &Confinement) -> Outcome<'_> {
    // With no new privileges, not even root regains its capabilities by executing a program.
    thread::set_no_new_privs(true).step("forbid new privileges")?;
    landlock(&confinement.ruleset)?;
    drop_capabilities().step("drop capabilities")?;
    sys::seccomp(&confinement.filter.0).step("load the seccomp filter")
}

fn pipes(stdio: &Stdio) -> [Option<BorrowedFd<'_>>; 3] {
    match stdio {
        Stdio::Pipes {
            stdin,
            stdout,
            stderr,
        } => [stdin.as_ref(), Some(stdout), Some(stderr)].map(|fd| fd.map(AsFd::as_fd)),
        Stdio::Terminal(_) => [None; 3],
    }
}

fn connect(stdio: Option<&Stdio>) -> Result<(), Errno> {
    match stdio {
        None => redirect([None; 3]),
        Some(stdio @ Stdio::Pipes { .. }) => redirect(pipes(stdio)),
        Some(Stdio::Terminal(path)) => {
            let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
            // Moved up, as `redirect` replaces the first three numbers.
            let terminal = fcntl_dupfd_cloexec(open(path, flags, Mode::empty())?, 3)?;
            process::ioctl_tiocsctty(&terminal)?;
            redirect([Some(terminal.as_fd()); 3])
        }
    }
}

fn redirect(streams: [Option<BorrowedFd<'_>>; 3]) -> Result<(), Errno> {
    // Opened in the private root, as the host's own `/dev/null` would be open to `fchmod`.
    let null = open(c"/dev/null", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?;
    // If the host closed its own streams, some of these are numbered below 3.
    let copies = streams.map(|stream| fcntl_dupfd_cloexec(stream.unwrap_or(null.as_fd()), 3));
    drop(null);
    for (number, copy) in (0..).zip(copies) {
        sys::replace_stream(number, copy?.as_fd())?;
    }
    sys::close_others_on_exec()
}

fn landlock(ruleset: &Ruleset) -> Outcome<'_> {
    let domain =
        sys::landlock_create(ruleset.handled, ruleset.scoped).step("create a Landlock ruleset")?;
    for (path, rights) in &ruleset.rules {
        // A rule left out only denies more.
        let file = match locate(CWD, path) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS) => continue,
            file => file.step_on("grant", path)?,
        };
        let kind = FileType::from_raw_mode(fstat(&file).step_on("examine", path)?.st_mode);
        let rights = if kind.is_dir() {
            *rights
        } else {
            rights & FILE_RIGHTS
        };
        if rights != 0 {
            sys::landlock_allow(domain.as_fd(), file.as_fd(), rights).step_on("grant", path)?;
        }
    }
    for (folder, rights) in &ruleset.open_rules {
        sys::landlock_allow(domain.as_fd(), folder.as_fd(), *rights).step("grant a folder")?;
    }
    sys::landlock_enter(domain.as_fd()).step("enter the Landlock domain")
}
