//! One repository's own folder, from look to look.

use std::io;
use std::path::Path;

use super::inventory::{self, CONFIGS, Inventory};
use super::planted::Sweep;
use crate::changes::Author;
use crate::disk;
use crate::git::config::MAX_CONFIG_BYTES;
use crate::git::{Setting, parse};

/// What the last look found in a repository's own folder.
pub(super) struct GitFolder {
    pub identity: (u64, u64),
    /// It has no worktree, like a local remote, and so takes pushes without the right to commit.
    pub is_bare: bool,
    /// Commands made it, nobody else has used it, and so it stays theirs to change.
    pub is_own: bool,
    /// A process may be alive that can write all of it.
    pub is_exposed: bool,
    inventory: Inventory,
    /// As the user left them, so these are trusted.
    settings: Vec<Setting>,
}

impl GitFolder {
    pub fn new(identity: (u64, u64), is_bare: bool, is_own: bool, is_exposed: bool) -> Self {
        Self {
            identity,
            is_bare,
            is_own,
            is_exposed,
            inventory: Inventory::new(),
            settings: Vec::new(),
        }
    }

    /// Takes in what `author` has changed, and sets aside what a command may have planted.
    pub fn update(
        &mut self,
        path: &Path,
        author: Author,
        sweep: &mut Sweep<'_, '_>,
    ) -> io::Result<()> {
        let notes = sweep.notes.len();
        let mut inventory = self.check(path, author, sweep)?;
        if sweep.notes.len() > notes {
            // The sweep's own changes must not pass for the user's at the next look.
            inventory = self.check(path, author, sweep)?;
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
        sweep: &mut Sweep<'_, '_>,
    ) -> io::Result<Inventory> {
        let inventory = inventory::take(path, sweep.visit)?;
        self.is_own &= author == Author::Agent || inventory == self.inventory;
        if author == Author::Other {
            self.is_exposed = self.is_own;
            return Ok(inventory);
        }
        for (name, stamp) in &inventory {
            // Hooks that were read-only all along have been changed by the user.
            let is_suspect = self.is_exposed || !name.starts_with("hooks");
            if is_suspect && self.inventory.get(name) != Some(stamp) {
                sweep.entry(path, name, &self.settings)?;
            }
        }
        Ok(inventory)
    }
}

fn settings_in(folder: &Path) -> io::Result<Vec<Setting>> {
    let mut settings = Vec::new();
    for name in CONFIGS {
        let text = disk::read(&folder.join(name), MAX_CONFIG_BYTES)?;
        settings.extend(parse(&text.unwrap_or_default()).unwrap_or_default());
    }
    Ok(settings)
}
