//! Private, writable copies of repositories' configuration.
//!
//! Git rewrites `config` to rename a branch, track one or update a submodule. It does that through a link, so
//! a link to a copy in the private home stands in for the file. The user's git never reads the copy.

use std::collections::BTreeMap;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::disk;
use crate::git::config::MAX_CONFIG_BYTES;
use crate::process::plan::Layout;
use crate::process::report::Tier;

/// By the path of the real file.
#[derive(Default)]
pub(super) struct ConfigCopies(BTreeMap<PathBuf, Copy>);

struct Copy {
    name: String,
    /// `None` once the model has been told that its changes are private.
    original: Option<Vec<u8>>,
}

impl ConfigCopies {
    /// Where commands find the copy of `file`. It keeps their changes until the real file's `content` changes.
    pub fn provide(&mut self, file: &Path, content: Vec<u8>, layout: &Layout) -> Option<PathBuf> {
        let mut hasher = DefaultHasher::new();
        (file, &content).hash(&mut hasher);
        let name = format!(".gitconfig-{:016x}", hasher.finish());
        let inside = layout.home_in(Tier::Namespaces).join(&name);
        match File::create_new(layout.home.join(&name)) {
            Ok(mut copy) => copy.write_all(&content).ok()?,
            Err(error) => return (error.kind() == ErrorKind::AlreadyExists).then_some(inside),
        }
        let original = Some(content);
        self.0.insert(file.to_owned(), Copy { name, original });
        Some(inside)
    }

    /// Tells, once for each, of the copies that commands have changed.
    pub fn notes(&mut self, layout: &Layout) -> Vec<String> {
        let mut notes = Vec::new();
        for (file, Copy { name, original }) in &mut self.0 {
            let now = || disk::read_exact(&layout.home.join(&name), MAX_CONFIG_BYTES);
            let is_changed =
                |original: &mut Vec<u8>| matches!(now(), Ok(Some(now)) if now != *original);
            if original.take_if(is_changed).is_some() {
                let shown = file.strip_prefix(&layout.workspace).unwrap_or(file);
                notes.push(format!("Changes to {shown:?} hold only inside the sandbox. The user's git does not see them."));
            }
        }
        notes
    }
}
