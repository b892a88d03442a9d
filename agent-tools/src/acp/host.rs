//! What the host is asked for each session, and what it answers.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use agent_core::store::LogId;
use agent_core::{Conversation, Store};
use agent_jail::fs::Jail;
use agent_jail::net::{NetGuard, NetPolicy};
use agent_jail::process::Sandbox;
use futures_util::future::BoxFuture;

use crate::permissions::Permissions;

type OpenError = Box<dyn std::error::Error + Send + Sync>;

pub(super) type Opener =
    Arc<dyn Fn(SessionRequest) -> BoxFuture<'static, Result<Session, OpenError>> + Send + Sync>;

/// A session that the editor wants, new or stored. Open the conversation `log` in `store`.
#[derive(Clone)]
#[non_exhaustive]
pub struct SessionRequest {
    /// The folder that the editor names, with its links resolved. A session always has the same one.
    pub workspace: PathBuf,
    /// The store that was given to [`AcpAgent::new`](super::AcpAgent::new).
    pub store: Arc<dyn Store>,
    /// Where the session's conversation is kept. Its name is the session's id.
    pub log: LogId,
}

impl fmt::Debug for SessionRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionRequest")
            .field("workspace", &self.workspace)
            .field("log", &self.log)
            .finish_non_exhaustive()
    }
}

/// A conversation for an editor, and what the editor may add to it.
#[derive(Debug, Clone)]
#[must_use]
pub struct Session {
    pub(super) conversation: Conversation,
    pub(super) jail: Option<Jail>,
    pub(super) permissions: Option<Permissions>,
    pub(super) mcp_sandbox: Option<Sandbox>,
    pub(super) mcp_net_guard: NetGuard,
}

impl Session {
    /// Serves `conversation`. Its toolbox gains a policy named `editor` and the editor's MCP servers, so leave its
    /// [agent](Conversation::set_agent) as it is from here on.
    pub fn new(conversation: Conversation) -> Self {
        Self {
            conversation,
            jail: None,
            permissions: None,
            mcp_sandbox: None,
            mcp_net_guard: NetPolicy::default().into(),
        }
    }

    /// Names the jail of the file tools, so that a diff shows the whole file. Otherwise it shows the lines around each
    /// change.
    pub fn with_jail(mut self, jail: &Jail) -> Self {
        self.jail = Some(jail.clone());
        self
    }

    /// Names the rules that the toolbox enforces, so that the user is offered "always allow".
    pub fn with_permissions(mut self, permissions: &Permissions) -> Self {
        self.permissions = Some(permissions.clone());
        self
    }

    /// Lets the editor name MCP servers that are programs. Without this, none is started.
    ///
    /// Each runs in a [sibling](Sandbox::sibling) of `sandbox`, as [`McpServers`](crate::mcp::McpServers) start them.
    pub fn with_mcp_sandbox(mut self, sandbox: &Sandbox) -> Self {
        self.mcp_sandbox = Some(sandbox.clone());
        self
    }

    /// Sets the policy or guard for the MCP servers that the editor names by URL. The default admits public addresses.
    /// A server whose own URL is on loopback is reached there too.
    pub fn with_mcp_net_guard(mut self, guard: impl Into<NetGuard>) -> Self {
        self.mcp_net_guard = guard.into();
        self
    }
}
