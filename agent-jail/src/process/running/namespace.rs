//! A command's PID namespace, from the host's side.

use std::ffi::CString;
use std::os::fd::OwnedFd;

use rustix::fs::{Dir, Mode, OFlags, openat};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, pidfd_send_signal};

use super::tree::reap;

/// Dropping this kills every process inside, and returns when they are gone.
pub(in crate::process) struct PidNamespace {
    pub(in crate::process) init: Pid,
    /// The namespace's own `/proc`, where one could be mounted.
    pub(in crate::process) proc: Option<OwnedFd>,
    /// PID 1 reads the other end, so it exits and takes the rest along if the host dies.
    pub(in crate::process) _lifeline: OwnedFd,
}

impl PidNamespace {
    /// Sends SIGTERM to all but PID 1. Gives `None` if the members cannot be listed.
    pub fn terminate_members(&self) -> Option<()> {
        let proc = self.proc.as_ref()?;
        // Listed first, so that what a handler starts in order to clean up is spared.
        for member in self.members()?.collect::<Vec<_>>() {
            let process = openat(
                proc,
                &member,
                OFlags::DIRECTORY | OFlags::CLOEXEC,
                Mode::empty(),
            );
            // It may have exited since.
            let _ = process.and_then(|process| pidfd_send_signal(process, Signal::TERM));
        }
        Some(())
    }

    /// Whether any process but PID 1 is left. Gives `None` if the members cannot be listed.
    pub fn has_members(&self) -> Option<bool> {
        Some(self.members()?.next().is_some())
    }

    fn members(&self) -> Option<impl Iterator<Item = CString>> {
        let entries = Dir::read_from(self.proc.as_ref()?)
            .ok()?
            .map_while(Result::ok);
        let names = entries.map(|entry| entry.file_name().to_owned());
        Some(names.filter(|name| name != c"1" && name.to_bytes().iter().all(u8::is_ascii_digit)))
    }
}

impl Drop for PidNamespace {
    fn drop(&mut self) {
        let _ = kill_process(self.init, Signal::KILL);
        let _ = reap(self.init, WaitOptions::empty());
    }
}
