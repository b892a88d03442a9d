use std::path::Path;

use agent_core::Toolbox;
use agent_jail::fs::Jail;
use agent_jail::net::{HostPattern, NetPolicy};
use agent_jail::process::{Network, Sandbox, SandboxSpec, Trust};
use agent_tools::command::{CommandSettings, ShellSession, ShellSettings, run_command};
use agent_tools::fetch::{FetchSettings, web_fetch};
use agent_tools::files::FileTools;
use lexopt::ValueExt;

/// The command-line flags that choose tools.
#[derive(Debug, Default)]
pub struct ToolFlags {
    programs: Vec<String>,
    shell: bool,
    git_commits: bool,
    hosts: Vec<HostPattern>,
    fetch: bool,
    policy: NetPolicy,
}

impl ToolFlags {
    /// The lines of a usage message that describe these flags.
    pub const USAGE: &str =
        "  --allow PROGRAM   offer run_command, for this program in a sandbox (repeatable)
  --shell           offer run_shell, which is a bash session in a sandbox, and tools for its jobs
  --git-commits     let commands commit to the repository
  --allow-host HOST let commands reach this host (repeatable)
  --fetch           offer web_fetch, for public addresses
  --allow-net CIDR  let these addresses count as public (repeatable)";

    /// Takes the long flag `name`, and its value from `parser`.
    pub fn parse(&mut self, name: &str, parser: &mut lexopt::Parser) -> Result<(), lexopt::Error> {
        match name {
            "allow" => self.programs.push(parser.value()?.string()?),
            "shell" => self.shell = true,
            "git-commits" => self.git_commits = true,
            "allow-host" => self.hosts.push(parser.value()?.parse()?),
            "fetch" => self.fetch = true,
            "allow-net" => self.policy = self.policy.clone().exempt_range(parser.value()?.parse()?),
            _ => return Err(lexopt::Arg::Long(name).unexpected()),
        }
        Ok(())
    }

    /// The file tools and whatever the flags add, confined to `dir`.
    pub fn toolbox(self, dir: &Path) -> crate::Result<Toolbox> {
        let jail = Jail::open(dir)?;
        let mut toolbox = Toolbox::new().with_tools(FileTools::new(jail.clone()).all())?;
        if self.shell || !self.programs.is_empty() {
            let network = if self.hosts.is_empty() {
                Network::None
            } else {
                Network::Allowlist(self.hosts)
            };
            let spec = SandboxSpec::new()
                .with_network(network)
                .with_git_commits(self.git_commits)
                .with_relaxed_hiding(self.shell);
            let builder = Sandbox::builder(&jail).spec(spec);
            let sandbox = crate::sandbox(builder.net_guard(self.policy.clone()))?;
            if !self.programs.is_empty() {
                let settings = CommandSettings::default()
                    .allow(self.programs)
                    .with_saved_output(true)
                    .with_trust(Trust::UserRuntime);
                toolbox = toolbox.with_tool(run_command(&sandbox, settings)?)?;
            }
            if self.shell {
                let session =
                    ShellSession::open(&sandbox, ShellSettings::default().with_saved_output(true))?;
                toolbox = toolbox.with_tools(session.tools())?;
            }
        }
        if self.fetch {
            toolbox = toolbox.with_tool(web_fetch(self.policy, FetchSettings::default())?)?;
        }
        Ok(toolbox)
    }
}
