//! Checkpoints: what the tools changed since a moment, and the way back.

use std::collections::BTreeSet;
use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use agent_jail::fs::JailError;

use super::FileTools;
use super::change::{content_of, restore};
use super::fingerprint::fingerprint;
use super::history::{Touched, TouchedFile};
use super::lock::Locks;
use super::names::shown;
use super::patch::{self, Side};
use super::sync::blocking;
use super::workspace::Workspace;
use crate::lock::lock;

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

    /// A patch for `git apply`, from then to now, of each file that the tools have changed. It is not redacted.
    pub async fn diff(&self, since: &Checkpoint) -> Result<String, UndoError> {
        let workspace = self.0.clone();
        let checkpoint = since.clone();
        blocking(move || {
            let _guard = workspace.read_lock();
            let patch_of = |(path, file): (PathBuf, TouchedFile)| {
                patch_of(&workspace, &path, &file).unwrap_or_else(|error| {
                    let path = shown(&path);
                    let code = error.code();
                    format!("File {path} cannot be compared: {code}\n")
                })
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
        let workspace = self.0.clone();
        let checkpoint = to.clone();
        blocking(move || checkpoint.roll_back(&workspace, Conflicts::Refuse)).await
    }

    /// Like [`rollback`](Self::rollback), but also discards what others did to those files afterwards.
    pub async fn force_rollback(&self, to: &Checkpoint) -> Result<Vec<PathBuf>, UndoError> {
        let workspace = self.0.clone();
        let checkpoint = to.clone();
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
        let _guard = workspace.write_lock();
        let touched = self.touched(workspace)?;
        if conflicts == Conflicts::Refuse {
            refuse_conflicts(workspace, &touched)?;
        }
        // What was made goes first, as it may stand where something else has to return.
        let (made, changed): (Vec<_>, Vec<_>) = touched
            .iter()
            .partition(|(_, file)| file.original.content.is_none());
        let mut restored = Vec::new();
        let mut failure = None;
        for files in [made, changed] {
            let mut new_dirs = BTreeSet::new();
            for (path, file) in files {
                match put_back(workspace, path, file) {
                    Ok(changed) => restored.extend(changed.then(|| path.clone())),
                    Err(error) => _ = failure.get_or_insert(error),
                }
                new_dirs.extend(path.ancestors().skip(1).take(file.original.new_dirs));
            }
            for dir in new_dirs.into_iter().rev() {
                // A folder that someone else has put a file in stays.
                _ = workspace.jail.remove_dir(dir);
            }
        }
        restored.sort();
        failure.map_or(Ok(()), Err)?;
        lock(&self.0).clear();
        Ok(restored)
    }
}

/// Returns whether the file had to change.
fn put_back(workspace: &Workspace, path: &Path, file: &TouchedFile) -> Result<bool, JailError> {
    let _locks = Locks::take(&workspace.jail, vec![path.into()], || true)
        .map_err(|path| JailError::io(path, ErrorKind::ResourceBusy))?;
    let then = file.original.content.as_deref();
    let now = current(workspace, path, file)?;
    let removed = then.zip(file.attributes.as_ref());
    if now.as_deref() == then && removed.is_none() {
        return Ok(false);
    }
    let slot = workspace.jail.slot(path)?;
    let discarded = slot.attributes().ok().filter(|_| then.is_none());
    let new_dirs = match removed {
        Some((content, attributes)) => slot.stage_with(content, attributes)?.commit()?.new_dirs,
        None => restore(&slot, then)?,
    };
    let mut history = lock(&workspace.history);
    match discarded {
        Some(attributes) => history.record_removal(path, now.as_deref(), &attributes),
        None => history.record(path, now.as_deref(), then.map(fingerprint), new_dirs),
    }
    Ok(true)
}

fn refuse_conflicts(workspace: &Workspace, touched: &Touched) -> Result<(), UndoError> {
    let loses_nothing = |path: &Path, file: &TouchedFile| {
        current(workspace, path, file).is_ok_and(|now| {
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

fn current(
    workspace: &Workspace,
    path: &Path,
    file: &TouchedFile,
) -> Result<Option<Vec<u8>>, JailError> {
    // Saving as UTF-16 can double what a tool was allowed to write.
    let limit = workspace
        .limits
        .file_bytes
        .max(workspace.limits.edit_bytes)
        .saturating_add(1)
        .saturating_mul(2);
    let slot = match workspace.jail.slot(path) {
        // A file that the tools removed may have given its name to a folder.
        Err(JailError::NotRegularFile { .. }) if file.latest.is_none() => return Ok(None),
        slot => slot?,
    };
    match content_of(&slot, limit)? {
        Some(content) if content.len() > limit => Err(JailError::io(path, ErrorKind::FileTooLarge)),
        content => Ok(content),
    }
}

fn patch_of(workspace: &Workspace, path: &Path, file: &TouchedFile) -> Result<String, JailError> {
    let now = current(workspace, path, file)?;
    let attributes = workspace.jail.slot(path).and_then(|slot| slot.attributes());
    let is_executable = attributes.is_ok_and(|it| it.is_executable());
    let was_executable = file.attributes.as_ref().map(|it| it.is_executable());
    let old = file.original.content.as_deref().map(|content| Side {
        content,
        is_executable: was_executable.unwrap_or(is_executable),
    });
    let new = now.as_deref().map(|content| Side {
        content,
        is_executable,
    });
    Ok(patch::of_file(path, old, new))
}
