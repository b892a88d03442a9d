//! Finds the denied names and the `.git` folders in the workspace, afresh for each command.
//!
//! Adding, removing or renaming an entry changes its folder's ctime, which no command can set back. So a
//! folder is listed again only when that has changed, and otherwise costs one `stat`.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::DirEntry;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{fmt, io};

use rustix::fs::{AtFlags, Stat, statat};

use super::visit::Visit;
use crate::fs::Jail;
use crate::process::error::SandboxError;
use crate::process::plan::{Layout, check_count};

/// Timestamps are coarse, so a listing is reused only if its folder was this old when it was made.
const SETTLED_SECONDS: i64 = 3;
/// Beyond this, the path of an entry might not fit in `PATH_MAX`.
const MAX_FOLDER_PATH: usize = 4096 - 260;

#[derive(Debug, Default)]
pub(super) struct Found {
    pub denied: Vec<PathBuf>,
    pub git: Vec<PathBuf>,
}

/// The workspace as the last scan saw it.
pub(super) struct Scanner(Folder);

#[derive(Default)]
struct Folder {
    /// From the workspace, and ending in `/.`, which fails for a folder that can be listed but not entered.
    route: OsString,
    /// `None` if the listing must not be reused.
    stamp: Option<Stamp>,
    folders: Vec<Folder>,
    denied: Vec<OsString>,
    has_git: bool,
}

#[derive(Debug, PartialEq)]
struct Stamp {
    file: (u64, u64),
    changed: (i64, u64),
}

impl From<Stat> for Stamp {
    #[allow(
        clippy::unnecessary_cast,
        reason = "the types differ between architectures"
    )]
    fn from(stat: Stat) -> Self {
        Self {
            file: (stat.st_dev, stat.st_ino),
            changed: (stat.st_ctime, stat.st_ctime_nsec as u64),
        }
    }
}

impl Scanner {
    pub fn scan(&mut self, jail: &Jail, visit: &mut Visit<'_>) -> Result<Found, SandboxError> {
        let layout = visit.layout;
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .map_or(0, |now| now.as_secs() as i64);
        let (mut found, mut pending) = (Found::default(), vec![&mut self.0]);
        while let Some(folder) = pending.pop() {
            match folder.refresh(jail, layout, now) {
                Ok(()) => {
                    check_count(
                        layout,
                        found.denied.len() + found.git.len() + folder.denied.len(),
                    )?;
                    found.denied.extend(
                        folder
                            .denied
                            .iter()
                            .map(|name| folder.path(layout).join(name)),
                    );
                    found
                        .git
                        .extend(folder.has_git.then(|| folder.path(layout).join(".git")));
                    pending.extend(&mut folder.folders);
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error)
                    if error.kind() == io::ErrorKind::PermissionDenied
                        && visit.unlock(&folder.path(layout)) =>
                {
                    pending.push(folder);
                }
                Err(error) if folder.route == "." => {
                    return Err(SandboxError::path(&layout.workspace, error));
                }
                // What cannot be searched is hidden whole, or `chmod 0` would slip a secret past the scan.
                Err(_) => found.denied.push(folder.path(layout)),
            }
        }
        Ok(found)
    }
}

impl Default for Scanner {
    fn default() -> Self {
        Self(Folder::at(".".into()))
    }
}

impl fmt::Debug for Scanner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scanner").finish_non_exhaustive()
    }
}

impl Folder {
    fn at(route: OsString) -> Self {
        Self {
            route,
            ..Self::default()
        }
    }

    fn path(&self, layout: &Layout) -> PathBuf {
        layout.workspace.join(&self.route).components().collect()
    }

    fn refresh(&mut self, jail: &Jail, layout: &Layout, now: i64) -> io::Result<()> {
        if layout.workspace.as_os_str().len() + self.route.len() > MAX_FOLDER_PATH {
            return Err(io::ErrorKind::InvalidFilename.into());
        }
        let stamp = Stamp::from(statat(jail, &self.route, AtFlags::empty())?);
        if self.stamp.as_ref() == Some(&stamp) {
            return Ok(());
        }
        self.stamp = None;
        let mut known: HashMap<_, _> = self
            .folders
            .drain(..)
            .map(|it| (it.route.clone(), it))
            .collect();
        let mut fresh = Self::at(self.route.clone());
        let is_masked = |entry: &DirEntry| {
            !layout.masked.is_empty()
                && entry.file_type().is_ok_and(|kind| kind.is_dir())
                && layout.masked.contains(&entry.path())
        };
        for entry in self.path(layout).read_dir()? {
            let entry = entry?;
            let name = entry.file_name();
            if name == ".git" {
                fresh.has_git = true;
            } else if jail.deny_list().denies(&name) || is_masked(&entry) {
                fresh.denied.push(name);
            } else if entry.file_type().map_or(true, |kind| kind.is_dir()) {
                let route = Path::new(&self.route)
                    .components()
                    .as_path()
                    .join(name)
                    .join(".")
                    .into();
                fresh
                    .folders
                    .push(known.remove(&route).unwrap_or_else(|| Self::at(route)));
            }
        }
        *self = Self {
            stamp: (stamp.changed.0 + SETTLED_SECONDS <= now).then_some(stamp),
            ..fresh
        };
        Ok(())
    }
}
