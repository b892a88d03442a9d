//! Reading, listing and inspecting what exists.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, Stat, fstat, openat, statat};
use rustix::io::Errno;

use super::error::JailError;
use super::kind::FileKind;
use super::resolve::Place;
use super::root::Root;
use crate::disk::READ;

/// Something inside a jail, held by a handle on its folder. No method follows a link.
#[derive(Debug, Clone)]
pub struct Entry {
    root: Arc<Root>,
    place: Place,
    kind: FileKind,
    /// How the caller spelled the path, unless the entry came from a listing.
    requested: Option<PathBuf>,
}

impl Entry {
    pub(super) fn at(root: Arc<Root>, place: Place, requested: &Path) -> Result<Self, JailError> {
        let kind = FileKind::of(&stat(&place).map_err(|cause| JailError::io(requested, cause))?);
        Ok(Self {
            root,
            place,
            kind,
            requested: Some(requested.into()),
        })
    }

    /// Its name from the root with links resolved, to show it or to tell it from others. Empty for the root.
    pub fn path(&self) -> &Path {
        &self.place.path
    }

    /// The last component of [`path`](Self::path), or `.` for the root.
    pub fn name(&self) -> &OsStr {
        self.place.name()
    }

    /// What it was when it was found.
    pub fn kind(&self) -> FileKind {
        self.kind
    }

    /// Like [`std::fs::symlink_metadata`].
    pub fn metadata(&self) -> Result<Metadata, JailError> {
        stat(&self.place)
            .map(|stat| Metadata::of(&stat))
            .map_err(|cause| JailError::io(self.shown(), cause))
    }

    /// Opens it for reading, if it is a regular file.
    pub fn open_file(&self) -> Result<File, JailError> {
        match self.kind {
            FileKind::File => open_file(&self.root, &self.place, self.shown()),
            _ if self.place.is_root() => Err(JailError::IsCwdDir {
                path: self.shown().into(),
            }),
            kind => Err(JailError::NotRegularFile {
                path: self.shown().into(),
                kind,
            }),
        }
    }

    /// Like [`std::fs::read_dir`], but sorted by name and without denied names.
    pub fn read_dir(&self) -> Result<Listing, JailError> {
        self.list()
            .map_err(|cause| JailError::io(self.shown(), cause))
    }

    fn list(&self) -> Result<Listing, Errno> {
        let dir = Arc::new(openat(
            self.place.parent()?,
            self.name(),
            READ | OFlags::DIRECTORY,
            Mode::empty(),
        )?);
        let mut listing = Listing {
            entries: Vec::new(),
            denied: 0,
        };
        for child in Dir::new(rustix::io::fcntl_dupfd_cloexec(&dir, 0)?)? {
            let child = child?;
            let name = OsStr::from_bytes(child.file_name().to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            if self.root.deny.denies(name) {
                listing.denied += 1;
                continue;
            }
            let place = Place {
                dir: dir.clone(),
                missing: Vec::new(),
                path: self.path().join(name),
            };
            let kind = match child.file_type() {
                FileType::Unknown => {
                    stat(&place).map_or(FileKind::Device, |stat| FileKind::of(&stat))
                }
                known => FileKind::from_type(known),
            };
            listing.entries.push(Self {
                root: self.root.clone(),
                place,
                kind,
                requested: None,
            });
        }
        listing
            .entries
            .sort_unstable_by(|a, b| a.path().as_os_str().cmp(b.path().as_os_str()));
        Ok(listing)
    }

    fn shown(&self) -> &Path {
        self.requested.as_deref().unwrap_or(self.path())
    }
}

/// The content of one folder. Its entries share one descriptor.
#[derive(Debug)]
#[non_exhaustive]
pub struct Listing {
    /// What may be shown, in byte order of the names.
    pub entries: Vec<Entry>,
    /// How many names the deny list withheld.
    pub denied: usize,
}

/// Facts about an [`Entry`].
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Metadata {
    /// The size in bytes.
    pub size: u64,
    /// When the content last changed, to the second.
    pub modified: SystemTime,
}

impl Metadata {
    #[allow(
        clippy::unnecessary_cast,
        reason = "the fields' types differ between platforms"
    )]
    fn of(stat: &Stat) -> Self {
        let epoch = SystemTime::UNIX_EPOCH;
        let seconds = stat.st_mtime as i64;
        let distance = Duration::from_secs(seconds.unsigned_abs());
        let modified = if seconds < 0 {
            epoch.checked_sub(distance)
        } else {
            epoch.checked_add(distance)
        };
        Self {
            size: stat.st_size as u64,
            modified: modified.unwrap_or(epoch),
        }
    }
}

pub(super) fn stat(place: &Place) -> Result<Stat, Errno> {
    statat(place.parent()?, place.name(), AtFlags::SYMLINK_NOFOLLOW)
}

pub(super) fn open_file(root: &Root, place: &Place, requested: &Path) -> Result<File, JailError> {
    let file = place
        .parent()
        .and_then(|dir| openat(dir, place.name(), READ, Mode::empty()));
    let file = file.map_err(|cause| JailError::io(requested, cause))?;
    let file = regular_file(file, requested)?;
    root.check_content(&file, &place.path, requested)?;
    Ok(file)
}

/// The open handle is judged, since its name may have been given to something else meanwhile.
#[inline]
pub(super) fn regular_file(file: OwnedFd, requested: &Path) -> Result<File, JailError> {
    match FileKind::of(&fstat(&file).map_err(|cause| JailError::io(requested, cause))?) {
        FileKind::File => Ok(file.into()),
        kind => Err(JailError::NotRegularFile {
            path: requested.into(),
            kind,
        }),
    }
}
