//! Where a repository keeps its files, and which of them decide what git runs.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::config::{ALWAYS, Config};
use crate::disk::{self, found};

const MAX_POINTER_BYTES: u64 = 16 << 10;
/// Settings that hold a command line which git runs unasked.
const COMMANDS: &str = "core.fsmonitor core.pager core.editor core.sshcommand core.askpass pager.* \
    sequence.editor filter.*.* diff.external diff.*.command diff.*.textconv merge.*.driver \
    credential.helper credential.*.helper gpg.program gpg.*.program hook.*.command";
/// For a folder of hooks that holds the worktree, and so cannot be protected whole.
const HOOKS: &str = "applypatch-msg commit-msg post-applypatch post-checkout post-commit post-index-change \
    post-merge post-receive post-rewrite post-update pre-applypatch pre-auto-gc pre-commit pre-merge-commit \
    pre-push pre-rebase pre-receive prepare-commit-msg proc-receive push-to-checkout reference-transaction \
    sendemail-validate update";

/// The paths are absolute and free of links.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Repository {
    /// The checked-out files. For a bare repository, this is `folder`.
    pub worktree: PathBuf,
    /// Holds `HEAD` and the index.
    pub folder: PathBuf,
    /// Holds the objects, hooks and configuration. It differs from `folder` in a linked worktree.
    pub common: PathBuf,
}

impl Repository {
    /// The repository that `worktree/.git` is or points to.
    pub fn at(worktree: &Path) -> io::Result<Option<Self>> {
        let dot_git = worktree.join(".git");
        let folder = match found(dot_git.metadata())? {
            Some(metadata) if metadata.is_dir() => Some(disk::destination(&dot_git)),
            Some(_) => pointer(&dot_git, "gitdir:")?.map(|path| disk::destination(&path)),
            None => None,
        };
        folder.map(|folder| Self::new(worktree, folder)).transpose()
    }

    pub fn new(worktree: &Path, folder: PathBuf) -> io::Result<Self> {
        let common = pointer(&folder.join("commondir"), "")?;
        Ok(Self {
            worktree: worktree.to_owned(),
            common: common.map_or_else(|| folder.clone(), |path| disk::destination(&path)),
            folder,
        })
    }

    /// Each repository whose worktree holds `path`, the innermost first.
    pub fn around(path: &Path) -> io::Result<Vec<Self>> {
        let candidates = path.ancestors().skip(1).map(Self::at);
        candidates.filter_map(Result::transpose).collect()
    }

    /// The repository's own settings, after those of `user`.
    pub fn config(&self, user: &Config) -> io::Result<Config> {
        let mut config = user.clone();
        config.load(&self.common.join("config"), ALWAYS)?;
        config.load(&self.folder.join("config.worktree"), ALWAYS)?;
        Ok(config)
    }

    /// Every path through which a writer could make git run a program, whether or not it exists.
    pub fn controls(&self, config: &Config) -> io::Result<Vec<PathBuf>> {
        let mut controls = config.files.clone();
        controls.retain(|file| !self.worktree.starts_with(file));
        controls.extend(["commondir", "gitdir"].map(|name| self.folder.join(name)));
        for folder in self.hook_folders(config) {
            if self.worktree.starts_with(disk::destination(&folder)) {
                controls.extend(HOOKS.split_whitespace().map(|name| folder.join(name)));
                continue;
            }
            let hooks = found(folder.read_dir())?.into_iter().flatten().flatten();
            let links = hooks.filter(|hook| hook.file_type().is_ok_and(|kind| kind.is_symlink()));
            controls.extend(links.map(|link| link.path()));
            controls.push(folder);
        }
        for command in config.settings.iter().filter(|it| it.is_among(COMMANDS)) {
            let words = command.value.split(|byte| b" \t\"'!;".contains(byte));
            for word in words {
                let path = config.locate(as_path(word), &self.worktree);
                if path.is_file() || (word.starts_with(b"./") && !path.is_dir()) {
                    controls.push(path);
                }
            }
        }
        Ok(controls)
    }

    fn hook_folders(&self, config: &Config) -> Vec<PathBuf> {
        let mut folders = vec![self.common.join("hooks")];
        for setting in config.settings.iter().filter(|it| it.is("core.hookspath")) {
            let folder = config.locate(setting.path(), &self.worktree);
            // Husky keeps only launchers in `_`, which run the scripts in the folder above.
            if folder.ends_with("_") {
                folders.extend(folder.parent().map(Path::to_owned));
            }
            folders.push(folder);
        }
        folders
    }
}

/// Whether git takes a folder for a repository's, given which names it `holds`.
pub fn is_git_folder(holds: impl Fn(&str) -> bool) -> bool {
    holds("HEAD") && (holds("commondir") || (holds("objects") && holds("refs")))
}

/// The path that follows `prefix` in `file`, which is relative to that file's folder.
pub fn pointer(file: &Path, prefix: &str) -> io::Result<Option<PathBuf>> {
    let text = disk::read(file, MAX_POINTER_BYTES)?;
    let target = text.as_ref().and_then(|text| {
        let mut target = text.strip_prefix(prefix.as_bytes())?;
        if !prefix.is_empty() {
            target = target.strip_prefix(b" ")?;
        }
        // Only line ends are dropped: any other blank is a part of the name to git.
        while let [rest @ .., b'\n' | b'\r'] = target {
            target = rest;
        }
        Some(file.parent()?.join(as_path(target)))
    });
    Ok(target)
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
