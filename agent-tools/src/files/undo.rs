//! Checkpoints: what the tools changed since a moment, and the way back.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use agent_jail::fs::JailError;

use super::call::blocking;
use super::change::{content_of, restore};
use super::history::{Touched, TouchedFile};
use super::names::shown;
use super::workspace::{Workspace, fingerprint, lock};
use super::{FileTools, diff};

/// A moment to compare with or return to, from [`FileTools::checkpoint`].
///
/// It holds in memory the old content of each file that the tools have changed since, until it and its
/// clones are dropped. Changes made by commands are not tracked.
#[derive(Clone)]
pub struct Checkpoint(Arc<Mutex<Touched>>);

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checkpoint")
            .field("files", &lock(&self.0).len())
            .finish()
    }
}

/// Why a checkpoint could not be compared or restored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UndoError {
    /// Something else has changed these files since the tools first did. Nothing was rolled back.
    #[error(
        "{0:?} changed by other means after the file tools wrote there; `force_rollback` discards that too"
    )]
    Conflict(Vec<PathBuf>),
    /// The checkpoint belongs to another [`FileTools`].
    #[error("the checkpoint was taken on other file tools; use those")]
    ForeignCheckpoint,
    /// A file could not be restored. The others were, and the rollback can be tried again.
    #[error(transparent)]
    Jail(#[from] JailError),
}

impl FileTools {
    /// Starts keeping what the tools overwrite, within [`FileLimits::undo_bytes`](super::FileLimits::undo_bytes).
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(lock(&self.0.history).begin_checkpoint())
    }

    /// A unified diff, from then to now, of each file that the tools have changed. It is not redacted.
    pub async fn diff(&self, since: &Checkpoint) -> Result<String, UndoError> {
        let (workspace, checkpoint) = (self.0.clone(), since.clone());
        blocking(move || {
            let _turn = workspace.reading();
            let patch_of = |(path, file): (PathBuf, TouchedFile)| match current(&workspace, &path) {
                Ok(now) => patch(&path, file.original.content.as_deref(), now.as_deref()),
                Err(error) => format!(
                    "File {} cannot be compared: {}\n",
                    shown(&path),
                    error.code()
                ),
            };
            Ok(checkpoint
                .touched(&workspace)?
                .into_iter()
                .map(patch_of)
                .collect())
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

impl Checkpoint {
    fn touched(&self, workspace: &Workspace) -> Result<Touched, UndoError> {
        let ours = lock(&workspace.history)
            .live()
            .any(|touched| Arc::ptr_eq(&touched, &self.0));
        if ours {
            Ok(lock(&self.0).clone())
        } else {
            Err(UndoError::ForeignCheckpoint)
        }
    }

    /// Goes file by file, so that a thousand files need neither a thousand descriptors nor twice the memory.
    fn roll_back(
        &self,
        workspace: &Workspace,
        conflicts: Conflicts,
    ) -> Result<Vec<PathBuf>, UndoError> {
        let _turn = workspace.changing();
        let touched = self.touched(workspace)?;
        if conflicts == Conflicts::Refuse {
            refuse_conflicts(workspace, &touched)?;
        }
        let (mut restored, mut new_dirs, mut failure) = (Vec::new(), BTreeSet::new(), None);
        for (path, TouchedFile { original, .. }) in &touched {
            match put_back(workspace, path, original.content.as_deref()) {
                Ok(changed) => restored.extend(changed.then(|| path.clone())),
                Err(error) => _ = failure.get_or_insert(error),
            }
            new_dirs.extend(path.ancestors().skip(1).take(original.new_dirs));
        }
        for dir in new_dirs.into_iter().rev() {
            // A folder that someone else has put a file in stays.
            _ = workspace.jail.remove_dir(dir);
        }
        failure.map_or(Ok(()), Err)?;
        lock(&self.0).clear();
        Ok(restored)
    }
}

/// Returns whether the file had to change.
fn put_back(workspace: &Workspace, path: &Path, then: Option<&[u8]>) -> Result<bool, JailError> {
    let now = current(workspace, path)?;
    let differs = now.as_deref() != then;
    if differs {
        let new_dirs = restore(&workspace.jail.slot(path)?, then)?;
        lock(&workspace.history).record(path, now.as_deref(), then.map(fingerprint), new_dirs);
    }
    Ok(differs)
}

fn refuse_conflicts(workspace: &Workspace, touched: &Touched) -> Result<(), UndoError> {
    let loses_nothing = |path: &Path, file: &TouchedFile| {
        current(workspace, path).is_ok_and(|now| {
            now == file.original.content
                || !file.shared && now.as_deref().map(fingerprint) == file.latest
        })
    };
    let conflicts = touched
        .iter()
        .filter(|(path, file)| !loses_nothing(path, file));
    let conflicts: Vec<_> = conflicts.map(|(path, _)| path.clone()).collect();
    if conflicts.is_empty() {
        Ok(())
    } else {
        Err(UndoError::Conflict(conflicts))
    }
}

fn current(workspace: &Workspace, path: &Path) -> Result<Option<Vec<u8>>, JailError> {
    // Saving as UTF-16 can double what a tool was allowed to write.
    let limit = workspace
        .limits
        .file_bytes
        .max(workspace.limits.edit_bytes)
        .saturating_add(1)
        .saturating_mul(2);
    match content_of(&workspace.jail.slot(path)?, limit)? {
        Some(content) if content.len() > limit => {
            Err(JailError::io(path, std::io::ErrorKind::FileTooLarge))
        }
        content => Ok(content),
    }
}

fn patch(path: &Path, old: Option<&[u8]>, new: Option<&[u8]>) -> String {
    if old == new {
        return String::new();
    }
    let texts = [old, new].map(|content| content.map(text_of));
    if texts.contains(&Some(None)) {
        let (from, to) = (
            diff::label("a", path, old.is_some()),
            diff::label("b", path, new.is_some()),
        );
        return format!("Binary files {from} and {to} differ\n");
    }
    let [old, new] = texts.map(Option::flatten);
    diff::of_file(path, old, new, Instant::now() + diff::PATIENCE)
}

fn text_of(content: &[u8]) -> Option<&str> {
    str::from_utf8(content)
        .ok()
        .filter(|text| !text.contains('\0'))
}
