//! Runs that Temporal drives, on whichever worker is alive.
//!
//! A [`Client`] puts a run in a [`Store`](agent_core::Store) and starts a workflow for it. The workflow only sequences:
//! each request to the model and each batch of calls is an activity, in which a [`Worker`] loads the run, takes one step
//! and appends. Temporal gets the name of the run's log, and nothing that is in it.
//!
//! ```no_run
//! use agent_core::store::{FileStore, LogId};
//! use agent_core::{Agent, CancellationToken, testing::ScriptedProvider};
//! use agent_durable::temporal::{Client, Server, Worker};
//! use std::sync::Arc;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let store = Arc::new(FileStore::open("runs")?);
//! let client = Client::connect(Server::new("http://localhost:7233", "default"), store).await?;
//! let agent = Agent::new(ScriptedProvider::new().say("Done."));
//! let run = client.start(LogId::new("acme", "tidy-docs"), agent.new_run("Tidy the docs.")).await?;
//!
//! // Workers are usually other processes.
//! tokio::select! {
//!     stopped = Worker::new(client, agent).run(CancellationToken::new()) => stopped?,
//!     outcome = run.outcome() => println!("{}", outcome?.text),
//! }
//! # Ok(()) }
//! ```
//!
//! # What this does not guarantee
//!
//! - A call that a dead worker had begun is not run again, and nobody knows whether it took effect.
//! - A worker cannot stop the programs of another. One that a dead or frozen worker started may go on.
//! - [`Updates`] are for showing. Those of a worker's last moment may be missing, and a retried step's come twice.

mod activity;
mod agent_source;
mod attempt;
mod cache;
mod client;
mod decision;
mod error;
mod fence;
mod handle;
mod inbox;
mod payload;
mod remote_workflow;
mod server;
mod side_log;
mod step;
mod step_error;
mod stored_run;
mod update_writer;
mod updates;
mod worker;
mod workflow;

pub use agent_source::AgentSource;
pub use client::Client;
pub use error::Error;
pub use handle::RunHandle;
pub use server::Server;
pub use updates::Updates;
pub use worker::Worker;
