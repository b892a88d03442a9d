//! Lists what in a repository's own folder bears on what git runs.

use std::collections::BTreeMap;
use std::fs::FileType;
use std::io;
use std::path::{Path, PathBuf};

use super::unlocker::Unlocker;
use crate::disk::{self, Stamp, found};
use crate::git::repository::is_git_folder;

pub(super) const CONFIGS: [&str; 2] = ["config", "config.worktree"];
/// What `git rebase --continue` and its like go on with.
pub(super) const TODO: &str = "rebase-merge/git-rebase-todo";
pub(super) const STRATEGY: &str = "rebase-merge/strategy";
pub(super) const OPTIONS: &str = "sequencer/opts";
/// These change when someone commits or switches branch, and not for `git status`.
pub(super) const SIGNS_OF_USE: [&str; 2] = ["HEAD", "logs/HEAD"];
/// These hold the folders of submodules and linked worktrees.
const NESTS: [&str; 2] = ["modules", "worktrees"];
/// Git writes to the files in these in place, and so through a link.
const REWRITTEN: [&str; 6] = [
    "info",
    "logs",
    "rebase-apply",
    "rebase-merge",
    "rr-cache",
    "sequencer",
];

/// By path from the repository's folder.
pub(super) type Inventory = BTreeMap<PathBuf, Stamp>;

/// Whether this is the index, or the shared part of a split one.
pub(super) fn is_index(name: &Path) -> bool {
    name == "index" || name.with_extension("") == Path::new("sharedindex")
}

/// The files above, the index, the hooks, and each link.
pub(super) fn take(folder: &Path, unlocker: &mut Unlocker<'_>) -> io::Result<Inventory> {
    let mut inventory = Inventory::new();
    let mut pending = vec![folder.to_owned()];
    while let Some(inner) = pending.pop() {
        for (path, kind) in list(&inner, unlocker)? {
            let name = path.strip_prefix(folder).unwrap_or(&path);
            let is_in = |folders: &[&str]| folders.iter().any(|it| name.starts_with(it));
            let is_hook = name.parent() == Some("hooks".as_ref())
                && name.extension().is_none_or(|it| it != "sample");
            let mut named = CONFIGS
                .iter()
                .chain(&[TODO, STRATEGY, OPTIONS])
                .chain(&SIGNS_OF_USE);
            let is_named = is_hook || is_index(name) || named.any(|it| name == *it);
            if kind.is_symlink() || (is_named && !kind.is_dir()) {
                inventory.extend(disk::stamp(&path)?.map(|stamp| (name.to_owned(), stamp)));
            } else if kind.is_dir()
                && (name == "hooks"
                    || is_in(&REWRITTEN)
                    || (is_in(&NESTS) && !is_repository(&path, unlocker)))
            {
                pending.push(path);
            }
        }
    }
    Ok(inventory)
}

/// The folders of the submodules and linked worktrees that `folder` keeps.
pub(super) fn nested(folder: &Path, unlocker: &mut Unlocker<'_>) -> io::Result<Vec<PathBuf>> {
    let mut nested = Vec::new();
    let mut pending = NESTS.map(|name| folder.join(name)).to_vec();
    pending.retain(|nest| nest.symlink_metadata().is_ok_and(|it| it.is_dir()));
    while let Some(nest) = pending.pop() {
        for (path, _) in list(&nest, unlocker)?
            .into_iter()
            .filter(|(_, kind)| kind.is_dir())
        {
            match is_repository(&path, unlocker) {
                true => nested.push(path),
                false => pending.push(path),
            }
        }
    }
    Ok(nested)
}

pub(super) fn is_repository(folder: &Path, unlocker: &mut Unlocker<'_>) -> bool {
    unlocker.unlock(folder);
    is_git_folder(|name| folder.join(name).symlink_metadata().is_ok())
}

pub(super) fn list(
    folder: &Path,
    unlocker: &mut Unlocker<'_>,
) -> io::Result<Vec<(PathBuf, FileType)>> {
    unlocker.unlock(folder);
    let entries = found(folder.read_dir())?.into_iter().flatten().flatten();
    Ok(entries
        .filter_map(|it| Some((it.path(), it.file_type().ok()?)))
        .collect())
}
