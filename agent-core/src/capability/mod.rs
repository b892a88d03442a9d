//! Kinds of work, described apart from whoever does them.
//!
//! A value of a [`Capability`] is one task. It says what [`Access`] the task needs, puts it in words, and
//! [checks](Capability::check) the [`Work`] that comes back. A check reaches files and programs only through a
//! [`Site`], which the mission runner of `agent-providers` implements over its jail and sandbox.
//!
//! ```
//! use agent_core::async_trait;
//! use agent_core::capability::{Access, Capability, Rejection, Site, Work};
//!
//! struct Headline;
//!
//! #[async_trait]
//! impl Capability for Headline {
//!     fn name(&self) -> &str {
//!         "headline"
//!     }
//!
//!     fn access(&self) -> Access {
//!         Access::read()
//!     }
//!
//!     fn prompt(&self) -> String {
//!         "Write a headline of at most 60 characters for story.md.".into()
//!     }
//!
//!     async fn check(&self, work: &Work, _: &dyn Site) -> Result<(), Rejection> {
//!         match work.answer.chars().count() {
//!             1..=60 => Ok(()),
//!             length => Err(Rejection::new(format!("the headline has {length} characters"))),
//!         }
//!     }
//! }
//! ```

mod code_change;
mod media;
mod report;
mod site;

use std::any::Any;
use std::path::{Component, Path, PathBuf};

use async_trait::async_trait;

pub use code_change::CodeChange;
pub use media::{MediaExport, MediaFormat, Probe};
pub use report::SourcedReport;
pub use site::{Change, ChangeKind, Ran, Site, Work};

/// One task of some kind of work. It names no provider.
#[async_trait]
pub trait Capability: Any + Send + Sync {
    /// The kind of work as manifests spell it, such as `code_change`.
    fn name(&self) -> &str;

    /// What the task needs. A provider gets no more, whatever its manifest allows.
    fn access(&self) -> Access;

    /// The task in words, for a provider that has a model.
    fn prompt(&self) -> String;

    /// Refuses a task that cannot succeed, before any provider is started.
    async fn prepare(&self, site: &dyn Site) -> Result<(), Rejection> {
        let _ = site;
        Ok(())
    }

    /// Decides whether the task was really done. It is called only if the provider says so.
    async fn check(&self, work: &Work, site: &dyn Site) -> Result<(), Rejection>;
}

impl dyn Capability {
    /// The task as its own type, for a provider that reads its fields and not its prompt.
    pub fn downcast<T: Capability>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }
}

/// What a task needs of its workspace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Access {
    writes: bool,
    untracked: Vec<PathBuf>,
    read_only: Vec<PathBuf>,
}

impl Access {
    /// The workspace is only read.
    pub fn read() -> Self {
        Self {
            writes: false,
            untracked: Vec::new(),
            read_only: Vec::new(),
        }
    }

    /// The workspace is changed, and the changes are part of the [`Work`].
    pub fn write() -> Self {
        Self {
            writes: true,
            ..Self::read()
        }
    }

    /// Leaves a path and all beneath it, such as a build folder, out of the changes.
    #[must_use]
    pub fn with_untracked(mut self, path: impl AsRef<Path>) -> Self {
        self.untracked.push(plain(path.as_ref()));
        self
    }

    /// Keeps the programs of the provider and of the check from changing a path, if it exists.
    ///
    /// Tools in the host's process can still change it, so look for it among the changes too.
    #[must_use]
    pub fn with_read_only_path(mut self, path: impl AsRef<Path>) -> Self {
        self.read_only.push(plain(path.as_ref()));
        self
    }

    /// The paths that programs may not change, relative to the workspace.
    pub fn read_only_paths(&self) -> impl Iterator<Item = &Path> {
        self.read_only.iter().map(PathBuf::as_path)
    }

    /// Whether the workspace is changed.
    pub fn writes(&self) -> bool {
        self.writes
    }

    /// Whether a change to `path`, relative to the workspace, counts.
    pub fn tracks(&self, path: &Path) -> bool {
        !self
            .untracked
            .iter()
            .any(|untracked| path.starts_with(untracked))
    }
}

/// Why a task cannot be done, or was not.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Rejection(String);

impl Rejection {
    /// A rejection for a reason that a person can act on.
    pub fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}

/// An I/O error fails the check.
impl From<std::io::Error> for Rejection {
    fn from(error: std::io::Error) -> Self {
        Self(error.to_string())
    }
}

/// `path` as a [`Change`] would spell it.
fn plain(path: &Path) -> PathBuf {
    path.components()
        .filter(|part| *part != Component::CurDir)
        .collect()
}

/// Refuses a path that is not plainly relative, since it would never equal the path of a [`Change`].
fn require_relative(path: &Path) -> Result<(), Rejection> {
    if path.file_name().is_some()
        && path
            .components()
            .all(|part| matches!(part, Component::Normal(_)))
    {
        return Ok(());
    }
    Err(Rejection(format!(
        "{path:?} must be relative to the workspace, without `..`"
    )))
}
