//! The preset's parts, put together and waiting for a model.

use std::path::PathBuf;
use std::sync::Arc;

use agent_core::store::LogId;
use agent_core::toolbox::ToolboxError;
use agent_core::{Agent, Conversation, Limits, Provider, Store, ToolExecutor, Toolbox};
use agent_jail::fs::Jail;
use agent_jail::process::Report;

use super::writable::Writable;
use super::{CodingError, Skipped, sub_agents};
use crate::command::ShellSession;
use crate::files::blocking;
#[cfg(feature = "mcp")]
use crate::mcp::McpServers;
use crate::permissions::Permissions;
use crate::rewind::FileCheckpoints;

/// What [`CodingPreset::build`](super::CodingPreset::build) put together. Its agents share one shell session and one
/// memory of files, so give each conversation its own.
#[derive(Debug, Clone)]
pub struct Coding {
    pub(super) jail: Jail,
    pub(super) writable: Writable,
    pub(super) toolbox: Toolbox,
    pub(super) left_out: Vec<String>,
    pub(super) system: String,
    pub(super) limits: Limits,
    pub(super) session: Option<ShellSession>,
    #[cfg(feature = "mcp")]
    pub(super) mcp_servers: Option<McpServers>,
    pub(super) permissions: Option<Permissions>,
    pub(super) skipped: Vec<Skipped>,
}

impl Coding {
    /// An agent that asks `model`, as its sub-agents do. Call this again to change the model.
    pub fn agent(&self, model: impl Provider + 'static) -> Result<Agent, CodingError> {
        let model: Arc<dyn Provider> = Arc::new(model);
        // Checkpoints must know the keys before the first task, to leave out a file that holds one.
        model.register_secrets(self.toolbox.redactor());
        let sub_agents = sub_agents::both(&model, &self.system, &self.limits);
        let toolbox = with_missing(self.toolbox.clone(), sub_agents, &self.left_out)?;
        let agent = Agent::new(model)
            .with_toolbox(toolbox)
            .with_system(&self.system)
            .with_limits(self.limits.clone());
        Ok(agent)
    }

    /// Creates or reopens the conversation `log` with that [agent](Self::agent). Its rewinds take back files too, and
    /// `store` keeps both.
    ///
    /// The store holds what the user has allowed, so it is refused if the agent can write to its folder or to anything
    /// in it.
    pub async fn conversation(
        &self,
        model: impl Provider + 'static,
        store: Arc<dyn Store>,
        log: LogId,
    ) -> Result<Conversation, CodingError> {
        if let Some(folder) = store.folder().map(PathBuf::from) {
            let writable = self.writable.clone();
            blocking(move || writable.check_apart_from(&folder)).await?;
        }
        let checkpoints = FileCheckpoints::new(self.jail.clone(), store.clone(), &log)
            .with_redactor(self.toolbox.redactor().clone());
        let conversation = Conversation::open(self.agent(model)?, store, log).await?;
        Ok(conversation.with_checkpoints(Arc::new(checkpoints)))
    }

    /// The workspace.
    pub fn jail(&self) -> &Jail {
        &self.jail
    }

    /// What is enforced for commands on this machine, and what is not. `None` without a shell.
    pub fn report(&self) -> Option<&Report> {
        self.session.as_ref().map(ShellSession::report)
    }

    /// The policy that enforces the [rules](super::CodingPreset::with_rules). Ask it what to offer as "always allow".
    pub fn permissions(&self) -> Option<&Permissions> {
        self.permissions.as_ref()
    }

    /// The [MCP servers](super::CodingPreset::with_mcp_servers), to wait until they are [ready](McpServers::ready).
    #[cfg(feature = "mcp")]
    pub fn mcp_servers(&self) -> Option<&McpServers> {
        self.mcp_servers.as_ref()
    }

    /// The files of instructions that were broken or too large.
    pub fn skipped(&self) -> &[Skipped] {
        &self.skipped
    }
}

/// Adds each of `tools` that the host has neither replaced nor left out.
pub(super) fn with_missing(
    mut toolbox: Toolbox,
    tools: impl IntoIterator<Item: ToolExecutor + 'static>,
    left_out: &[String],
) -> Result<Toolbox, ToolboxError> {
    for tool in tools {
        let name = tool.spec().name;
        let is_replaced = toolbox.specs().iter().any(|spec| spec.name == name);
        if !is_replaced && !left_out.contains(&name) {
            toolbox = toolbox.with_tool(tool)?;
        }
    }
    Ok(toolbox)
}
