//! Replacing a file in one step.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{
    Access, AtFlags, Mode, RenameFlags, Stat, accessat, fstat, linkat, mkdirat, openat, renameat,
    renameat_with, unlinkat,
};
use rustix::io::Errno;

use super::attributes::Attributes;
use super::entry::{open_file, stat};
use super::error::JailError;
use super::kind::FileKind;
use super::resolve::{Leaf, Place};
use super::root::Root;
use crate::disk::{CREATE_NEW, READ, enter};

pub(super) const STAGED_PREFIX: &str = ".staged-";

/// A name for new content until it is renamed into place.
pub(crate) fn staged_name() -> String {
    format!("{STAGED_PREFIX}{:016x}", fastrand::u64(..))
}

/// The place of a regular file inside a jail, held by a handle on its folder. It may be vacant.
#[derive(Debug)]
pub struct Slot {
    root: Arc<Root>,
    place: Place,
    requested: PathBuf,
}

impl Slot {
    pub(super) fn at(root: &Arc<Root>, requested: &Path) -> Result<Self, JailError> {
        let place = root.resolve(requested, Leaf::Keep)?;
        let path = requested.to_owned();
        if place.is_root() {
            return Err(JailError::IsCwdDir { path });
        }
        root.check_change(&place.path, requested)?;
        let spelled_as_folder = matches!(
            requested.as_os_str().as_bytes(),
            [.., b'/'] | [.., b'/', b'.']
        );
        let kind = match stat(&place) {
            Ok(stat) => FileKind::of(&stat),
            Err(Errno::NOENT) if spelled_as_folder => FileKind::Directory,
            Err(Errno::NOENT) => FileKind::File,
            Err(cause) => return Err(JailError::io(path, cause)),
        };
        match kind {
            FileKind::File => {
                let slot = Self {
                    root: root.clone(),
                    place,
                    requested: path,
                };
                slot.check_content().map(|()| slot)
            }
            FileKind::Symlink => {
                let target = root
                    .resolve(requested, Leaf::Follow)
                    .ok()
                    .map(|place| place.path);
                Err(JailError::SymlinkLeaf { path, target })
            }
            kind => Err(JailError::NotRegularFile { path, kind }),
        }
    }

    /// A credential that cannot be read must not be overwritten either.
    fn check_content(&self) -> Result<(), JailError> {
        if self.root.deny.credential_rule(self.path()).is_none() {
            return Ok(());
        }
        match self.open_file() {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Its name from the root with links resolved, to show it or to tell it from others.
    pub fn path(&self) -> &Path {
        &self.place.path
    }

    /// Opens the file that is there now, for reading.
    pub fn open_file(&self) -> Result<File, JailError> {
        open_file(&self.root, &self.place, &self.requested)
    }

    /// Like [`std::fs::remove_file`].
    pub fn remove(&self) -> Result<(), JailError> {
        let removed = self
            .place
            .parent()
            .and_then(|dir| unlinkat(dir, self.place.name(), AtFlags::empty()));
        removed.map_err(|cause| JailError::io(&self.requested, cause))?;
        self.root.authored.forget(self.path());
        Ok(())
    }

    /// Creates missing parents and syncs `content` to a temporary file, which a commit puts in place.
    ///
    /// All the disk space is claimed here, so a batch can stage every file before it changes any.
    /// The new file keeps the old one's permission bits and extended attributes, Linux's ACLs among them, and,
    /// where the process may set them, its owner and group. Set-ID bits and capabilities are dropped. A file that
    /// the process may not write, or that has no write bit at all, is refused.
    pub fn stage(&self, content: &[u8]) -> Result<Staged, JailError> {
        self.stage_as(content, None)
    }

    /// Like [`stage`](Self::stage), with the attributes of another file, such as one that was removed.
    pub fn stage_with(&self, content: &[u8], attributes: &Attributes) -> Result<Staged, JailError> {
        self.stage_as(content, Some(attributes.clone()))
    }

    /// What the file that is there now has besides its content.
    pub fn attributes(&self) -> Result<Attributes, JailError> {
        Attributes::of(&self.open_file()?).map_err(|cause| JailError::io(&self.requested, cause))
    }

    /// Like [`std::fs::rename`], but it never replaces a file, and missing parents are created.
    pub fn move_to(&self, destination: &Slot) -> Result<Written, JailError> {
        let file = self.open_file()?;
        let mut target = destination.unstaged();
        let failed = |cause| JailError::io(&destination.requested, cause);
        target.make_folders().map_err(failed)?;
        let from = &self.place.dir;
        let old_name = self.place.name();
        let to = &target.place.dir;
        let new_name = target.place.name();
        let moved = match renameat_with(from, old_name, to, new_name, RenameFlags::NOREPLACE) {
            // Network file systems lack the flag.
            Err(Errno::INVAL | Errno::NOTSUP) => {
                linkat(from, old_name, to, new_name, AtFlags::empty())
                    .and_then(|()| unlinkat(from, old_name, AtFlags::empty()))
            }
            moved => moved,
        };
        moved.map_err(failed)?;
        self.root.authored.forget(self.path());
        target.note_author(file);
        Ok(target.finish())
    }

    fn stage_as(
        &self,
        content: &[u8],
        attributes: Option<Attributes>,
    ) -> Result<Staged, JailError> {
        let mut staged = self.unstaged();
        staged
            .prepare(content, attributes)
            .map_err(|cause| JailError::io(&self.requested, cause))?;
        Ok(staged)
    }

    fn unstaged(&self) -> Staged {
        Staged {
            root: self.root.clone(),
            place: self.place.clone(),
            requested: self.requested.clone(),
            temporary: None,
            file: None,
            new_dirs: Vec::new(),
            other_links: 0,
        }
    }
}

/// New content on disk beside its file. Dropping it removes that, and any folder made for it.
#[derive(Debug)]
#[must_use = "the file is unchanged until `commit`"]
pub struct Staged {
    root: Arc<Root>,
    place: Place,
    requested: PathBuf,
    temporary: Option<String>,
    /// Kept if it has the name of a credential file, to be recorded as the agent's own.
    file: Option<File>,
    new_dirs: Vec<(Arc<OwnedFd>, OsString)>,
    other_links: u64,
}

impl Staged {
    /// Renames the content into place: a reader sees all of the old file or all of the new one.
    pub fn commit(mut self) -> Result<Written, JailError> {
        // The other files of a batch may have made the rest of a repository meanwhile.
        self.root
            .check_git_folders(&self.place.path, &self.requested)?;
        if let Some(temporary) = &self.temporary {
            renameat(
                &self.place.dir,
                temporary,
                &self.place.dir,
                self.place.name(),
            )
            .map_err(|cause| JailError::io(&self.requested, cause))?;
        }
        self.temporary = None;
        Ok(self.finish())
    }

    fn note_author(&mut self, file: File) {
        let rule = self.root.deny.credential_rule(&self.place.path);
        self.file = rule.map(|_| file);
    }

    fn finish(mut self) -> Written {
        if let Some(Ok(stat)) = self.file.as_ref().map(fstat) {
            self.root.authored.record(&self.place.path, stat.into());
        }
        Written {
            new_dirs: std::mem::take(&mut self.new_dirs).len(),
            other_links: self.other_links,
        }
    }

    fn make_folders(&mut self) -> Result<(), Errno> {
        for name in std::mem::take(&mut self.place.missing) {
            match mkdirat(&self.place.dir, &name, Mode::from_raw_mode(0o777)) {
                Ok(()) => self.new_dirs.push((self.place.dir.clone(), name.clone())),
                Err(Errno::EXIST) => {}
                Err(cause) => return Err(cause),
            }
            self.place.dir = Arc::new(enter(&self.place.dir, &name)?);
        }
        Ok(())
    }

    fn prepare(&mut self, content: &[u8], attributes: Option<Attributes>) -> io::Result<()> {
        self.make_folders()?;
        let old = match stat(&self.place) {
            Ok(old) => Some(old).filter(|old| FileKind::of(old) == FileKind::File),
            Err(Errno::NOENT) => None,
            Err(cause) => return Err(cause.into()),
        };
        if old.as_ref().is_some_and(|old| self.is_read_only(old)) {
            return Err(io::Error::new(
                io::ErrorKind::PermissionDenied,
                "the file is read-only; make it writable first",
            ));
        }
        let inherited = old.map(|old| self.inherit(&old)).transpose()?;
        let attributes = attributes.or(inherited);
        let name = staged_name();
        let mode = Mode::from_raw_mode(if attributes.is_some() { 0o600 } else { 0o666 });
        let mut file = File::from(openat(&self.place.dir, &name, CREATE_NEW, mode)?);
        self.temporary = Some(name);
        if let Some(attributes) = attributes {
            attributes.apply(&file)?;
        }
        file.write_all(content)?;
        file.sync_all()?;
        self.note_author(file);
        Ok(())
    }

    /// A rename needs no right to the file, so it would override the owner's wish unnoticed.
    fn is_read_only(&self, old: &Stat) -> bool {
        let access = || {
            accessat(
                &self.place.dir,
                self.place.name(),
                Access::WRITE_OK,
                AtFlags::EACCESS,
            )
        };
        old.st_mode & 0o222 == 0 || access() == Err(Errno::ACCESS)
    }

    #[allow(
        clippy::unnecessary_cast,
        reason = "the fields' types differ between platforms"
    )]
    fn inherit(&mut self, old: &Stat) -> io::Result<Attributes> {
        self.other_links = (old.st_nlink as u64).saturating_sub(1);
        match openat(&self.place.dir, self.place.name(), READ, Mode::empty()) {
            Ok(file) => Attributes::of(&file.into()),
            Err(Errno::ACCESS | Errno::NOENT | Errno::LOOP) => Ok(Attributes::basic(old)),
            Err(cause) => Err(cause.into()),
        }
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if let Some(temporary) = &self.temporary {
            _ = unlinkat(&self.place.dir, temporary, AtFlags::empty());
        }
        for (parent, name) in self.new_dirs.iter().rev() {
            _ = unlinkat(parent, name, AtFlags::REMOVEDIR);
        }
    }
}

/// What a write did besides changing the content.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Written {
    /// How many of the file's innermost folders were created for it.
    pub new_dirs: usize,
    /// How many other hard links keep the old content. They are left alone, as they may be outside.
    pub other_links: u64,
}
