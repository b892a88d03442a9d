//! Where runs are kept: append-only logs, and blobs named by their hash.
//!
//! A [`Journal`](crate::run::Journal) keeps a run in any [`Store`]. [`FileStore`] and [`MemoryStore`] are included,
//! and [`check_store`](crate::testing::check_store) tests one of your own.
//!
//! ```
//! use std::sync::Arc;
//!
//! use agent_core::store::{LogId, LogState, MemoryStore, Query, Store};
//! use agent_core::{Agent, run::Journal, testing::ScriptedProvider};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let store = Arc::new(MemoryStore::new());
//! let agent = Agent::new(ScriptedProvider::new().say("Done."));
//!
//! let (journal, saved) = Journal::load(store.clone(), LogId::new("acme", "tidy-docs")).await?;
//! let run = saved.unwrap_or_else(|| agent.new_run("Tidy the docs."));
//! assert!(agent.drive(run).with_journal(journal).await.status.is_ok());
//!
//! let ended = store.list(&Query::default().with_tenant("acme").with_state(LogState::Ended)).await?;
//! assert_eq!(ended[0].id.name(), "tidy-docs");
//! # Ok(()) }
//! ```

mod blob;
mod contract;
mod files;
pub(crate) mod journal_file;
mod log;
mod memory;

pub use blob::{BlobId, InvalidBlobId};
pub use contract::{Store, StoreError};
pub use files::FileStore;
pub use log::{LogId, LogInfo, LogState, Query};
pub use memory::MemoryStore;
