//! Finds the denied names and the `.git` folders in the workspace, afresh for each command.
//!
//! Adding, removing or renaming an entry changes its folder's ctime, which no command can set back. So a
//! folder is listed again only when that has changed, and otherwise costs one `stat`.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{AtFlags, Stat, statat};

use crate::process::layout::Layout;

/// Timestamps are coarse, so a listing is reused only if its folder was this old when it was made.
const SETTLED_SECONDS: i64 = 3;
/// Beyond this, the path of an entry might not fit in `PATH_MAX`.
const MAX_FOLDER_PATH: usize = 4096 - 260;

#[derive(Debug, Default)]
pub(super) struct Found {
    pub denied: Vec<PathBuf>,
    pub git: Vec<PathBuf>,
}

/// Listings by the folder's path, from the last scan.
#[derive(Debug, Default)]
pub(super) struct Scanner(HashMap<OsString, Listing>);

#[derive(Debug, Default)]
struct Listing {
    /// `None` if it must not be reused.
    stamp: Option<Stamp>,
    folders: Vec<OsString>,
    denied: Vec<OsString>,
    has_git: bool,
}

#[derive(Debug, PartialEq)]
struct Stamp {
    file: (u64, u64),
    changed: (i64, u64),
}

impl From<Stat> for Stamp {
    #[allow(clippy::unnecessary_cast, reason = "the types differ between architectures")]
    fn from(stat: Stat) -> Self {
        Self { file: (stat.st_dev, stat.st_ino), changed: (stat.st_ctime, stat.st_ctime_nsec as u64) }
    }
}

impl Scanner {
    pub fn scan(&mut self, layout: &Layout) -> Found {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |now| now.as_secs() as i64);
        let capacity = self.0.len();
        let mut last = std::mem::replace(&mut self.0, HashMap::with_capacity(capacity));
        let (mut found, mut pending) = (Found::default(), vec![layout.workspace.clone()]);
        while let Some(folder) = pending.pop() {
            match refresh(layout, &folder, last.remove(folder.as_os_str()), now) {
                Ok(listing) => {
                    pending.extend(listing.folders.iter().map(|name| folder.join(name)));
                    found.denied.extend(listing.denied.iter().map(|name| folder.join(name)));
                    found.git.extend(listing.has_git.then(|| folder.join(".git")));
                    self.0.insert(folder.into(), listing);
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                // What cannot be searched is hidden whole, or `chmod 0` would slip a secret past the scan.
                Err(_) => found.denied.push(folder),
            }
        }
        found
    }
}

fn refresh(layout: &Layout, folder: &Path, last: Option<Listing>, now: i64) -> io::Result<Listing> {
    let path = folder.as_os_str().as_bytes();
    if path.len() > MAX_FOLDER_PATH {
        return Err(io::ErrorKind::InvalidFilename.into());
    }
    // The last dot makes this fail for a folder that can be listed but not entered.
    let relative = [b".", &path[layout.workspace.as_os_str().len()..], b"/."].concat();
    let stamp = Stamp::from(statat(&layout.jail, OsStr::from_bytes(&relative), AtFlags::empty())?);
    if let Some(last) = last.filter(|last| last.stamp.as_ref() == Some(&stamp)) {
        return Ok(last);
    }
    let is_settled = stamp.changed.0 + SETTLED_SECONDS <= now;
    let mut listing = Listing { stamp: is_settled.then_some(stamp), ..Listing::default() };
    for entry in folder.read_dir()? {
        let entry = entry?;
        let name = entry.file_name();
        if name == ".git" {
            listing.has_git = true;
        } else if layout.jail.deny_list().denies(&name) {
            listing.denied.push(name);
        } else if entry.file_type().map_or(true, |kind| kind.is_dir()) {
            listing.folders.push(name);
        }
    }
    Ok(listing)
}
