//! How a call is answered.

use std::os::fd::OwnedFd;

use rustix::io::Result;

pub enum Reply {
    Value(i64),
    Descriptor {
        file: OwnedFd,
        closes_on_exec: bool,
    },
    /// The kernel makes the call itself. That must be right whatever the call's pointers hold.
    Continue,
    /// The call would block, so it is tried again from time to time and holds no thread meanwhile.
    Later(Attempt),
}

/// Gives `None` while the call must go on waiting.
pub type Attempt = Box<dyn FnMut() -> Result<Option<Reply>>>;

impl Reply {
    pub const DONE: Self = Self::Value(0);

    /// Makes the first attempt at once.
    pub fn when_ready(mut attempt: impl FnMut() -> Result<Option<Self>> + 'static) -> Result<Self> {
        Ok(attempt()?.unwrap_or_else(|| Self::Later(Box::new(attempt))))
    }
}
