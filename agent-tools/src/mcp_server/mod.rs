//! Serves a [`Toolbox`](agent_core::Toolbox) to any client of the Model Context Protocol.
//!
//! Each call takes the toolbox's one path, so its policies, redaction and audit apply. A [`Server`] speaks on the
//! standard streams or on any others. With the feature `mcp-server-http`, an `HttpService` serves many clients, and
//! makes a toolbox for each.
//!
//! ```no_run
//! use agent_core::Toolbox;
//! use agent_tools::mcp_server::Server;
//!
//! # async fn serve(toolbox: Toolbox) -> std::io::Result<()> {
//! Server::new("my-tools", "1.0.0").serve_stdio(toolbox).await
//! # }
//! ```

mod approval;
mod backlog;
mod call;
mod handler;
#[cfg(feature = "mcp-server-http")]
mod http;
mod message;
mod server;
mod session;
#[cfg(target_os = "linux")]
mod stdio;
mod stream;
mod tools;
mod turns;

#[cfg(feature = "mcp-server-http")]
pub use http::{Authentication, HttpService, HttpServiceBuilder, ResponseBody};
pub use server::Server;
#[cfg(feature = "mcp-server-http")]
pub use session::Client;
