//! How a start fails, and what may be concluded from that.

use std::ffi::CStr;
use std::fs;

use rustix::io::Errno;

use crate::process::error::SandboxError;

/// How often a start is tried when a path that was to be mounted over vanishes meanwhile.
const ATTEMPTS: usize = 4;

/// A step that failed in a child, told without allocating.
#[derive(Debug, Clone, Copy)]
pub struct Failure<'a> {
    pub step: &'static str,
    pub path: &'a CStr,
    pub errno: Errno,
    pub is_overmount: bool,
}

pub type Outcome<'a, T = ()> = Result<T, Failure<'a>>;

pub trait Step<T>: Sized {
    fn step_on<'a>(self, step: &'static str, path: &'a CStr) -> Outcome<'a, T>;

    fn step(self, step: &'static str) -> Outcome<'static, T> {
        self.step_on(step, c"")
    }
}

impl<T> Step<T> for Result<T, Errno> {
    fn step_on<'a>(self, step: &'static str, path: &'a CStr) -> Outcome<'a, T> {
        self.map_err(|errno| Failure {
            step,
            path,
            errno,
            is_overmount: false,
        })
    }
}

/// A failure, once it has reached the host.
#[derive(Debug)]
pub struct Failed {
    pub error: SandboxError,
    pub cause: Cause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// The kernel lacks or forbids the step, and would say so again.
    Refused,
    /// A path that was to be mounted over is gone.
    Vanished,
    /// Anything else, such as a shortage.
    Unknown,
}

impl From<Failure<'_>> for Failed {
    fn from(failure: Failure<'_>) -> Self {
        let cause = match failure.errno {
            Errno::NOENT if failure.is_overmount => Cause::Vanished,
            Errno::PERM | Errno::ACCESS | Errno::ROFS => Cause::Refused,
            Errno::NOSYS | Errno::INVAL | Errno::OPNOTSUPP => Cause::Refused,
            Errno::NODEV | Errno::AFNOSUPPORT => Cause::Refused,
            Errno::NOSPC if namespaces_are_switched_off() => Cause::Refused,
            _ => Cause::Unknown,
        };
        let step = format!("{} {}", failure.step, failure.path.to_string_lossy());
        Self {
            error: SandboxError::os(step.trim_end())(failure.errno),
            cause,
        }
    }
}

impl From<SandboxError> for Failed {
    fn from(error: SandboxError) -> Self {
        Self {
            error,
            cause: Cause::Unknown,
        }
    }
}

impl From<Failed> for SandboxError {
    fn from(failed: Failed) -> Self {
        failed.error
    }
}

/// The kernel gives `ENOSPC` both for a quota of 0 and for a quota that is used up for now.
fn namespaces_are_switched_off() -> bool {
    ["user", "mnt", "pid", "net", "ipc"].iter().any(|kind| {
        let quota = fs::read(format!("/proc/sys/user/max_{kind}_namespaces"));
        quota.is_ok_and(|quota| quota == b"0\n")
    })
}

/// Repeats `start` if a path that it meant to mount over has vanished.
pub fn retry_if_vanished<T>(mut start: impl FnMut() -> Result<T, Failed>) -> Result<T, Failed> {
    for _ in 1..ATTEMPTS {
        match start() {
            Err(failed) if failed.cause == Cause::Vanished => {}
            outcome => return outcome,
        }
    }
    start()
}
