//! What git knows of a folder that cannot be read through the jail.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::root::Root;
use crate::disk;
use crate::git::config::{ALWAYS, Config, user_folder_from_env};
use crate::git::index::Index;
use crate::git::repository::Repository;

const MAX_RULES_BYTES: u64 = 1 << 20;

/// The git worktree around a folder, from [`Jail::worktree`](super::Jail::worktree). Git itself is never run.
#[derive(Debug)]
pub struct Worktree {
    root: Arc<Root>,
    repository: Repository,
    index: OnceLock<Arc<Index>>,
}

impl Worktree {
    pub(super) fn around(root: &Arc<Root>, folder: &Path) -> io::Result<Option<Self>> {
        let folder = root.canonical.join(folder);
        let mut candidates = folder.ancestors().map(Repository::at);
        let repository = candidates.find_map(Result::transpose).transpose()?;
        Ok(repository.map(|repository| Self {
            root: root.clone(),
            repository,
            index: OnceLock::new(),
        }))
    }

    /// The absolute path of its top, which may be above the jail's root.
    pub fn top(&self) -> &Path {
        &self.repository.worktree
    }

    /// Whether git tracks `path`, which is from the jail's root, or anything beneath it.
    pub fn tracks(&self, path: &Path) -> bool {
        let read = || self.root.indexes.of(&self.repository).unwrap_or_default();
        let index = self.index.get_or_init(read);
        let path = self.root.canonical.join(path);
        path.strip_prefix(self.top())
            .is_ok_and(|path| index.get(path).is_some() || !index.beneath(path).is_empty())
    }

    /// The user's ignore file, `info/exclude`, and each `.gitignore` above the jail's root, the weakest first.
    ///
    /// Each comes after the absolute path of the folder that its patterns start from.
    ///
    /// # Ambient authority
    ///
    /// These files are outside the jail, so do not show their content to an agent.
    pub fn outer_ignore_files(&self) -> io::Result<Vec<(PathBuf, Vec<u8>)>> {
        let config = self.repository.config(&Config::from_env(ALWAYS)?)?;
        let users = match config.get("core.excludesfile") {
            Some(setting) => Some(config.locate(setting.path(), self.top())),
            None => user_folder_from_env().map(|folder| folder.join("ignore")),
        };
        let exclude = self.repository.common.join("info/exclude");
        let whole_tree = users.into_iter().chain([exclude]);
        let mut files = Vec::from_iter(whole_tree.map(|file| (self.top(), file)));
        let above = self.root.canonical.ancestors().skip(1);
        let above = Vec::from_iter(above.take_while(|folder| folder.starts_with(self.top())));
        files.extend(
            above
                .into_iter()
                .rev()
                .map(|it| (it, it.join(".gitignore"))),
        );

        let mut contents = Vec::new();
        for (folder, file) in files {
            let content = disk::read(&file, MAX_RULES_BYTES)?;
            contents.extend(content.map(|content| (folder.to_owned(), content)));
        }
        Ok(contents)
    }
}
