//! Gives a path its canonical name. This only reads links: nothing that it finds is trusted to stay so.

use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, fstat, statat};
use rustix::io::{Errno, Result};

use super::proc::{Magic, REMOVED, Unnamed};
use super::state::Files;
use super::view::beneath;
use crate::disk::{self, Step, read_link};
use crate::process::tier::linux::broker::caller::Caller;
use crate::process::tier::linux::broker::request::At;

/// Where a path leads.
pub enum Found {
    /// It need not exist, though its folder does.
    Named(Name),
    /// One of the command's open files that has no name, such as a pipe.
    Unnamed(Unnamed),
}

pub struct Name {
    pub path: PathBuf,
    /// The name in an alias that it was first reached through.
    pub through: Option<PathBuf>,
}

/// A name in a folder, to create, remove or rename.
pub struct Entry {
    pub path: PathBuf,
    pub folder: OwnedFd,
    /// As it was typed, with any slash after it, so that the kernel gives its usual errors.
    pub last: OsString,
}

impl Entry {
    /// Whether it ends in `.` or `..`, which the kernel refuses to change.
    pub fn is_dots(&self) -> bool {
        matches!(
            Path::new(&self.last).components().next(),
            Some(Component::CurDir | Component::ParentDir)
        )
    }
}

/// Ends a walk early.
enum Halt {
    Failed(Errno),
    Unnamed(Unnamed),
}

impl From<Errno> for Halt {
    fn from(errno: Errno) -> Self {
        Self::Failed(errno)
    }
}

impl Files {
    /// The path from the root, with its links and dots as typed.
    pub(super) fn absolute(&self, caller: &Caller<'_>, at: &At) -> Result<PathBuf> {
        let absolute = self.joined(caller, at)?;
        if at.path.is_relative() && at.folder != libc::AT_FDCWD && !caller.is_folder(at.folder)? {
            return Err(Errno::NOTDIR);
        }
        Ok(absolute)
    }

    /// Like [`absolute`](Self::absolute), but faster, as it does not check that the descriptor is a folder.
    pub(super) fn joined(&self, caller: &Caller<'_>, at: &At) -> Result<PathBuf> {
        if at.path.is_absolute() {
            return Ok(at.path.clone());
        }
        let folder = caller.name_of(at.folder)?;
        if !folder.is_absolute() {
            return Err(Errno::NOTDIR);
        }
        // The kernel marks a folder that has been removed, but a folder can also be called so.
        if folder.as_os_str().as_bytes().ends_with(REMOVED)
            && let Magic::Unnamed(removed) = self.descriptor(caller, at.folder)?
        {
            return statat(removed.file, ".", AtFlags::empty()).and(Err(Errno::NOENT));
        }
        Ok(folder.join(&at.path))
    }

    /// The canonical name of `absolute`, assuming that it has no link. `None` if that cannot be told from its text.
    pub(super) fn lexical_name(&self, absolute: &Path) -> Option<PathBuf> {
        let mut name = PathBuf::with_capacity(absolute.as_os_str().len());
        for component in absolute.components() {
            if component == Component::ParentDir {
                return None;
            }
            name.push(component);
        }
        let is_special =
            beneath(&name, "/proc".as_ref()).is_some() || self.view.alias(&name, true).is_some();
        (!is_special && !ends_as_a_folder(absolute) && self.view.stand_in(&name).is_none())
            .then_some(name)
    }

    pub(super) fn find(&self, caller: &Caller<'_>, at: &At) -> Result<Found> {
        if at.path.as_os_str().is_empty() {
            return Ok(match self.descriptor(caller, at.folder)? {
                Magic::Named(path) => Found::Named(Name {
                    path,
                    through: None,
                }),
                Magic::Unnamed(file) => Found::Unnamed(file),
            });
        }
        self.walk(caller, &self.absolute(caller, at)?, at.follows)
    }

    pub(super) fn entry(&self, caller: &Caller<'_>, at: &At) -> Result<Entry> {
        let absolute = self.absolute(caller, at)?;
        let bytes = absolute.as_os_str().as_bytes();
        let end = bytes.iter().rposition(|byte| *byte != b'/').unwrap_or(0);
        let last_slash = bytes[..=end].iter().rposition(|byte| *byte == b'/');
        let (folder, last) = bytes.split_at(last_slash.map_or(0, |at| at + 1));
        let last = OsStr::from_bytes(if end == 0 { b"." } else { last });
        let folder = Path::new(OsStr::from_bytes(folder)).join(".");
        let Found::Named(Name { path: parent, .. }) = self.walk(caller, &folder, true)? else {
            return Err(Errno::NOTDIR);
        };
        Ok(Entry {
            folder: self.open_exact(
                &self.view.real(&parent),
                OFlags::PATH | OFlags::DIRECTORY,
                Mode::empty(),
            )?,
            path: parent.join(last).components().collect(),
            last: last.to_owned(),
        })
    }

    pub(super) fn walk(
        &self,
        caller: &Caller<'_>,
        absolute: &Path,
        follows: bool,
    ) -> Result<Found> {
        let (start, rest) = self.shortcut(absolute).unwrap_or(("/".into(), absolute));
        let mut through = None;
        let walked = disk::walk(start, rest, |name, step| {
            if let Some(real) = self.view.alias(name, step != Step::Passing) {
                through.get_or_insert_with(|| name.to_owned());
                return Ok(Some(real));
            }
            // An alias is a folder, whatever the machine has by that name.
            if self.view.alias(name, true).is_some() {
                return Ok(None);
            }
            self.link_at(caller, name, step, follows)
        });
        match walked {
            Ok(path) => match self.view.alias(&path, true) {
                // It was reached by going up.
                Some(real) => Ok(Found::Named(Name {
                    path: real,
                    through: through.or(Some(path)),
                })),
                None => Ok(Found::Named(Name { path, through })),
            },
            Err(Halt::Unnamed(file)) => Ok(Found::Unnamed(file)),
            Err(Halt::Failed(errno)) => Err(errno),
        }
    }

    /// The folder of `absolute` and its last part, if one call shows that the folder's path is already canonical.
    fn shortcut<'a>(&self, absolute: &'a Path) -> Option<(PathBuf, &'a Path)> {
        let (folder, last) = match absolute.as_os_str().as_bytes() {
            [.., b'/'] => return None,
            [.., b'/', b'.'] => (absolute.components().as_path(), Path::new(".")),
            _ => (absolute.parent()?, Path::new(absolute.file_name()?)),
        };
        let folder = self.lexical_name(folder)?;
        self.check_searchable(&folder).ok()?;
        Some((folder, last))
    }

    /// The kernel asks for this right even if only a dot follows.
    fn check_searchable(&self, folder: &Path) -> Result<()> {
        self.locate(&folder.join(".")).map(drop)
    }

    /// The target of the link called `name`, if that is one to follow.
    fn link_at(
        &self,
        caller: &Caller<'_>,
        name: &Path,
        step: Step,
        follows: bool,
    ) -> std::result::Result<Option<PathBuf>, Halt> {
        if step == Step::Last && !follows {
            return Ok(None);
        }
        match self.magic_link(caller, name)? {
            Some(Magic::Named(target)) => return Ok(Some(target)),
            Some(Magic::Unnamed(file)) if step == Step::Last => return Err(Halt::Unnamed(file)),
            Some(Magic::Unnamed(_)) => return Err(Errno::NOTDIR.into()),
            None => {}
        }
        let file = match self.locate(&self.view.real(name)) {
            Err(Errno::NOENT) if step == Step::Last => return Ok(None),
            file => file?,
        };
        match FileType::from_raw_mode(fstat(&file)?.st_mode) {
            // The kernel would name the broker's own files for it.
            FileType::Symlink if self.is_in_a_process(name) => Err(Errno::ACCESS.into()),
            FileType::Symlink => Ok(Some(read_link(&file, "")?)),
            FileType::Directory if step == Step::Passing => {
                self.check_searchable(&self.view.real(name))?;
                Ok(None)
            }
            FileType::Directory => Ok(None),
            _ if step == Step::Last => Ok(None),
            _ => Err(Errno::NOTDIR.into()),
        }
    }
}

pub fn ends_as_a_folder(path: &Path) -> bool {
    matches!(path.as_os_str().as_bytes(), [.., b'/'] | [.., b'/', b'.'])
}
