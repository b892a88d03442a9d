//! Replacing a file in one step.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{AtFlags, RenameFlags, linkat, renameat_with, unlinkat};
use rustix::io::Errno;

use super::attributes::Attributes;
use super::entry::{open_file, stat};
use super::error::JailError;
use super::kind::FileKind;
use super::resolve::{Leaf, Place};
use super::root::Root;
use super::staged::{Staged, Written};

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
        Staged::new(&self.root, &self.place, &self.requested)
    }
}
