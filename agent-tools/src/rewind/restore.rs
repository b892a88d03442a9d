//! Carries out a plan. Every write goes through the jail, by a path with no link in it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use agent_core::checkpoint::{CheckpointError, Reason};
use agent_jail::fs::{ExactPath, FileKind, Jail, JailError};

use super::catalog::Catalog;
use super::inspect::Inspector;
use super::node::{Node, are_alike};
use super::plan::{Move, Plan};

/// What an owner needs to change what a folder holds.
const OPEN_FOLDER: u32 = 0o700;
const READABLE_FILE: u32 = 0o400;

/// Why a move was not made.
enum Miss {
    /// The path is no longer what was saved.
    Changed,
    LeftOut(Reason),
}

impl From<JailError> for Miss {
    fn from(error: JailError) -> Self {
        Self::LeftOut(match &error {
            JailError::Io { cause, .. } if cause.kind() == ErrorKind::DirectoryNotEmpty => {
                Reason::NotEmpty
            }
            _ => Reason::Failed(error.to_string()),
        })
    }
}

struct Restore<'a> {
    inspector: &'a Inspector,
    /// As they were saved.
    files: &'a BTreeMap<PathBuf, Node>,
    moves: &'a BTreeMap<PathBuf, Move>,
    /// The modes that folders get at the end, since some must be written to until then.
    modes: BTreeMap<&'a Path, u32>,
    /// Files that are already right and had hard links, by their old inode. Those links are made again from them.
    originals: HashMap<u64, (&'a Path, &'a Node)>,
    misses: BTreeMap<PathBuf, Miss>,
}

/// Leaves in `plan` only the moves that were made. A failure of the store stops it, and one of a path does not.
pub(super) async fn restore(
    plan: &mut Plan,
    files: &BTreeMap<PathBuf, Node>,
    inspector: &Inspector,
    catalog: &mut Catalog,
) -> Result<(), CheckpointError> {
    let mut originals = HashMap::new();
    for (path, node) in files {
        if let Some(inode) = node.shared_inode()
            && !plan.moves.contains_key(path)
        {
            originals.insert(inode, (path.as_path(), node));
        }
    }
    let mut restore = Restore {
        inspector,
        files,
        moves: &plan.moves,
        modes: BTreeMap::new(),
        originals,
        misses: BTreeMap::new(),
    };
    restore.open_folders();
    restore.clear_the_way();
    restore.make_folders();
    let written = restore.write_files(catalog).await;
    catalog.drop_cache();
    restore.close_folders();
    for (path, miss) in restore.misses {
        plan.moves.remove(&path);
        match miss {
            Miss::Changed => _ = plan.kept.insert(path),
            Miss::LeftOut(reason) => _ = plan.left_out.insert(path, reason),
        }
    }
    written
}

/// Lets the owner read what is at `path`, and says whether that took a change.
pub(super) fn unlock(jail: &Jail, path: &Path) -> bool {
    let unlock = |exact: ExactPath| {
        let (kind, mode) = exact.kind_and_permissions()?;
        let needed = if kind == FileKind::Directory {
            OPEN_FOLDER
        } else {
            READABLE_FILE
        };
        match mode & needed == needed {
            true => Ok(false),
            false => exact.set_permissions(mode | needed).map(|()| true),
        }
    };
    jail.exact(path).and_then(unlock).unwrap_or(false)
}

impl<'a> Restore<'a> {
    fn open_folders(&mut self) {
        let parents = BTreeSet::from_iter(self.moves.keys().filter_map(|path| path.parent()));
        for folder in parents {
            if let Some(Node::Folder { mode, .. }) = self.files.get(folder)
                && unlock(&self.inspector.jail, folder)
            {
                self.modes.insert(folder, *mode);
            }
        }
    }

    /// Removes what is to go, and what a rename cannot replace.
    fn clear_the_way(&mut self) {
        for (path, undoing) in self
            .moves
            .iter()
            .rev()
            .filter(|(_, it)| begins_with_removal(it))
        {
            let removed = self.unchanged(path, undoing.now.as_ref());
            let removed = removed.and_then(|exact| Ok(exact.remove()?));
            if self.note(path, removed) {
                self.modes.remove(path.as_path());
            }
        }
    }

    fn make_folders(&mut self) {
        for (path, undoing) in self.moves {
            let Some(Node::Folder { mode, .. }) = undoing.then else {
                continue;
            };
            let create = |exact: ExactPath| Ok(exact.create_dir()?);
            if undoing.is_folder() || self.note(path, self.unchanged(path, None).and_then(create)) {
                self.modes.insert(path, mode);
            }
        }
    }

    async fn write_files(&mut self, catalog: &mut Catalog) -> Result<(), CheckpointError> {
        let moves = self.moves.iter().filter(|(_, it)| !it.was_folder());
        let mut files =
            Vec::from_iter(moves.filter_map(|(path, it)| Some((path, it, it.then.as_ref()?))));
        files.sort_by_key(|(.., then)| then.content().and_then(|id| catalog.pack_of(id)));
        for (path, undoing, then) in files {
            let content = match then.content() {
                Some(id) => catalog.read(id).await?,
                None => None,
            };
            let now = undoing
                .now
                .as_ref()
                .filter(|_| !begins_with_removal(undoing));
            let written = self
                .unchanged(path, now)
                .and_then(|exact| self.write(&exact, then, content));
            if self.note(path, written)
                && let Some(inode) = then.shared_inode()
            {
                self.originals.insert(inode, (path, then));
            }
        }
        Ok(())
    }

    fn write(&self, exact: &ExactPath, node: &Node, content: Option<Vec<u8>>) -> Result<(), Miss> {
        match (node, content) {
            (Node::Link { target }, _) => Ok(exact.symlink(target.as_ref())?),
            _ if self
                .original_of(node)
                .is_some_and(|it| exact.hard_link(&it).is_ok()) =>
            {
                Ok(())
            }
            (Node::File { mode, .. }, Some(content)) => Ok(exact.write(&content, *mode)?),
            _ => {
                let cause = "the store has lost its content; restore the store from a backup";
                Err(Miss::LeftOut(Reason::Failed(cause.into())))
            }
        }
    }

    /// Another name that the file had, if that is still the same.
    fn original_of(&self, node: &Node) -> Option<ExactPath> {
        let (path, _) = self
            .originals
            .get(&node.shared_inode()?)
            .filter(|(_, it)| *it == node)?;
        self.unchanged(path, Some(node)).ok()
    }

    fn close_folders(&mut self) {
        for (path, mode) in std::mem::take(&mut self.modes).into_iter().rev() {
            let closed = self
                .inspector
                .jail
                .exact(path)
                .and_then(|it| it.set_permissions(mode));
            self.note(path, closed.map_err(Miss::from));
        }
    }

    /// Checks a path just before it is changed, so that nothing is replaced which has not been saved.
    fn unchanged(&self, path: &Path, saved: Option<&Node>) -> Result<ExactPath, Miss> {
        let found = self.inspector.find(path);
        let read = found.and_then(|found| self.inspector.read(path, found, None));
        let (now, _) = read.map_err(|cause| Miss::LeftOut(Reason::Failed(cause.to_string())))?;
        let are_folders = [now.as_ref(), saved]
            .iter()
            .all(|it| it.is_some_and(Node::is_folder));
        match are_folders || are_alike(now.as_ref(), saved) {
            true => Ok(self.inspector.jail.exact(path)?),
            false => Err(Miss::Changed),
        }
    }

    /// Keeps the first miss of each path, and says whether there was none.
    fn note(&mut self, path: &Path, outcome: Result<(), Miss>) -> bool {
        let Err(miss) = outcome else {
            return true;
        };
        self.misses.entry(path.to_owned()).or_insert(miss);
        false
    }
}

fn begins_with_removal(undoing: &Move) -> bool {
    let changes_kind = undoing.is_folder() != undoing.was_folder();
    undoing.now.is_some() && (undoing.then.is_none() || changes_kind)
}
