//! Learns from inotify which entries may have changed.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::fstatfs;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::disk::proc_path;

const EVENTS: WatchFlags = WatchFlags::CREATE
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::EXCL_UNLINK);

/// The file systems that change only through this kernel.
const LOCAL: [u32; 8] = [
    0xEF53,      // ext2 to ext4
    0x5846_5342, // XFS
    0x9123_683E, // Btrfs
    0xF2F5_2010, // F2FS
    0x2FC1_2FC1, // ZFS
    0xCA45_1A4E, // bcachefs
    0x0102_1994, // tmpfs
    0x794C_7630, // overlayfs
];

/// A writer can fill the queue as fast as it is read.
const MAX_EVENTS: usize = 100_000;

pub(super) struct Watcher {
    inotify: OwnedFd,
    /// A new mount changes what a folder holds without any event.
    mounts: File,
    paths: HashMap<i32, PathBuf>,
    watches: HashMap<PathBuf, i32>,
    /// The last device that was found to be local.
    local_device: Option<u64>,
}

impl Watcher {
    pub fn new() -> Option<Self> {
        Some(Self {
            mounts: File::open("/proc/self/mountinfo").ok()?,
            inotify: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?,
            paths: HashMap::new(),
            watches: HashMap::new(),
            local_device: None,
        })
    }

    /// Returns false if changes in `folder` would go unnoticed.
    pub fn watch(&mut self, path: &Path, folder: &OwnedFd, device: u64) -> bool {
        let is_local = || fstatfs(folder).is_ok_and(|it| LOCAL.contains(&(it.f_type as u32)));
        if self.local_device != Some(device) && !is_local() {
            return false;
        }
        self.local_device = Some(device);
        let Ok(watch) = inotify::add_watch(&self.inotify, proc_path(folder), EVENTS) else {
            return false;
        };
        if self.watches.get(path) != Some(&watch) {
            self.forget(path);
            // A folder that was moved brings its watch along.
            if let Some(old_path) = self.paths.insert(watch, path.to_owned()) {
                self.watches.remove(&old_path);
            }
            self.watches.insert(path.to_owned(), watch);
        }
        true
    }

    /// Whether events arrive for the folder under this name.
    pub fn is_watching(&self, path: &Path) -> bool {
        self.watches.contains_key(path)
    }

    pub fn forget(&mut self, path: &Path) {
        if let Some(watch) = self.watches.remove(path) {
            self.paths.remove(&watch);
            // The kernel has already dropped the watch of a folder that was removed.
            _ = inotify::remove_watch(&self.inotify, watch);
        }
    }

    /// The paths that events have named, if they matter as a folder or as a file. `None` if events were lost.
    pub fn drain(&mut self, matters: impl Fn(&Path, bool) -> bool) -> Option<BTreeSet<PathBuf>> {
        let mut is_complete = !self.mounts_changed();
        let mut named = BTreeSet::new();
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        for _ in 0..MAX_EVENTS {
            let event = match events.next() {
                Ok(event) => event,
                Err(Errno::AGAIN) => return is_complete.then_some(named),
                Err(_) => return None,
            };
            is_complete &= !event.events().contains(ReadFlags::QUEUE_OVERFLOW);
            let Some(folder) = self.paths.get(&event.wd()) else {
                continue;
            };
            let Some(name) = event.file_name() else {
                named.insert(folder.clone());
                continue;
            };
            let path = folder.join(OsStr::from_bytes(name.to_bytes()));
            if matters(&path, event.events().contains(ReadFlags::ISDIR)) {
                named.insert(path);
            }
        }
        None
    }

    fn mounts_changed(&self) -> bool {
        let mut mounts = [PollFd::new(&self.mounts, PollFlags::PRI)];
        poll(&mut mounts, Some(&Timespec::default())) != Ok(0)
    }
}
