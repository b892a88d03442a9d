//! Children that borrow the host's memory.

use std::ffi::{c_int, c_void};
use std::mem::zeroed;
use std::ptr::{from_mut, null_mut};

use rustix::io::Errno;
use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect, munmap};
use rustix::process::{Pid, RawPid};

use super::failure::{Outcome, Step};
use crate::process::running::leader::{Leader, Status};
use crate::process::tier::linux::errno::check;

/// The children do not recurse, and use a few kilobytes even when unoptimized.
const USABLE: usize = 128 * 1024;
/// A whole page of any size, so that an overflow kills the child and leaves the host's memory alone.
const GUARD: usize = 64 * 1024;

/// A child's stack.
pub(super) struct Stack(*mut c_void);

impl Stack {
    pub fn new() -> Outcome<'static, Self> {
        let flags = MapFlags::PRIVATE | MapFlags::STACK;
        // SAFETY: the kernel chooses an unused address.
        let base = unsafe { mmap_anonymous(null_mut(), GUARD + USABLE, ProtFlags::empty(), flags) };
        let stack = Self(base.step("allocate a stack")?);
        let rights = MprotectFlags::READ | MprotectFlags::WRITE;
        // SAFETY: this is the upper part of the mapping just made.
        unsafe { mprotect(stack.0.byte_add(GUARD), USABLE, rights) }.step("allocate a stack")?;
        Ok(stack)
    }

    fn top(&mut self) -> *mut c_void {
        self.0.wrapping_byte_add(GUARD + USABLE)
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own, and no child runs on it any more.
        let _ = unsafe { munmap(self.0, GUARD + USABLE) };
    }
}

/// Runs `job` in a new process that shares this one's memory, until it executes a program or returns.
///
/// The kernel sets `pid` before the child runs, so it is known even if the caller is killed while it waits.
///
/// # Safety
///
/// `job` must not allocate, lock or panic: it can be killed at any point, in the host's memory. If the caller
/// is itself such a child, what `job` borrows must outlive the process in `pid`.
pub(super) unsafe fn vfork<'a>(
    flags: c_int,
    stack: &mut Stack,
    pid: &mut RawPid,
    mut job: impl FnMut() -> Outcome<'a>,
) -> Outcome<'a> {
    extern "C" fn run(job: *mut c_void) -> c_int {
        // SAFETY: this is the `entry` below, whose owner is suspended for as long as it is used.
        unsafe { (*job.cast::<&mut dyn FnMut()>())() };
        0
    }
    let mut outcome = Ok(());
    let mut entry: &mut dyn FnMut() = &mut || outcome = job();
    let top = stack.top();
    let flags =
        flags | libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_PARENT_SETTID | libc::SIGCHLD;
    // SAFETY: the stack is aligned and exclusively borrowed, and `CLONE_VFORK` suspends this thread until
    // the child is done with it and with `entry`. Signals stay blocked in the child until it has reset
    // their handlers, so none of the host's runs there. A zeroed signal set is a valid one.
    let child = unsafe {
        let mut all = zeroed();
        let mut before = zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let child = check(libc::clone(
            run,
            top,
            flags,
            (&raw mut entry).cast(),
            from_mut(pid),
        ));
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
        child
    };
    let step = if flags & libc::CLONE_NEWUSER == 0 {
        "start a process"
    } else {
        "create namespaces"
    };
    child.step(step).and(outcome)
}

/// Like [`vfork`], but the caller goes on, and `job` can run for as long as it likes.
///
/// # Safety
///
/// `job` must not allocate, lock or panic, and may use no thread-local storage but `errno`. It shares that with the
/// caller, so two calls that fail at the same moment can swap their errors.
/// The caller must have blocked every signal, must keep `stack` until it has reaped the child, and must not touch
/// `data` until it knows that `job` is done with it.
pub(super) unsafe fn clone_vm<T>(
    stack: &mut Stack,
    job: fn(*mut T),
    data: *mut T,
) -> Outcome<'static, RawPid> {
    extern "C" fn run<T>(entry: *mut c_void) -> c_int {
        // SAFETY: this is the pair that was put at the top of the stack.
        let (job, data) = unsafe { entry.cast::<(fn(*mut T), *mut T)>().read() };
        job(data);
        0
    }
    let entry = stack.top().cast::<(fn(*mut T), *mut T)>().wrapping_sub(1);
    // SAFETY: the pair takes the top 16 bytes of the stack, which leaves the rest aligned.
    let child = unsafe {
        entry.write((job, data));
        check(libc::clone(
            run::<T>,
            entry.cast(),
            libc::CLONE_VM | libc::SIGCHLD,
            entry.cast(),
        ))
    };
    Ok(child.step("start a process")? as RawPid)
}

/// Takes charge of the child that [`vfork`] put in `pid`, if it started one.
pub(super) fn adopt(pid: RawPid) -> Option<Leader> {
    Pid::from_raw(pid).map(Leader::adopt)
}

/// Reaps a child that was to exit by itself. One that was killed reports no failure, so this does.
pub(super) fn finish(child: Option<&mut Leader>) -> Outcome<'static> {
    judge(child.and_then(|child| child.reap().ok()))
}

pub(super) fn judge(status: Option<Status>) -> Outcome<'static> {
    let outcome = match status.map(|status| status.signal) {
        Some(None) => Ok(()),
        // This is how some seccomp profiles refuse a call.
        Some(Some(libc::SIGSYS)) => Err(Errno::PERM),
        _ => Err(Errno::SRCH),
    };
    outcome.step("finish the set-up")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_that_writes_below_its_stack_dies_and_the_host_goes_on() {
        let signal_after_writing_at = |depth: usize| {
            let mut stack = Stack::new().unwrap();
            let address = stack.top().wrapping_byte_sub(depth).cast::<u8>();
            let no_core = rustix::process::Rlimit {
                current: Some(0),
                maximum: Some(0),
            };
            let mut pid = 0;
            // SAFETY: the job makes one system call, and writes inside the stack's own mapping.
            let _ = unsafe {
                vfork(0, &mut stack, &mut pid, || {
                    let _ = rustix::process::setrlimit(rustix::process::Resource::Core, no_core);
                    address.write_volatile(1);
                    Ok(())
                })
            };
            adopt(pid).unwrap().reap().unwrap().signal
        };
        assert_eq!(signal_after_writing_at(USABLE), None);
        assert_eq!(signal_after_writing_at(USABLE + 1), Some(libc::SIGSEGV));
    }
}
