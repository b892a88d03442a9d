//! Grants the folders that hold the repository of a linked worktree or a submodule, outside the workspace.

use std::io;
use std::path::{Path, PathBuf};

use crate::disk::destination;
use crate::git::config::Config;
use crate::git::repository::{Repository, pointer};
use crate::process::plan::Layout;

pub(super) fn grant(layout: &mut Layout, commits: bool) -> io::Result<()> {
    for folder in folders_outside(&layout.workspace)? {
        if layout.is_writable(&folder) {
            continue;
        }
        if commits {
            layout.writable.insert(folder);
        } else {
            layout.readable.insert(folder);
        }
    }
    Ok(())
}

/// An agent may have written the `.git` file, so a folder counts only if it points back here.
fn folders_outside(workspace: &Path) -> io::Result<Vec<PathBuf>> {
    let repository = Repository::at(workspace)?;
    let Some(repository) = repository.filter(|it| !it.folder.starts_with(workspace)) else {
        return Ok(Vec::new());
    };
    let config = repository.config(&Config::default())?;
    let Repository { folder, common, .. } = repository;
    let back = pointer(&folder.join("gitdir"), "")?;
    if back.is_some_and(|back| destination(&back) == workspace.join(".git")) {
        let is_listed_in_common =
            folder.parent() == Some(&common.join("worktrees")) && common.join("HEAD").is_file();
        return Ok(vec![if is_listed_in_common { common } else { folder }]);
    }
    let back = config
        .get("core.worktree")
        .map(|setting| folder.join(setting.path()));
    let is_submodule = folder == common && back.is_some_and(|back| destination(&back) == workspace);
    Ok(Vec::from_iter(is_submodule.then_some(folder)))
}
