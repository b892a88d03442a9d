//! The vocabulary and the loop of an embeddable AI agent. There is no HTTP, TLS or process here.
//!
//! An [`Agent`] asks a [`Provider`] for a turn, sends the calls in it through a [`Toolbox`], and goes on until it
//! has an [`Outcome`]. The toolbox runs each [`ToolExecutor`] and tells each [`AuditSink`]. All decisions are made
//! by [`run::Run`], a state machine with no I/O that a host may also drive itself. A [`Conversation`] keeps many tasks
//! with one history.
//!
//! ```
//! use agent_core::audit::MemorySink;
//! use agent_core::testing::ScriptedProvider;
//! use agent_core::tool::FnTool;
//! use agent_core::{Agent, Status, Toolbox};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Sum {
//!     terms: Vec<f64>,
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let sum = FnTool::new("sum", "Adds numbers.", |args: Sum, _| async move {
//!     Ok(args.terms.iter().sum::<f64>().to_string())
//! });
//! let audit = MemorySink::new();
//! let toolbox = Toolbox::new().with_tool(sum)?.with_audit(audit.clone());
//!
//! // `agent-providers` has the real ones.
//! let model = ScriptedProvider::new().call("sum", serde_json::json!({"terms": [2, 3]})).say("It is 5.");
//! let outcome = Agent::new(model).with_toolbox(toolbox).run("What is 2 + 3?").await;
//!
//! assert_eq!((outcome.status, outcome.turns), (Status::Ok, 2));
//! assert_eq!(audit.records()[0].tool, "sum");
//! # Ok(()) }
//! ```
//!
//! # What this crate does not guarantee
//!
//! - It confines nothing. A tool can do whatever its code does; `agent-jail` and `agent-tools` confine.
//! - A tool or provider that blocks its thread cannot be interrupted, and under `panic = "abort"` its panic ends
//!   the process.
//! - Redaction knows registered secrets and common token shapes, not every secret nor any encoding of one.
//! - Text that a tool returns can steer the model. Limit what the tools can do, and approve what matters.
#![forbid(unsafe_code)]

// The driver names this crate as a host would, so that a test can compile it outside.
extern crate self as agent_core;

pub mod agent;
pub mod audit;
pub mod capability;
pub mod checkpoint;
pub mod conversation;
pub mod credential;
pub mod event;
pub mod hook;
pub mod message;
mod panic;
pub mod provider;
pub mod run;
mod schema;
mod scope;
mod spans;
pub mod store;
mod stored;
mod sub_agent;
pub mod testing;
pub mod text;
mod time;
pub mod tool;
pub mod toolbox;
mod update;
mod usage;

/// The attribute that every implementation of this crate's traits needs.
pub use async_trait::async_trait;
pub use tokio_util::sync::CancellationToken;

pub use agent::{Agent, Update};
pub use audit::AuditSink;
pub use conversation::Conversation;
pub use hook::Hook;
pub use provider::Provider;
pub use run::{Limits, Outcome, Status};
pub use scope::{TenantScope, WrongScope};
pub use store::Store;
pub use sub_agent::SubAgent;
pub use tool::{ToolExecutor, ToolSource};
pub use toolbox::Toolbox;
