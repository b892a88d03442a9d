//! Which paths checkpoints look at.
//!
//! Whether a folder is ignored is decided when it is first seen, and holds while it exists. So the agent cannot put its
//! changes out of reach by editing a `.gitignore`, and a rewind that removes one does not uncover a build folder.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use agent_jail::changes::Tracking;
use agent_jail::fs::{FileKind, Jail};

use super::node::{Gap, Node};
use crate::files::ignores::{Ignores, Verdict};

const REPOSITORY_NAMES: [&str; 4] = [".git", ".hg", ".jj", ".svn"];
/// All that is looked at in a repository's folder, and never opened. The settings may hold a credential and get another
/// name, and the rest tells that a commit was made or a branch was left.
const WATCHED: [&str; 5] = ["", "config", "HEAD", "logs", "logs/HEAD"];

pub(super) struct Coverage {
    jail: Jail,
    excluded: Vec<PathBuf>,
    is_ignored: HashMap<PathBuf, bool>,
    /// The rules in force in each folder, read afresh for each scan.
    rules: HashMap<PathBuf, Ignores>,
}

impl Coverage {
    pub fn new(jail: &Jail, excluded: &[PathBuf]) -> Self {
        Self {
            jail: jail.clone(),
            excluded: excluded.to_vec(),
            is_ignored: HashMap::new(),
            rules: HashMap::new(),
        }
    }

    /// Fixes whether `path` is ignored, by what a checkpoint has there.
    pub fn apply(&mut self, path: &Path, node: Option<&Node>) {
        match node.map(|node| (node.is_folder(), node.gap())) {
            Some((true, _)) => self.is_ignored.insert(path.to_owned(), false),
            Some((_, Some(Gap::Ignored))) => self.is_ignored.insert(path.to_owned(), true),
            Some((_, Some(Gap::Unreadable))) => None,
            _ => self.is_ignored.remove(path),
        };
    }

    /// Takes `folder` as not ignored, whatever the rules say.
    pub fn include(&mut self, folder: &Path) {
        self.is_ignored.insert(folder.to_owned(), false);
    }

    pub fn forget_rules(&mut self) {
        self.rules.clear();
    }

    pub fn scope(&mut self, path: &Path, kind: FileKind) -> Tracking {
        if self.excluded.iter().any(|excluded| excluded == path) {
            return Tracking::Skip;
        }
        let mut names = path.iter();
        if names.any(is_repository) && !WATCHED.iter().any(|it| names.as_path() == Path::new(it)) {
            return Tracking::Skip;
        }
        match kind == FileKind::Directory && !self.is_ignored(path) {
            true => Tracking::Tree,
            false => Tracking::Entry,
        }
    }

    /// A denied folder is never ignored, since its files must be known when they are moved out.
    pub fn is_ignored(&mut self, folder: &Path) -> bool {
        if let Some(is_ignored) = self.is_ignored.get(folder) {
            return *is_ignored;
        }
        withheld_name(&self.jail, folder).is_none()
            && matches!(self.judge(folder), Verdict::Ignored)
    }

    fn judge(&mut self, folder: &Path) -> Verdict {
        match folder.parent() {
            Some(parent) => self.rules_in(parent).judge(folder, true),
            None => Verdict::Wanted,
        }
    }

    fn rules_in(&mut self, folder: &Path) -> Ignores {
        if let Some(rules) = self.rules.get(folder) {
            return rules.clone();
        }
        let mut rules = match (folder.parent(), self.judge(folder)) {
            (Some(parent), Verdict::Tracked) => self.rules_in(parent).only_tracked(),
            (Some(parent), _) => self.rules_in(parent),
            (None, _) => Ignores::default(),
        };
        // A file of rules that cannot be used ignores nothing, which only makes the checkpoint larger.
        let unusable = &mut 0;
        if let Ok(entry) = self.jail.entry(folder) {
            if folder.parent().is_none() {
                rules = Ignores::above(&self.jail, &entry, unusable);
            } else if self.jail.root().join(folder).join(".git").exists() {
                rules.enter_repository(&self.jail, &entry, unusable);
            }
        }
        rules.enter_by_name(&self.jail, folder, unusable);
        self.rules.insert(folder.to_owned(), rules.clone());
        rules
    }
}

/// Why nothing at `path` may be read, whatever it holds.
pub(super) fn withheld_name(jail: &Jail, path: &Path) -> Option<Gap> {
    if path.iter().any(is_repository) {
        return Some(Gap::Repository);
    }
    let is_denied = path.iter().any(|name| jail.deny_list().denies(name));
    is_denied.then_some(Gap::Secret)
}

pub(super) fn is_repository(name: &OsStr) -> bool {
    REPOSITORY_NAMES
        .iter()
        .any(|it| name.eq_ignore_ascii_case(it))
}
