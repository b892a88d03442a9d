//! Sets aside what commands left for the user's git to run. Nothing is deleted.

use std::io::{self};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::git_settings::is_harmless;
use super::inventory::{self, CONFIGS, OPTIONS, SIGNS_OF_USE, STRATEGY, TODO, is_index};
use super::set_aside::{is_set_aside, move_beneath_dot_git, rename_aside};
use super::unlocker::Unlocker;
use crate::disk;
use crate::fs::DenyList;
use crate::git::config::MAX_CONFIG_BYTES;
use crate::git::repository::Repository;
use crate::git::{Setting, index, index_file, parse, print};
use crate::process::guard::Ledger;

/// Any other is the name of a program.
const STRATEGIES: [&str; 6] = ["octopus", "ort", "ours", "recursive", "resolve", "subtree"];
const SPARSE: &str = "core.sparsecheckout core.sparsecheckoutcone index.sparse";

pub(super) struct Quarantine<'a, 'b> {
    pub unlocker: &'a mut Unlocker<'b>,
    pub deny: &'a DenyList,
    pub notes: &'a mut Vec<String>,
    /// Whether every command that may have written since the last update had a broker.
    pub has_broker: bool,
    pub ledger: &'a Ledger,
}

impl Quarantine<'_, '_> {
    /// Judges an entry of a repository's [inventory](inventory::take) that has changed.
    ///
    /// `trusted` are the settings that the repository had before. It `is_exposed` if commands may set it up.
    pub fn check_entry(
        &mut self,
        folder: &Path,
        name: &Path,
        trusted: &[Setting],
        is_exposed: bool,
    ) -> io::Result<()> {
        let path = folder.join(name);
        let runs_nothing = is_set_aside(&path) || SIGNS_OF_USE.iter().any(|it| name == *it);
        if runs_nothing && !path.is_symlink() {
            return Ok(());
        }
        let content = match name {
            _ if name.starts_with("hooks") => None,
            _ if is_index(name) => disk::read_exact(&path, index_file::MAX_BYTES as u64)?,
            _ => disk::read_exact(&path, MAX_CONFIG_BYTES)?,
        };
        // Through another name, a command could write to it even once it is read-only.
        if content.is_some() && path.metadata().is_ok_and(|it| it.nlink() > 1) {
            self.replace(&path, "a hard link to it", content.as_deref());
        }
        let is_strategy = |name: &[u8]| {
            STRATEGIES
                .iter()
                .any(|it| it.as_bytes() == name.trim_ascii())
        };
        match (name.to_str().unwrap_or_default(), content) {
            // Git obeys this one over the user's `config`, so even an address must not change in it.
            ("config.worktree", Some(content)) if !is_exposed => {
                self.filter_settings(&path, &content, |it| {
                    Ok(trusted.contains(it) || it.is_among(SPARSE))
                })?;
            }
            (name, Some(content)) if CONFIGS.contains(&name) => {
                self.filter_settings(&path, &content, |it| {
                    Ok(trusted.contains(it) || is_harmless(it, folder)?)
                })?;
            }
            (OPTIONS, Some(content)) => {
                self.filter_settings(&path, &content, |it| {
                    Ok(!it.is("options.strategy") || is_strategy(&it.value))
                })?;
            }
            (TODO, Some(content)) => self.drop_exec_lines(&path, &content),
            (STRATEGY, Some(content)) if !is_strategy(&content) => self.set_aside(&path),
            (_, Some(content)) if is_index(name) => {
                if !index::is_sound(&content, &Repository::new(folder, folder.to_owned())?)? {
                    self.set_aside(&path);
                }
            }
            (_, Some(_)) => {}
            (name, None) if CONFIGS.contains(&name) && !trusted.is_empty() => {
                self.replace(&path, "its new content", Some(&print(trusted)));
            }
            (_, None) => self.set_aside(&path),
        }
        Ok(())
    }

    fn filter_settings(
        &mut self,
        path: &Path,
        content: &[u8],
        is_kept: impl Fn(&Setting) -> io::Result<bool>,
    ) -> io::Result<()> {
        let Some(settings) = parse(content) else {
            self.set_aside(path);
            return Ok(());
        };
        let mut kept = Vec::new();
        let mut dropped = Vec::new();
        for setting in &settings {
            match is_kept(setting)? {
                true => kept.push(setting),
                false => dropped.push(format!("`{:.40}.{:.40}`", setting.section, setting.name)),
            }
        }
        if !dropped.is_empty() {
            dropped.truncate(10);
            self.replace(path, &dropped.join(", "), Some(&print(kept)));
        }
        Ok(())
    }

    fn drop_exec_lines(&mut self, path: &Path, content: &[u8]) {
        let is_exec = |line: &&[u8]| {
            line.trim_ascii().starts_with(b"x") || line.trim_ascii().starts_with(b"ex")
        };
        let lines = content.split_inclusive(|byte| *byte == b'\n');
        let kept = lines
            .filter(|line| !is_exec(line))
            .collect::<Vec<_>>()
            .concat();
        if kept != content {
            self.replace(path, "its `exec` lines", Some(&kept));
        }
    }

    /// Sets aside a path that did not exist, if it now does. If a link lies on the way, that is set aside instead.
    pub fn set_aside_if_present(&mut self, path: &Path) {
        if path
            .symlink_metadata()
            .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
        {
            self.unlocker.unlock(path.parent().unwrap_or(path));
        }
        if path.symlink_metadata().is_ok() {
            let link = path.ancestors().filter(|step| step.is_symlink()).last();
            self.set_aside(link.unwrap_or(path));
        }
    }

    /// Sets aside each file at or beneath `path` that differs from its counterpart beneath `original`.
    pub fn set_aside_unless_copied(
        &mut self,
        path: &Path,
        original: Option<&Path>,
    ) -> io::Result<()> {
        let mut pending = vec![(path.to_owned(), original.map(Path::to_owned))];
        while let Some((path, original)) = pending.pop() {
            if !self.unlocker.layout.is_writable(&path) {
                continue;
            }
            self.unlocker.unlock(path.parent().unwrap_or(&path));
            if disk::destination(&path) != path {
                let target = path.read_link().ok();
                let is_same_link =
                    target.is_some() && target == original.and_then(|it| it.read_link().ok());
                if !is_same_link {
                    self.set_aside_if_present(&path);
                }
            } else if path.is_dir() {
                for (child, _) in inventory::list(&path, self.unlocker)? {
                    let counterpart = original
                        .as_ref()
                        .zip(child.file_name())
                        .map(|(original, name)| original.join(name));
                    pending.push((child, counterpart));
                }
            } else if !is_set_aside(&path) {
                let counterpart = match &original {
                    Some(original) => disk::read(original, MAX_CONFIG_BYTES)?,
                    None => None,
                };
                if counterpart.is_none()
                    || counterpart != disk::read_exact(&path, MAX_CONFIG_BYTES)?
                {
                    self.set_aside_if_present(&path);
                }
            }
        }
        Ok(())
    }

    /// Sets aside all of `path`, and puts nothing in its place.
    pub fn set_aside(&mut self, path: &Path) {
        self.replace(path, "it", None);
    }

    /// Stops git from taking `folder` for a repository, and leaves its settings and hooks where they are.
    pub fn dismantle(&mut self, folder: &Path) {
        let parts = ["commondir", "objects"].map(|name| folder.join(name));
        for part in parts.iter().filter(|it| it.symlink_metadata().is_ok()) {
            self.rename(part, "the repository that it makes of its folder", None);
        }
    }

    /// Moves a folder that is too deep to search for repositories to where git does not enter: beneath a `.git`.
    pub fn set_aside_too_deep(&mut self, path: &Path) {
        let workspace = &self.unlocker.layout.workspace;
        for folder in [workspace, path.parent().unwrap_or(path), path] {
            self.unlocker.make_writable(folder);
        }
        let shown = path
            .strip_prefix(workspace)
            .unwrap_or(path)
            .to_string_lossy();
        let what =
            format!("A folder beneath \"{shown:.50}\" is too deep to check for what git would run");
        self.notes
            .push(match move_beneath_dot_git(workspace, path) {
                Ok(name) => format!("{what}, so it was set aside in {name:?}."),
                Err(error) => {
                    format!("{what}, and could not be set aside ({error}). Tell the user.")
                }
            });
    }

    /// Whether a new name could take `path` out from under a rule that hides it or makes it read-only.
    pub fn is_bound_to_name(&self, path: &Path) -> bool {
        let name = path.strip_prefix(&self.unlocker.layout.workspace);
        let name = name.ok().filter(|name| name.iter().all(|it| it != ".git"));
        let is_sensitive = |name: &Path| {
            name.iter().any(|it| self.deny.denies(it)) || self.deny.credential_rule(name).is_some()
        };
        name.is_some_and(is_sensitive) || self.is_named_by_spec(path)
    }

    fn is_named_by_spec(&self, path: &Path) -> bool {
        let layout = self.unlocker.layout;
        let mut named = layout.masked.iter().chain(&layout.read_only);
        named.any(|it| path.starts_with(it) || it.starts_with(path))
    }

    /// Sets `path` aside and puts `kept` in its place. `what` names the harmful part in the note for the model.
    fn replace(&mut self, path: &Path, what: &str, kept: Option<&[u8]>) {
        if !self.is_bound_to_name(path) {
            self.rename(path, what, kept);
        }
    }

    fn rename(&mut self, path: &Path, what: &str, kept: Option<&[u8]>) {
        if path.iter().any(|name| name == "..") || self.is_named_by_spec(path) {
            return;
        }
        let layout = self.unlocker.layout;
        let Some(folder) = path.parent().filter(|folder| layout.is_writable(folder)) else {
            return;
        };
        self.unlocker.make_writable(folder);
        let shown = path.strip_prefix(&layout.workspace).unwrap_or(path);
        let reason = "the user's own git could be made to run code by";
        self.notes.push(match rename_aside(folder, path, kept) {
            Ok(name) => format!("{shown:?} was set aside as {name:?}, since {reason} {what}. Ask the user if it is needed."),
            Err(error) => format!("{shown:?} could not be set aside ({error}), though {reason} {what}. Tell the user."),
        });
    }
}
