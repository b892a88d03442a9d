use agent_core::event::{Event, EventKind, Phase};
use agent_core::provider::Usage;
use async_trait::async_trait;
use serde_json::Value;

use crate::mission::{AgentProvider, Failure, Invocation, Job, Manifest};
use crate::transcript::{Format, Mapper};

/// `--bare` leaves out the user's and the project's hooks, plugins and MCP servers.
const FLAGS: [&str; 7] = [
    "--print",
    "--bare",
    // Otherwise some versions replace `@path` in the prompt with that file.
    r#"--settings={"env":{"CLAUDE_CODE_DISABLE_FILE_MENTIONS":"1"}}"#,
    "--verbose",
    "--no-session-persistence",
    "--output-format=stream-json",
    "--permission-mode=dontAsk",
];

/// The Claude Code CLI, as `claude --print` with an API key and none of the user's configuration.
#[derive(Debug, Clone, Default)]
pub struct ClaudeCode {
    model: Option<String>,
    base_url: Option<String>,
}

impl ClaudeCode {
    /// The CLI's default model, at Anthropic.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the model.
    #[must_use]
    pub fn with_model(self, model: impl Into<String>) -> Self {
        Self {
            model: Some(model.into()),
            ..self
        }
    }

    /// Uses another server of the Messages API, which the manifest's allowlist must name.
    #[must_use]
    pub fn with_base_url(self, url: impl Into<String>) -> Self {
        Self {
            base_url: Some(url.into()),
            ..self
        }
    }

    /// The manifest with the id `claude-code`.
    pub fn manifest() -> Manifest {
        super::embedded(include_str!("../../../manifests/claude-code.json"))
    }
}

#[async_trait]
impl AgentProvider for ClaudeCode {
    async fn perform(&self, job: &Job) -> Result<(), Failure> {
        let writers = if job.task().access().writes() {
            ",Edit,Write"
        } else {
            ""
        };
        let mut invocation = Invocation::new(job.program("claude")?)
            .args(FLAGS)
            .arg(format!("--allowedTools=Bash,Read,Glob,Grep{writers}"))
            .args(self.model.iter().map(|model| format!("--model={model}")))
            .stdin(escape_command(job.task().prompt()))
            .credential("ANTHROPIC_API_KEY")
            .setting("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        if let Some(url) = &self.base_url {
            invocation = invocation.setting("ANTHROPIC_BASE_URL", url);
        }
        job.emit(Event::prompt(job.redactor(), &job.task().prompt()));
        let mapper = Mapper::new(Format::Claude, job.redactor().clone());
        let mut stream = Stream {
            job,
            mapper,
            last_message: String::new(),
        };
        job.execute(invocation, |line| stream.read(line)).await
    }

    fn sample_output(&self) -> Vec<String> {
        vec![include_str!("samples/claude-code.jsonl").into()]
    }
}

/// The CLI takes input that starts with a mark such as `/` for a command to itself.
fn escape_command(prompt: String) -> String {
    match prompt
        .trim_start()
        .trim_start_matches('\u{feff}')
        .starts_with(['/', '!', '#'])
    {
        true => format!("Task:\n{prompt}"),
        false => prompt,
    }
}

/// `usage` counts only the main conversation. `modelUsage` has subagents and the CLI's own requests too.
fn usage_in(result: &Value) -> Usage {
    let read = |counts: &Value, names: [&str; 4]| {
        let [input, read, written, output] = names.map(|name| counts[name].as_u64().unwrap_or(0));
        let mut usage = Usage::new(input.saturating_add(read).saturating_add(written), output);
        usage.cached_input_tokens = read;
        usage.cache_write_tokens = written;
        usage
    };
    let Some(models) = result["modelUsage"]
        .as_object()
        .filter(|models| !models.is_empty())
    else {
        let names = [
            "input_tokens",
            "cache_read_input_tokens",
            "cache_creation_input_tokens",
            "output_tokens",
        ];
        return read(&result["usage"], names);
    };
    let mut total = Usage::default();
    for counts in models.values() {
        total += read(
            counts,
            [
                "inputTokens",
                "cacheReadInputTokens",
                "cacheCreationInputTokens",
                "outputTokens",
            ],
        );
    }
    total
}

struct Stream<'a> {
    job: &'a Job,
    /// Messages are the same here as in a session file.
    mapper: Mapper,
    last_message: String,
}

impl Stream<'_> {
    fn read(&mut self, line: &str) {
        let job = self.job;
        let record = serde_json::from_str::<Value>(line).unwrap_or_default();
        match (record["type"].as_str(), record["subtype"].as_str()) {
            (Some("result"), _) => self.result(&record),
            (Some("system"), Some("init")) => job.emit(Event::lifecycle(Phase::TurnStart)),
            (Some("system"), Some("api_retry")) => {
                let message = format!(
                    "a request failed with status {}, and is retried",
                    record["error_status"]
                );
                job.emit(Event::error(job.redactor(), &message, false));
            }
            _ => {
                let is_subagent = record["parent_tool_use_id"].is_string();
                for mapped in self.mapper.push_last(line.as_bytes()) {
                    match mapped.event.kind() {
                        // Only `result` ends the run, and nobody is there to prompt or approve.
                        EventKind::Lifecycle {
                            phase: Phase::TurnEnd,
                            ..
                        }
                        | EventKind::UserPrompt { .. }
                        | EventKind::ApprovalRequest { .. } => continue,
                        EventKind::AgentMessage { .. } if is_subagent => continue,
                        EventKind::AgentMessage { text, .. } => self.last_message.clone_from(text),
                        _ => {}
                    }
                    job.emit(mapped.event);
                }
            }
        }
    }

    fn result(&self, record: &Value) {
        let job = self.job;
        let redactor = self.job.redactor();
        job.spend(usage_in(record), record["total_cost_usd"].as_f64());

        let subtype = record["subtype"].as_str().unwrap_or_default();
        let text = record["result"].as_str().filter(|text| !text.is_empty());
        // A failed run can have the subtype `success`.
        if record["is_error"] != false || subtype.starts_with("error") {
            let unexplained = format!("the run failed ({subtype})");
            job.emit(Event::error(
                redactor,
                text.or(record["errors"][0].as_str())
                    .unwrap_or(&unexplained),
                true,
            ));
        } else if let Some(text) = text.filter(|text| *text != self.last_message) {
            job.emit(Event::message(redactor, text));
        }
        job.finish();
    }
}
