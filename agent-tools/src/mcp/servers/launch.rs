//! From one entry to its running server.

use std::sync::Arc;

use agent_core::text::Redactor;
#[cfg(feature = "mcp-http")]
use agent_jail::net::{NetGuard, NetPolicy};
use agent_jail::process::{Sandbox, SandboxSpec};

use super::failure::LaunchError;
use super::program::Plan;
use crate::mcp::builder::McpServerBuilder;
use crate::mcp::config::{Program, ServerEntry, Target};
use crate::mcp::handle::McpServer;
#[cfg(feature = "mcp-http")]
use crate::mcp::http::Http;

/// Room for a screenshot.
const MAX_MESSAGE_BYTES: usize = 16 << 20;

type Adjustments<T> = Vec<Arc<dyn Fn(&ServerEntry, T) -> T + Send + Sync>>;

/// The host's choices, which hold for every entry.
#[derive(Clone, Default)]
pub(super) struct Launcher {
    pub sandbox: Option<Sandbox>,
    pub specs: Adjustments<SandboxSpec>,
    pub programs: Adjustments<McpServerBuilder>,
    #[cfg(feature = "mcp-http")]
    pub guard: Option<NetGuard>,
    #[cfg(feature = "mcp-http")]
    pub urls: Adjustments<McpServerBuilder<Http>>,
    pub reconnects: bool,
}

impl Launcher {
    pub async fn start(
        &self,
        prefix: &str,
        entry: &ServerEntry,
        redactor: &Redactor,
    ) -> Result<McpServer, LaunchError> {
        if let Some(reason) = &entry.withheld_because {
            return Err(LaunchError::NotTried(format!(
                "{reason}. Otherwise the host must trust the entry (`McpConfig::trust`)"
            )));
        }
        match &entry.target {
            Target::Invalid(cause) => Err(LaunchError::not_tried(cause)),
            Target::Program(program) => self.run(prefix, entry, program, redactor).await,
            #[cfg(feature = "mcp-http")]
            Target::Url { url, headers } => {
                let add = |builder: McpServerBuilder<Http>, (name, value): &(String, String)| {
                    builder.header(name, value)
                };
                let builder = headers.iter().fold(McpServer::http(prefix, url), add);
                self.connect(builder, entry, redactor).await
            }
            #[cfg(not(feature = "mcp-http"))]
            Target::Url { .. } => Err(LaunchError::not_tried(
                "a URL needs the feature `mcp-http` of agent-tools",
            )),
        }
    }

    async fn run(
        &self,
        prefix: &str,
        entry: &ServerEntry,
        program: &Program,
        redactor: &Redactor,
    ) -> Result<McpServer, LaunchError> {
        let base = self.sandbox.clone().ok_or_else(|| {
            LaunchError::not_tried("a program needs a sandbox (`McpServersBuilder::sandbox`)")
        })?;
        let spec = adjusted(base.spec().clone(), entry, &self.specs);
        let program = program.clone();
        let is_from_workspace = entry.is_from_workspace;
        let plan = move || Plan::new(&program, is_from_workspace, &base, spec);
        let plan = tokio::task::spawn_blocking(plan).await;
        let plan = plan
            .map_err(LaunchError::not_tried)?
            .map_err(LaunchError::NotTried)?;

        let mut builder = self.common(McpServer::builder(prefix, plan.command), entry);
        if let Some(timeout) = plan.startup_timeout {
            builder = builder.startup_timeout(timeout);
        }
        let started = adjusted(builder, entry, &self.programs).start(&plan.sandbox, redactor);
        started
            .await
            .map_err(|error| LaunchError::Tried(error.into(), plan.advice))
    }

    #[cfg(feature = "mcp-http")]
    async fn connect(
        &self,
        builder: McpServerBuilder<Http>,
        entry: &ServerEntry,
        redactor: &Redactor,
    ) -> Result<McpServer, LaunchError> {
        let (builder, guard) = match &self.guard {
            Some(guard) => (builder, guard.clone()),
            None => (builder.allow_loopback(), NetPolicy::default().into()),
        };
        let builder = adjusted(self.common(builder, entry), entry, &self.urls);
        let connected = builder.connect(guard, redactor).await;
        connected.map_err(|error| LaunchError::Tried(error.into(), String::new()))
    }

    fn common<T>(
        &self,
        mut builder: McpServerBuilder<T>,
        entry: &ServerEntry,
    ) -> McpServerBuilder<T> {
        if self.reconnects {
            builder = builder.reconnect();
        }
        builder = match entry.only.is_empty() {
            true => builder.resources(),
            false => builder.only(&entry.only),
        };
        builder
            .except(&entry.except)
            .max_message_bytes(MAX_MESSAGE_BYTES)
    }
}

fn adjusted<T>(settings: T, entry: &ServerEntry, adjustments: &Adjustments<T>) -> T {
    adjustments
        .iter()
        .fold(settings, |settings, adjust| adjust(entry, settings))
}
