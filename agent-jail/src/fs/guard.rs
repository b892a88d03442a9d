//! The rules that a name alone cannot decide: credential files, and what git runs.

use std::fs::File;
use std::io::{self, ErrorKind, Seek};
use std::path::Path;

use rustix::fs::fstat;

use super::credentials::{Holds, MAX_JUDGED_BYTES, Rule};
use super::error::JailError;
use super::root::Root;
use super::scrub::without_credentials;
use crate::disk;
use crate::git::config::{ALWAYS, Config};
use crate::git::repository::{Repository, is_git_folder};

/// In each method, `path` is from the root and free of links.
impl Root {
    /// Refuses an open file that may hold a credential. Both names of a link are judged.
    pub fn check_content(
        &self,
        file: &File,
        path: &Path,
        requested: &Path,
    ) -> Result<(), JailError> {
        let rule = self.deny.credential_rule(path);
        let rule = rule.or_else(|| self.deny.credential_rule(requested));
        let Some(rule) = rule.or_else(|| self.git_config_rule(path)) else {
            return Ok(());
        };
        match self.is_harmless(file, path, rule) {
            Ok(true) => Ok(()),
            Ok(false) => Err(JailError::Credential {
                path: requested.into(),
                rule: rule.pattern.into(),
            }),
            Err(cause) => Err(JailError::io(requested, cause)),
        }
    }

    /// For the configuration of a repository whose folder is not called `.git`, such as a bare one.
    fn git_config_rule(&self, path: &Path) -> Option<Rule> {
        let pattern = "config";
        let holds = |name: &str| {
            let sibling = self.canonical.join(path).with_file_name(name);
            sibling.symlink_metadata().is_ok()
        };
        let is_config = path.file_name()?.eq_ignore_ascii_case(pattern);
        (is_config && self.guards_git() && is_git_folder(holds)).then_some(Rule {
            pattern,
            holds: Holds::Settings,
        })
    }

    fn is_harmless(&self, mut file: &File, path: &Path, rule: Rule) -> io::Result<bool> {
        if self.authored.holds(path, fstat(file)?.into()) {
            return Ok(true);
        }
        let Some(content) = disk::content(file, MAX_JUDGED_BYTES)? else {
            return Ok(false);
        };
        file.rewind()?;
        if rule.holds == Holds::Settings && without_credentials(&content).is_none() {
            return Ok(true);
        }
        self.indexes.have_copy(&self.canonical.join(path), &content)
    }

    /// Refuses to write or remove `path` in a read-only jail, or if that could make git run a program.
    pub fn check_change(&self, path: &Path, requested: &Path) -> Result<(), JailError> {
        if self.read_only {
            return Err(JailError::ReadOnly {
                path: requested.into(),
            });
        }
        self.write_sets.note_own_write();
        self.check_git_folders(path, requested)?;
        match self.is_git_control(&self.canonical.join(path)) {
            Ok(false) => Ok(()),
            Ok(true) => Err(JailError::GitControl {
                path: requested.into(),
            }),
            Err(cause) => Err(JailError::io(requested, cause)),
        }
    }

    /// Refuses a path in a repository's folder of any name, and one that would complete such a folder.
    pub fn check_git_folders(&self, path: &Path, requested: &Path) -> Result<(), JailError> {
        let mut folder = self.canonical.clone();
        for step in path {
            let holds = |name: &str| {
                step.eq_ignore_ascii_case(name) || folder.join(name).symlink_metadata().is_ok()
            };
            if self.guards_git() && is_git_folder(holds) {
                return Err(JailError::GitControl {
                    path: requested.into(),
                });
            }
            folder.push(step);
        }
        Ok(())
    }

    fn is_git_control(&self, absolute: &Path) -> io::Result<bool> {
        let repositories = Repository::around(absolute)?;
        if repositories.is_empty() || !self.guards_git() {
            return Ok(false);
        }
        let user = Config::from_env(ALWAYS)?;
        for repository in repositories {
            self.check_unlocked(&repository)?;
            let controls = repository.controls(&repository.config(&user)?)?;
            if controls
                .iter()
                .any(|control| is_beneath(absolute, &disk::destination(control)))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Fails if the repository's folder cannot be searched. A command that may commit could lock it, to keep its
    /// settings from being read.
    fn check_unlocked(&self, repository: &Repository) -> io::Result<()> {
        match repository.common.join("config").metadata() {
            Err(error)
                if error.kind() == ErrorKind::PermissionDenied
                    && repository.common.starts_with(&self.canonical) =>
            {
                let text = "the repository's folder is locked, so its hooks are unknown; make it searchable";
                Err(io::Error::new(ErrorKind::PermissionDenied, text))
            }
            _ => Ok(()),
        }
    }

    /// A host that exempts `.git` has opened the repository on purpose.
    fn guards_git(&self) -> bool {
        self.deny.denies(".git".as_ref())
    }
}

/// In any letter case, as the file system may ignore it.
fn is_beneath(path: &Path, folder: &Path) -> bool {
    let mut names = path.iter();
    folder.iter().all(|step| {
        names
            .next()
            .is_some_and(|name| name.eq_ignore_ascii_case(step))
    })
}
