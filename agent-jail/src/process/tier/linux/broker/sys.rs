//! The broker's system calls that have no safe wrapper elsewhere.

use std::ffi::{c_int, c_long, c_uint};
use std::mem::zeroed;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::io::{Errno, Result};
use rustix::process::RawPid;

use crate::process::tier::linux::errno::check;

const RECEIVE: u32 = 0xC050_2100;
const SEND: u32 = 0xC018_2101;
const IS_VALID: u32 = 0x4008_2102;
const ADD_DESCRIPTOR: u32 = 0x4018_2103;
const SET_FLAGS: u32 = 0x4008_2104;
const SYNC_WAKE_UP: usize = 1;

/// Where a filter's stopped calls arrive. Once it is closed they fail with `ENOSYS`.
#[derive(Debug)]
pub struct Listener(OwnedFd);

/// One stopped call.
#[derive(Debug, Clone, Copy)]
pub struct Notification {
    pub id: u64,
    pub thread: RawPid,
    pub number: c_long,
    pub args: [u64; 6],
}

impl Listener {
    pub fn new(listener: OwnedFd) -> Self {
        // The two sides then take turns on one core. Kernels before 6.6 refuse this, and are only slower.
        // SAFETY: this request takes a number, and no pointer.
        unsafe { libc::ioctl(listener.as_raw_fd(), SET_FLAGS as _, SYNC_WAKE_UP) };
        Self(listener)
    }

    /// Waits for a call. It fails with `ENOENT` if the caller was interrupted first.
    pub fn receive(&self) -> Result<Notification> {
        // SAFETY: zero is valid for each field, and is what the kernel demands.
        let mut notice: libc::seccomp_notif = unsafe { zeroed() };
        // SAFETY: that is the type which this request writes.
        unsafe { self.ask(RECEIVE, &mut notice) }?;
        Ok(Notification {
            id: notice.id,
            thread: notice.pid as RawPid,
            number: notice.data.nr.into(),
            args: notice.data.args,
        })
    }

    /// Fails unless the call still waits, and so its thread's id still means that thread.
    pub fn check(&self, mut id: u64) -> Result<()> {
        // SAFETY: this request reads one id.
        unsafe { self.ask(IS_VALID, &mut id) }
    }

    pub fn answer(&self, id: u64, outcome: Result<i64>) {
        let (val, error) = match outcome {
            Ok(value) => (value, 0),
            Err(errno) => (0, -errno.raw_os_error()),
        };
        self.send(libc::seccomp_notif_resp {
            id,
            val,
            error,
            flags: 0,
        });
    }

    /// Has the kernel make the call, with whatever its pointers hold by then.
    pub fn resume(&self, id: u64) {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        self.send(libc::seccomp_notif_resp {
            id,
            val: 0,
            error: 0,
            flags,
        });
    }

    fn send(&self, mut response: libc::seccomp_notif_resp) {
        // It fails only if the caller has been killed.
        // SAFETY: that is the type which this request reads.
        let _ = unsafe { self.ask(SEND, &mut response) };
    }

    /// Answers the call with a copy of `file`.
    pub fn answer_with(&self, id: u64, file: BorrowedFd<'_>, closes_on_exec: bool) -> Result<()> {
        self.add(
            id,
            file,
            libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            0,
            closes_on_exec,
        )
    }

    /// Gives the caller a copy of `file` under `number`, until it executes a program. The call still waits.
    pub fn lend(&self, id: u64, file: BorrowedFd<'_>, number: u32) -> Result<()> {
        self.add(
            id,
            file,
            libc::SECCOMP_ADDFD_FLAG_SETFD as u32,
            number,
            true,
        )
    }

    fn add(
        &self,
        id: u64,
        file: BorrowedFd<'_>,
        flags: u32,
        newfd: u32,
        closes_on_exec: bool,
    ) -> Result<()> {
        let newfd_flags = if closes_on_exec {
            libc::O_CLOEXEC as u32
        } else {
            0
        };
        let mut request = libc::seccomp_notif_addfd {
            id,
            flags,
            srcfd: file.as_raw_fd() as u32,
            newfd,
            newfd_flags,
        };
        // SAFETY: that is the type which this request reads.
        unsafe { self.ask(ADD_DESCRIPTOR, &mut request) }
    }

    /// # Safety
    ///
    /// `T` must be the type that `request` takes.
    unsafe fn ask<T>(&self, request: u32, argument: &mut T) -> Result<()> {
        // SAFETY: the caller vouches for the type.
        check(unsafe {
            libc::ioctl(
                self.0.as_raw_fd(),
                request as _,
                std::ptr::from_mut(argument),
            )
        })
        .map(drop)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Leaves the host's signals to its other threads. One that interrupted an answer would lose it.
pub fn block_signals() {
    // SAFETY: a zeroed set is valid, and this changes the calling thread alone.
    unsafe {
        let mut all = zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
    }
}

pub fn read_memory(thread: RawPid, address: u64, buffer: &mut [u8]) -> Result<()> {
    let ours = libc::iovec {
        iov_base: buffer.as_mut_ptr().cast(),
        iov_len: buffer.len(),
    };
    let theirs = libc::iovec {
        iov_base: address as *mut _,
        iov_len: buffer.len(),
    };
    // SAFETY: the kernel writes only to `buffer`, and checks the other process's address itself.
    let read = check(unsafe { libc::process_vm_readv(thread, &ours, 1, &theirs, 1, 0) } as c_long)?;
    if read as usize == buffer.len() {
        Ok(())
    } else {
        Err(Errno::FAULT)
    }
}

/// The bytes of a `struct stat` for `file`.
pub fn stat_bytes(file: BorrowedFd<'_>) -> Result<Vec<u8>> {
    let mut bytes = vec![0_u8; size_of::<libc::stat>()];
    // SAFETY: the kernel writes one `struct stat`, at any alignment.
    check(unsafe { libc::syscall(libc::SYS_fstat, file.as_raw_fd(), bytes.as_mut_ptr()) })?;
    Ok(bytes)
}

/// The bytes of a `struct statx` for `file`.
pub fn statx_bytes(file: BorrowedFd<'_>, mask: c_uint) -> Result<Vec<u8>> {
    const SIZE: usize = 256;
    let mut bytes = vec![0_u8; SIZE];
    let file = file.as_raw_fd();
    // SAFETY: the kernel reads an empty string, and writes one `struct statx` at any alignment.
    check(unsafe {
        libc::syscall(
            libc::SYS_statx,
            file,
            c"".as_ptr(),
            libc::AT_EMPTY_PATH,
            mask,
            bytes.as_mut_ptr(),
        )
    })?;
    Ok(bytes)
}

/// Lets a socket use no interface but loopback. Undoing that takes a capability.
pub fn confine_to_loopback(socket: BorrowedFd<'_>) -> Result<()> {
    let name = c"lo";
    let socket = socket.as_raw_fd();
    let length = name.count_bytes() as libc::socklen_t;
    // SAFETY: the kernel reads `length` bytes of `name`.
    check(unsafe {
        libc::setsockopt(
            socket,
            libc::SOL_SOCKET,
            libc::SO_BINDTODEVICE,
            name.as_ptr().cast(),
            length,
        )
    })
    .map(drop)
}

/// Tells the kernel to deliver a pending signal, and then to repeat the call or to fail it with `EINTR`.
pub const RESTART: Errno = Errno::from_raw_os_error(512 as c_int);
