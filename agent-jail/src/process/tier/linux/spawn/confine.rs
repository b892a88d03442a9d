//! The last steps of a child: giving up what it may not keep, and executing its program.

use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::{CWD, FileType, Mode, OFlags, fstat, open};
use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::process::{self, Resource, Rlimit, Signal};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::root::locate;
use super::{Exec, Outcome, Plan, Step, sys};
use crate::process::tier::linux::landlock::{FILE_RIGHTS, Ruleset};

pub(super) fn command<'a>(plan: &'a Plan<'_>) -> Outcome<'a> {
    process::chdir(&plan.current_dir).step_on("enter", &plan.current_dir)?;
    // Each command has a host thread of its own, which ends first only if the host does.
    process::set_parent_process_death_signal(Some(Signal::KILL)).step("follow the host's death")?;
    for &(resource, value) in &plan.limits {
        let capped = |value: u64| {
            Some(
                process::getrlimit(resource)
                    .maximum
                    .map_or(value, |ours| ours.min(value)),
            )
        };
        // With a second to spare the kernel sends SIGXCPU first, which tells the caller why.
        let maximum = capped(value + u64::from(resource == Resource::Cpu));
        process::setrlimit(
            resource,
            Rlimit {
                current: capped(value),
                maximum,
            },
        )
        .step("set a limit")?;
    }
    let streams = plan.run.as_ref().map_or([None; 3], |(_, stdio)| {
        [
            stdio.stdin.as_ref(),
            Some(&stdio.stdout),
            Some(&stdio.stderr),
        ]
        .map(|fd| fd.map(AsFd::as_fd))
    });
    restrict(plan, streams)?;
    sys::reset_signals(false);
    plan.run.as_ref().map_or(Ok(()), |(exec, _)| execute(exec))
}

/// PID 1 gets a Landlock domain of its own, so the command cannot reach its descriptors or memory.
pub(super) fn init<'a>(plan: &'a Plan<'_>, cat: &'a Exec, lifeline: BorrowedFd<'_>) -> Outcome<'a> {
    restrict(plan, [Some(lifeline), None, None])?;
    sys::reset_signals(true);
    execute(cat)
}

fn execute(exec: &Exec) -> Outcome<'_> {
    Err(sys::execve(&exec.path, &exec.args, &exec.env)).step_on("execute", &exec.path)
}

fn restrict<'a>(plan: &'a Plan<'_>, streams: [Option<BorrowedFd<'_>>; 3]) -> Outcome<'a> {
    redirect(streams).step("set up the standard streams")?;
    process::setsid().step("start a session")?;
    // With no new privileges, not even root regains its capabilities by executing a program.
    thread::set_no_new_privs(true).step("forbid new privileges")?;
    landlock(&plan.ruleset)?;
    let none = CapabilitySet::empty();
    let none = CapabilitySets {
        effective: none,
        permitted: none,
        inheritable: none,
    };
    thread::set_capabilities(None, none).step("drop capabilities")?;
    sys::seccomp(&plan.filter).step("load the seccomp filter")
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
        let Ok(file) = locate(CWD, path) else {
            continue;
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
    sys::landlock_enter(domain.as_fd()).step("enter the Landlock domain")
}
