//! Error numbers. Nothing here allocates, so a child may use it before it executes its program.

use std::ffi::c_long;

use rustix::io::{Errno, Result};

pub fn last_errno() -> Errno {
    Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)
}

/// Turns the result of a C function, which is negative on failure, into a `Result`.
pub fn check(result: impl Into<c_long>) -> Result<c_long> {
    match result.into() {
        ..0 => Err(last_errno()),
        result => Ok(result),
    }
}

/// Makes the argument of a `map_err` that reports `from` as `to`, and leaves other errors alone.
pub fn replace_errno(from: Errno, to: Errno) -> impl Fn(Errno) -> Errno {
    move |errno| if errno == from { to } else { errno }
}
