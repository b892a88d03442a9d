use std::path::PathBuf;
use std::time::Duration;

use agent_core::audit::JsonLinesSink;
use agent_core::provider::Retry;
use agent_core::{Limits, Provider, Toolbox};
use agent_providers::model::{Model, Preset};
use lexopt::ValueExt;

use crate::ToolFlags;

/// The command-line flags that choose a model, its limits and its tools.
#[derive(Debug)]
pub struct AgentFlags {
    /// The limits of one task.
    pub limits: Limits,
    /// The workspace.
    pub dir: PathBuf,
    /// The tools.
    pub tools: ToolFlags,
    provider: Option<Preset>,
    model: Option<String>,
    base_url: Option<String>,
    temperature: Option<f64>,
    streams: bool,
    retries: u32,
    audit: Option<PathBuf>,
    requires_audit: bool,
}

impl AgentFlags {
    /// No flags yet, and the `limits` that they will change.
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            dir: ".".into(),
            tools: ToolFlags::default(),
            provider: None,
            model: None,
            base_url: None,
            temperature: None,
            streams: true,
            retries: 0,
            audit: None,
            requires_audit: false,
        }
    }

    /// The end of a usage message, which describes these flags.
    pub fn usage(defaults: &Limits) -> String {
        let turns = defaults.max_turns;
        let seconds = defaults.timeout.as_secs();
        let tools = ToolFlags::USAGE;
        format!(
            "  --base-url URL    with /v1 for the two OpenAI protocols, and without for the others
  --dir DIR         the jail; the working directory by default
  --max-turns N     for a task; {turns} by default
  --timeout SECONDS for a task; {seconds} by default
  --max-cost USD    send no request that could take the whole cost past this
  --retries N       repeat a request that may pass next time; none by default
  --temperature T
  --no-stream       ask for each reply whole
  --audit FILE      append a record of each call; keep it outside the jail
  --require-audit   make no call that FILE has not recorded first
{tools}

The key comes from OPENAI_API_KEY, OLLAMA_TOKEN, ANTHROPIC_API_KEY, GEMINI_API_KEY or AWS_BEARER_TOKEN_BEDROCK, and
Bedrock's region from AWS_REGION."
        )
    }

    /// Takes the long flag `name`, and its value from `parser`.
    pub fn parse(&mut self, name: &str, parser: &mut lexopt::Parser) -> Result<(), lexopt::Error> {
        match name {
            "provider" => self.provider = Some(parser.value()?.parse()?),
            "model" => self.model = Some(parser.value()?.string()?),
            "base-url" => self.base_url = Some(parser.value()?.string()?),
            "temperature" => self.temperature = Some(parser.value()?.parse()?),
            "no-stream" => self.streams = false,
            "retries" => self.retries = parser.value()?.parse()?,
            "max-turns" => self.limits.max_turns = parser.value()?.parse()?,
            "max-cost" => self.limits.hard_cost_usd = Some(parser.value()?.parse_with(dollars)?),
            "timeout" => self.limits.timeout = Duration::from_secs(parser.value()?.parse()?),
            "dir" => self.dir = parser.value()?.into(),
            "audit" => self.audit = Some(parser.value()?.into()),
            "require-audit" => self.requires_audit = true,
            _ => self.tools.parse(name, parser)?,
        }
        Ok(())
    }

    /// The model, with its key from the environment.
    pub fn model(&self) -> crate::Result<impl Provider + use<>> {
        let provider = self.provider.ok_or("--provider is missing; see --help")?;
        let name = self
            .model
            .as_ref()
            .ok_or("--model is missing; see --help")?;
        let mut model = Model::builder(provider)
            .model(name)
            .stream(self.streams)
            .key_from_env()
            .location_from_env();
        if let Some(url) = &self.base_url {
            model = model.base_url(url);
        }
        if let Some(temperature) = self.temperature {
            model = model.temperature(temperature);
        }
        Ok(Retry::new(model.build()?).with_retries(self.retries))
    }

    /// `toolbox` with the audit log that the flags ask for.
    pub fn audited(&self, toolbox: Toolbox) -> crate::Result<Toolbox> {
        let sink = self.audit.as_ref().map(JsonLinesSink::open).transpose()?;
        match (sink, self.requires_audit) {
            (None, false) => Ok(toolbox),
            (None, true) => Err("--require-audit needs --audit FILE; see --help".into()),
            (Some(sink), false) => Ok(toolbox.with_audit(sink)),
            (Some(sink), true) => Ok(toolbox.with_audit(sink).with_required_audit()),
        }
    }
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text
        .parse()
        .ok()
        .filter(|amount: &f64| amount.is_finite() && *amount >= 0.0);
    amount.ok_or("write a number of US dollars, such as 0.50")
}
