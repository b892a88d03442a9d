//! A [`Store`](agent_core::Store) and an [`AuditSink`](agent_core::AuditSink) in Postgres, which any number of
//! replicas share.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use agent_core::{Agent, Toolbox, run::Journal, store::LogId, testing::ScriptedProvider};
//! use agent_durable::postgres::PostgresStore;
//!
//! # async fn serve(url: &str) -> std::io::Result<()> {
//! let store = PostgresStore::connect(url).await?;
//! let toolbox = Toolbox::new().with_audit(store.audit_sink());
//! let agent = Agent::new(ScriptedProvider::new().say("Done.")).with_toolbox(toolbox);
//!
//! let (journal, saved) = Journal::load(Arc::new(store), LogId::new("acme", "tidy-docs")).await?;
//! let run = saved.unwrap_or_else(|| agent.new_run("Tidy the docs."));
//! let outcome = agent.drive(run).with_journal(journal).await;
//! # Ok(()) }
//! ```
//!
//! Nothing here decides which replica drives a run. Of two that try, the first to save goes on, and the other is refused
//! at its next save, which comes before its next call.

mod audit;
mod blobs;
mod connect;
mod database;
mod error;
mod logs;
mod schema;
mod store;
mod values;

pub use audit::{AuditQuery, AuditRow, PostgresSink};
pub use store::PostgresStore;
