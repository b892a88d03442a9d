//! What a check gets to see.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::text::{Keep, Limit, truncate};

/// The workspace of a mission, as a check may use it.
#[async_trait]
pub trait Site: Send + Sync {
    /// Up to `max_bytes` from the start of a regular file. A missing one gives [`io::ErrorKind::NotFound`].
    async fn read(&self, path: &Path, max_bytes: usize) -> io::Result<Vec<u8>>;

    /// The path of a file or folder with every link resolved, as a [`Change`] would spell it.
    async fn resolve(&self, path: &Path) -> io::Result<PathBuf>;

    /// Runs the program at an absolute path in the workspace, with no network and no credentials.
    async fn run(&self, program: &Path, args: &[OsString]) -> io::Result<Ran>;
}

/// A program that ran to its end. Its output is redacted, and cut in the middle if long.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ran {
    /// Its exit code, or `None` if a signal ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Ran {
    /// The result of a program.
    pub fn new(code: Option<i32>, stdout: impl Into<String>, stderr: impl Into<String>) -> Self {
        Self {
            code,
            stdout: stdout.into(),
            stderr: stderr.into(),
        }
    }

    /// How it ended and what it printed, unless it succeeded.
    pub fn failure(&self) -> Option<String> {
        let ending = match self.code {
            Some(0) => return None,
            Some(code) => format!("exited with status {code}"),
            None => "was ended by a signal".to_owned(),
        };
        let streams = [&self.stdout, &self.stderr]
            .map(|text| text.trim())
            .into_iter();
        let tails = streams
            .filter(|text| !text.is_empty())
            .map(|text| truncate(text, Limit::Bytes(2000), Keep::Tail));
        Some(tails.fold(ending, |all, tail| format!("{all}\n{}", tail.text)))
    }
}

/// What a provider left behind, as the runner saw it.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Work {
    /// The provider's last message.
    pub answer: String,
    /// Its tool calls and their results, in order.
    pub events: Vec<Event>,
    /// The files that differ from before the mission, in order of path.
    pub changes: Vec<Change>,
    /// The changes to text files, as a unified diff.
    pub diff: String,
}

/// One file that a mission changed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// Its path from the workspace.
    pub path: PathBuf,
    /// What happened to it.
    pub kind: ChangeKind,
}

impl Change {
    /// A change to `path`.
    pub fn new(path: impl Into<PathBuf>, kind: ChangeKind) -> Self {
        Self {
            path: path.into(),
            kind,
        }
    }
}

/// What happened to a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChangeKind {
    /// It is new.
    Added,
    /// Its content or mode is different.
    Modified,
    /// It is gone.
    Removed,
}
