//! What a host chooses for a group of servers.

use std::fmt;
use std::sync::Arc;

use agent_core::text::Redactor;
#[cfg(feature = "mcp-http")]
use agent_jail::net::NetGuard;
use agent_jail::process::{Sandbox, SandboxSpec};

use super::group::McpServers;
use super::launch::Launcher;
use crate::mcp::builder::McpServerBuilder;
use crate::mcp::config::{McpConfig, ServerEntry};
#[cfg(feature = "mcp-http")]
use crate::mcp::http::Http;

/// The settings of [`McpServers`].
#[derive(Clone)]
#[must_use]
pub struct McpServersBuilder {
    config: McpConfig,
    launcher: Launcher,
}

impl McpServers {
    /// Configures a group of the servers in `config`.
    pub fn builder(config: McpConfig) -> McpServersBuilder {
        McpServersBuilder {
            config,
            launcher: Launcher::default(),
        }
    }
}

impl McpServersBuilder {
    /// Runs each program in a [sibling](Sandbox::sibling) of `sandbox` that can also read the program's own files.
    ///
    /// Without this, each entry that is a program fails.
    pub fn sandbox(mut self, sandbox: &Sandbox) -> Self {
        self.launcher.sandbox = Some(sandbox.clone());
        self
    }

    /// Adjusts each program's sandbox, as to let one server reach its service or read a folder.
    pub fn configure_sandbox(
        mut self,
        adjust: impl Fn(&ServerEntry, SandboxSpec) -> SandboxSpec + Send + Sync + 'static,
    ) -> Self {
        self.launcher.specs.push(Arc::new(adjust));
        self
    }

    /// Sets the policy or guard for each URL. By default a URL must be public, or itself name this machine.
    #[cfg(feature = "mcp-http")]
    pub fn net_guard(mut self, guard: impl Into<NetGuard>) -> Self {
        self.launcher.guard = Some(guard.into());
        self
    }

    /// Turns on [reconnection](McpServerBuilder::reconnect) for every server, and tries again one that fails to start.
    ///
    /// A program is tried four more times, and a URL until it answers. A refusal of access is final.
    pub fn reconnect(mut self) -> Self {
        self.launcher.reconnects = true;
        self
    }

    /// Adjusts the settings of each server that is a program, after any earlier adjustment.
    pub fn configure_stdio(
        mut self,
        adjust: impl Fn(&ServerEntry, McpServerBuilder) -> McpServerBuilder + Send + Sync + 'static,
    ) -> Self {
        self.launcher.programs.push(Arc::new(adjust));
        self
    }

    /// Adjusts the settings of each server at a URL, as to add OAuth.
    #[cfg(feature = "mcp-http")]
    pub fn configure_http(
        mut self,
        adjust: impl Fn(&ServerEntry, McpServerBuilder<Http>) -> McpServerBuilder<Http>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.launcher.urls.push(Arc::new(adjust));
        self
    }

    /// Starts all servers side by side on the current tokio runtime, and returns at once.
    ///
    /// Pass the `redactor` of the toolbox that the group will join. It learns the entries' secrets.
    pub fn start(self, redactor: &Redactor) -> McpServers {
        McpServers::start(self.config.into_enabled(), self.launcher, redactor)
    }

    #[cfg(feature = "coding")]
    pub(crate) fn or_sandbox(mut self, sandbox: Option<&Sandbox>) -> Self {
        self.launcher.sandbox = self.launcher.sandbox.or(sandbox.cloned());
        self
    }
}

impl fmt::Debug for McpServersBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServersBuilder")
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
