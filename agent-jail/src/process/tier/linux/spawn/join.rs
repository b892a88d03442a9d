//! Enters the namespaces of a session, to build a root there or to start a command.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{Mode, OFlags, open, openat};
use rustix::io::Errno;

use super::confine::{self, Confinement, Run};
use super::failure::{Failed, Outcome, Step};
use super::handover::Handover;
use super::isolate::NamespaceSet;
use super::vfork::{Stack, adopt, finish, vfork};
use super::{overmounts, root, sys};
use crate::process::running::leader::Leader;
use crate::process::tier::linux::mounts::{Overmounts, Root};

/// Gives a mount namespace that holds `root`.
pub fn build_root(namespaces: &NamespaceSet, root: &Root) -> Result<OwnedFd, Failed> {
    let mounts = root.mounts();
    // SAFETY: the job only makes system calls.
    Ok(unsafe { in_a_copy(namespaces, namespaces.pid.mounts(), || root::build(&mounts)) }?)
}

/// Gives a copy of the mount namespace `template`, with `overmounts` on it.
pub fn copy_with_overmounts(
    namespaces: &NamespaceSet,
    template: &OwnedFd,
    overmounts: &Overmounts<'_>,
) -> Result<OwnedFd, Failed> {
    // SAFETY: the job only makes system calls.
    Ok(unsafe {
        in_a_copy(namespaces, template.as_fd(), || {
            overmounts::apply(overmounts)
        })
    }?)
}

/// Starts a command in the mount namespace `mounts`.
pub fn joined(
    namespaces: &NamespaceSet,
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
        enter(namespaces, mounts)?;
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

fn enter(namespaces: &NamespaceSet, mounts: BorrowedFd<'_>) -> Outcome<'static> {
    let mut all = namespaces.joined.iter().map(AsFd::as_fd).chain([mounts]);
    all.try_for_each(sys::setns).step("join the session")
}

/// Runs `job` in the session's namespaces and in a new copy of `mounts`, which it gives back.
///
/// # Safety
///
/// As for [`vfork`].
unsafe fn in_a_copy<'a>(
    namespaces: &NamespaceSet,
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
        enter(namespaces, mounts)?;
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
