//! New content that waits on disk to replace a file.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{
    Access, AtFlags, Mode, Stat, accessat, fstat, mkdirat, openat, renameat, unlinkat,
};
use rustix::io::Errno;

use super::attributes::Attributes;
use super::entry::stat;
use super::error::JailError;
use super::kind::FileKind;
use super::resolve::Place;
use super::root::Root;
use crate::disk::{CREATE_NEW, READ, enter};

pub(super) const STAGED_PREFIX: &str = ".staged-";

/// A name for new content until it is renamed into place.
pub(crate) fn staged_name() -> String {
    format!("{STAGED_PREFIX}{:016x}", fastrand::u64(..))
}

/// New content on disk beside its file. Dropping it removes that, and any folder made for it.
#[derive(Debug)]
#[must_use = "the file is unchanged until `commit`"]
pub struct Staged {
    root: Arc<Root>,
    pub(super) place: Place,
    requested: PathBuf,
    temporary: Option<String>,
    /// Kept if it has the name of a credential file, to be recorded as the agent's own.
    file: Option<File>,
    new_dirs: Vec<(Arc<OwnedFd>, OsString)>,
    other_links: u64,
}

impl Staged {
    /// Nothing is on disk yet.
    pub(super) fn new(root: &Arc<Root>, place: &Place, requested: &Path) -> Self {
        Self {
            root: root.clone(),
            place: place.clone(),
            requested: requested.to_owned(),
            temporary: None,
            file: None,
            new_dirs: Vec::new(),
            other_links: 0,
        }
    }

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

    pub(super) fn note_author(&mut self, file: File) {
        let rule = self.root.deny.credential_rule(&self.place.path);
        self.file = rule.map(|_| file);
    }

    pub(super) fn finish(mut self) -> Written {
        if let Some(Ok(stat)) = self.file.as_ref().map(fstat) {
            self.root.authored.record_new(&self.place.path, stat.into());
        }
        Written {
            new_dirs: std::mem::take(&mut self.new_dirs).len(),
            other_links: self.other_links,
        }
    }

    pub(super) fn make_folders(&mut self) -> Result<(), Errno> {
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

    pub(super) fn prepare(
        &mut self,
        content: &[u8],
        attributes: Option<Attributes>,
    ) -> io::Result<()> {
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
