//! Follows the repositories within a command's reach: whose each is, and what in it must not change.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use super::controls::Controls;
use super::git_folder::GitFolder;
use super::inventory::{self, CONFIGS, is_repository};
use super::quarantine::Quarantine;
use super::unlocker::Unlocker;
use crate::changes::Author;
use crate::disk::{self, destination};
use crate::git::config::{ALWAYS, Config};
use crate::git::repository::Repository;
use crate::process::plan::Layout;

pub(super) struct Repositories {
    user: Config,
    commits: bool,
    relaxed: bool,
    /// Each way in which git can open a folder, and whether commands made that one.
    checkouts: BTreeMap<Repository, bool>,
    folders: BTreeMap<PathBuf, GitFolder>,
    controls: Controls,
}

impl Repositories {
    pub fn from_env(commits: bool, relaxed: bool) -> io::Result<Self> {
        Ok(Self {
            user: Config::from_env(ALWAYS)?,
            commits,
            relaxed,
            checkouts: BTreeMap::new(),
            folders: BTreeMap::new(),
            controls: Controls::default(),
        })
    }

    /// As of the last [`find_controls`](Self::find_controls).
    pub fn controls(&self) -> &Controls {
        &self.controls
    }

    /// Takes in what `author` has done, and sets aside whatever a command may have planted.
    pub fn update(
        &mut self,
        git_names: &BTreeSet<PathBuf>,
        author: Author,
        quarantine: &mut Quarantine<'_, '_>,
    ) -> io::Result<()> {
        if author != Author::Other {
            self.controls
                .absent
                .iter()
                .for_each(|path| quarantine.set_aside_if_present(path));
        }
        let found = self.find(git_names, author, quarantine)?;
        let folders: BTreeSet<_> = found
            .iter()
            .flat_map(|it| [&it.folder, &it.common])
            .collect();
        let with_worktree = found.iter().filter(|it| it.worktree != it.folder);
        let with_worktree: BTreeSet<_> = with_worktree
            .flat_map(|it| [&*it.folder, &it.common])
            .collect();
        for folder in &folders {
            let is_bare = !folder.ancestors().any(|it| with_worktree.contains(it));
            self.update_folder(folder, is_bare, author, quarantine)?;
        }
        self.folders.retain(|folder, _| folders.contains(folder));

        let made_by_commands = |checkout: &Repository| match self.checkouts.get(checkout) {
            Some(made) if author == Author::Other => *made && self.is_own(&checkout.folder),
            Some(made) => *made,
            None => author != Author::Other,
        };
        self.checkouts = found
            .iter()
            .filter(|it| {
                self.folders.contains_key(&it.folder) && self.folders.contains_key(&it.common)
            })
            .map(|it| (it.clone(), made_by_commands(it)))
            .collect();
        if author != Author::Other {
            for (checkout, _) in self.checkouts.iter().filter(|(_, made)| **made) {
                self.check_new_worktree(checkout, quarantine)?;
            }
        }
        Ok(())
    }

    fn find(
        &self,
        git_names: &BTreeSet<PathBuf>,
        author: Author,
        quarantine: &mut Quarantine<'_, '_>,
    ) -> io::Result<BTreeSet<Repository>> {
        let layout = quarantine.unlocker.layout;
        let mut pending = Vec::new();
        for name in git_names {
            let path = layout.workspace.join(name);
            let parent = path.parent().unwrap_or(&path);
            quarantine.unlocker.unlock(parent);
            if name
                .file_name()
                .is_some_and(|name| name.eq_ignore_ascii_case(".git"))
            {
                pending.extend(Repository::at(parent)?.map(|it| (it.worktree, it.folder)));
            } else if is_repository(parent, quarantine.unlocker) {
                pending.push((parent.to_owned(), parent.to_owned()));
            }
        }
        // Removing its `HEAD` for a while must not lift the rules from a folder.
        let kept = self
            .folders
            .iter()
            .filter(|(path, known)| !known.is_own && path.join("config").exists());
        pending.splice(..0, kept.map(|(path, _)| (path.clone(), path.clone())));

        let mut found = BTreeSet::new();
        let mut searched = BTreeSet::new();
        while let Some((worktree, folder)) = pending.pop() {
            if worktree == folder && searched.contains(&folder) {
                continue;
            }
            quarantine.unlocker.unlock(&folder);
            let mut repository = Repository::new(&worktree, folder)?;
            let is_new = author != Author::Other && !self.checkouts.contains_key(&repository);
            if is_new && !self.is_monitored(&repository.folder, layout) {
                quarantine.set_aside(&worktree.join(".git"));
                continue;
            }
            if is_new && !self.is_monitored(&repository.common, layout) {
                quarantine.set_aside(&repository.folder.join("commondir"));
                repository.common = repository.folder.clone();
            }
            let Repository { folder, common, .. } = &repository;
            quarantine.unlocker.unlock(common);
            let is_usable =
                is_repository(folder, quarantine.unlocker) && common.join("objects").exists();
            if !is_usable && !folder.ends_with(".git") && !self.folders.contains_key(folder) {
                continue;
            }
            for folder in [folder, common] {
                if searched.insert(folder.clone()) && is_granted(folder, layout) {
                    let nested = inventory::nested(folder, quarantine.unlocker)?.into_iter();
                    pending.splice(..0, nested.map(|inner| (inner.clone(), inner)));
                }
            }
            found.insert(repository);
        }
        Ok(found)
    }

    /// Whether each update checks this folder. It does not check a command's temporary folder, for example.
    fn is_monitored(&self, folder: &Path, layout: &Layout) -> bool {
        folder.starts_with(&layout.workspace)
            || folder.ancestors().any(|it| self.folders.contains_key(it))
    }

    fn is_own(&self, folder: &Path) -> bool {
        self.folders.get(folder).is_some_and(|it| it.is_own)
    }

    fn update_folder(
        &mut self,
        path: &Path,
        is_bare: bool,
        author: Author,
        quarantine: &mut Quarantine<'_, '_>,
    ) -> io::Result<()> {
        let layout = quarantine.unlocker.layout;
        let Some(identity) = disk::stamp(path)?.map(|stamp| stamp.identity) else {
            self.folders.remove(path);
            return Ok(());
        };
        let known = self.folders.get(path).filter(|it| it.identity == identity);
        if author != Author::Other && self.wraps_protected_file(path, known, quarantine)? {
            quarantine.dismantle(path);
            self.folders.remove(path);
            return Ok(());
        }
        if known.is_none() {
            let is_bare = is_bare || path == layout.workspace;
            let is_writable = layout.is_writable(path);
            // A broker knows each `.git` that it made. The user may have cloned this one meanwhile.
            let is_made = || {
                path.metadata()
                    .is_ok_and(|it| quarantine.ledger.has_made(&it))
            };
            let is_users = quarantine.has_broker && path.ends_with(".git") && !is_made();
            let is_agents = author == Author::Agent && !is_users;
            let is_own = is_agents && is_writable && (self.relaxed || is_bare);
            let is_exposed = author != Author::Other && is_writable;
            let new = GitFolder::new(identity, is_bare, is_own, is_exposed);
            self.folders.insert(path.to_owned(), new);
        }
        let Some(folder) = self.folders.get_mut(path) else {
            return Ok(());
        };
        let may_be_written = self.commits || folder.is_bare || folder.is_exposed;
        if layout.is_writable(path) && may_be_written {
            folder.update(path, author, quarantine)?;
        }
        Ok(())
    }

    /// Whether a command has made a repository around a protected file, as `.kube/HEAD` would around
    /// `.kube/config`. Setting that file aside would expose it.
    fn wraps_protected_file(
        &self,
        path: &Path,
        known: Option<&GitFolder>,
        quarantine: &mut Quarantine<'_, '_>,
    ) -> io::Result<bool> {
        if known.is_some_and(|it| !it.is_exposed) || path.iter().any(|name| name == ".git") {
            return Ok(false);
        }
        let read_only = self.controls.read_only.iter().filter(|_| known.is_none());
        let read_only: Vec<_> = read_only.map(|control| destination(control)).collect();
        let inventory = inventory::take(path, quarantine.unlocker)?;
        let mut entries = inventory.keys().map(|name| path.join(name));
        Ok(entries.any(|entry| {
            quarantine.is_bound_to_name(&entry) || read_only.iter().any(|it| entry.starts_with(it))
        }))
    }

    /// A new worktree brings its own copy of the hooks that a setting names by a relative path.
    fn check_new_worktree(
        &self,
        checkout: &Repository,
        quarantine: &mut Quarantine<'_, '_>,
    ) -> io::Result<()> {
        let mut others = self
            .checkouts
            .iter()
            .filter(|(it, made)| !**made && it.worktree != it.folder);
        let original = others
            .find(|(it, _)| it.common == checkout.common)
            .map(|(it, _)| &it.worktree);
        for control in checkout.controls(&checkout.config(&self.user)?)? {
            let Ok(name) = control.strip_prefix(&checkout.worktree) else {
                continue;
            };
            if control.starts_with(&checkout.folder) || control.starts_with(&checkout.common) {
                continue;
            }
            let counterpart = original.map(|it| it.join(name));
            let climbs = name.iter().any(|step| step == "..");
            let path = if climbs {
                destination(&control)
            } else {
                control
            };
            quarantine.set_aside_unless_copied(&path, counterpart.as_deref())?;
        }
        Ok(())
    }

    /// Decides what the next command must leave as it is.
    pub fn find_controls(&mut self, unlocker: &mut Unlocker<'_>) -> io::Result<()> {
        let layout = unlocker.layout;
        let mut controls = Controls::default();
        // A repository above the workspace can keep its hooks inside it.
        let around = Repository::around(&layout.workspace)?;
        let checkouts = self.checkouts.keys().filter(|it| !self.is_own(&it.common));
        for checkout in checkouts.chain(&around) {
            unlocker.unlock(&checkout.folder);
            unlocker.unlock(&checkout.common);
            let config = checkout.config(&self.user)?;
            let mut paths = checkout.controls(&config)?;
            paths.retain(|path| !path.parent().is_some_and(|folder| self.is_own(folder)));
            for path in paths {
                controls.add(path, unlocker);
            }
            controls.configs.extend(config.files);
            // Git would take a linked worktree that commands cannot see for deleted, and prune its folder.
            let is_elsewhere =
                checkout.worktree == checkout.folder && checkout.folder != checkout.common;
            if is_elsewhere && !self.is_own(&checkout.folder) {
                controls.read_only.insert(checkout.folder.clone());
            }
        }
        for (path, folder) in self.folders.iter().filter(|(_, it)| !it.is_own) {
            if folder.is_bare {
                controls.read_only.insert(path.join("HEAD"));
            } else if !self.commits {
                controls.read_only.insert(path.clone());
            } else if self.relaxed {
                controls.copied.extend(CONFIGS.map(|name| path.join(name)));
            }
            // A sparse checkout makes this one, which is then judged setting by setting.
            controls.absent.remove(&path.join("config.worktree"));
            controls.add_configs_in(path, unlocker)?;
        }
        controls.prune();
        self.controls = controls;
        Ok(())
    }
}

fn is_granted(path: &Path, layout: &Layout) -> bool {
    layout.granted().any(|root| path.starts_with(root))
}
