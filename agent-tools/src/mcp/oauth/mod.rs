//! OAuth for a server that speaks HTTP.
//!
//! When a server refuses a request, the client finds its authorization server, registers there, has a person sign in
//! and sends the request again. The host supplies the [`Browser`] step, and a [`TokenStore`] if a sign-in is to outlive
//! the process. Every request obeys the connection's [`NetPolicy`](agent_jail::net::NetPolicy).
//!
//! ```no_run
//! use agent_core::Toolbox;
//! use agent_jail::net::NetPolicy;
//! use agent_tools::mcp::McpServer;
//! use agent_tools::mcp::oauth::{Browser, OAuth};
//!
//! # async fn demo(browser: impl Browser + 'static) -> Result<(), Box<dyn std::error::Error>> {
//! let toolbox = Toolbox::new();
//! let server = McpServer::http("tracker", "https://mcp.example.com/mcp")
//!     .oauth(OAuth::browser("http://127.0.0.1:8976/callback", browser))
//!     .connect(NetPolicy::default(), toolbox.redactor())
//!     .await?;
//! # Ok(()) }
//! ```

mod authority;
mod grant;
mod grant_cache;
mod host;
mod renewal;
mod requests;
mod settings;
mod sign_in;
mod token_answer;

use std::sync::Arc;

pub use host::{Browser, SignIn, TokenStore};
pub use settings::{OAuth, RegisteredClient};

use super::builder::McpServerBuilder;
use super::http::Http;

impl McpServerBuilder<Http> {
    /// Gets and renews the bearer token by OAuth, if the server asks for one. Replaces `credentials`.
    pub fn oauth(self, oauth: OAuth) -> Self {
        self.authorizer(Arc::new(renewal::Renewer::new(oauth)))
    }
}
