//! Checkpoints of a jail's files, so that a rewind takes back what file tools, commands and jobs did.
//!
//! ```
//! use std::sync::Arc;
//!
//! use agent_core::checkpoint::Checkpoints;
//! use agent_core::store::{LogId, MemoryStore};
//! use agent_core::{Toolbox, message::ToolCall};
//! use agent_jail::fs::Jail;
//! use agent_tools::{files::FileTools, rewind::FileCheckpoints};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let project = tempfile::tempdir()?;
//! let jail = Jail::open(project.path())?;
//! let store = Arc::new(MemoryStore::new());
//! let checkpoints = Arc::new(FileCheckpoints::new(jail.clone(), store, &LogId::new("acme", "chat")));
//! let toolbox = Toolbox::new().with_tools(FileTools::new(jail).all())?.with_checkpoints(checkpoints.clone());
//!
//! let start = checkpoints.save().await?;
//! let arguments = serde_json::json!({"path": "notes.md", "content": "hello\n"});
//! toolbox.call(&ToolCall::new("write_file", arguments)).await;
//! std::fs::write(project.path().join("mine.md"), "the user's")?;
//!
//! let restored = checkpoints.restore(start).await?;
//! assert_eq!(restored.to_string(), "remove \"notes.md\"\nkeep \"mine.md\": somebody else changed it");
//! # Ok(())
//! # }
//! ```

mod any_path;
mod authors;
mod catalog;
mod checkpoints;
mod coverage;
mod inspect;
mod log;
mod node;
mod origins;
mod plan;
mod recorder;
mod restore;
mod scanner;
mod settings;
mod sweep;
mod timeline;
mod upload;

pub use checkpoints::FileCheckpoints;
