//! Checkpoints: what the tools changed since a moment, and the way back.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use agent_core::tool::ToolError;
use agent_jail::fs::JailError;

use super::call::blocking;
use super::change::{Change, content_of, restore};
use super::names::shown;
use super::workspace::{Fingerprint, Workspace, fingerprint, lock};
use super::{FileTools, diff};

/// A moment to compare with or return to, from [`FileTools::checkpoint`].
///
/// It holds in memory the old content of each file that the tools have changed since, until it and its
/// clones are dropped. Changes made by commands are not tracked.
#[derive(Clone)]
pub struct Checkpoint(Arc<Mutex<Touched>>);

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checkpoint").field("files", &lock(&self.0).len()).finish()
    }
}

/// Why a checkpoint could not be compared or restored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UndoError {
    /// Something else has changed these files since the tools did. Nothing was rolled back.
    #[error("{0:?} changed after the file tools last wrote there; `force_rollback` discards that too")]
    Conflict(Vec<PathBuf>),
    /// The checkpoint belongs to another [`FileTools`].
    #[error("the checkpoint was taken on other file tools; use those")]
    ForeignCheckpoint,
    /// A file could not be read or restored. A rollback that is tried again goes on from there.
    #[error(transparent)]
    Jail(#[from] JailError),
}

impl FileTools {
    /// Starts keeping what the tools overwrite, within [`FileLimits::undo_bytes`](super::FileLimits::undo_bytes).
    pub fn checkpoint(&self) -> Checkpoint {
        let touched = Arc::default();
        let mut history = lock(&self.0.history);
        history.checkpoints.retain(|checkpoint| checkpoint.strong_count() > 0);
        history.checkpoints.push(Arc::downgrade(&touched));
        Checkpoint(touched)
    }

    /// A unified diff, from then to now, of each file that the tools have changed. It is not redacted.
    pub async fn diff(&self, since: &Checkpoint) -> Result<String, UndoError> {
        let (workspace, checkpoint) = (self.0.clone(), since.clone());
        blocking(move || {
            let _turn = workspace.reading();
            let patches = checkpoint.touched(&workspace)?.into_iter().map(|(path, file)| {
                Ok(patch(&path, file.original.content.as_deref(), current(&workspace, &path)?.as_deref()))
            });
            patches.collect()
        })
        .await
    }

    /// Restores each file that the tools have changed, and removes the files and folders that they made.
    ///
    /// Returns the paths restored or removed. The checkpoint stays usable.
    pub async fn rollback(&self, to: &Checkpoint) -> Result<Vec<PathBuf>, UndoError> {
        let (workspace, checkpoint) = (self.0.clone(), to.clone());
        blocking(move || checkpoint.roll_back(&workspace, Conflicts::Refuse)).await
    }

    /// Like [`rollback`](Self::rollback), but also discards what others did to those files afterwards.
    pub async fn force_rollback(&self, to: &Checkpoint) -> Result<Vec<PathBuf>, UndoError> {
        let (workspace, checkpoint) = (self.0.clone(), to.clone());
        blocking(move || checkpoint.roll_back(&workspace, Conflicts::Overwrite)).await
    }
}

#[derive(PartialEq)]
enum Conflicts {
    Refuse,
    Overwrite,
}

type Touched = BTreeMap<PathBuf, TouchedFile>;

#[derive(Clone)]
struct TouchedFile {
    original: Arc<Original>,
    /// What the tools last left there. `None` if a rollback removed the file.
    latest: Option<Fingerprint>,
}

/// A file as it was before a change, shared by all the checkpoints that need it.
pub(super) struct Original {
    pub content: Option<Vec<u8>>,
    /// How many of its innermost folders the change created.
    pub new_dirs: usize,
}

impl Checkpoint {
    fn touched(&self, workspace: &Workspace) -> Result<Touched, UndoError> {
        let ours = lock(&workspace.history).live().any(|touched| Arc::ptr_eq(&touched, &self.0));
        if ours { Ok(lock(&self.0).clone()) } else { Err(UndoError::ForeignCheckpoint) }
    }

    /// Goes file by file, so that a thousand files need neither a thousand descriptors nor twice the memory.
    fn roll_back(&self, workspace: &Workspace, conflicts: Conflicts) -> Result<Vec<PathBuf>, UndoError> {
        let _turn = workspace.changing();
        let touched = self.touched(workspace)?;
        if conflicts == Conflicts::Refuse {
            refuse_conflicts(workspace, &touched)?;
        }
        let (mut restored, mut new_dirs) = (Vec::new(), BTreeSet::new());
        for (path, TouchedFile { original, .. }) in &touched {
            let (now, then) = (current(workspace, path)?, original.content.as_deref());
            if now.as_deref() != then {
                restore(&workspace.jail.slot(path)?, then)?;
                let undone = || Original { content: now, new_dirs: 0 };
                lock(&workspace.history).record(path, undone, then.map(fingerprint));
                restored.push(path.clone());
            }
            new_dirs.extend(path.ancestors().skip(1).take(original.new_dirs));
        }
        for dir in new_dirs.into_iter().rev() {
            // A folder that someone else has put a file in stays.
            _ = workspace.jail.remove_dir(dir);
        }
        lock(&self.0).clear();
        Ok(restored)
    }
}

fn refuse_conflicts(workspace: &Workspace, touched: &Touched) -> Result<(), UndoError> {
    let mut conflicts = Vec::new();
    for (path, file) in touched {
        let now = current(workspace, path)?;
        if now != file.original.content && now.as_deref().map(fingerprint) != file.latest {
            conflicts.push(path.clone());
        }
    }
    if conflicts.is_empty() { Ok(()) } else { Err(UndoError::Conflict(conflicts)) }
}

fn current(workspace: &Workspace, path: &Path) -> Result<Option<Vec<u8>>, JailError> {
    // Saving as UTF-16 can double what a tool was allowed to write.
    let limit =
        workspace.limits.file_bytes.max(workspace.limits.edit_bytes).saturating_add(1).saturating_mul(2);
    match content_of(&workspace.jail.slot(path)?, limit)? {
        Some(content) if content.len() > limit => Err(JailError::io(path, std::io::ErrorKind::FileTooLarge)),
        content => Ok(content),
    }
}

fn patch(path: &Path, old: Option<&[u8]>, new: Option<&[u8]>) -> String {
    if old == new {
        return String::new();
    }
    let label = |side: &str, content: Option<_>| match content {
        Some(_) => shown(&Path::new(side).join(path)),
        None => "/dev/null".into(),
    };
    let (from, to) = (label("a", old), label("b", new));
    let [old, new] =
        [old, new].map(|it| str::from_utf8(it.unwrap_or_default()).ok().filter(|it| !it.contains('\0')));
    // `patch` takes a space for the end of a name unless a tab marks the real one.
    let end = |label: &str| if label.contains(' ') { "\t" } else { "" };
    match old.zip(new) {
        Some((old, new)) => {
            format!("--- {from}{}\n+++ {to}{}\n{}", end(&from), end(&to), diff::hunks(old, new, 3))
        }
        None => format!("Binary files {from} and {to} differ\n"),
    }
}

/// The checkpoints of a workspace. It keeps none alive, so without one nothing is stored.
#[derive(Default)]
pub(super) struct History {
    checkpoints: Vec<Weak<Mutex<Touched>>>,
    originals: Vec<Weak<Original>>,
}

impl History {
    fn live(&self) -> impl Iterator<Item = Arc<Mutex<Touched>>> {
        self.checkpoints.iter().filter_map(Weak::upgrade)
    }

    /// Refuses changes that a checkpoint could not undo.
    pub fn check_room(&mut self, changes: &[Change], limit: usize) -> Result<(), ToolError> {
        let size = |content: &Option<Vec<u8>>| content.as_ref().map_or(0, Vec::len);
        self.originals.retain(|original| original.strong_count() > 0);
        let held: usize = self.originals.iter().filter_map(Weak::upgrade).map(|it| size(&it.content)).sum();
        let is_first = |change: &&Change| self.live().any(|it| !lock(&it).contains_key(change.slot.path()));
        let needed: usize = changes.iter().filter(is_first).map(|change| size(&change.before)).sum();
        if needed > 0 && held + needed > limit {
            let text = format!(
                "Nothing was changed: keeping the old content for undo would go over {limit} bytes. The host \
                 must drop a checkpoint or raise `undo_bytes`."
            );
            return Err(ToolError::new("undo_full", text));
        }
        Ok(())
    }

    pub fn record(&mut self, path: &Path, original: impl FnOnce() -> Original, latest: Option<Fingerprint>) {
        let checkpoints: Vec<_> = self.live().collect();
        if checkpoints.is_empty() {
            return;
        }
        let original = Arc::new(original());
        self.originals.push(Arc::downgrade(&original));
        for touched in checkpoints {
            let first_time = TouchedFile { original: original.clone(), latest };
            lock(&touched).entry(path.into()).or_insert(first_time).latest = latest;
        }
    }
}
