//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use agent_core::Limits;
use agent_providers::model::{Model, ModelBuilder, Preset};
use examples::ToolFlags;
use lexopt::prelude::*;

const USAGE: &str = "\
usage: agent --provider openai|ollama|anthropic|responses|google|bedrock --model NAME [FLAGS] TASK

The key comes from OPENAI_API_KEY, OLLAMA_TOKEN, ANTHROPIC_API_KEY, GEMINI_API_KEY or AWS_BEARER_TOKEN_BEDROCK, and
Bedrock's region from AWS_REGION. The exit status is 0 only for `ok`.

  --base-url URL    with /v1 for the two OpenAI protocols, and without for the others
  --dir DIR         the jail; the working directory by default
  --max-turns N     50 by default
  --timeout SECONDS 1800 by default
  --max-cost USD    send no request that could take the cost past this
  --retries N       repeat a request that may pass next time; none by default
  --temperature T
  --no-stream       ask for each reply whole
  --json            print one object that describes the outcome
  --audit FILE      append a record of each call; keep it outside the jail
  --require-audit   make no call that FILE has not recorded first";

pub struct Options {
    pub model: ModelBuilder,
    pub retries: u32,
    pub limits: Limits,
    pub dir: PathBuf,
    pub tools: ToolFlags,
    pub audit: Option<PathBuf>,
    pub requires_audit: bool,
    pub json: bool,
    pub task: String,
}

pub fn parse() -> Result<Options, lexopt::Error> {
    let (mut preset, mut name, mut base_url, mut temperature, mut stream) =
        (None, None, None, None, true);
    let (mut retries, mut limits, mut json, mut task) = (0, Limits::default(), false, None);
    let (mut dir, mut tools, mut audit) = (PathBuf::from("."), ToolFlags::default(), None);
    let mut requires_audit = false;
    limits.max_cut_off_retries = 2;
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        match argument {
            Long("provider") => preset = Some(parser.value()?.parse::<Preset>()?),
            Long("model") => name = Some(parser.value()?.string()?),
            Long("base-url") => base_url = Some(parser.value()?.string()?),
            Long("temperature") => temperature = Some(parser.value()?.parse()?),
            Long("no-stream") => stream = false,
            Long("retries") => retries = parser.value()?.parse()?,
            Long("max-turns") => limits.max_turns = parser.value()?.parse()?,
            Long("max-cost") => limits.hard_cost_usd = Some(parser.value()?.parse_with(dollars)?),
            Long("timeout") => limits.timeout = Duration::from_secs(parser.value()?.parse()?),
            Long("dir") => dir = parser.value()?.into(),
            Long("audit") => audit = Some(parser.value()?.into()),
            Long("require-audit") => requires_audit = true,
            Long("json") => json = true,
            Long("help") | Short('h') => {
                println!("{USAGE}\n{}", ToolFlags::USAGE);
                std::process::exit(0);
            }
            Long(flag) => tools.parse(&String::from(flag), &mut parser)?,
            Value(text) if task.is_none() => task = Some(text.string()?),
            Value(_) => return Err("there is more than one TASK; put it in quotes".into()),
            Short(_) => return Err(argument.unexpected()),
        }
    }

    let mut model = Model::builder(preset.ok_or("--provider is missing")?)
        .model(name.ok_or("--model is missing")?)
        .stream(stream)
        .key_from_env()
        .location_from_env();
    if let Some(url) = base_url {
        model = model.base_url(url);
    }
    if let Some(temperature) = temperature {
        model = model.temperature(temperature);
    }
    if requires_audit && audit.is_none() {
        return Err("--require-audit needs --audit FILE".into());
    }
    let task = task
        .filter(|task| !task.trim().is_empty())
        .ok_or("TASK is missing")?;
    Ok(Options {
        model,
        retries,
        limits,
        dir,
        tools,
        audit,
        requires_audit,
        json,
        task,
    })
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text
        .parse()
        .ok()
        .filter(|amount: &f64| amount.is_finite() && *amount >= 0.0);
    amount.ok_or("write a number of US dollars, such as 0.50")
}
