//! The parts of the operating system that every command may read.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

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
}

impl System {
    pub fn survey() -> Self {
        let mut system = Self {
            secrets: secrets(Path::new("/etc")),
            ..Self::default()
        };
        for name in FOLDERS.map(Path::new) {
            let Ok(real) = name.canonicalize() else {
                continue;
            };
            if real != name {
                system.links.push((name.to_owned(), real.clone()));
            }
            if !system.folders.iter().any(|folder| real.starts_with(folder)) {
                system.folders.push(real);
            }
        }
        system
    }

    pub fn cat() -> Option<PathBuf> {
        CATS.iter().find_map(|path| fs::canonicalize(path).ok())
    }
}

fn secrets(root: &Path) -> Vec<PathBuf> {
    let (mut secrets, mut folders) = (Vec::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(metadata) = entry.metadata() else {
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
                secrets.extend(access(entry.path(), needs).is_ok().then(|| entry.path()));
            }
        }
    }
    secrets
}
