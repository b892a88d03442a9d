//! What a restore did, or would do.

use std::fmt;
use std::path::PathBuf;

use super::CheckpointId;

/// What a restore did, or would do. Each list is sorted by its paths, which are from the workspace's root.
///
/// It displays as a line for each path, with control characters escaped.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Restoration {
    /// What is put back.
    pub changes: Vec<FileChange>,
    /// What somebody else has changed since the checkpoint. Their work stays.
    pub kept: Vec<PathBuf>,
    /// What cannot be put back.
    pub left_out: Vec<LeftOut>,
    /// The files as they were just before. Restoring this takes the restore back. A preview has none.
    pub undo: Option<CheckpointId>,
}

/// A file, link or folder that a restore puts back.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileChange {
    /// Where it is.
    pub path: PathBuf,
    /// What the restore does there.
    pub action: Action,
    /// The change that is taken back may have been somebody else's, as when it was made while a job ran.
    pub is_uncertain: bool,
}

impl FileChange {
    /// A change that takes back the agent's work, for an implementation to return.
    pub fn new(path: impl Into<PathBuf>, action: Action) -> Self {
        Self {
            path: path.into(),
            action,
            is_uncertain: false,
        }
    }
}

/// What a restore does at one path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Brings back what was removed.
    Create,
    /// Brings back the content, mode or kind.
    Modify,
    /// Removes what was added.
    Remove,
}

/// A path that a restore leaves as it is, though it may differ from the checkpoint.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeftOut {
    /// Where it is. A folder stands for all that it holds.
    pub path: PathBuf,
    /// Why.
    pub reason: Reason,
}

impl LeftOut {
    /// A row, for an implementation to return.
    pub fn new(path: impl Into<PathBuf>, reason: Reason) -> Self {
        Self {
            path: path.into(),
            reason,
        }
    }
}

/// Why a path is [left out](LeftOut).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// It is an ignored folder. Nobody looked inside, so it may be unchanged.
    Ignored,
    /// It is, or was, over the size limit.
    TooLarge,
    /// It is denied to the agent, or holds a secret.
    Secret,
    /// It is a repository's own data.
    Repository,
    /// It could not be read, or is neither a file, a link nor a folder.
    Unreadable,
    /// It is a folder that holds something which stays.
    NotEmpty,
    /// Putting it back failed, for this cause.
    Failed(String),
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ignored => "an ignored folder",
            Self::TooLarge => "over the size limit",
            Self::Secret => "it may hold a secret",
            Self::Repository => "a repository's data",
            Self::Unreadable => "it cannot be read as a file",
            Self::NotEmpty => "the folder holds something that stays",
            Self::Failed(cause) => cause,
        })
    }
}

impl fmt::Display for Restoration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.changes.is_empty() {
            write!(f, "no file to restore")?;
        }
        for (index, change) in self.changes.iter().enumerate() {
            let separator = if index == 0 { "" } else { "\n" };
            let verb = match change.action {
                Action::Create => "recreate",
                Action::Modify => "restore",
                Action::Remove => "remove",
            };
            write!(f, "{separator}{verb} {:?}", change.path)?;
            if change.is_uncertain {
                write!(f, " (the change may not have been the agent's)")?;
            }
        }
        for path in &self.kept {
            write!(f, "\nkeep {path:?}: somebody else changed it")?;
        }
        for LeftOut { path, reason } in &self.left_out {
            write!(f, "\ncannot restore {path:?}: {reason}")?;
        }
        Ok(())
    }
}
