//! The MCP servers that the editor names for a session.

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::Duration;

use agent_client_protocol::v1::schema::McpServer;
use agent_core::Toolbox;
use agent_core::text::Redactor;
use tokio::time::{Instant, timeout_at};

use super::host::Session;
use crate::lock::lock;
use crate::mcp::{McpConfig, McpServers, ServerEntry};

/// How long after the session's start a prompt waits for its servers. A slower one joins when it is ready.
const STARTUP_WAIT: Duration = Duration::from_secs(10);

pub(super) struct Servers {
    group: McpServers,
    /// Why some were not even started.
    refusals: Vec<String>,
    deadline: Instant,
    reported: Mutex<HashSet<String>>,
}

impl Servers {
    /// Sets each server going, and waits for none.
    pub fn start(named: Vec<McpServer>, session: &Session, redactor: &Redactor) -> Self {
        let mut config = McpConfig::new();
        let mut refusals = Vec::new();
        for server in named {
            match entry(server) {
                Ok(entry) => config = config.with_server(entry),
                Err(refusal) => refusals.push(refusal),
            }
        }
        let mut group = McpServers::builder(config)
            .net_guard(session.mcp_net_guard.clone())
            .configure_http(|_, server| server.allow_loopback())
            .reconnect();
        if let Some(sandbox) = &session.mcp_sandbox {
            group = group.sandbox(sandbox);
        }
        Self {
            group: group.start(redactor),
            refusals,
            deadline: Instant::now() + STARTUP_WAIT,
            reported: Mutex::default(),
        }
    }

    pub fn join(&self, toolbox: Toolbox) -> Toolbox {
        toolbox.with_source(self.group.clone())
    }

    pub async fn ready(&self) {
        _ = timeout_at(self.deadline, self.group.ready()).await;
    }

    /// The failures that no earlier call has given.
    pub fn new_failures(&self) -> Vec<String> {
        let mut reported = lock(&self.reported);
        let mut failures = self.refusals.clone();
        failures.retain(|refusal| reported.insert(refusal.clone()));
        // By name, as a server that is tried again may fail in other words.
        let mut failed = self.group.failures();
        failed.retain(|failure| reported.insert(failure.name().into()));
        failures.extend(failed.iter().map(ToString::to_string));
        failures
    }

    pub async fn shutdown(&self) {
        self.group.shutdown().await;
    }
}

fn entry(server: McpServer) -> Result<ServerEntry, String> {
    match server {
        McpServer::Stdio(server) => {
            let program = server.command.to_string_lossy();
            let entry = ServerEntry::stdio(server.name, program).args(server.args);
            Ok(server
                .env
                .into_iter()
                .fold(entry, |entry, it| entry.env(it.name, it.value)))
        }
        McpServer::Http(server) => {
            let entry = ServerEntry::http(server.name, server.url);
            Ok(server
                .headers
                .into_iter()
                .fold(entry, |entry, it| entry.header(it.name, it.value)))
        }
        McpServer::Sse(server) => Err(format!(
            "the MCP server {:?} uses SSE, which is not spoken; give its Streamable HTTP URL",
            server.name
        )),
        _ => Err("an MCP server of an unknown kind was not started".into()),
    }
}
