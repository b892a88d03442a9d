//! Any [`Conversation`](agent_core::Conversation) as the agent of an editor that speaks the Agent Client Protocol.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use agent_core::store::FileStore;
//! use agent_core::testing::ScriptedProvider;
//! use agent_core::{Agent, Conversation};
//! use agent_tools::acp::{AcpAgent, SessionRequest, Session};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let open = |request: SessionRequest| async move {
//!     // `agent-providers` has the real models.
//!     let agent = Agent::new(ScriptedProvider::new().say("Hello."));
//!     let conversation = Conversation::open(agent, request.store, request.log).await?;
//!     Ok(Session::new(conversation))
//! };
//! AcpAgent::new(Arc::new(FileStore::open("state")?), open).serve_stdio().await?;
//! # Ok(()) }
//! ```
//!
//! The editor shows and asks. It is never asked to read a file, write one or run a command, so the conversation's own
//! tools, jail and sandbox decide what may be touched.

mod agent;
mod approval;
mod backlog;
mod calls;
mod commands;
mod connection;
mod diff;
mod editor;
mod error;
mod host;
mod mode;
mod open_session;
mod presenter;
mod prompt;
mod registry;
mod render;
mod replay;
mod servers;
mod sessions;
mod turn;
mod wire;
mod workspace;

pub use agent::AcpAgent;
pub use host::{Session, SessionRequest};
pub use mode::Mode;
