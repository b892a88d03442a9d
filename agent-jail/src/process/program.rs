//! Programs, resolved once and checked along their whole path.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustix::process::{getegid, geteuid};
use serde::{Deserialize, Serialize};

use crate::disk::MAX_LINKS;

/// Where a system keeps the software that it installs.
const SYSTEM_PREFIXES: [&str; 7] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/opt",
    "/nix/store",
];

/// Who may have installed a program.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Trust {
    /// Root owns every step of the path, and the file is under `/usr`, `/opt` or the like.
    #[default]
    System,
    /// Root or the current user owns every step of the path, as with rustup, pyenv and nvm.
    UserRuntime,
}

/// Why a program may not be run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProgramError {
    /// There is no executable file by that name.
    #[error("cannot find the program {}: {reason}", program.display())]
    #[non_exhaustive]
    NotFound {
        /// The program as it was named.
        program: PathBuf,
        /// Where it was looked for, or what was found instead.
        reason: String,
    },
    /// Someone who is not trusted could have put it there.
    #[error("the program {} is not trusted: {reason}", program.display())]
    #[non_exhaustive]
    Untrusted {
        /// The program as it was named.
        program: PathBuf,
        /// The step of its path that is at fault.
        reason: String,
    },
}

/// An executable file that only trusted owners can replace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Program {
    path: PathBuf,
    real_path: PathBuf,
    /// Every folder and link on the way to the file.
    route: Vec<PathBuf>,
}

impl Program {
    /// Checks the program at an absolute path.
    ///
    /// Every folder and link on the way must belong to an owner that `trust` allows, and nobody else
    /// may be able to write to it. Sticky folders such as `/tmp` are tolerated.
    pub fn at(path: impl Into<PathBuf>, trust: Trust) -> Result<Self, ProgramError> {
        let path = path.into();
        let not_found = |reason: String| ProgramError::NotFound {
            program: path.clone(),
            reason,
        };
        let untrusted = |reason: String| ProgramError::Untrusted {
            program: path.clone(),
            reason,
        };
        if !path.is_absolute() {
            return Err(not_found("its path must be absolute".into()));
        }
        let mut route = Vec::new();
        let real_path =
            follow(PathBuf::new(), &path, &mut route).map_err(|e| not_found(e.to_string()))?;
        if !is_executable(&real_path) {
            return Err(not_found("it is not an executable file".into()));
        }
        for (step, metadata) in &route {
            if let Some(fault) = fault(metadata, trust) {
                return Err(untrusted(format!("{} {fault}", step.display())));
            }
        }
        if trust == Trust::System
            && !SYSTEM_PREFIXES
                .iter()
                .any(|prefix| real_path.starts_with(prefix))
        {
            return Err(untrusted(
                "it is outside the system folders, which needs `user-runtime` trust".into(),
            ));
        }
        Ok(Self {
            path,
            real_path,
            route: route.into_iter().map(|(step, _)| step).collect(),
        })
    }

    /// The path that it was found under, which the program sees as its own name.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file that is executed, with every link resolved.
    pub fn real_path(&self) -> &Path {
        &self.real_path
    }

    /// Refuses a program that could be swapped by writing beneath one of `folders`.
    pub(super) fn outside<'a>(
        &self,
        mut folders: impl Iterator<Item = &'a Path>,
    ) -> Result<(), ProgramError> {
        match folders.find(|folder| self.route.iter().any(|step| step.starts_with(folder))) {
            None => Ok(()),
            Some(folder) => Err(ProgramError::Untrusted {
                program: self.path.clone(),
                reason: format!(
                    "the agent can write to {}; install it elsewhere",
                    folder.display()
                ),
            }),
        }
    }
}

pub(super) fn is_executable(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| metadata.is_file() && metadata.mode() & 0o111 != 0)
}

/// Resolves `path` from `at` as the kernel would, noting each step. `canonicalize` would hide the links.
pub(super) fn follow(
    mut at: PathBuf,
    path: &Path,
    route: &mut Vec<(PathBuf, Metadata)>,
) -> io::Result<PathBuf> {
    for component in path.components() {
        if component == Component::ParentDir {
            at.pop();
            continue;
        }
        let next = at.join(component);
        let metadata = next.symlink_metadata()?;
        let is_link = metadata.is_symlink();
        route.push((next.clone(), metadata));
        if is_link && route.iter().filter(|(_, step)| step.is_symlink()).count() > MAX_LINKS {
            return Err(rustix::io::Errno::LOOP.into());
        }
        at = if is_link {
            follow(at, &next.read_link()?, route)?
        } else {
            next
        };
    }
    Ok(at.components().collect())
}

fn fault(step: &Metadata, trust: Trust) -> Option<&'static str> {
    let is_users = step.uid() == geteuid().as_raw();
    let group_is_trusted = step.gid() == 0 || (is_users && step.gid() == getegid().as_raw());
    let mode_is_moot = step.is_symlink() || (step.is_dir() && step.mode() & 0o1000 != 0);
    if step.uid() != 0 && !is_users {
        Some("belongs to another user")
    } else if step.uid() != 0 && trust == Trust::System {
        Some("belongs to the current user, which needs `user-runtime` trust")
    } else if !mode_is_moot && step.mode() & 0o002 != 0 {
        Some("is world-writable; run `chmod o-w` on it")
    } else if !mode_is_moot && step.mode() & 0o020 != 0 && !group_is_trusted {
        Some("is writable by a shared group; run `chmod g-w` on it")
    } else {
        None
    }
}
