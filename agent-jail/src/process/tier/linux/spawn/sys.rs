//! The system calls that have no safe wrapper elsewhere. Each makes no allocation and takes no lock.

use std::ffi::{CStr, CString, c_char, c_int, c_long};
use std::mem::zeroed;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};

use rustix::io::{Errno, Result};
use rustix::mount::MountAttrFlags;

use crate::process::tier::linux::errno::{check, last_errno};

/// Gives every signal its default action, and unblocks it. Ignoring `SIGCHLD` reaps orphans.
pub(super) fn reset_signals(ignore_children: bool) {
    const SIGNALS: c_int = 64;
    for signal in 1..=SIGNALS {
        let ignored = ignore_children && signal == libc::SIGCHLD;
        let handler = if ignored {
            libc::SIG_IGN
        } else {
            libc::SIG_DFL
        };
        // The kernel's `struct sigaction`. The C library's wrapper takes a lock for `SIGABRT`.
        let action = [handler, 0, 0, 0];
        // SAFETY: the kernel only reads `action`, which installs no handler, and a child has its own table.
        unsafe {
            libc::syscall(
                libc::SYS_rt_sigaction,
                signal,
                &action,
                null::<u8>(),
                SIGNALS as usize / 8,
            )
        };
    }
    // SAFETY: a zeroed set is empty.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &zeroed(), null_mut()) };
}

/// A null-terminated array of C strings.
pub(super) struct Strings {
    pointers: Vec<*const c_char>,
    _owners: Vec<CString>,
}

impl FromIterator<CString> for Strings {
    fn from_iter<I: IntoIterator<Item = CString>>(strings: I) -> Self {
        let owners: Vec<_> = strings.into_iter().collect();
        Self {
            pointers: owners
                .iter()
                .map(|string| string.as_ptr())
                .chain([null()])
                .collect(),
            _owners: owners,
        }
    }
}

/// Returns only if it fails.
pub(super) fn execve(path: &CStr, args: &Strings, env: &Strings) -> Errno {
    // SAFETY: both arrays end in null, and own the strings that they point to.
    unsafe { libc::execve(path.as_ptr(), args.pointers.as_ptr(), env.pointers.as_ptr()) };
    last_errno()
}

/// `flags` name namespaces, or the table of descriptors.
pub(super) fn unshare(flags: c_int) -> Result<()> {
    // SAFETY: the caller is a child with one thread, and every descriptor stays open under its number.
    check(unsafe { libc::unshare(flags) }).map(drop)
}

pub(super) fn setns(namespace: BorrowedFd<'_>) -> Result<()> {
    // SAFETY: this reads no memory.
    check(unsafe { libc::setns(namespace.as_raw_fd(), 0) }).map(drop)
}

pub(super) fn replace_stream(number: c_int, with: BorrowedFd<'_>) -> Result<()> {
    // SAFETY: the child has its own descriptor table, and never uses what had this number again.
    check(unsafe { libc::dup2(with.as_raw_fd(), number) }).map(drop)
}

pub(super) fn close_others_on_exec() -> Result<()> {
    // SAFETY: with this flag, nothing is closed yet.
    check(unsafe {
        libc::syscall(
            libc::SYS_close_range,
            3,
            u32::MAX,
            libc::CLOSE_RANGE_CLOEXEC,
        )
    })
    .map(drop)
}

pub(super) fn raise_loopback(socket: BorrowedFd<'_>) -> Result<()> {
    // SAFETY: zero is valid for all of `ifreq`, which is the type that this request reads.
    check(unsafe {
        let mut request: libc::ifreq = zeroed();
        request.ifr_name[0] = b'l' as c_char;
        request.ifr_name[1] = b'o' as c_char;
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    })
    .map(drop)
}

pub(super) fn restrict_mount(
    mount: BorrowedFd<'_>,
    set: MountAttrFlags,
    recursive: bool,
) -> Result<()> {
    let change = libc::mount_attr {
        attr_set: set.bits().into(),
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let fd = mount.as_raw_fd();
    let size = size_of_val(&change);
    // SAFETY: the kernel reads an empty string and `size` bytes of `change`.
    check(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            fd,
            c"".as_ptr(),
            flags,
            &change,
            size,
        )
    })
    .map(drop)
}

pub(super) fn seccomp(filter: &[libc::sock_filter]) -> Result<()> {
    load_filter(filter, 0).map(drop)
}

/// Gives the descriptor on which the filter's stopped calls arrive.
pub(super) fn seccomp_with_listener(filter: &[libc::sock_filter]) -> Result<OwnedFd> {
    // Otherwise a signal could make the caller repeat a call that the broker has already made.
    const WAIT_KILLABLE: libc::c_ulong = 1 << 5;
    let listener = load_filter(
        filter,
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | WAIT_KILLABLE,
    )?;
    // SAFETY: with that flag the result is a descriptor that nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as c_int) })
}

fn load_filter(filter: &[libc::sock_filter], flags: libc::c_ulong) -> Result<c_long> {
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_ptr().cast_mut(),
    };
    // SAFETY: the kernel only reads the program, and no further than its length.
    check(unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &program,
        )
    })
}

/// A descriptor that is readable once a child has ended. `SIGCHLD` must be blocked.
pub(super) fn child_exits() -> Result<OwnedFd> {
    // SAFETY: zeroed sets and actions are valid, a child has its own table of actions, and the result is a
    // descriptor that nothing else owns.
    unsafe {
        // If the host ignores the signal, the kernel would reap children unheard.
        check(libc::sigaction(libc::SIGCHLD, &zeroed(), null_mut()))?;
        let mut signals = zeroed();
        libc::sigaddset(&mut signals, libc::SIGCHLD);
        let descriptor = check(libc::signalfd(
            -1,
            &signals,
            libc::SFD_CLOEXEC | libc::SFD_NONBLOCK,
        ))?;
        Ok(OwnedFd::from_raw_fd(descriptor as c_int))
    }
}

/// For a child with descriptors of its own, whose copy stays open whatever the host does with the original.
pub(super) fn forget_lifetime(descriptor: BorrowedFd<'_>) -> BorrowedFd<'static> {
    // SAFETY: the child never closes it.
    unsafe { BorrowedFd::borrow_raw(descriptor.as_raw_fd()) }
}

/// For a child with descriptors of its own, which will use no other again.
pub(super) fn close_all_but<const N: usize>(kept: [Option<BorrowedFd<'_>>; N]) {
    let mut kept = kept.map(|descriptor| descriptor.map(|it| it.as_raw_fd() as u32));
    kept.sort_unstable();
    let mut first = 0;
    for next in kept.into_iter().flatten().chain([u32::MAX]) {
        if first < next {
            // SAFETY: the caller vouches that nothing uses these. With valid bounds it does not fail.
            unsafe { libc::syscall(libc::SYS_close_range, first, next - 1, 0) };
        }
        first = next.saturating_add(1);
    }
}

pub(super) fn landlock_abi() -> Result<u32> {
    const VERSION: u32 = 1;
    // SAFETY: this form of the call reads no memory.
    let abi = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            null::<u8>(),
            0usize,
            VERSION,
        )
    };
    check(abi).map(|abi| abi as u32)
}

pub(super) fn landlock_create(file_rights: u64, scoped: u64) -> Result<OwnedFd> {
    // `struct landlock_ruleset_attr`. An older kernel accepts fields that it does not know if they are zero.
    let handled = [file_rights, 0, scoped];
    // SAFETY: the kernel reads only `handled`, and returns a descriptor that nothing else owns.
    unsafe {
        let fd = check(libc::syscall(
            libc::SYS_landlock_create_ruleset,
            &handled,
            size_of_val(&handled),
            0,
        ))?;
        Ok(OwnedFd::from_raw_fd(fd as c_int))
    }
}

pub(super) fn landlock_allow(
    ruleset: BorrowedFd<'_>,
    beneath: BorrowedFd<'_>,
    rights: u64,
) -> Result<()> {
    const PATH_BENEATH: c_int = 1;
    #[repr(C, packed)]
    struct Rule(u64, c_int);
    let rule = Rule(rights, beneath.as_raw_fd());
    // SAFETY: `Rule` is laid out as `struct landlock_path_beneath_attr`, which the kernel only reads.
    check(unsafe {
        libc::syscall(
            libc::SYS_landlock_add_rule,
            ruleset.as_raw_fd(),
            PATH_BENEATH,
            &rule,
            0,
        )
    })
    .map(drop)
}

pub(super) fn landlock_enter(ruleset: BorrowedFd<'_>) -> Result<()> {
    // SAFETY: this reads no memory, and restricts only the calling process.
    check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) })
        .map(drop)
}
