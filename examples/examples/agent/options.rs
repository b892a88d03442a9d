//! The command line.

use agent_core::Limits;
use examples::AgentFlags;
use lexopt::prelude::*;

const USAGE: &str = "\
usage: agent --provider openai|ollama|anthropic|responses|google|bedrock --model NAME [FLAGS] TASK

The exit status is 0 only for `ok`.

  --json            print one object that describes the outcome";

pub struct Options {
    pub flags: AgentFlags,
    pub json: bool,
    pub task: String,
}

pub fn parse() -> Result<Options, lexopt::Error> {
    let mut limits = Limits::default();
    limits.max_cut_off_retries = 2;
    let mut flags = AgentFlags::new(limits.clone());
    let mut json = false;
    let mut task = None;
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        match argument {
            Long("json") => json = true,
            Long("help") | Short('h') => {
                println!("{USAGE}\n{}", AgentFlags::usage(&limits));
                std::process::exit(0);
            }
            Long(flag) => flags.parse(&String::from(flag), &mut parser)?,
            Value(text) if task.is_none() => task = Some(text.string()?),
            Value(_) => return Err("there is more than one TASK; put it in quotes".into()),
            Short(_) => return Err(argument.unexpected()),
        }
    }
    let task = task.filter(|task| !task.trim().is_empty());
    let task = task.ok_or("TASK is missing")?;
    Ok(Options { flags, json, task })
}
