//! The tools of Model Context Protocol servers, which run inside a [`Sandbox`](agent_jail::process::Sandbox) or,
//! with the feature `mcp-http`, are reached under a [`NetPolicy`](agent_jail::net::NetPolicy).
//!
//! ```no_run
//! use agent_core::Toolbox;
//! use agent_jail::fs::Jail;
//! use agent_jail::process::{Command, Sandbox, Trust};
//! use agent_tools::mcp::McpServer;
//!
//! # async fn demo() -> Result<(), Box<dyn std::error::Error>> {
//! let sandbox = Sandbox::builder(&Jail::open("project")?).build()?;
//! let command = Command::new(&sandbox.program("mcp-server-git", Trust::System)?);
//!
//! let toolbox = Toolbox::new();
//! let server = McpServer::builder("git", command).start(&sandbox, toolbox.redactor()).await?;
//! let toolbox = toolbox.with_tools(server.tools())?;
//! # Ok(()) }
//! ```

mod builder;
mod catalog;
mod changes;
mod config;
mod connection;
mod content;
mod error;
mod failure;
mod handle;
#[cfg(feature = "mcp-http")]
mod http;
mod inbox;
mod link;
mod name_hash;
#[cfg(feature = "mcp-http")]
pub mod oauth;
mod pipes;
mod process;
mod resources;
mod schema;
mod servers;
mod session;
mod settings;
mod stdio;
mod timer;
mod tool;
mod tool_list;
mod waiting;
mod wire;

pub use builder::McpServerBuilder;
pub use config::{McpConfig, McpConfigError, ServerEntry, Variables};
pub use error::McpError;
pub use handle::McpServer;
#[cfg(feature = "mcp-http")]
pub use http::Http;
pub use servers::{McpServers, McpServersBuilder, ServerFailure};
pub use stdio::Stdio;
