//! Follows the changes in one repository's own folder, such as `.git`.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::inventory::{self, CONFIGS, Inventory, is_index};
use super::quarantine::Quarantine;
use crate::changes::Author;
use crate::disk::{self, Identity, Stamp};
use crate::git::config::MAX_CONFIG_BYTES;
use crate::git::{Setting, parse};

/// What the last update found in a repository's own folder.
pub(super) struct GitFolder {
    pub identity: Identity,
    /// It has no worktree, like a local remote, and so takes pushes without the right to commit.
    pub is_bare: bool,
    /// Commands made it, nobody else has used it, and so it stays theirs to change.
    pub is_own: bool,
    /// A process may be alive that can write all of it.
    pub is_exposed: bool,
    inventory: Inventory,
    /// The entries that commands may have written since none was last running. A process can change such a file again
    /// without changing its stamp: within one tick of the clock, or through a mapping.
    written: BTreeSet<PathBuf>,
    /// As the user left them, so these are trusted.
    settings: Vec<Setting>,
}

impl GitFolder {
    pub fn new(identity: Identity, is_bare: bool, is_own: bool, is_exposed: bool) -> Self {
        Self {
            identity,
            is_bare,
            is_own,
            is_exposed,
            inventory: Inventory::new(),
            written: BTreeSet::new(),
            settings: Vec::new(),
        }
    }

    /// Takes in what `author` has changed, and sets aside what a command may have planted.
    pub fn update(
        &mut self,
        path: &Path,
        author: Author,
        quarantine: &mut Quarantine<'_, '_>,
    ) -> io::Result<()> {
        let notes = quarantine.notes.len();
        let mut inventory = self.check(path, author, quarantine)?;
        if quarantine.notes.len() > notes {
            // Check again, so that the next update does not take what was just set aside for the user's change.
            inventory = self.check(path, author, quarantine)?;
        }
        if author == Author::Other && inventory != self.inventory {
            self.settings = settings_in(path)?;
        }
        self.inventory = inventory;
        Ok(())
    }

    fn check(
        &mut self,
        path: &Path,
        author: Author,
        quarantine: &mut Quarantine<'_, '_>,
    ) -> io::Result<Inventory> {
        let inventory = inventory::take(path, quarantine.unlocker)?;
        self.is_own &=
            author == Author::Agent || without_index(&inventory).eq(without_index(&self.inventory));
        if author == Author::Other {
            self.is_exposed = self.is_own;
            self.written.clear();
            return Ok(inventory);
        }
        self.written.retain(|name| inventory.contains_key(name));
        for (name, stamp) in &inventory {
            if self.inventory.get(name) != Some(stamp)
                && !self.was_read_only(path, name, quarantine.has_broker)
            {
                self.written.insert(name.clone());
            }
            if self.written.contains(name) {
                quarantine.check_entry(path, name, &self.settings, self.is_exposed)?;
            }
        }
        Ok(inventory)
    }

    /// Whether no command could change this entry. A change to it is then the user's.
    fn was_read_only(&self, folder: &Path, name: &Path, has_broker: bool) -> bool {
        // A mount is lost when the user saves the file, whereas a broker goes by its name.
        let is_held_settings = has_broker
            && self.inventory.contains_key(name)
            && name == "config"
            && !folder.join("commondir").exists();
        !self.is_exposed && (name.starts_with("hooks") || is_held_settings)
    }
}

/// Even `git status` rewrites the index, so that is no sign of use.
fn without_index(inventory: &Inventory) -> impl Iterator<Item = (&PathBuf, &Stamp)> {
    inventory.iter().filter(|(name, _)| !is_index(name))
}

fn settings_in(folder: &Path) -> io::Result<Vec<Setting>> {
    let mut settings = Vec::new();
    for name in CONFIGS {
        let text = disk::read(&folder.join(name), MAX_CONFIG_BYTES)?;
        settings.extend(parse(&text.unwrap_or_default()).unwrap_or_default());
    }
    Ok(settings)
}
