//! Builds every enabled tool, or none.

use std::fmt;
use std::sync::Arc;

use agent_core::ToolExecutor;
use agent_jail::fs::Jail;
#[cfg(feature = "fetch")]
use agent_jail::net::{NetGuard, NetPolicy};
#[cfg(feature = "command")]
use agent_jail::process::Sandbox;

use super::names::{self, Known};
use super::{Tables, Warning};
#[cfg(feature = "command")]
use crate::command::{CommandSetupError, run_command, run_shell};
#[cfg(feature = "fetch")]
use crate::fetch::{FetchSetupError, web_fetch};
#[cfg(feature = "files")]
use crate::files::FileTools;

/// Builds [`Tools`] from a [`ToolsConfig`](super::ToolsConfig) and what its tools may reach.
#[derive(Debug)]
#[must_use]
pub struct ToolsBuilder<'a> {
    config: &'a Tables,
    #[cfg(feature = "files")]
    files: FileTools,
    #[cfg(feature = "fetch")]
    net: Option<NetGuard>,
    #[cfg(feature = "command")]
    sandbox: Option<Sandbox>,
}

impl<'a> ToolsBuilder<'a> {
    #[cfg_attr(not(feature = "files"), expect(unused_variables))]
    pub(super) fn new(config: &'a Tables, jail: &Jail) -> Self {
        Self {
            config,
            #[cfg(feature = "files")]
            files: FileTools::with_limits(jail.clone(), config.files.clone()),
            #[cfg(feature = "fetch")]
            net: None,
            #[cfg(feature = "command")]
            sandbox: None,
        }
    }

    /// Sets what `web_fetch` may reach, as a [`NetPolicy`] or a [`NetGuard`]. By default, any public address.
    #[cfg(feature = "fetch")]
    pub fn net(mut self, net: impl Into<NetGuard>) -> Self {
        self.net = Some(net.into());
        self
    }

    /// Sets where `run_command` and `run_shell` run programs. There is no default.
    #[cfg(feature = "command")]
    pub fn sandbox(mut self, sandbox: &Sandbox) -> Self {
        self.sandbox = Some(sandbox.clone());
        self
    }

    /// Builds the tools. It may read from disk, and contacts no server. Build a set for each agent.
    pub fn build(self) -> Result<Tools, ToolsError> {
        let enabled = names::known(&self.config.enabled);
        Ok(Tools {
            tools: enabled
                .into_iter()
                .map(|tool| self.tool(tool))
                .collect::<Result<_, _>>()?,
            warnings: names::warnings(&self.config.enabled),
            #[cfg(feature = "files")]
            files: self.files,
        })
    }

    fn tool(&self, tool: &Known) -> Result<Arc<dyn ToolExecutor>, ToolsError> {
        #[cfg(feature = "command")]
        let sandbox = || {
            self.sandbox
                .as_ref()
                .ok_or(ToolsError::NoSandbox { tool: tool.name })
        };
        let built: Option<Arc<dyn ToolExecutor>> = match tool.name {
            #[cfg(feature = "command")]
            "run_command" => Some(Arc::new(run_command(
                sandbox()?,
                self.config.command.clone(),
            )?)),
            #[cfg(feature = "command")]
            "run_shell" => Some(Arc::new(run_shell(sandbox()?, self.config.shell.clone())?)),
            #[cfg(feature = "fetch")]
            "web_fetch" => {
                let net = self
                    .net
                    .clone()
                    .unwrap_or_else(|| NetPolicy::default().into());
                Some(Arc::new(web_fetch(net, self.config.fetch.clone())?))
            }
            #[cfg(feature = "files")]
            name if tool.feature == "files" => self
                .files
                .all()
                .into_iter()
                .find(|tool| tool.spec().name == name),
            _ => None,
        };
        built.ok_or(ToolsError::FeatureOff {
            tool: tool.name,
            feature: tool.feature,
        })
    }
}

/// The enabled tools, in order. Give them to [`Toolbox::with_tools`](agent_core::Toolbox::with_tools).
#[derive(Clone)]
pub struct Tools {
    tools: Vec<Arc<dyn ToolExecutor>>,
    warnings: Vec<Warning>,
    #[cfg(feature = "files")]
    files: FileTools,
}

impl Tools {
    /// What was passed over.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// The memory of the file tools, for checkpoints, diffs and rollback.
    #[cfg(feature = "files")]
    pub fn files(&self) -> &FileTools {
        &self.files
    }
}

impl IntoIterator for Tools {
    type Item = Arc<dyn ToolExecutor>;
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.tools.into_iter()
    }
}

impl fmt::Debug for Tools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.tools.iter().map(|tool| tool.spec().name).collect();
        f.debug_struct("Tools")
            .field("tools", &names)
            .field("warnings", &self.warnings)
            .finish_non_exhaustive()
    }
}

/// Why an enabled tool could not be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ToolsError {
    /// The tool was not compiled in.
    #[error(
        "`{tool}` is enabled, but this program was built without it: turn on the cargo feature `{feature}` of \
         agent-tools, or remove the tool from `enabled`"
    )]
    #[non_exhaustive]
    FeatureOff {
        /// The tool's name.
        tool: &'static str,
        /// The cargo feature that has it.
        feature: &'static str,
    },
    /// The tool runs programs, and the host gave no sandbox.
    #[error(
        "`{tool}` is enabled, but there is no sandbox to run programs in: give one to `ToolsBuilder::sandbox`, \
         or remove the tool from `enabled`"
    )]
    #[non_exhaustive]
    NoSandbox {
        /// The tool's name.
        tool: &'static str,
    },
    /// `run_command` or `run_shell` could not be made.
    #[cfg(feature = "command")]
    #[error(transparent)]
    Command(#[from] CommandSetupError),
    /// `web_fetch` could not be made.
    #[cfg(feature = "fetch")]
    #[error(transparent)]
    Fetch(#[from] FetchSetupError),
}
