//! The tools of a Model Context Protocol server that runs inside a [`Sandbox`](agent_jail::process::Sandbox).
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
mod connection;
mod error;
mod process;
mod tool;
mod transport;

use std::fmt;
use std::sync::Arc;

use agent_core::ToolExecutor;
use agent_jail::process::Command;

pub use builder::McpServerBuilder;
use connection::Connection;
pub use error::McpError;

/// A running server. It is stopped when this, its clones and all of its tools have been dropped.
#[derive(Clone)]
pub struct McpServer {
    connection: Arc<Connection>,
    tools: Vec<Arc<dyn ToolExecutor>>,
}

impl McpServer {
    /// Configures the server that `command` starts, which speaks on its standard input and output.
    ///
    /// `name` is 1 to 32 letters, digits or `-`. The model sees each tool as `NAME__TOOL`.
    pub fn builder(name: impl Into<String>, command: Command) -> McpServerBuilder {
        McpServerBuilder::new(name.into(), command)
    }

    /// The tools that it offered at start-up, for [`Toolbox::with_tools`](agent_core::Toolbox::with_tools).
    pub fn tools(&self) -> Vec<Arc<dyn ToolExecutor>> {
        self.tools.clone()
    }

    /// Stops the server and waits until its processes are gone. Calls to its tools fail from then on.
    ///
    /// Its input is closed first. It gets SIGTERM a second later, and SIGKILL three seconds after that.
    pub async fn shutdown(&self) {
        self.connection.close().await;
    }
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.tools.iter().map(|tool| tool.spec().name).collect();
        f.debug_struct("McpServer")
            .field("tools", &names)
            .finish_non_exhaustive()
    }
}
