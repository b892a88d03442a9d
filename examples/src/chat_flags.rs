use std::path::{Path, PathBuf};
use std::time::Duration;

use agent_core::provider::Settings;
use agent_core::store::FileStore;
use agent_core::{Provider, Toolbox};
use agent_jail::process::{Reach, Sandbox};
use agent_tools::coding::{Coding, CodingPreset, defaults};
use agent_tools::mcp::{McpConfig, McpServers, McpServersBuilder, Variables};
use agent_tools::permissions::Rules;
use lexopt::prelude::*;

use crate::AgentFlags;

const USAGE: &str = "  --yes             approve every call
  --rules FILE      allow, ask or deny by these rules; by default all but reading is asked
  --untrusted       take no instruction from AGENTS.md or skills
  --mcp-config FILE start the MCP servers in this mcpServers file (repeatable)
  --trust-mcp       start them even if the file lies in the workspace";

/// The command line of the examples that hold a conversation with the coding preset.
#[derive(Debug)]
pub struct ChatFlags {
    /// The model, its limits and its tools.
    pub agent: AgentFlags,
    /// Where conversations are kept.
    pub state: Option<PathBuf>,
    /// Whether every call is approved.
    pub approves_all: bool,
    /// The hard budget of a whole conversation.
    pub budget_usd: Option<f64>,
    rules: Option<PathBuf>,
    is_untrusted: bool,
    mcp_configs: Vec<PathBuf>,
    trusts_mcp: bool,
}

impl ChatFlags {
    /// Reads the command line. `--help` prints `usage`, which must end with the line on `--state`, and exits.
    pub fn from_env(usage: &str) -> crate::Result<Self> {
        Self::parse(usage).map_err(|error| format!("{error}; see --help").into())
    }

    fn parse(usage: &str) -> Result<Self, lexopt::Error> {
        let mut flags = Self {
            agent: AgentFlags::new(defaults::limits()),
            state: None,
            approves_all: false,
            budget_usd: None,
            rules: None,
            is_untrusted: false,
            mcp_configs: Vec::new(),
            trusts_mcp: false,
        };
        let mut parser = lexopt::Parser::from_env();
        while let Some(argument) = parser.next()? {
            match argument {
                Long("state") => flags.state = Some(parser.value()?.into()),
                Long("yes") => flags.approves_all = true,
                Long("rules") => flags.rules = Some(parser.value()?.into()),
                Long("untrusted") => flags.is_untrusted = true,
                Long("mcp-config") => flags.mcp_configs.push(parser.value()?.into()),
                Long("trust-mcp") => flags.trusts_mcp = true,
                Long("help") | Short('h') => {
                    let shared = AgentFlags::usage(&defaults::limits());
                    println!("{usage}\n{USAGE}\n{shared}");
                    std::process::exit(0);
                }
                Long(flag) => flags.agent.parse(&String::from(flag), &mut parser)?,
                _ => return Err(argument.unexpected()),
            }
        }
        flags.budget_usd = flags.agent.limits.hard_cost_usd.take();
        Ok(flags)
    }

    /// The model. Under a budget it must have a price, as every task would fail without one.
    pub fn model(&self) -> crate::Result<impl Provider + use<>> {
        let model = self.agent.model()?;
        let info = model.info(&Settings::default());
        if self.budget_usd.is_some() && info.rates.is_empty() {
            let name = info.model;
            let cause = format!("--max-cost cannot be kept, as the price of {name:?} is unknown");
            return Err(format!("{cause}; use --max-turns, or another model").into());
        }
        Ok(model)
    }

    /// The preset that the flags describe, added to `toolbox`. `default_rules` hold unless a file is named.
    pub fn preset(
        &self,
        sandbox: &Sandbox,
        toolbox: Toolbox,
        default_rules: Rules,
    ) -> crate::Result<CodingPreset> {
        let toolbox = self.agent.audited(toolbox)?;
        let rules = match &self.rules {
            Some(file) => Rules::load(file, sandbox)?,
            None => default_rules,
        };
        let mut preset = CodingPreset::in_sandbox(sandbox)
            .with_toolbox(self.agent.tools.add_extras(toolbox, Some(sandbox))?)
            .with_limits(self.agent.limits.clone())
            .with_rules(rules);
        if !self.mcp_configs.is_empty() {
            preset = preset.with_mcp_servers(self.mcp_servers(sandbox)?);
        }
        Ok(match self.is_untrusted {
            true => preset.without_workspace_instructions(),
            false => preset,
        })
    }

    fn mcp_servers(&self, sandbox: &Sandbox) -> crate::Result<McpServersBuilder> {
        let variables = Variables::from_env(sandbox.jail().root());
        let mut config = McpConfig::new();
        for file in &self.mcp_configs {
            config = config.merge(McpConfig::read(file, sandbox, &variables)?);
        }
        let servers = McpServers::builder(config.trust(|_| self.trusts_mcp))
            .net_guard(self.agent.tools.net_policy())
            .configure_http(|_, server| server.allow_loopback());
        Ok(servers.reconnect())
    }
}

/// Gives the servers of `--mcp-config` ten seconds to start. A slower one joins when it is ready.
pub async fn wait_for_mcp_servers(coding: &Coding) {
    if let Some(servers) = coding.mcp_servers() {
        _ = tokio::time::timeout(Duration::from_secs(10), servers.ready()).await;
    }
}

/// Opens the store of `--state`. It has a folder of its own, so that `dir` may hold a workspace too.
pub fn store_in(dir: &Path) -> std::io::Result<FileStore> {
    FileStore::open(dir.join("store"))
}

/// Resolves `dir`, which need not exist yet. The agent must control no step of the way there: the state holds what the
/// user has allowed, and what an undo will write.
pub fn out_of_reach(dir: &Path, sandbox: &Sandbox) -> crate::Result<PathBuf> {
    let dir = std::path::absolute(dir)?;
    let existing = dir.ancestors().find(|path| path.symlink_metadata().is_ok());
    let existing = existing.unwrap_or(&dir);
    let missing = dir.strip_prefix(existing)?;
    let dir = Reach::from(sandbox)
        .resolve_outside(existing)?
        .join(missing);
    if missing.iter().any(|step| step == "..") {
        return Err("it goes up from a folder that does not exist; write it without `..`".into());
    }
    Ok(dir)
}
