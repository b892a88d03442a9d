//! Reading and putting back an entry of any kind, by a path that has no link at any step.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{
    AtFlags, Mode, fchmod, fstat, linkat, mkdirat, openat, readlinkat, renameat, symlinkat,
    unlinkat,
};
use rustix::io::Errno;

use super::attributes::Attributes;
use super::entry::{open_file, stat};
use super::error::JailError;
use super::kind::FileKind;
use super::resolve::Place;
use super::root::Root;
use super::staged::{STAGED_PREFIX, staged_name};
use crate::disk::{CREATE_NEW, READ, Stamp};

/// One name in a folder of a jail, from [`Jail::exact`](super::Jail::exact). Nothing need have that name.
///
/// Unlike a [`Slot`](super::Slot) it deals with links and folders too, overrides a file's mode, and makes no
/// parents. No method follows a link, and each refuses what a slot would for the sake of git or of a credential.
#[derive(Debug)]
pub struct ExactPath {
    root: Arc<Root>,
    place: Place,
}

impl ExactPath {
    pub(super) fn new(root: Arc<Root>, folder: OwnedFd, path: &Path) -> Self {
        let place = Place {
            dir: Arc::new(folder),
            missing: Vec::new(),
            path: path.to_owned(),
        };
        Self { root, place }
    }

    /// Whether `path` has a name that a write gives to its temporary file, which a kill can leave behind.
    pub fn is_temporary(path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default();
        name.as_encoded_bytes()
            .starts_with(STAGED_PREFIX.as_bytes())
    }

    /// The type of what is there, and its permission bits with the set-ID and sticky bits.
    pub fn kind_and_permissions(&self) -> Result<(FileKind, u32), JailError> {
        let Stamp { mode, .. } = stat(&self.place).map_err(self.failed())?.into();
        Ok((FileKind::from_mode(mode), mode & 0o7777))
    }

    /// Opens it for reading, if it is a regular file.
    pub fn open_file(&self) -> Result<File, JailError> {
        open_file(&self.root, &self.place, &self.place.path)
    }

    /// Like [`std::fs::read_link`].
    pub fn read_link(&self) -> Result<PathBuf, JailError> {
        let target = readlinkat(&self.place.dir, self.place.name(), Vec::new());
        Ok(OsString::from_vec(target.map_err(self.failed())?.into_bytes()).into())
    }

    /// Replaces anything but a folder with a file, in one step. Set-ID bits are dropped.
    ///
    /// A file that was there passes on its owner and its extended attributes.
    pub fn write(&self, content: &[u8], permissions: u32) -> Result<(), JailError> {
        let old = self.check_change()?;
        let mut written = None;
        self.replace(|name| {
            let owner_only = Mode::RUSR | Mode::WUSR;
            let mut file = File::from(openat(&self.place.dir, name, CREATE_NEW, owner_only)?);
            if let Some(old) = &old {
                Attributes::of(old)?.apply(&file)?;
            }
            file.write_all(content)?;
            fchmod(&file, mode(permissions & 0o1777))?;
            written.insert(file).sync_all()
        })?;
        let is_credential = self.root.deny.credential_rule(&self.place.path).is_some();
        if let Some(Ok(stat)) = written.filter(|_| is_credential).map(fstat) {
            self.root.authored.record_new(&self.place.path, stat.into());
        }
        Ok(())
    }

    /// Replaces anything but a folder with a symbolic link, in one step. `target` is only text, and may lead anywhere.
    pub fn symlink(&self, target: &Path) -> Result<(), JailError> {
        self.check_change()?;
        self.replace(|name| Ok(symlinkat(target, &self.place.dir, name)?))
    }

    /// Replaces anything but a folder with another name for the file `original`, in one step.
    pub fn hard_link(&self, original: &Self) -> Result<(), JailError> {
        self.check_change()?;
        original.check_change()?;
        original.open_file()?;
        let Place { dir, .. } = &original.place;
        let link = |name: &str| {
            let old_name = original.place.name();
            linkat(dir, old_name, &self.place.dir, name, AtFlags::empty())
        };
        self.replace(|name| Ok(link(name)?))
    }

    /// Like [`std::fs::create_dir`], for its owner alone.
    pub fn create_dir(&self) -> Result<(), JailError> {
        self.check_change()?;
        mkdirat(&self.place.dir, self.place.name(), Mode::RWXU).map_err(self.failed())
    }

    /// Removes whatever is there. A folder must be empty.
    pub fn remove(&self) -> Result<(), JailError> {
        self.check_change()?;
        let flags = match self.kind_and_permissions()? {
            (FileKind::Directory, _) => AtFlags::REMOVEDIR,
            _ => AtFlags::empty(),
        };
        unlinkat(&self.place.dir, self.place.name(), flags).map_err(self.failed())?;
        self.root.authored.forget(&self.place.path);
        Ok(())
    }

    /// Like [`std::fs::set_permissions`], but it fails on a link. Only a folder can be given set-ID bits.
    pub fn set_permissions(&self, permissions: u32) -> Result<(), JailError> {
        self.check_change()?;
        change_mode(&self.place, permissions).map_err(self.failed())
    }

    /// Also gives the file that is there, if it can be read.
    fn check_change(&self) -> Result<Option<File>, JailError> {
        let path = &self.place.path;
        self.root.check_change(path, path)?;
        if !matches!(self.kind_and_permissions(), Ok((FileKind::File, _))) {
            return Ok(None);
        }
        match self.open_file() {
            // A credential that cannot be read must not be overwritten either.
            Err(error) if self.root.deny.credential_rule(path).is_some() => Err(error),
            file => Ok(file.ok()),
        }
    }

    /// Has `make` create an entry of a temporary name, and renames that into place.
    fn replace(&self, make: impl FnOnce(&str) -> io::Result<()>) -> Result<(), JailError> {
        let Place { dir, path, .. } = &self.place;
        let name = staged_name();
        let rename = |()| Ok(renameat(dir, &name, dir, self.place.name())?);
        let replaced = make(&name).and_then(rename);
        // Also after success, since renaming one name of a file to another does nothing.
        _ = unlinkat(dir, &name, AtFlags::empty());
        replaced.map_err(|cause| JailError::io(path, cause))
    }

    fn failed(&self) -> impl Fn(Errno) -> JailError {
        |cause| JailError::io(&self.place.path, cause)
    }
}

fn mode(permissions: u32) -> Mode {
    Mode::from_raw_mode(permissions as _)
}

/// The handle is judged, since its name may have been given to something else meanwhile.
fn allowed_mode(handle: &OwnedFd, permissions: u32) -> Result<Mode, Errno> {
    match FileKind::of(&fstat(handle)?) {
        FileKind::Directory => Ok(mode(permissions)),
        FileKind::File => Ok(mode(permissions & 0o1777)),
        _ => Err(Errno::NOTSUP),
    }
}

fn change_mode(place: &Place, permissions: u32) -> Result<(), Errno> {
    match openat(&place.dir, place.name(), READ, Mode::empty()) {
        Ok(handle) => fchmod(&handle, allowed_mode(&handle, permissions)?),
        Err(Errno::ACCESS) => change_locked_mode(place, permissions),
        Err(cause) => Err(cause),
    }
}

/// `fchmod` refuses an `O_PATH` descriptor, and `chmod` follows links.
#[cfg(target_os = "linux")]
fn change_locked_mode(place: &Place, permissions: u32) -> Result<(), Errno> {
    use rustix::fs::OFlags;

    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let handle = openat(&place.dir, place.name(), flags, Mode::empty())?;
    let path = crate::disk::proc_path(&handle);
    rustix::fs::chmod(path, allowed_mode(&handle, permissions)?)
}

#[cfg(not(target_os = "linux"))]
fn change_locked_mode(place: &Place, permissions: u32) -> Result<(), Errno> {
    let mode = mode(permissions & 0o1777);
    rustix::fs::chmodat(&place.dir, place.name(), mode, AtFlags::SYMLINK_NOFOLLOW)
}
