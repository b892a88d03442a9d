//! The two steps that are left to the host.

use std::io;

use agent_core::text::Secret;
use async_trait::async_trait;

/// Lets a person sign in.
#[async_trait]
pub trait Browser: Send + Sync {
    /// Shows [`SignIn::url`], waits until the browser comes back to the redirect URI, and returns the URL that it asked
    /// for there. The path with its query is enough. Return an error to decline.
    ///
    /// A connection makes one such call at a time. It goes on even if the request that caused it is cancelled, until
    /// [`with_sign_in_timeout`](super::OAuth::with_sign_in_timeout) has passed.
    async fn sign_in(&self, request: SignIn) -> io::Result<String>;
}

/// What a person is asked to allow.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SignIn {
    /// The host's name for the MCP server.
    pub server: String,
    /// The page to open. It is HTTPS, or HTTP on loopback, and the network policy admits its host.
    ///
    /// A server chose it, so pass it to a program as one argument, and never through a shell.
    pub url: String,
    /// The scopes that the page asks for.
    pub scopes: Vec<String>,
    /// The `state` in the query that the browser comes back with, for a listener that serves several sign-ins.
    pub state: String,
}

/// Keeps one record for each server, so that a sign-in outlives the process.
///
/// A record is versioned JSON text with tokens in it: keep it where a password would be safe, outside any workspace.
/// Delete it to sign out. A call that takes over 30 seconds is dropped, and counts as an error.
#[async_trait]
pub trait TokenStore: Send + Sync {
    /// The record that was last saved for the server with this URL. An error fails the request that needed it.
    async fn load(&self, server_url: &str) -> io::Result<Option<Secret>>;

    /// Replaces the record. After an error the tokens still serve, from memory.
    async fn save(&self, server_url: &str, record: Secret) -> io::Result<()>;
}
