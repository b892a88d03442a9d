//! The private home and temporary folders, which last as long as their sandbox.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Git refuses to commit without an identity. A repository's own configuration overrides this one.
const GIT_CONFIG: &str = "[user]\n\tname = Agent\n\temail = agent@localhost\n";

#[derive(Debug)]
pub(super) struct Scratch {
    pub home: PathBuf,
    pub tmp: PathBuf,
    root: Option<Doomed>,
}

impl Scratch {
    pub fn create() -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let created = tempfile::Builder::new().prefix("agent-sandbox-").permissions(private).tempdir()?;
        let root = Doomed(created.keep());
        let real = root.0.canonicalize()?;
        let (home, tmp) = (real.join("home"), real.join("tmp"));
        fs::create_dir(&home)?;
        fs::create_dir(&tmp)?;
        fs::write(home.join(".gitconfig"), GIT_CONFIG)?;
        Ok(Self { home, tmp, root: Some(root) })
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
        if fs::remove_dir_all(&self.0).is_err() {
            unlock(&self.0);
            if let Err(error) = fs::remove_dir_all(&self.0) {
                tracing::warn!(folder = %self.0.display(), %error, "a sandbox's folder was left behind");
            }
        }
    }
}

/// Makes every folder writable again: Go's module cache, for one, is read-only.
fn unlock(root: &Path) {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        folders.extend(entries.filter(|e| e.file_type().is_ok_and(|kind| kind.is_dir())).map(|e| e.path()));
    }
}
