//! Lets the kernel find a name in the private `/tmp`, for `chdir`, `execve` and the other calls that no broker can
//! make.
//!
//! While such a call runs, the real `/tmp` needs the name too. It gets a link that leads through one of the *caller's*
//! descriptors, so it leads nowhere for the user's programs, and every sandbox can use the same one.

use std::collections::HashSet;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use rustix::fs::{Mode, OFlags, open, symlink};
use rustix::io::{Errno, Result};

use crate::process::tier::linux::broker::caller::Caller;
use crate::sync::lock;

/// Just below the usual limit of descriptors, where few programs have one.
const DESCRIPTOR: i32 = 1019;
const MAX_LINKS: usize = 1024;

/// The links that one command has needed.
#[derive(Debug, Clone)]
pub struct TmpLinks {
    private: PathBuf,
    links: Arc<Mutex<HashSet<PathBuf>>>,
}

impl TmpLinks {
    pub fn new(private: &Path) -> Self {
        Self {
            private: private.to_owned(),
            links: Arc::default(),
        }
    }

    pub(super) fn add(&self, caller: &Caller<'_>, name: &Path) -> Result<()> {
        let Some(target) = target_of(name) else {
            return Ok(());
        };
        if caller.name_of(DESCRIPTOR) == Err(Errno::BADF) {
            let private = open(
                &self.private,
                OFlags::DIRECTORY | OFlags::CLOEXEC,
                Mode::empty(),
            )?;
            caller.lend(private.as_fd(), DESCRIPTOR as u32)?;
        }
        let mut links = self.links();
        if links.len() >= MAX_LINKS && !links.contains(name) {
            return Err(Errno::NOSPC);
        }
        links.insert(name.to_owned());
        match symlink(target, name) {
            Err(Errno::EXIST) => Ok(()),
            outcome => outcome,
        }
    }

    /// The broker has no right to remove anything from the real `/tmp`, so another thread calls this.
    pub fn remove(&self) {
        for name in self.links().drain() {
            if name.read_link().ok() == target_of(&name) {
                // Another sandbox may have been first.
                let _ = std::fs::remove_file(name);
            }
        }
    }

    fn links(&self) -> MutexGuard<'_, HashSet<PathBuf>> {
        lock(&self.links)
    }
}

/// The private `/dev/shm` lies beside the private `/tmp`.
fn target_of(name: &Path) -> Option<PathBuf> {
    let folder = match name.parent()?.to_str()? {
        "/tmp" | "/var/tmp" => format!("/proc/self/fd/{DESCRIPTOR}"),
        "/dev/shm" => format!("/proc/self/fd/{DESCRIPTOR}/../shm"),
        _ => return None,
    };
    Some(Path::new(&folder).join(name.file_name()?))
}
