//! Finds the folders that hold a workspace's repository, and configures git for commands.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// What makes the user's own git run a program, or look for its configuration elsewhere.
pub(super) const CONTROLS: [&str; 6] = [
    "hooks",
    "config",
    "config.worktree",
    "modules",
    "commondir",
    "gitdir",
];

/// Where a private root keeps the result of [`rules_for`].
pub(super) const RULES: &str = "/.sandbox/git-rules";

/// The global configuration, which a repository's own overrides. Git refuses to commit without an identity.
pub(super) fn config() -> String {
    format!(
        "[user]\nname = Agent\nemail = agent@localhost\n\
         [core]\nattributesFile = {RULES}\nexcludesFile = {RULES}\n\
         [filter \"hidden\"]\n\
         clean = \"if [ ./%f -ef /.sandbox/hidden-file ]; then git cat-file blob :0:%f; else cat; fi\"\n"
    )
}

/// Keeps git from taking the notice in a hidden file for its content.
///
/// An untracked file is ignored, and a tracked one reads as it does in the index. Each name has a line for
/// either purpose, which means nothing to the other.
pub(super) fn rules_for<'a>(hidden: impl Iterator<Item = &'a OsStr>) -> Option<String> {
    let is_literal = |name: &&str| {
        name.chars()
            .all(|it| it.is_alphanumeric() || "._-+@".contains(it))
    };
    let names: BTreeSet<_> = hidden
        .filter_map(OsStr::to_str)
        .filter(is_literal)
        .filter(|it| *it != ".git")
        .collect();
    (!names.is_empty()).then(|| {
        names
            .iter()
            .map(|name| format!("{name}\n{name} filter=hidden\n"))
            .collect()
    })
}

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
    let is_submodule =
        || pointer(&own.join("config"), "worktree =").is_some_and(|back| back == workspace);
    if own == workspace || !own.is_dir() {
        Vec::new()
    } else if is_worktree {
        let main = pointer(&own.join("commondir"), "");
        let main = main.filter(|main| {
            own.parent() == Some(&main.join("worktrees")) && main.join("HEAD").is_file()
        });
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
    file.is_file()
        .then(|| File::open(file))?
        .ok()?
        .take(64 * 1024)
        .read_to_end(&mut text)
        .ok()?;
    let mut lines = text.split(|byte| *byte == b'\n');
    let target = lines.find_map(|line| line.trim_ascii().strip_prefix(prefix.as_bytes()))?;
    file.parent()?
        .join(OsStr::from_bytes(target.trim_ascii()))
        .canonicalize()
        .ok()
}
