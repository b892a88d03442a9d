//! Finds the folders that hold a workspace's repository.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// What makes the user's own git run a program, or look for its configuration elsewhere.
pub(super) const CONTROLS: [&str; 6] =
    ["hooks", "config", "config.worktree", "modules", "commondir", "gitdir"];

/// The workspace's git folder, and for a linked worktree the main one as well.
///
/// An agent may have written the `.git` file, so a folder outside the workspace counts only if it
/// points back here.
pub(super) fn folders(workspace: &Path) -> Vec<PathBuf> {
    let dot_git = workspace.join(".git");
    let Some(own) = pointer(&dot_git, "gitdir:").or_else(|| dot_git.canonicalize().ok()) else {
        return Vec::new();
    };
    let is_worktree = pointer(&own.join("gitdir"), "").is_some_and(|back| back == dot_git);
    let is_submodule = || pointer(&own.join("config"), "worktree =").is_some_and(|back| back == workspace);
    if own == workspace || !own.is_dir() {
        Vec::new()
    } else if is_worktree {
        let main = pointer(&own.join("commondir"), "");
        let main = main.filter(|main| own.parent() == Some(&main.join("worktrees")));
        let main = main.filter(|main| main.starts_with(workspace) == own.starts_with(workspace));
        main.into_iter().chain([own]).collect()
    } else if own.starts_with(workspace) || is_submodule() {
        vec![own]
    } else {
        Vec::new()
    }
}

/// Resolves the path that follows `prefix` on a line of `file`, relative to that file's folder.
fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let mut text = Vec::new();
    file.is_file().then(|| File::open(file))?.ok()?.take(64 * 1024).read_to_end(&mut text).ok()?;
    let mut lines = text.split(|byte| *byte == b'\n');
    let target = lines.find_map(|line| line.trim_ascii().strip_prefix(prefix.as_bytes()))?;
    file.parent()?.join(OsStr::from_bytes(target.trim_ascii())).canonicalize().ok()
}
