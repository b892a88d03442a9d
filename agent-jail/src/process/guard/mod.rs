//! Judges a file of a sensitive name at the moment that a command uses it.
//!
//! `hiding` decides once, as a command starts. A broker asks here as well, so that a secret which is saved later is
//! never shown, and tells the ledger what the command writes.

mod ledger;
mod watch;

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard};

pub(super) use self::ledger::{Ledger, Version};
use crate::disk::Stamp;
use crate::fs::Jail;
use crate::fs::credentials::{self, Holds};
use crate::fs::scrub::without_credentials;
use crate::sync::lock;

/// No pattern of a credential file names more folders than this.
const CREDENTIAL_DEPTH: usize = 2;

/// Why a path may hold a secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Sensitivity {
    /// Its own name is on the deny list.
    Denied,
    /// It lies in a folder whose name is.
    InDeniedFolder,
    Credential(Holds),
}

pub(super) struct Guard {
    jail: Jail,
    workspace: PathBuf,
    relaxed: bool,
    pub ledger: Ledger,
    /// Whether a command has made a link through which an ordinary path can lead to a stand-in.
    pub has_redirecting_links: AtomicBool,
    naming: Mutex<()>,
}

impl Guard {
    pub fn new(jail: &Jail, workspace: &Path, relaxed: bool) -> Self {
        Self {
            jail: jail.clone(),
            workspace: workspace.to_owned(),
            relaxed,
            ledger: Ledger::default(),
            has_redirecting_links: AtomicBool::new(false),
            naming: Mutex::default(),
        }
    }

    /// While this is held, no other broker creates or renames a link or a folder. So a path that was judged still leads
    /// to the same file when it is used.
    pub fn hold_names(&self) -> MutexGuard<'_, ()> {
        lock(&self.naming)
    }

    /// Why `path` may hold a secret, if it may. In this method and the following, paths are absolute and free of links.
    pub fn sensitivity(&self, path: &Path) -> Option<Sensitivity> {
        self.sensitivity_of_name(self.in_workspace(path)?)
    }

    /// The path from the workspace, if it lies there.
    pub fn in_workspace<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.strip_prefix(&self.workspace).ok()
    }

    /// Whether a path looks sensitive as it was typed, before any link is resolved.
    pub fn could_be_sensitive(&self, path: &Path) -> bool {
        let name = if path.is_absolute() {
            self.in_workspace(path)
        } else {
            Some(path)
        };
        name.is_some_and(|name| self.sensitivity_of_name(name).is_some())
    }

    fn sensitivity_of_name(&self, path: &Path) -> Option<Sensitivity> {
        let deny = self.jail.deny_list();
        let mut names = path.iter();
        let name = names.next_back()?;
        let mut is_in_repository = false;
        for folder in names {
            if is_git(folder) {
                is_in_repository = true;
            } else if deny.denies(folder) {
                return Some(Sensitivity::InDeniedFolder);
            }
        }
        // What may change in a repository is decided with the repository. Only its settings can hold a secret.
        if is_in_repository {
            let is_settings = ["config", "config.worktree"]
                .iter()
                .any(|it| name.eq_ignore_ascii_case(it));
            let is_branch = path.iter().any(|name| name == "refs");
            return (is_settings && !is_branch).then_some(Sensitivity::Credential(Holds::Settings));
        }
        if !is_git(name) && deny.denies(name) {
            return Some(Sensitivity::Denied);
        }
        deny.credential_rule(path)
            .map(|rule| Sensitivity::Credential(rule.holds))
    }

    /// The outermost `.git` in the workspace that is `path` or holds it.
    pub fn repository_around<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let names = path.strip_prefix(&self.workspace).ok()?.iter();
        let depth = names.skip_while(|name| !is_git(name)).count();
        path.ancestors().nth(depth.checked_sub(1)?)
    }

    /// Whether the agent wrote this file, and nobody else has written to it since.
    pub fn is_own(&self, path: &Path, stat: &rustix::fs::Stat) -> bool {
        let is_authored = |name| self.jail.authored().holds(name, Stamp::from(*stat));
        self.ledger.owns(stat) || path.strip_prefix(&self.workspace).is_ok_and(is_authored)
    }

    /// Whether `content` would tell the agent nothing secret, whoever wrote it.
    pub fn is_harmless(&self, path: &Path, sensitivity: Sensitivity, content: &[u8]) -> bool {
        match sensitivity {
            Sensitivity::Credential(Holds::Settings) if without_credentials(content).is_none() => {
                true
            }
            Sensitivity::Denied | Sensitivity::InDeniedFolder if !self.relaxed => false,
            _ => self
                .jail
                .indexes()
                .have_copy(path, content)
                .unwrap_or(false),
        }
    }

    /// Whether a rename could let a secret pass for an ordinary file.
    ///
    /// The user may save one under the old name between any check and the rename, so this goes by names.
    pub fn renaming_matters(&self, from: &Path, to: &Path, is_folder: bool) -> bool {
        let old = self.sensitivity(from);
        let new = self.sensitivity(to);
        // An ordinary name, or a settings file's, is judged less strictly than any other sensitive one.
        let is_lenient = matches!(new, None | Some(Sensitivity::Credential(Holds::Settings)));
        if old.is_some() && old != new && is_lenient {
            return true;
        }
        let differs =
            |name: &Path| self.sensitivity(&from.join(name)) != self.sensitivity(&to.join(name));
        let folders = [from, to].map(|path| path.iter().rev().take(CREDENTIAL_DEPTH));
        let holds_credentials = || {
            folders
                .into_iter()
                .flatten()
                .any(credentials::names_a_folder)
                && any_beneath(from, "".as_ref(), CREDENTIAL_DEPTH, &differs)
        };
        // `any` stands for every ordinary name in the folder, and `config` for a repository's settings.
        is_folder && (differs("any".as_ref()) || differs("config".as_ref()) || holds_credentials())
    }
}

fn is_git(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
}

/// Whether `matters` holds for any entry of `top/folder`, or of the folders in it down to `depth`.
fn any_beneath(top: &Path, folder: &Path, depth: usize, matters: &dyn Fn(&Path) -> bool) -> bool {
    let Ok(entries) = top.join(folder).read_dir() else {
        return true;
    };
    entries.flatten().any(|entry| {
        let name = folder.join(entry.file_name());
        let is_searched = depth > 0 && entry.file_type().is_ok_and(|kind| kind.is_dir());
        matters(&name) || (is_searched && any_beneath(top, &name, depth - 1, matters))
    })
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guard").finish_non_exhaustive()
    }
}
