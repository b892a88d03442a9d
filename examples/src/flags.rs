use std::path::Path;

use agent_core::Toolbox;
use agent_jail::fs::Jail;
use agent_jail::net::NetPolicy;
use agent_tools::fetch::{FetchSettings, web_fetch};
use agent_tools::files::FileTools;
use lexopt::ValueExt;

/// The command-line flags that choose tools.
#[derive(Debug, Default)]
pub struct ToolFlags {
    fetch: bool,
    policy: NetPolicy,
}

impl ToolFlags {
    /// The lines of a usage message that describe these flags.
    pub const USAGE: &str = "  --fetch           offer web_fetch, for public addresses
  --allow-net CIDR  let these addresses count as public (repeatable)";

    /// Takes the long flag `name`, and its value from `parser`.
    pub fn parse(&mut self, name: &str, parser: &mut lexopt::Parser) -> Result<(), lexopt::Error> {
        match name {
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
        if self.fetch {
            toolbox = toolbox.with_tool(web_fetch(self.policy, FetchSettings::default())?)?;
        }
        Ok(toolbox)
    }
}
