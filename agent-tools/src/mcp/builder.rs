//! What a host can choose, and the steps of a start.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use agent_core::ToolExecutor;
use agent_core::text::{Keep, Limit, Redactor, Secret, truncate};
use agent_jail::process::{Command, Sandbox};
use tokio::time::timeout;

use super::catalog::Selection;
use super::connection::{Connection, handshake};
use super::process::Process;
use super::tool::McpTool;
use super::transport::Pipes;
use super::{McpError, McpServer};

const MAX_REASON: Limit = Limit::Bytes(4_000);

/// The settings of an [`McpServer`].
#[derive(Debug, Clone)]
#[must_use]
pub struct McpServerBuilder {
    name: String,
    command: Command,
    secrets: Vec<Secret>,
    selection: Selection,
    startup_timeout: Duration,
    call_timeout: Duration,
    max_message_bytes: usize,
}

impl McpServerBuilder {
    pub(super) fn new(name: String, command: Command) -> Self {
        Self {
            name,
            command,
            secrets: Vec::new(),
            selection: Selection::default(),
            startup_timeout: Duration::from_secs(30),
            call_timeout: Duration::from_secs(120),
            max_message_bytes: 4 << 20,
        }
    }

    /// Gives the server a credential in an environment variable, and registers it with the redactor.
    pub fn secret_env(mut self, name: &str, secret: Secret) -> Self {
        self.command = self.command.env(name, secret.expose());
        self.secrets.push(secret);
        self
    }

    /// Offers only these tools, named as the server names them. One that it lacks fails the start.
    pub fn only(mut self, tools: impl IntoIterator<Item: Into<String>>) -> Self {
        self.selection.only = Some(tools.into_iter().map(Into::into).collect::<BTreeSet<_>>());
        self
    }

    /// Believes the server when it says that a tool changes nothing. By default no tool counts as read-only.
    ///
    /// Read-only calls run concurrently, and approval policies often let them through unasked.
    pub fn trust_read_only_hints(mut self) -> Self {
        self.selection.trust_hints = true;
        self
    }

    /// How long the server has to answer the handshake and list its tools. 30 seconds by default.
    pub fn startup_timeout(mut self, timeout: Duration) -> Self {
        self.startup_timeout = timeout;
        self
    }

    /// How long one call may take. 120 seconds by default.
    pub fn call_timeout(mut self, timeout: Duration) -> Self {
        self.call_timeout = timeout;
        self
    }

    /// The size past which a message from the server is discarded as it arrives. 4 MiB by default.
    pub fn max_message_bytes(mut self, bytes: usize) -> Self {
        self.max_message_bytes = bytes.max(1);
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
        let server = self.name;
        // With no `_` in a server's name, no server can spell the name of another's tool.
        let portable = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
        if !(1..=32).contains(&server.len()) || !server.bytes().all(portable) {
            return Err(McpError::InvalidName(server));
        }
        for secret in &self.secrets {
            redactor.register(secret.expose());
        }
        let mut child = match sandbox.spawn(self.command.piped_stdin()).await {
            Ok(child) => child,
            Err(cause) => return Err(McpError::Sandbox { server, cause }),
        };
        let pipes = Pipes::take(&mut child, self.max_message_bytes);
        let process = Process::watch(child, redactor);

        let startup = async {
            let (client, thread) = handshake(pipes.map_err(|error| error.to_string())?).await?;
            let offers = self.selection.list(&client, &server, redactor).await?;
            Ok((client, thread, offers))
        };
        let late = || {
            format!(
                "it was not ready within {:?} (`startup_timeout`)",
                self.startup_timeout
            )
        };
        match timeout(self.startup_timeout, startup)
            .await
            .unwrap_or_else(|_| Err(late()))
        {
            Ok((client, thread, offers)) => {
                let connection = Arc::new(Connection {
                    client,
                    _thread: thread,
                    process,
                    call_timeout: self.call_timeout,
                });
                let tool = |offer| {
                    Arc::new(McpTool {
                        offer,
                        connection: connection.clone(),
                    }) as _
                };
                let tools: Vec<Arc<dyn ToolExecutor>> = offers.into_iter().map(tool).collect();
                Ok(McpServer { connection, tools })
            }
            Err(reason) => {
                let reason = truncate(&redactor.redact(&reason), MAX_REASON, Keep::Head)
                    .text
                    .into_owned();
                Err(McpError::Startup {
                    server,
                    reason,
                    ending: process.end().await,
                })
            }
        }
    }
}
