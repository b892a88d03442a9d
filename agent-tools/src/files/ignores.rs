//! Which paths a walk passes over: what git ignores and does not track, and what `.ignore` files name.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_jail::fs::{Entry, Jail, Worktree};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::encoding::lossy_text;

/// A later file overrides an earlier one.
const FILE_NAMES: [&str; 2] = [".gitignore", ".ignore"];
const FILE_BYTES: usize = 1 << 20;

/// One ignore file.
struct Rules {
    patterns: Gitignore,
    base: Base,
}

/// The folder that patterns start from.
enum Base {
    /// It takes up this many bytes of the paths below it.
    Inside(usize),
    /// It is above the root, and this is the way down.
    Above(PathBuf),
}

/// The rules in force in one folder.
#[derive(Clone, Default)]
pub(crate) struct Ignores {
    rules: Vec<Arc<Rules>>,
    worktree: Option<Arc<Worktree>>,
    /// The folder is ignored, and was entered only for the files that git tracks.
    only_tracked: bool,
}

pub(crate) enum Verdict {
    Wanted,
    Ignored,
    /// Ignored, but it or something in it is tracked.
    Tracked,
}

impl Ignores {
    /// The rules from above `start`, unless they would hide the very folder that was asked for.
    ///
    /// Here and below, `unusable` counts the ignore files that could not be used.
    pub fn above(jail: &Jail, start: &Entry, unusable: &mut usize) -> Self {
        let mut ignores = Self::of_worktree(jail, start, unusable);
        let top = ignores.top_inside(jail).unwrap_or_default();
        let folders = start.path().ancestors().skip(1);
        let folders = Vec::from_iter(folders.take_while(|folder| folder.starts_with(&top)));
        for folder in folders.into_iter().rev() {
            ignores.enter_by_name(jail, folder, unusable);
        }
        let any_child = start.path().join("\u{1}");
        let mut way = any_child.ancestors().take_while(|path| *path != top);
        let is_top = ignores.top_inside(jail).as_deref() == Some(start.path());
        if !is_top && way.any(|path| ignores.is_ignored_by_rules(path, true)) {
            ignores.rules.clear();
        }
        ignores
    }

    /// Starts afresh if `folder` is the top of another repository.
    pub fn enter_repository(&mut self, jail: &Jail, folder: &Entry, unusable: &mut usize) {
        let nested = Self::of_worktree(jail, folder, unusable);
        if nested.top_inside(jail).as_deref() == Some(folder.path()) {
            *self = nested;
        }
    }

    /// Adds the ignore files among a folder's `entries`.
    pub fn enter(&mut self, folder: &Path, entries: &[Entry], unusable: &mut usize) {
        let is_ignore_file = |entry: &&Entry| FILE_NAMES.iter().any(|name| entry.name() == *name);
        self.add_files(folder, entries.iter().filter(is_ignore_file), unusable);
    }

    /// Like [`enter`](Self::enter), for a folder that has not been listed.
    pub fn enter_by_name(&mut self, jail: &Jail, folder: &Path, unusable: &mut usize) {
        let files = FILE_NAMES.map(|name| jail.entry(folder.join(name)).ok());
        self.add_files(folder, files.iter().flatten(), unusable);
    }

    pub fn only_tracked(self) -> Self {
        Self {
            only_tracked: true,
            ..self
        }
    }

    pub fn judge(&self, path: &Path, is_dir: bool) -> Verdict {
        if !self.only_tracked && !self.is_ignored_by_rules(path, is_dir) {
            Verdict::Wanted
        } else if self.worktree.as_ref().is_some_and(|it| it.tracks(path)) {
            Verdict::Tracked
        } else {
            Verdict::Ignored
        }
    }

    fn of_worktree(jail: &Jail, folder: &Entry, unusable: &mut usize) -> Self {
        let mut ignores = Self::default();
        let Ok(Some(worktree)) = jail.worktree(folder) else {
            return ignores;
        };
        let files = worktree.outer_ignore_files();
        *unusable += usize::from(files.is_err());
        for (folder, content) in files.unwrap_or_default() {
            let base = match folder.strip_prefix(jail.root()) {
                Ok(inside) => Base::inside(inside),
                Err(_) => Base::Above(jail.root().iter().skip(folder.iter().count()).collect()),
            };
            ignores.add(base, Some(content), unusable);
        }
        ignores.worktree = Some(Arc::new(worktree));
        ignores
    }

    /// The top of the worktree, from the root, unless it is above that.
    fn top_inside(&self, jail: &Jail) -> Option<PathBuf> {
        let top = self.worktree.as_ref()?.top();
        top.strip_prefix(jail.root()).ok().map(Into::into)
    }

    fn add_files<'a>(
        &mut self,
        folder: &Path,
        files: impl Iterator<Item = &'a Entry>,
        unusable: &mut usize,
    ) {
        for file in files {
            self.add(Base::inside(folder), content_of(file), unusable);
        }
    }

    /// Like git, it passes over a bad line.
    fn add(&mut self, base: Base, content: Option<Vec<u8>>, unusable: &mut usize) {
        let patterns = content.and_then(|content| {
            let mut builder = GitignoreBuilder::new(".");
            for line in lossy_text(&content).lines() {
                _ = builder.add_line(None, line);
            }
            builder.build().ok()
        });
        match patterns {
            Some(patterns) => self.rules.push(Arc::new(Rules { patterns, base })),
            None => *unusable += 1,
        }
    }

    fn is_ignored_by_rules(&self, path: &Path, is_dir: bool) -> bool {
        let mut verdicts = self.rules.iter().rev().filter_map(|rules| {
            let matched = |path: &Path| rules.patterns.matched(path, is_dir).map(drop);
            Some(match &rules.base {
                Base::Inside(bytes) => {
                    let rest = path.as_os_str().as_bytes().get(*bytes..)?;
                    matched(OsStr::from_bytes(rest).as_ref())
                }
                Base::Above(way) => matched(&way.join(path)),
            })
        });
        verdicts
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    }
}

impl Base {
    fn inside(folder: &Path) -> Self {
        Self::Inside(folder.join("").as_os_str().len())
    }
}

fn content_of(file: &Entry) -> Option<Vec<u8>> {
    let mut content = Vec::new();
    let mut file = file.open_file().ok()?.take(FILE_BYTES as u64 + 1);
    (file.read_to_end(&mut content).ok()? <= FILE_BYTES).then_some(content)
}
