//! The private folders, which last as long as their sandbox.
//!
//! The host holds a lock on them, which the kernel lifts however the host ends. So the next sandbox can tell
//! the folders of a dead host, and removes them.

use std::fs::{self, File, Permissions};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use rustix::fs::{
    AtFlags, CWD, Dir, Mode, OFlags, chmodat, fchmod, openat, renameat, statat, unlinkat,
};
use rustix::io::Errno;
use rustix::path::Arg;
use rustix::process::geteuid;

use super::offload::drop_blocking;

const PREFIX: &str = "agent-sandbox-";
/// A marker file, made once the lock is held. A folder without it is being set up or has no lock, so it is left alone.
const LOCKED: &str = "locked";
const FOLDER: OFlags = OFlags::DIRECTORY
    .union(OFlags::NOFOLLOW)
    .union(OFlags::CLOEXEC);

#[derive(Debug)]
pub(super) struct Scratch {
    pub path: PathBuf,
    root: Option<LockedFolder>,
}

impl Scratch {
    pub fn create() -> io::Result<Self> {
        remove_abandoned(&env::temp_dir());
        let mut created = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(Permissions::from_mode(0o700))
            .tempdir()?;
        let path = created.path().canonicalize()?;
        let lock = File::open(&path)?;
        // Some network file systems have no locks. No later sandbox then removes the folder.
        if lock.lock().is_ok() {
            File::create_new(path.join(LOCKED))?;
        }
        fs::create_dir(path.join("home"))?;
        fs::create_dir(path.join("tmp"))?;
        created.disable_cleanup(true);
        let root = LockedFolder {
            path: path.clone(),
            _lock: lock,
        };
        Ok(Self {
            path,
            root: Some(root),
        })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Build caches get large.
        drop_blocking(self.root.take());
    }
}

/// A folder that is removed on drop.
#[derive(Debug)]
struct LockedFolder {
    path: PathBuf,
    _lock: File,
}

impl Drop for LockedFolder {
    fn drop(&mut self) {
        if let Err(error) = remove(&self.path) {
            tracing::warn!(folder = %self.path.display(), %error, "a sandbox's folder was left behind");
        }
    }
}

/// Removes this user's sandbox folders whose host has died.
fn remove_abandoned(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry
            .file_name()
            .as_encoded_bytes()
            .starts_with(PREFIX.as_bytes())
        {
            drop(abandoned(entry.path()));
        }
    }
}

fn abandoned(path: PathBuf) -> Option<LockedFolder> {
    let lock = File::from(openat(CWD, &path, FOLDER, Mode::empty()).ok()?);
    let is_marked = || statat(&lock, LOCKED, AtFlags::SYMLINK_NOFOLLOW).is_ok();
    let is_ours = lock.metadata().ok()?.uid() == geteuid().as_raw();
    // The mark is looked for again, as the owner may have removed the folder and then let go.
    let is_abandoned = is_ours && is_marked() && lock.try_lock().is_ok() && is_marked();
    is_abandoned.then(|| LockedFolder { path, _lock: lock })
}

/// Moves each folder up to `root` before emptying it.
///
/// `remove_dir_all` takes a descriptor and a stack frame for each level, and commands choose the depth.
fn remove(root: &Path) -> io::Result<()> {
    let top = open_folder(CWD, root)?;
    // A removal that was cut short has left numbered folders here, which these names avoid.
    let prefix = fastrand::u64(..);
    let mut moved = 0u64;
    let mut pending = Vec::new();
    for entry in fs::read_dir(root)? {
        pending.push(entry?.file_name());
    }
    while let Some(name) = pending.pop() {
        let Ok(folder) = open_folder(&top, &*name) else {
            continue;
        };
        for entry in Dir::read_from(&folder)? {
            let entry = entry?;
            let child = entry.file_name();
            if child != c"."
                && child != c".."
                && unlinkat(&folder, child, AtFlags::empty()).is_err()
            {
                moved += 1;
                // Moving a folder needs the right to write to it, which Go's module cache, for one, withholds.
                open_folder(&folder, child)?;
                let new_name = format!("{prefix}-{moved}");
                renameat(&folder, child, &top, &new_name)?;
                pending.push(new_name.into());
            }
        }
        let _ = unlinkat(&top, name, AtFlags::REMOVEDIR);
    }
    // The mark goes last, so that a removal that is cut short is taken up again.
    fs::remove_dir_all(root)
}

/// Opens a folder that is not a link, and makes it writable.
fn open_folder(parent: impl AsFd, name: impl Arg + Copy) -> io::Result<OwnedFd> {
    let folder = openat(&parent, name, FOLDER, Mode::empty()).or_else(|errno| match errno {
        Errno::ACCESS => chmodat(&parent, name, Mode::RWXU, AtFlags::empty())
            .and_then(|()| openat(&parent, name, FOLDER, Mode::empty())),
        _ => Err(errno),
    })?;
    fchmod(&folder, Mode::RWXU)?;
    Ok(folder)
}
