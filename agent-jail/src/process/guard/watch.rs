//! Watches single files with inotify, for opens, writes and closes.

use std::fs::File;
use std::os::fd::OwnedFd;

use rustix::io::Result;

use crate::disk::proc_path;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Event {
    Opened,
    Written,
    ClosedByWriter,
}

/// Reopens the `O_PATH` descriptor `file` for reading. If that fails, it gives `file` back.
pub(super) fn reader(file: OwnedFd) -> File {
    File::open(proc_path(&file)).unwrap_or(file.into())
}

/// Whether anybody has the file open for writing, which is when the kernel grants no lease on it.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "leases have no safe wrapper")]
pub(super) fn has_writer(reader: &File) -> bool {
    use std::os::fd::AsRawFd;

    const F_SETSIG: i32 = 10;
    // SAFETY: these commands take a number, and touch no memory.
    let ask = |command, number: i32| unsafe { libc::fcntl(reader.as_raw_fd(), command, number) };
    // A writer that comes while the lease is held signals the host, and `SIGIO` would end it.
    ask(F_SETSIG, libc::SIGURG);
    if ask(libc::F_SETLEASE, libc::F_RDLCK) != 0 {
        return std::io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN);
    }
    ask(libc::F_SETLEASE, libc::F_UNLCK);
    false
}

#[cfg(not(target_os = "linux"))]
pub(super) fn has_writer(_: &File) -> bool {
    true
}

/// It takes an inotify instance only once there is a file to watch.
#[derive(Default)]
pub(super) struct Watches(Option<OwnedFd>);

#[cfg(target_os = "linux")]
impl Watches {
    /// Gives the watch on `file`, which is the same each time.
    pub fn add(&mut self, file: &File) -> Result<i32> {
        use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

        let inotify = match self.0.take() {
            Some(inotify) => inotify,
            None => inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?,
        };
        let events = WatchFlags::OPEN | WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE;
        inotify::add_watch(self.0.insert(inotify), proc_path(file), events)
    }

    pub fn remove(&self, watch: i32) {
        if let Some(inotify) = &self.0 {
            // It is gone already if its file is.
            let _ = rustix::fs::inotify::remove_watch(inotify, watch);
        }
    }

    /// The events since the last call, in order, or `None` if some were lost.
    pub fn drain(&self) -> Option<Vec<(i32, Event)>> {
        use rustix::fs::inotify::{ReadFlags, Reader};

        const MEANINGS: [(ReadFlags, Event); 3] = [
            (ReadFlags::OPEN, Event::Opened),
            (ReadFlags::MODIFY, Event::Written),
            (ReadFlags::CLOSE_WRITE, Event::ClosedByWriter),
        ];
        // A writer could add events as fast as they are read.
        const MAX_EVENTS: usize = 1 << 16;
        let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
        let mut reader = Reader::new(self.0.as_ref()?, &mut buffer);
        let mut events = Vec::new();
        while events.len() < MAX_EVENTS {
            let event = match reader.next() {
                Err(rustix::io::Errno::AGAIN) => return Some(events),
                event => event
                    .ok()
                    .filter(|it| !it.events().contains(ReadFlags::QUEUE_OVERFLOW))?,
            };
            let meanings = MEANINGS
                .iter()
                .filter(|(flag, _)| event.events().contains(*flag));
            events.extend(meanings.map(|(_, meaning)| (event.wd(), *meaning)));
        }
        None
    }
}

/// No broker runs here, so nothing is ever watched.
#[cfg(not(target_os = "linux"))]
impl Watches {
    pub fn add(&mut self, _: &File) -> Result<i32> {
        Err(rustix::io::Errno::NOSYS)
    }

    pub fn remove(&self, _: i32) {}

    pub fn drain(&self) -> Option<Vec<(i32, Event)>> {
        None
    }
}
