//! How a command ended.

use std::time::Duration;

/// How a command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exit {
    /// The exit code, unless a signal ended it.
    pub code: Option<i32>,
    /// The signal that ended it.
    pub signal: Option<i32>,
    /// Whether the host stopped it, as on a timeout.
    pub stopped: bool,
    /// Whether it exited by itself and left processes running, which were killed.
    pub killed_leftovers: bool,
    /// Whether it exited by itself and left processes that still run, as only a session's command can.
    pub left_running: bool,
    /// Whether someone else saved a secret while it ran, which its mounts then no longer hid.
    ///
    /// Its output may hold that secret, so keep it from the model. A broker hides such a file, and a command that has
    /// one never gets this flag.
    pub secret_exposed: bool,
    /// The time from its start until its last process was gone, or was left running.
    pub duration: Duration,
}

impl Exit {
    /// Whether it ran to its end and exited with code 0.
    pub fn success(&self) -> bool {
        self.code == Some(0) && !self.stopped
    }
}
