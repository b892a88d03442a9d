//! Tells whether a secret became readable to a command that has only mounts.
//! A mount hides a file and not its name. An editor saves by renaming a new file over the old one, and every running
//! command can then read the new file.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::protected_paths::Protections;
use super::protection::Protection;
use super::secrets::Secrets;
use super::unlocker::Unlocker;

/// What was hidden from one command as it started.
pub(in crate::process) struct Exposure {
    files: Vec<(PathBuf, Option<FileInstance>)>,
    unprotected_saves: u64,
}

#[derive(PartialEq, Eq)]
struct FileInstance {
    device: u64,
    inode: u64,
    /// A new file often gets the inode of the one that was just removed.
    born: Option<SystemTime>,
}

impl Exposure {
    pub(super) fn at_start(
        protections: &Protections,
        secrets: &Secrets,
        unlocker: &mut Unlocker<'_>,
    ) -> Self {
        let layout = unlocker.layout;
        let hidden = protections
            .iter()
            .filter(|(_, it)| **it != Protection::ReadOnly);
        // Nothing can be mounted on these until they exist, and only someone else can make them.
        let awaited = layout.masked.iter().filter(|path| {
            layout.granted().any(|root| path.starts_with(root)) && !layout.is_writable(path)
        });
        let paths = hidden.map(|(path, _)| path).chain(awaited);
        Self {
            files: paths
                .map(|it| (it.clone(), identify(it, unlocker)))
                .collect(),
            unprotected_saves: secrets.unprotected_saves(),
        }
    }

    /// No command can replace or remove what is hidden from it, so any such change is someone else's.
    pub(super) fn has_happened(&self, secrets: &Secrets, unlocker: &mut Unlocker<'_>) -> bool {
        let mut files = self.files.iter();
        secrets.unprotected_saves() != self.unprotected_saves
            || files.any(|(path, before)| identify(path, unlocker) != *before)
    }
}

fn identify(path: &Path, unlocker: &mut Unlocker<'_>) -> Option<FileInstance> {
    let mut metadata = path.symlink_metadata();
    let is_locked = |error: &std::io::Error| error.kind() == ErrorKind::PermissionDenied;
    if metadata.as_ref().is_err_and(is_locked) && unlocker.unlock(path.parent()?) {
        metadata = path.symlink_metadata();
    }
    let metadata = metadata.ok()?;
    Some(FileInstance {
        device: metadata.dev(),
        inode: metadata.ino(),
        born: metadata.created().or_else(|_| metadata.modified()).ok(),
    })
}
