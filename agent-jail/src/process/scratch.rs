//! The private home and temporary folders, which last as long as their sandbox.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags, chmodat, fchmod, openat, renameat, unlinkat};
use rustix::io::Errno;
use rustix::path::Arg;

#[derive(Debug)]
pub(super) struct Scratch {
    pub path: PathBuf,
    root: Option<Doomed>,
}

impl Scratch {
    pub fn create() -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let created = tempfile::Builder::new()
            .prefix("agent-sandbox-")
            .permissions(private)
            .tempdir()?;
        let root = Doomed(created.keep());
        let path = root.0.canonicalize()?;
        fs::create_dir(path.join("home"))?;
        fs::create_dir(path.join("tmp"))?;
        Ok(Self {
            path,
            root: Some(root),
        })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Build caches get large. A runtime that is shutting down drops the job, which does the same work.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let root = self.root.take();
            runtime.spawn_blocking(move || drop(root));
        }
    }
}

/// A folder that is removed on drop.
#[derive(Debug)]
struct Doomed(PathBuf);

impl Drop for Doomed {
    fn drop(&mut self) {
        if let Err(error) = remove(&self.0) {
            tracing::warn!(folder = %self.0.display(), %error, "a sandbox's folder was left behind");
        }
    }
}

/// Moves each folder up to `root` before emptying it.
///
/// `remove_dir_all` takes a descriptor and a stack frame for each level, and commands choose the depth.
fn remove(root: &Path) -> io::Result<()> {
    let top = open_folder(CWD, root)?;
    let (mut pending, mut moved) = (vec!["home".to_owned(), "tmp".to_owned()], 0u64);
    while let Some(name) = pending.pop() {
        let Ok(folder) = open_folder(&top, &name) else {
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
                renameat(&folder, child, &top, moved.to_string())?;
                pending.push(moved.to_string());
            }
        }
        let _ = unlinkat(&top, name, AtFlags::REMOVEDIR);
    }
    // Only an unconfined command can have put anything else there.
    fs::remove_dir_all(root)
}

/// Opens a folder that is not a link, and makes it writable.
fn open_folder(parent: impl AsFd, name: impl Arg + Copy) -> io::Result<OwnedFd> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = openat(&parent, name, flags, Mode::empty()).or_else(|errno| match errno {
        Errno::ACCESS => chmodat(&parent, name, Mode::RWXU, AtFlags::empty())
            .and_then(|()| openat(&parent, name, flags, Mode::empty())),
        _ => Err(errno),
    })?;
    fchmod(&folder, Mode::RWXU)?;
    Ok(folder)
}
