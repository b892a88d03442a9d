//! The paths that decide what the user's git runs, as one command must leave them.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::inventory;
use super::unlocker::Unlocker;
use crate::disk::destination;
use crate::wildcard::matches;

#[derive(Default)]
pub(super) struct Controls {
    /// What commands must not change. These may pass through links.
    pub read_only: BTreeSet<PathBuf>,
    /// Those that hold settings, and so perhaps a credential.
    pub configs: BTreeSet<PathBuf>,
    /// Those of which commands get a writable copy.
    pub copied: BTreeSet<PathBuf>,
    /// Nothing can be mounted on these, so one that appears is set aside.
    pub absent: BTreeSet<PathBuf>,
}

impl Controls {
    pub fn add(&mut self, path: PathBuf, unlocker: &mut Unlocker<'_>) {
        let layout = unlocker.layout;
        if layout.is_writable(&path) {
            unlocker.unlock(path.parent().unwrap_or(&path));
        }
        if !path.exists() {
            let target = destination(&path);
            if layout.is_writable(&target) {
                self.absent.insert(target);
            }
        }
        // A link on the way to an absent path is made read-only too.
        self.read_only.insert(path);
    }

    /// Adds the files in a repository's own folder that may hold a credential.
    pub fn add_configs_in(&mut self, folder: &Path, unlocker: &mut Unlocker<'_>) -> io::Result<()> {
        let files = inventory::list(folder, unlocker)?
            .into_iter()
            .map(|(file, _)| file);
        self.configs
            .extend(files.filter(|file| may_hold_credentials(file)));
        Ok(())
    }

    /// Forgets the absent paths that no command can make, as their folder is read-only.
    pub fn prune(&mut self) {
        let is_read_only = |folder: &Path| self.read_only.contains(folder) && folder.exists();
        self.absent
            .retain(|path| !path.ancestors().skip(1).any(is_read_only));
    }
}

/// Such as `config.bak`, or the store of a credential helper.
fn may_hold_credentials(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().as_encoded_bytes();
    matches(b"config*", name) || matches(b"*credentials*", name)
}
