use std::path::Path;

use agent_core::Toolbox;
use agent_jail::fs::Jail;
use agent_jail::net::{HostPattern, NetPolicy};
use agent_jail::process::{Network, Sandbox, SandboxBuilder, SandboxSpec, Trust};
use agent_tools::coding::defaults;
use agent_tools::command::{CommandSettings, ShellSession, run_command};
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
  --shell           offer the coding preset's file tools and its run_shell, a bash session in a sandbox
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

    /// The file tools and whatever the flags add, confined to `dir`. With `--shell` they are the coding preset's.
    pub fn toolbox(&self, dir: &Path) -> crate::Result<Toolbox> {
        if self.shell {
            let sandbox = self.coding_sandbox(dir)?;
            let session = ShellSession::open(&sandbox, defaults::shell_settings())?;
            crate::print_gaps(session.report());
            let files = FileTools::new(sandbox.jail().clone());
            let toolbox = Toolbox::new()
                .with_tools(defaults::file_tools(&files))?
                .with_tools(session.tools())?;
            return self.add_extras(toolbox, Some(&sandbox));
        }
        let jail = Jail::open(dir)?;
        let toolbox = Toolbox::new().with_tools(FileTools::new(jail.clone()).all())?;
        let build = || crate::sandbox(self.builder(&jail, SandboxSpec::new()));
        let sandbox = (!self.programs.is_empty()).then(build).transpose()?;
        self.add_extras(toolbox, sandbox.as_ref())
    }

    /// The coding preset's sandbox for `dir`, widened by the flags. The caller must print its session's gaps.
    pub fn coding_sandbox(&self, dir: &Path) -> crate::Result<Sandbox> {
        let builder = self.builder(&defaults::jail(dir)?, defaults::sandbox_spec());
        Ok(crate::lenient(builder).build()?)
    }

    /// Which addresses count as public.
    pub fn net_policy(&self) -> NetPolicy {
        self.policy.clone()
    }

    /// Adds `run_command` and `web_fetch`, if the flags ask for them.
    pub fn add_extras(
        &self,
        mut toolbox: Toolbox,
        sandbox: Option<&Sandbox>,
    ) -> crate::Result<Toolbox> {
        if let Some(sandbox) = sandbox.filter(|_| !self.programs.is_empty()) {
            let settings = CommandSettings::default()
                .allow(&self.programs)
                .with_saved_output(true)
                .with_trust(Trust::UserRuntime);
            toolbox = toolbox.with_tool(run_command(sandbox, settings)?)?;
        }
        if self.fetch {
            toolbox =
                toolbox.with_tool(web_fetch(self.policy.clone(), FetchSettings::default())?)?;
        }
        Ok(toolbox)
    }

    fn builder(&self, jail: &Jail, spec: SandboxSpec) -> SandboxBuilder {
        let network = match self.hosts.is_empty() {
            true => Network::None,
            false => Network::Allowlist(self.hosts.clone()),
        };
        let spec = spec
            .with_network(network)
            .with_git_commits(self.git_commits);
        Sandbox::builder(jail)
            .spec(spec)
            .net_guard(self.policy.clone())
    }
}
