//! The parts of the operating system that every command may read.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{Access, access};

const FOLDERS: [&str; 9] = [
    "/usr",
    "/etc",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
];
const CATS: [&str; 3] = ["/usr/bin/cat", "/bin/cat", "/run/current-system/sw/bin/cat"];
/// Where programs count the processors.
pub(in crate::process) const PROCESSORS: &str = "/sys/devices/system/cpu";
pub(in crate::process) const DEVICES: [&str; 6] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
];

#[derive(Debug, Default)]
pub(in crate::process) struct System {
    pub folders: Vec<PathBuf>,
    /// Such as `/bin` where it leads into `/usr`, as (name, real path).
    pub links: Vec<(PathBuf, PathBuf)>,
    /// What this user can read in `/etc` and others cannot: for root, password hashes and host keys.
    pub secrets: Vec<PathBuf>,
    /// The program that keeps a PID namespace alive.
    pub cat: Option<PathBuf>,
}

impl System {
    /// Fails if the machine is short of descriptors or memory, since a secret could then be missed.
    pub fn survey() -> io::Result<Self> {
        let mut system = Self {
            secrets: secrets(Path::new("/etc"))?,
            ..Self::default()
        };
        for name in FOLDERS.map(Path::new) {
            let Some(real) = if_reachable(name.canonicalize())? else {
                continue;
            };
            if real != name {
                system.links.push((name.to_owned(), real.clone()));
            }
            if !system.folders.iter().any(|folder| real.starts_with(folder)) {
                system.folders.push(real);
            }
        }
        for cat in CATS {
            if system.cat.is_none() {
                system.cat = if_reachable(fs::canonicalize(cat))?;
            }
        }
        Ok(system)
    }
}

fn secrets(root: &Path) -> io::Result<Vec<PathBuf>> {
    let mut secrets = Vec::new();
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in if_reachable(fs::read_dir(folder))?.into_iter().flatten() {
            let entry = entry?;
            let Some(metadata) = if_reachable(entry.metadata())? else {
                continue;
            };
            if metadata.mode() & 0o004 != 0 {
                folders.extend(metadata.is_dir().then(|| entry.path()));
            } else if metadata.len() > 0 {
                let needs = if metadata.is_dir() {
                    Access::EXEC_OK
                } else {
                    Access::READ_OK
                };
                let allowed = if_reachable(access(entry.path(), needs).map_err(Into::into))?;
                secrets.extend(allowed.map(|()| entry.path()));
            }
        }
    }
    Ok(secrets)
}

/// Gives `None` for a path that is missing or closed to this user, and so to commands.
fn if_reachable<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    match outcome {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | PermissionDenied) => {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use rustix::io::Errno;

    use super::*;

    #[test]
    fn a_shortage_is_not_taken_for_a_path_out_of_reach() {
        let judge = |errno: Errno| if_reachable::<()>(Err(errno.into())).ok();
        let unreachable = [Errno::NOENT, Errno::NOTDIR, Errno::ACCESS];
        assert_eq!(unreachable.map(judge), [Some(None); 3]);
        assert_eq!([Errno::MFILE, Errno::NOMEM].map(judge), [None; 2]);
    }
}
