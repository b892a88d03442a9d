//! Follows the workspace's sensitive names, and who wrote each file.

mod judge;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{AtFlags, statat};

use super::hard_links;
use super::protection::Protection;
use super::unlocker::Unlocker;
use crate::changes::{Author, Change, State, Tracker, Tracking, is_too_deep};
use crate::disk::{Identity, Stamp, found};
use crate::fs::{DenyList, FileKind, Jail};
use crate::process::guard::Guard;
use crate::process::plan::Layout;

/// One of the `rechecked` files that a command has changed or linked, with its device and inode.
type Touched = (PathBuf, Identity);

/// Every path here is from the workspace.
pub(super) struct Secrets {
    jail: Jail,
    relaxed: bool,
    guard: Arc<Guard>,
    /// Whether every command that may have written since the last update had a broker.
    pub trusts_ledger: bool,
    /// Folders that are not searched, as the spec hides them whole.
    masked: BTreeSet<PathBuf>,
    /// Made for the first command.
    tracker: Option<Tracker>,
    /// The sensitive paths that are the agent's own work.
    own: BTreeSet<PathBuf>,
    /// The other sensitive paths.
    foreign: BTreeMap<PathBuf, State>,
    /// The sensitive files that each update examines, even without an event. Those deep in a denied folder are left
    /// out, since a virtual environment has thousands.
    rechecked: BTreeSet<PathBuf>,
    /// Each `.git`, and each `HEAD` outside one.
    git_names: BTreeSet<PathBuf>,
    /// The absolute paths of folders that a command may have made, and that are too long to search.
    too_deep: Vec<PathBuf>,
    protections: BTreeMap<PathBuf, Protection>,
    unprotected_saves: u64,
}

impl Secrets {
    pub fn new(jail: &Jail, layout: &Layout, relaxed: bool, guard: Arc<Guard>) -> Self {
        let masked = layout.masked.iter().filter(|path| path.is_dir());
        let masked = masked.filter_map(|path| path.strip_prefix(&layout.workspace).ok());
        Self {
            jail: jail.clone(),
            relaxed,
            guard,
            trusts_ledger: false,
            masked: masked.map(Path::to_owned).collect(),
            tracker: None,
            own: BTreeSet::new(),
            foreign: BTreeMap::new(),
            rechecked: BTreeSet::new(),
            git_names: BTreeSet::new(),
            too_deep: Vec::new(),
            protections: BTreeMap::new(),
            unprotected_saves: 0,
        }
    }

    pub fn git_names(&self) -> &BTreeSet<PathBuf> {
        &self.git_names
    }

    /// As of the last [`judge`](Self::judge).
    pub fn protections(&self) -> &BTreeMap<PathBuf, Protection> {
        &self.protections
    }

    /// How often a sensitive file with no protection was saved where no command can write.
    pub fn unprotected_saves(&self) -> u64 {
        self.unprotected_saves
    }

    pub fn take_too_deep(&mut self) -> Vec<PathBuf> {
        std::mem::take(&mut self.too_deep)
    }

    pub fn take_tracker(&mut self) -> Option<Tracker> {
        self.tracker.take()
    }

    pub fn update(&mut self, author: Author, unlocker: &mut Unlocker<'_>) -> io::Result<()> {
        let mut has_split = false;
        for (path, identity) in self.take_changes(author, unlocker)? {
            unlocker.unlock(
                unlocker
                    .layout
                    .workspace
                    .join(&path)
                    .parent()
                    .unwrap_or(&path),
            );
            let split = found(hard_links::split(&self.jail, &path, identity))?;
            has_split |= split == Some(true);
        }
        if has_split {
            self.take_changes(author, unlocker)?;
        }
        Ok(())
    }

    fn take_changes(
        &mut self,
        author: Author,
        unlocker: &mut Unlocker<'_>,
    ) -> io::Result<Vec<Touched>> {
        let mut tracker = self.tracker.take().unwrap_or_else(|| self.new_tracker());
        // No event tells of a new hard link, or of a write through one.
        self.rechecked.iter().for_each(|path| tracker.recheck(path));
        let layout = unlocker.layout;
        let mut changes = Vec::new();
        let updated = tracker.update_with(
            author,
            &mut |folder| unlocker.unlock(&layout.workspace.join(folder)),
            &mut |change| {
                if self.matters(change) {
                    changes.push(change.clone());
                }
            },
        );
        self.tracker = Some(tracker);
        let touched = self.apply_changes(changes, layout);
        updated.map(|()| touched)
    }

    /// Denied folders are searched too, since a repository can be planted in one.
    fn new_tracker(&self) -> Tracker {
        let deny = self.jail.deny_list().clone();
        let masked = self.masked.clone();
        let relaxed = self.relaxed;
        Tracker::new(&self.jail, move |path, kind| {
            let name = path.file_name().unwrap_or_default();
            let is_denied = || deny.denies(name) || (relaxed && is_denied(&deny, path));
            match kind {
                _ if name == ".git" => Tracking::Entry,
                FileKind::Directory if masked.contains(path) => Tracking::Skip,
                FileKind::Directory => Tracking::Tree,
                _ if is_git_name(path) || is_denied() || deny.credential_rule(path).is_some() => {
                    Tracking::Entry
                }
                _ => Tracking::Skip,
            }
        })
    }

    fn matters(&self, change: &Change) -> bool {
        let mut states = change.before.iter().chain(&change.after);
        is_git_name(&change.path) || states.any(|state| self.is_sensitive(&change.path, state))
    }

    fn is_sensitive(&self, path: &Path, state: &State) -> bool {
        let deny = self.jail.deny_list();
        let is_credential =
            || state.kind() != FileKind::Directory && deny.credential_rule(path).is_some();
        state.is_unsearchable()
            || path.ends_with(".git")
            || is_denied(deny, path)
            || is_credential()
    }

    fn apply_changes(&mut self, changes: Vec<Change>, layout: &Layout) -> Vec<Touched> {
        let mut touched = Vec::new();
        // A protected file does not become the agent's by getting another name.
        let mut protected_files = HashSet::new();
        if changes.iter().any(|change| change.author != Author::Other) {
            let protected = self
                .foreign
                .iter()
                .filter(|(path, _)| self.is_protected(path));
            protected_files.extend(protected.map(|(_, state)| state.stamp.identity));
        }
        for Change {
            path,
            after,
            author,
            ..
        } in changes
        {
            self.own.remove(&path);
            self.rechecked.remove(&path);
            self.foreign.remove(&path);
            self.git_names.remove(&path);
            let Some(state) = after else {
                self.jail.authored().forget(&path);
                continue;
            };
            if is_git_name(&path) {
                self.git_names.insert(path.clone());
            }
            if !self.is_sensitive(&path, &state) {
                continue;
            }
            let is_writable = layout.is_writable(&layout.workspace.join(&path));
            if !is_writable && self.is_unprotected(&path, &state) {
                self.unprotected_saves += 1;
            }
            let was_within_reach = is_writable
                && !self.is_protected(&path)
                && !protected_files.contains(&state.stamp.identity);
            if was_within_reach
                && author != Author::Other
                && state.is_unsearchable()
                && is_too_deep(&self.jail, &path)
            {
                self.too_deep.push(layout.workspace.join(&path));
            }
            let is_agents = was_within_reach && self.wrote(&path, &state, author);
            if is_agents && self.can_be_open(&path, &state) {
                self.jail.authored().record(&path, state.stamp);
            }
            if self.needs_recheck(&path, &state) {
                self.rechecked.insert(path.clone());
                if is_agents {
                    touched.push((path.clone(), state.stamp.identity));
                }
            }
            if self.is_own(&path, &state) {
                self.own.insert(path);
            } else {
                self.foreign.insert(path, state);
            }
        }
        touched
    }

    /// Whether the agent wrote `path`. `author` is the guess from the time of the change, for where no ledger knows.
    fn wrote(&self, path: &Path, state: &State, author: Author) -> bool {
        if !self.trusts_ledger || state.kind() != FileKind::File || path.ends_with(".git") {
            return author == Author::Agent;
        }
        let now = statat(&self.jail, path, AtFlags::SYMLINK_NOFOLLOW);
        now.is_ok_and(|now| {
            Stamp::from(now).identity == state.stamp.identity && self.guard.ledger.owns(&now)
        })
    }

    fn needs_recheck(&self, path: &Path, state: &State) -> bool {
        let above = path.ancestors().nth(2).unwrap_or(Path::new(""));
        state.kind() == FileKind::File && !is_denied(self.jail.deny_list(), above)
    }

    fn is_unprotected(&self, path: &Path, state: &State) -> bool {
        !path.ends_with(".git") && !self.is_protected(path) && !self.is_own(path, state)
    }

    fn is_protected(&self, path: &Path) -> bool {
        path.ancestors()
            .any(|step| self.protections.contains_key(step))
    }

    /// What cannot be searched is hidden whole, or `chmod 0` would slip a secret past the search.
    fn can_be_open(&self, path: &Path, state: &State) -> bool {
        let is_denied = path.ends_with(".git") || is_denied(self.jail.deny_list(), path);
        !state.is_unsearchable() && (self.relaxed || !is_denied)
    }

    fn is_own(&self, path: &Path, state: &State) -> bool {
        self.can_be_open(path, state) && self.jail.authored().holds(path, state.stamp)
    }
}

fn is_denied(deny: &DenyList, path: &Path) -> bool {
    path.iter().any(|name| deny.denies(name))
}

/// In any letter case, as the file system may ignore it.
fn is_git_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    name.eq_ignore_ascii_case(".git") || name.eq_ignore_ascii_case("HEAD")
}
