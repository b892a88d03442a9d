//! The command line.

use std::path::PathBuf;

use agent_tools::coding::defaults;
use examples::AgentFlags;
use lexopt::prelude::*;

const USAGE: &str = "\
usage: chat --provider openai|ollama|anthropic|responses|google|bedrock --model NAME [FLAGS]

Each line of input is a message to a coding agent, which always has a shell, or one of:

  /undo             take back the last task's messages and file changes
  /redo             take back that undo
  /compact          replace the history with a summary
  /cost             print what the conversation has cost

At a terminal, a line typed during a task steers it, Ctrl-C interrupts it, and Ctrl-D leaves. Otherwise each line waits
for the answer before it, and a call that needs approval is denied.

  --state DIR       keep the conversation there and reopen it; DIR must lie outside the jail
  --yes             approve every call
  --rules FILE      allow, ask or deny by these rules; by default all but reading is asked
  --untrusted       take no instruction from AGENTS.md or skills";

pub struct Options {
    pub flags: AgentFlags,
    pub state: Option<PathBuf>,
    pub approves_all: bool,
    pub rules: Option<PathBuf>,
    pub is_untrusted: bool,
}

pub fn parse() -> Result<Options, lexopt::Error> {
    let mut options = Options {
        flags: AgentFlags::new(defaults::limits()),
        state: None,
        approves_all: false,
        rules: None,
        is_untrusted: false,
    };
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        match argument {
            Long("state") => options.state = Some(parser.value()?.into()),
            Long("yes") => options.approves_all = true,
            Long("rules") => options.rules = Some(parser.value()?.into()),
            Long("untrusted") => options.is_untrusted = true,
            Long("help") | Short('h') => {
                println!("{USAGE}\n{}", AgentFlags::usage(&defaults::limits()));
                std::process::exit(0);
            }
            Long(flag) => options.flags.parse(&String::from(flag), &mut parser)?,
            _ => return Err(argument.unexpected()),
        }
    }
    Ok(options)
}
