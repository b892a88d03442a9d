//! For tests that run again as a command, to see each answer of the broker.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};

use crate::support::{helper, helper_argument};
use crate::trial::{PAUSE, Setup, Trial};

/// The broker tier, outside a session.
pub fn broker_tier() -> Setup {
    Setup::brokered()[0]
}

pub fn is_inside() -> bool {
    helper_argument().is_some()
}

impl Trial {
    /// Runs the calling test as a command, in which [`is_inside`] holds.
    pub async fn passes_inside(&self) {
        self.passes_inside_after(|| ()).await;
    }

    /// The user gets to `act` once the command has started, and before the test does.
    pub async fn passes_inside_after(&self, act: impl FnOnce()) {
        let script = format!("{PAUSE}; {}", helper("inside"));
        let ran = self.meanwhile(&script, async || act()).await;
        let setup = self.setup;
        assert!(ran.text.contains(" 1 passed"), "{setup:?}: {}", ran.text);
    }
}

#[track_caller]
pub fn refused<T>(outcome: Result<T>, errno: Errno) {
    assert_eq!(outcome.err(), Some(errno));
}

pub fn open(path: &str, flags: OFlags) -> Result<OwnedFd> {
    rustix::fs::open(path, flags, Mode::RUSR | Mode::WUSR)
}

pub fn through_proc(file: impl AsFd) -> String {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd())
}
