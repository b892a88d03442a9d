//! Tells whether a secret slipped from under a command's mounts.
//!
//! A mount covers a file and not its name. An editor saves by renaming a new file over the old, which is then in
//! plain view of each command that is running.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::covers::Covers;
use super::protection::Cover;
use super::secrets::Secrets;
use super::visit::Visit;

/// What was hidden from one command as it started.
pub(in crate::process) struct Exposure {
    files: Vec<(PathBuf, Option<FileInstance>)>,
    arrivals: u64,
}

#[derive(PartialEq, Eq)]
struct FileInstance {
    device: u64,
    inode: u64,
    /// A new file often gets the inode of the one that was just removed.
    born: Option<SystemTime>,
}

impl Exposure {
    pub(super) fn at_start(covers: &Covers, secrets: &Secrets, visit: &mut Visit<'_>) -> Self {
        let layout = visit.layout;
        let hidden = covers.iter().filter(|(_, it)| **it != Cover::ReadOnly);
        // These have no cover until they exist, and only someone else can make them.
        let awaited = layout.masked.iter().filter(|path| {
            layout.granted().any(|root| path.starts_with(root)) && !layout.is_writable(path)
        });
        let paths = hidden.map(|(path, _)| path).chain(awaited);
        Self {
            files: paths.map(|it| (it.clone(), identify(it, visit))).collect(),
            arrivals: secrets.arrivals(),
        }
    }

    /// No command can replace or remove what is hidden from it, so any such change is someone else's.
    pub(super) fn has_happened(&self, secrets: &Secrets, visit: &mut Visit<'_>) -> bool {
        let mut files = self.files.iter();
        secrets.arrivals() != self.arrivals
            || files.any(|(path, before)| identify(path, visit) != *before)
    }
}

fn identify(path: &Path, visit: &mut Visit<'_>) -> Option<FileInstance> {
    let mut metadata = path.symlink_metadata();
    let is_locked = |error: &std::io::Error| error.kind() == ErrorKind::PermissionDenied;
    if metadata.as_ref().is_err_and(is_locked) && visit.reach(path.parent()?) {
        metadata = path.symlink_metadata();
    }
    let metadata = metadata.ok()?;
    Some(FileInstance {
        device: metadata.dev(),
        inode: metadata.ino(),
        born: metadata.created().or_else(|_| metadata.modified()).ok(),
    })
}
