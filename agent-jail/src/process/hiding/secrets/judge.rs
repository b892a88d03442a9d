//! Decides which of the sensitive files may hold a secret, and so how each is protected.

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound::{Included, Unbounded};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::{Secrets, is_denied};
use crate::changes::State;
use crate::disk::{self, found};
use crate::fs::FileKind;
use crate::fs::credentials::{Holds, MAX_JUDGED_BYTES};
use crate::fs::scrub::without_credentials;
use crate::git::repository::Repository;
use crate::process::hiding::protection::Protection;
use crate::process::hiding::unlocker::Unlocker;

impl Secrets {
    /// Decides what the next command is kept from.
    pub fn judge(&mut self, unlocker: &mut Unlocker<'_>) -> io::Result<()> {
        let mut protections = BTreeMap::new();
        let mut rest = self.foreign.range::<Path, _>(..);
        while let Some((path, state)) = rest.next() {
            if let Some(protection) = self.protection_for(path, state, unlocker)? {
                protections.insert(path.clone(), protection);
                rest = self
                    .foreign
                    .range::<Path, _>((Included(&*next_sibling(path)), Unbounded));
            }
        }
        self.protections = protections;
        Ok(())
    }

    fn protection_for(
        &self,
        path: &Path,
        state: &State,
        unlocker: &mut Unlocker<'_>,
    ) -> io::Result<Option<Protection>> {
        if self.is_own(path, state) {
            return Ok(None);
        }
        if path.ends_with(".git") {
            // What becomes of a repository's folder is decided with the repository.
            return Ok((state.kind() != FileKind::Directory).then_some(Protection::ReadOnly));
        }
        if !self.can_be_open(path, state) {
            return Ok(Some(Protection::Hidden));
        }
        let absolute = unlocker.layout.workspace.join(path);
        unlocker.unlock(absolute.parent().unwrap_or(&absolute));
        let content = match state.kind() {
            FileKind::Directory => {
                let has_open_parts = self.holds_own(path) || self.holds_tracked(&absolute)?;
                return Ok((!has_open_parts).then_some(Protection::Hidden));
            }
            FileKind::Symlink => {
                found(absolute.read_link())?.map(|it| it.into_os_string().into_vec())
            }
            FileKind::File => disk::read_exact(&absolute, MAX_JUDGED_BYTES)?,
            _ => None,
        };
        let Some(content) = content else {
            return Ok(Some(Protection::Hidden));
        };
        let protection = match self.holds_settings(path, state) {
            true => without_credentials(&content).map(Protection::Scrubbed),
            false => Some(Protection::Hidden),
        };
        if protection.is_some() && self.jail.indexes().have_copy(&absolute, &content)? {
            return Ok(None);
        }
        Ok(protection)
    }

    fn holds_settings(&self, path: &Path, state: &State) -> bool {
        let deny = self.jail.deny_list();
        let is_settings = deny
            .credential_rule(path)
            .is_some_and(|rule| rule.holds == Holds::Settings);
        is_settings && state.kind() == FileKind::File && !is_denied(deny, path)
    }

    fn holds_own(&self, folder: &Path) -> bool {
        let mut rest = self.own.range::<Path, _>((Included(folder), Unbounded));
        rest.next().is_some_and(|path| path.starts_with(folder))
    }

    fn holds_tracked(&self, folder: &Path) -> io::Result<bool> {
        for repository in Repository::around(&folder.join(".git"))? {
            let index = self.jail.indexes().of(&repository)?;
            let name = folder.strip_prefix(&repository.worktree).unwrap_or(folder);
            if !index.beneath(name).is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The first path that sorts after everything beneath `path`.
fn next_sibling(path: &Path) -> PathBuf {
    let mut sibling = path.as_os_str().to_owned();
    sibling.push("\0");
    sibling.into()
}
