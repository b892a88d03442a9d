//! Reads files that an agent may have made. Nothing here waits on a FIFO or reads without bound.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{CWD, Mode, OFlags, Stat, openat};
use rustix::io::Errno;

/// The kernel's own limit on links in one path.
pub const MAX_LINKS: usize = 40;

/// A file's device and inode, which all its names share.
pub type Identity = (u64, u64);

/// Without `O_NONBLOCK`, opening a FIFO waits for a writer. It means nothing to a regular file.
pub const READ: OFlags = OFlags::RDONLY
    .union(OFlags::NONBLOCK)
    .union(OFlags::NOCTTY)
    .union(OFlags::NOFOLLOW)
    .union(OFlags::CLOEXEC);

/// Creates a file to write. It fails if anything has the name, even a link.
pub const CREATE_NEW: OFlags = OFlags::WRONLY
    .union(OFlags::CREATE)
    .union(OFlags::EXCL)
    .union(OFlags::CLOEXEC);

/// `O_PATH` passes through a folder that may be entered but not listed.
#[cfg(target_os = "linux")]
pub const TRAVERSE: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
#[cfg(not(target_os = "linux"))]
pub const TRAVERSE: OFlags = OFlags::RDONLY
    .union(OFlags::DIRECTORY)
    .union(OFlags::CLOEXEC);

/// No program can set the time of a change, so a file with the same stamp has the same content. That holds only if
/// the stamp [was settled](Self::is_settled), and no process had the file mapped for writing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub identity: Identity,
    pub mode: u32,
    pub size: u64,
    /// Seconds and nanoseconds.
    pub changed: (i64, u32),
}

impl Stamp {
    pub fn changed_at(&self) -> SystemTime {
        let (seconds, nanoseconds) = self.changed;
        SystemTime::UNIX_EPOCH + Duration::new(seconds.clamp(0, 1 << 40) as u64, nanoseconds)
    }

    /// The resolution of its time: two changes this close together can get the same one. Before Linux 6.13 they do
    /// on every file system.
    fn tick(&self) -> Duration {
        match self.changed {
            (_, 0) => Duration::from_secs(2),
            _ => Duration::from_millis(10),
        }
    }

    /// The time after which another change is sure to give the file another stamp.
    fn settled_at(&self) -> SystemTime {
        self.changed_at() + self.tick()
    }

    /// Whether that time has passed. Ask before reading what is to be remembered under this stamp.
    pub fn is_settled(&self) -> bool {
        self.settled_at() < SystemTime::now()
    }

    /// How long until it is settled. A clock that is ahead, as a file server's can be, is no reason to wait longer
    /// than a tick.
    pub fn time_to_settle(&self) -> Duration {
        let left = self.settled_at().duration_since(SystemTime::now());
        left.unwrap_or_default().min(self.tick())
    }
}

impl From<Stat> for Stamp {
    #[allow(
        clippy::unnecessary_cast,
        reason = "the fields' types differ between platforms"
    )]
    fn from(stat: Stat) -> Self {
        Self {
            identity: (stat.st_dev as u64, stat.st_ino as u64),
            mode: stat.st_mode as u32,
            size: stat.st_size as u64,
            changed: (stat.st_ctime as i64, stat.st_ctime_nsec as u32),
        }
    }
}

/// Turns an error about the path into `None`. Running out of descriptors or memory says nothing about the path, so that
/// stays an error.
pub fn found<T>(result: Result<T, impl Into<io::Error>>) -> io::Result<Option<T>> {
    let error = match result {
        Ok(value) => return Ok(Some(value)),
        Err(error) => error.into(),
    };
    match Errno::from_io_error(&error) {
        Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::INTR) => Err(error),
        _ => Ok(None),
    }
}

/// The stamp of what has this name. A link is not followed.
pub fn stamp(path: &Path) -> io::Result<Option<Stamp>> {
    Ok(found(rustix::fs::lstat(path))?.map(Stamp::from))
}

/// Steps into a child folder, never through a link.
pub fn enter(dir: impl AsFd, name: &OsStr) -> Result<OwnedFd, Errno> {
    openat(dir, name, TRAVERSE | OFlags::NOFOLLOW, Mode::empty())
}

/// Opens a path that has no link at any step.
pub fn open_exact(dir: impl AsFd, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    let mut names = path.iter();
    let last = names.next_back().unwrap_or(OsStr::new("."));
    let mut parent = None::<OwnedFd>;
    for name in names {
        parent = Some(enter(
            parent.as_ref().map_or(dir.as_fd(), AsFd::as_fd),
            name,
        )?);
    }
    let parent = parent.as_ref().map_or(dir.as_fd(), AsFd::as_fd);
    openat(parent, last, flags | OFlags::NOFOLLOW, Mode::empty())
}

/// The content of a regular file of at most `limit` bytes.
///
/// Links are followed, perhaps out of the workspace, so an agent must not be shown the result.
pub fn read(path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let file = openat(CWD, path, READ - OFlags::NOFOLLOW, Mode::empty());
    found(file)?.map_or(Ok(None), |file| content(&file.into(), limit))
}

/// Like [`read`], for a path that has no link at any step.
#[cfg(feature = "process")]
pub fn read_exact(path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let file = open_exact(CWD, path, READ);
    found(file)?.map_or(Ok(None), |file| content(&file.into(), limit))
}

/// Reads an open file to its end, if it is a regular one of at most `limit` bytes.
pub fn content(file: &File, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.len() > limit {
        return Ok(None);
    }
    let mut content = Vec::with_capacity(metadata.len() as usize);
    let read = found(file.take(limit + 1).read_to_end(&mut content))?;
    Ok(read.filter(|read| *read as u64 <= limit).map(|_| content))
}

/// Whether an absolute path exists, in one system call. `None` if it has a link or `..`, or the call cannot tell.
#[cfg(target_os = "linux")]
#[cfg(feature = "process")]
pub fn exists_without_links(path: &Path) -> Option<bool> {
    if path.iter().any(|step| step == "..") {
        return None;
    }
    let no_links = rustix::fs::ResolveFlags::NO_SYMLINKS;
    match rustix::fs::openat2(
        CWD,
        path,
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
        no_links,
    ) {
        Ok(_) => Some(true),
        Err(Errno::NOENT) => Some(false),
        Err(_) => None,
    }
}

#[cfg(not(target_os = "linux"))]
#[cfg(feature = "process")]
pub fn exists_without_links(_: &Path) -> Option<bool> {
    None
}

/// Where an absolute path leads, or would if its missing parts were created.
pub fn destination(path: &Path) -> PathBuf {
    let mut links_left = MAX_LINKS;
    let read = |name: &Path, _| {
        let target = name.read_link().ok().filter(|_| links_left > 0);
        links_left -= usize::from(target.is_some());
        Ok::<_, Errno>(target)
    };
    walk(PathBuf::new(), path, read).unwrap_or_else(|_| path.to_owned())
}

/// Where a name stands in its path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// More names or dots follow.
    Passing,
    /// Only slashes follow, so it must be a folder.
    Folder,
    Last,
}

/// The name of `path` from `start`, without links or dots. `link_at` gives the target of each name that is a link.
///
/// It opens nothing, so whoever opens the result must follow no link.
pub fn walk<E: From<Errno>>(
    start: PathBuf,
    path: &Path,
    mut link_at: impl FnMut(&Path, Step) -> Result<Option<PathBuf>, E>,
) -> Result<PathBuf, E> {
    let mut name = start;
    let mut pending = Vec::new();
    let mut target = Some(path.to_owned());
    let mut links = 0;
    loop {
        if let Some(target) = target.take() {
            if target.is_absolute() {
                name = "/".into();
            }
            let parts = target.as_os_str().as_bytes().rsplit(|byte| *byte == b'/');
            pending.extend(parts.map(|part| OsStr::from_bytes(part).to_owned()));
        }
        let Some(part) = pending.pop() else {
            return Ok(name);
        };
        if part == ".." {
            name.pop();
        } else if !part.is_empty() && part != "." {
            name.push(part);
            let step = match pending.iter().rev().all(|part| part.is_empty()) {
                true if pending.is_empty() => Step::Last,
                true => Step::Folder,
                false => Step::Passing,
            };
            target = link_at(&name, step)?;
        }
        if target.is_some() {
            name.pop();
            links += 1;
        }
        if links > MAX_LINKS {
            return Err(Errno::LOOP.into());
        }
    }
}

/// A path that leads to an open file, for the calls that refuse an `O_PATH` descriptor or take only paths.
#[cfg(any(target_os = "linux", feature = "process"))]
pub fn proc_path(file: impl AsFd) -> String {
    use std::os::fd::AsRawFd;
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd())
}

/// The target of a link. With an empty `name`, `folder` is the link itself.
#[cfg(feature = "process")]
pub fn read_link(folder: impl AsFd, name: impl rustix::path::Arg) -> Result<PathBuf, Errno> {
    use std::ffi::OsString;
    use std::os::unix::ffi::OsStringExt;
    Ok(OsString::from_vec(rustix::fs::readlinkat(folder, name, Vec::new())?.into_bytes()).into())
}
