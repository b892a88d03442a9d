//! How a host configures a server, and starts one that is a program.

use std::time::Duration;

use agent_core::text::{Redactor, Secret};
use agent_jail::process::{Command, Sandbox};

use super::error::McpError;
use super::handle::McpServer;
use super::settings::Settings;
use super::stdio::Stdio;
use super::timer::Clock;

/// The settings of an [`McpServer`] that is reached over the transport `T`.
#[derive(Debug, Clone)]
#[must_use]
pub struct McpServerBuilder<T = Stdio> {
    pub(super) settings: Settings,
    pub(super) transport: T,
}

impl McpServer {
    /// Configures the server that `command` starts, which speaks on its standard input and output.
    ///
    /// `name` is 1 to 32 letters, digits or `-`. The model sees each tool as `NAME__TOOL`.
    pub fn builder(name: impl Into<String>, command: Command) -> McpServerBuilder {
        McpServerBuilder {
            settings: Settings::new(name.into(), 4 << 20),
            transport: Stdio::new(command),
        }
    }
}

impl<T> McpServerBuilder<T> {
    /// Offers only these tools, named as the server names them. One that it lacks fails the start.
    pub fn only(mut self, tools: impl IntoIterator<Item: Into<String>>) -> Self {
        self.settings.only = Some(tools.into_iter().map(Into::into).collect());
        self
    }

    /// Leaves out these tools, named as the server names them, whether or not it has them.
    pub fn except(mut self, tools: impl IntoIterator<Item: Into<String>>) -> Self {
        self.settings
            .except
            .extend(tools.into_iter().map(Into::into));
        self
    }

    /// Believes the server when it says that a tool changes nothing. By default no tool counts as read-only.
    ///
    /// Read-only calls run concurrently, and approval policies often let them through unasked.
    pub fn trust_read_only_hints(mut self) -> Self {
        self.settings.trusts_hints = true;
        self
    }

    /// Adds the tools `NAME__list_resources` and `NAME__read_resource`, if the server has resources.
    pub fn resources(mut self) -> Self {
        self.settings.offers_resources = true;
        self
    }

    /// Lets the next call restart a server that has died, or replace a session that has expired. Off by default.
    ///
    /// A call that may have reached the server is sent again only if it is [read-only](Self::trust_read_only_hints).
    pub fn reconnect(mut self) -> Self {
        self.settings.reconnects = true;
        self
    }

    /// How long the server has to answer the handshake and list its tools. 30 seconds by default.
    pub fn startup_timeout(mut self, timeout: Duration) -> Self {
        self.settings.startup_timeout = timeout;
        self
    }

    /// How long one call may take. 120 seconds by default.
    pub fn call_timeout(mut self, timeout: Duration) -> Self {
        self.settings.call_timeout = timeout;
        self
    }

    /// The size past which a message from the server is discarded as it arrives. By default 4 MiB for a program,
    /// and 16 MiB over HTTP.
    pub fn max_message_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_message_bytes = bytes.max(1);
        self
    }
}

impl McpServerBuilder {
    /// Gives the server a credential in an environment variable, and registers it with the redactor.
    pub fn secret_env(mut self, name: &str, secret: Secret) -> Self {
        self.transport = self.transport.with_secret(name, secret);
        self
    }

    /// Starts the server and reads its tools. The runtime needs its I/O driver and its timer.
    ///
    /// Pass the `redactor` of the toolbox that the tools will join. It also masks the server's tool
    /// descriptions and standard error.
    pub async fn start(
        self,
        sandbox: &Sandbox,
        redactor: &Redactor,
    ) -> Result<McpServer, McpError> {
        let max_bytes = self.settings.max_message_bytes;
        let launcher = self.transport.launcher(sandbox, redactor, max_bytes);
        McpServer::open(
            Box::new(launcher),
            self.settings,
            Clock::default(),
            redactor,
        )
        .await
    }
}
