//! The vocabulary and the loop of an embeddable agent.
#![forbid(unsafe_code)]

pub mod audit;
pub mod event;
pub mod message;
mod panic;
pub mod provider;
pub mod run;
mod spans;
mod stored;
pub mod testing;
pub mod text;
pub mod tool;
pub mod toolbox;

/// The attribute that every implementation of this crate's traits needs.
pub use async_trait::async_trait;
pub use tokio_util::sync::CancellationToken;

pub use audit::AuditSink;
pub use provider::Provider;
pub use tool::ToolExecutor;
pub use toolbox::Toolbox;
