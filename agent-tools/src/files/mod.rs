//! Tools that read, search and change the files of a [`Jail`].
//!
//! ```
//! use agent_core::{Toolbox, message::ToolCall};
//! use agent_jail::fs::Jail;
//! use agent_tools::files::FileTools;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let project = tempfile::tempdir()?;
//! let files = FileTools::new(Jail::open(project.path())?);
//! let toolbox = Toolbox::new().with_tools(files.all())?;
//!
//! let checkpoint = files.checkpoint();
//! let arguments = serde_json::json!({"path": "notes.md", "content": "hello\n"});
//! toolbox.call(&ToolCall::new("write_file", arguments)).await;
//! assert!(files.diff(&checkpoint).await?.contains("+hello"));
//!
//! files.rollback(&checkpoint).await?;
//! assert!(!project.path().join("notes.md").exists());
//! # Ok(())
//! # }
//! ```

mod call;
mod change;
mod delete;
mod edit;
mod encoding;
mod error;
mod fingerprint;
mod globs;
mod history;
pub(crate) mod ignores;
mod limits;
mod line_index;
mod list;
mod locate;
mod lock;
mod names;
mod patch;
mod placeholders;
mod plural;
mod preview;
mod read;
mod rename;
mod reviewed;
mod search;
mod seen;
mod stat;
pub(crate) mod sync;
mod tool;
mod undo;
mod walk;
mod workspace;
mod write;

use std::fmt;
use std::sync::Arc;

use agent_core::tool::ToolExecutor;
use agent_jail::fs::Jail;

pub use limits::FileLimits;
pub use undo::{Checkpoint, UndoError};
use workspace::Workspace;
#[cfg(feature = "permissions")]
pub(crate) use {
    reviewed::{is_of_file_tool, name_of},
    sync::blocking,
};

/// The file tools of one agent, and what they remember: the files it has seen, and its checkpoints.
///
/// Clones share that memory, so give each agent its own `FileTools`, even on one jail.
#[derive(Clone)]
pub struct FileTools(Arc<Workspace>);

impl FileTools {
    /// Tools for `jail`, with the default limits.
    pub fn new(jail: Jail) -> Self {
        Self::with_limits(jail, FileLimits::default())
    }

    /// Tools for `jail`, with other limits.
    pub fn with_limits(jail: Jail, limits: FileLimits) -> Self {
        Self(Arc::new(Workspace::new(jail, limits)))
    }

    /// The [read-only](Self::read_only) tools, then `write_file`, `edit_file` and `multi_edit`.
    pub fn all(&self) -> Vec<Arc<dyn ToolExecutor>> {
        let mut tools = self.read_only();
        tools.extend([
            write::tool(&self.0),
            edit::single_tool(&self.0),
            edit::batch_tool(&self.0),
        ]);
        tools
    }

    /// `delete_file`, for an agent that has no shell. It is not among [`all`](Self::all).
    pub fn delete_file(&self) -> Arc<dyn ToolExecutor> {
        delete::tool(&self.0)
    }

    /// `move_file`, for an agent that has no shell. It is not among [`all`](Self::all).
    pub fn move_file(&self) -> Arc<dyn ToolExecutor> {
        rename::tool(&self.0)
    }

    /// `read_file`, `search_files`, `list_dir` and `stat_file`.
    pub fn read_only(&self) -> Vec<Arc<dyn ToolExecutor>> {
        vec![
            read::tool(&self.0),
            search::tool(&self.0),
            list::tool(&self.0),
            stat::tool(&self.0),
        ]
    }
}

impl fmt::Debug for FileTools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileTools")
            .field("root", &self.0.jail.root())
            .finish_non_exhaustive()
    }
}
