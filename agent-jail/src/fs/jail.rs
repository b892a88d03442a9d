//! The handle on the root.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{AtFlags, Mode, OFlags, unlinkat};

use super::credentials::could_end_in_credential;
use super::deny::DenyList;
use super::entry::{Entry, regular_file};
use super::error::JailError;
use super::exact::ExactPath;
use super::resolve::Leaf;
use super::root::Root;
use super::slot::Slot;
use super::staged::Written;
use super::worktree::Worktree;
use crate::disk::{self, READ, TRAVERSE};
use crate::write_sets::WriteSets;

/// The authority to use one directory tree. Clones share the handle.
///
/// Methods take a path relative to the root, or an absolute one inside it. Links are followed as long
/// as they stay inside. A path may have 4,096 bytes, go 256 folders deep and pass through 40 links.
#[derive(Debug, Clone)]
pub struct Jail(Arc<Root>);

impl Jail {
    /// Opens an existing directory as a jail, with the default [`DenyList`].
    ///
    /// # Ambient authority
    ///
    /// `dir` itself is resolved with all the rights of the process, so it must come from the host.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, JailError> {
        let dir = dir.as_ref();
        let open = || {
            let canonical = dir.canonicalize()?;
            let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
            let handle = Arc::new(rustix::fs::open(&canonical, flags, Mode::empty())?);
            let alias = std::path::absolute(dir)?;
            std::io::Result::Ok(Root {
                dir: handle,
                canonical,
                alias,
                deny: DenyList::default(),
                openat2: true,
                read_only: false,
                authored: Arc::default(),
                write_sets: Arc::default(),
                indexes: Arc::default(),
            })
        };
        open()
            .map(|root| Self(Arc::new(root)))
            .map_err(|cause| JailError::io(dir, cause))
    }

    /// Replaces the deny list of this handle. Earlier clones keep theirs.
    #[must_use]
    pub fn with_deny_list(mut self, deny: DenyList) -> Self {
        Arc::make_mut(&mut self.0).deny = deny;
        self
    }

    /// Gives up this handle's right to change anything, for good. Earlier clones keep theirs.
    ///
    /// A sandbox that is built on it has a read-only workspace, whatever its spec says.
    #[must_use]
    pub fn read_only(mut self) -> Self {
        Arc::make_mut(&mut self.0).read_only = true;
        self
    }

    /// Whether this handle is [read-only](Self::read_only).
    pub fn is_read_only(&self) -> bool {
        self.0.read_only
    }

    /// Resolves every path one component at a time, as on systems other than Linux.
    ///
    /// That is as safe and a little slower. A kernel without `openat2` needs no such call; a seccomp
    /// filter that kills the process for trying it does.
    #[must_use]
    pub fn without_openat2(mut self) -> Self {
        Arc::make_mut(&mut self.0).openat2 = false;
        self
    }

    /// The canonical path that the root had when it was opened.
    pub fn root(&self) -> &Path {
        &self.0.canonical
    }

    /// The names that are refused inside the root.
    pub fn deny_list(&self) -> &DenyList {
        &self.0.deny
    }

    /// Like [`File::open`], for regular files only. It never waits on a FIFO.
    #[inline]
    pub fn open_file(&self, path: impl AsRef<Path>) -> Result<File, JailError> {
        let path = path.as_ref();
        let relative = self.0.admit(path)?;
        let file = self.0.open_directly(relative, READ);
        match file.map(|file| regular_file(file, path)) {
            Some(Ok(file)) if !could_end_in_credential(relative) => Ok(file),
            _ => self.entry(path)?.open_file(),
        }
    }

    /// Finds something that exists, to inspect, read or list it.
    pub fn entry(&self, path: impl AsRef<Path>) -> Result<Entry, JailError> {
        let path = path.as_ref();
        Entry::at(self.0.clone(), self.0.resolve(path, Leaf::Follow)?, path)
    }

    /// Finds the place of a regular file, which need not exist yet, to write or remove it.
    pub fn slot(&self, path: impl AsRef<Path>) -> Result<Slot, JailError> {
        Slot::at(&self.0, path.as_ref())
    }

    /// Finds a name in a folder that exists, by a path with no `..` and no link on the way. It may be the root's.
    pub fn exact(&self, path: impl AsRef<Path>) -> Result<ExactPath, JailError> {
        let path = path.as_ref();
        let mut exact = PathBuf::new();
        for step in self.0.admit(path)?.components() {
            match step {
                Component::Normal(name) => exact.push(name),
                Component::CurDir => {}
                _ => return Err(JailError::LexicalEscape { path: path.into() }),
            }
        }
        let parent = exact.parent().filter(|it| !it.as_os_str().is_empty());
        let folder = self.open_exact(parent.unwrap_or(".".as_ref()), TRAVERSE);
        let folder = folder.map_err(|cause| JailError::io(path, cause))?;
        Ok(ExactPath::new(self.0.clone(), folder, &exact))
    }

    /// Like [`std::fs::write`], but atomic, and missing parents are created. See [`Slot::stage`].
    pub fn write(
        &self,
        path: impl AsRef<Path>,
        content: impl AsRef<[u8]>,
    ) -> Result<Written, JailError> {
        self.slot(path)?.stage(content.as_ref())?.commit()
    }

    /// Like [`std::fs::remove_dir`]: the folder must be empty.
    pub fn remove_dir(&self, path: impl AsRef<Path>) -> Result<(), JailError> {
        let path = path.as_ref();
        let place = self.0.resolve(path, Leaf::Keep)?;
        self.0.check_change(&place.path, path)?;
        let removed = place
            .parent()
            .and_then(|dir| unlinkat(dir, place.name(), AtFlags::REMOVEDIR));
        removed.map_err(|cause| JailError::io(path, cause))
    }

    /// The innermost git worktree that holds `folder`, to learn what git tracks and ignores there.
    pub fn worktree(&self, folder: &Entry) -> Result<Option<Worktree>, JailError> {
        let path = folder.path();
        Worktree::around(&self.0, path).map_err(|cause| JailError::io(path, cause))
    }

    /// Opens a path from the root that has no link at any step, whatever the deny list says.
    pub(crate) fn open_exact(&self, path: &Path, flags: OFlags) -> rustix::io::Result<OwnedFd> {
        let direct = self.0.open_directly(path, flags);
        direct.map_or_else(|| disk::open_exact(self, path, flags), Ok)
    }

    pub(crate) fn write_sets(&self) -> &WriteSets {
        &self.0.write_sets
    }

    #[cfg(feature = "process")]
    pub(crate) fn authored(&self) -> &super::authored::Authored {
        &self.0.authored
    }

    #[cfg(feature = "process")]
    pub(crate) fn indexes(&self) -> &crate::git::index::Indexes {
        &self.0.indexes
    }
}

impl AsFd for Jail {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.dir.as_fd()
    }
}
