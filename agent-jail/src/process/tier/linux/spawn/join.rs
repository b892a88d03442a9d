//! Enters the namespaces of a session, to build a root there or to start a command.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{Mode, OFlags, open, openat};
use rustix::io::Errno;

use super::confine::{self, Confinement, Run};
use super::failure::{Failed, Outcome, Step};
use super::handover::Handover;
use super::isolate::Keeper;
use super::vfork::{Stack, adopt, finish, vfork};
use super::{covers, root, sys};
use crate::process::running::leader::Leader;
use crate::process::tier::linux::mounts::{Covers, Root};

/// Gives a mount namespace that holds `root`.
pub fn build_root(keeper: &Keeper, root: &Root) -> Result<OwnedFd, Failed> {
    let mounts = root.mounts();
    // SAFETY: the job only makes system calls.
    Ok(unsafe { in_a_copy(keeper, keeper.namespace.mounts(), || root::build(&mounts)) }?)
}

/// Gives a copy of the mount namespace `template`, with `covers` on it.
pub fn cover(keeper: &Keeper, template: &OwnedFd, covers: &Covers<'_>) -> Result<OwnedFd, Failed> {
    // SAFETY: the job only makes system calls.
    Ok(unsafe { in_a_copy(keeper, template.as_fd(), || covers::apply(covers)) }?)
}

/// Starts a command in the mount namespace `mounts`.
pub fn joined(
    keeper: &Keeper,
    mounts: BorrowedFd<'_>,
    confinement: &Confinement,
    run: Option<&Run<'_>>,
    handover: Option<&Handover>,
) -> Result<Leader, Failed> {
    let mut stack = Stack::new()?;
    let mut inner_stack = Stack::new()?;
    let mut first = 0;
    let mut pid = 0;
    let child = || {
        enter(keeper, mounts)?;
        let command = || confine::command(confinement, run, handover);
        // Joining a PID namespace moves only later children into it.
        // SAFETY: the job only makes system calls, and the child is reaped below before anything is freed.
        unsafe { vfork(libc::CLONE_PARENT, &mut inner_stack, &mut pid, command) }
    };
    // SAFETY: `child` only makes system calls.
    let outcome = unsafe { vfork(libc::CLONE_FILES, &mut stack, &mut first, child) };
    let finished = finish(adopt(first).as_mut());
    let leader = adopt(pid);
    outcome.and(finished)?;
    Ok(leader.ok_or(Errno::SRCH).step("start a process")?)
}

fn enter(keeper: &Keeper, mounts: BorrowedFd<'_>) -> Outcome<'static> {
    let mut namespaces = keeper.joined.iter().map(AsFd::as_fd).chain([mounts]);
    namespaces.try_for_each(sys::setns).step("join the session")
}

/// Runs `job` in the session's namespaces and in a new copy of `mounts`, which it gives back.
///
/// # Safety
///
/// As for [`vfork`].
unsafe fn in_a_copy<'a>(
    keeper: &Keeper,
    mounts: BorrowedFd<'_>,
    mut job: impl FnMut() -> Outcome<'a>,
) -> Outcome<'a, OwnedFd> {
    let mut stack = Stack::new()?;
    let mut pid = 0;
    let mut copy = None;
    let child = || {
        // Opened now, as the session's `/proc` does not show this process.
        let own = open(
            c"/proc/self/ns",
            OFlags::PATH | OFlags::CLOEXEC,
            Mode::empty(),
        );
        let own = own.step("open /proc")?;
        enter(keeper, mounts)?;
        sys::unshare(libc::CLONE_NEWNS).step("create a mount namespace")?;
        let namespace = openat(own, c"mnt", OFlags::CLOEXEC, Mode::empty());
        copy = Some(namespace.step("open the mount namespace")?);
        // In the host's table, another thread's child could copy a descriptor and so keep a mount busy.
        sys::unshare(libc::CLONE_FILES).step("copy the descriptors")?;
        job()
    };
    // SAFETY: `child` only makes system calls, and the caller vouches for `job`.
    let outcome = unsafe { vfork(libc::CLONE_FILES, &mut stack, &mut pid, child) };
    outcome.and(finish(adopt(pid).as_mut()))?;
    copy.ok_or(Errno::SRCH).step("join the session")
}
