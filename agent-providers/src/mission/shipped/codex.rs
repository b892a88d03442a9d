use std::collections::HashSet;

use agent_core::event::{Event, Phase};
use agent_core::provider::Usage;
use async_trait::async_trait;
use serde_json::{Value, json};

use crate::mission::{AgentProvider, Failure, Invocation, Job, Manifest};

const KEY: &str = "CODEX_API_KEY";
const FLAGS: [&str; 6] = [
    "exec",
    "--json",
    "--ephemeral",
    "--skip-git-repo-check",
    "--ignore-user-config",
    "--ignore-rules",
];
const CONFIG: [&str; 9] = [
    // Its own sandbox cannot be set up inside ours, which is the one that holds.
    r#"sandbox_mode="danger-full-access""#,
    r#"approval_policy="never""#,
    // A search would run at the vendor, out of the allowlist's reach.
    r#"web_search="disabled""#,
    // Keeps the key out of the environment of the model's commands.
    "shell_environment_policy.ignore_default_excludes=false",
    // Each of these would contact a host other than the model's server.
    "features.plugins=false",
    "features.apps=false",
    "check_for_update_on_startup=false",
    "analytics.enabled=false",
    r#"model_provider="mission""#,
];

/// The Codex CLI, as `codex exec --json` with an API key and none of the user's configuration.
#[derive(Debug, Clone)]
pub struct Codex {
    model: Option<String>,
    base_url: String,
}

impl Codex {
    /// The CLI's default model, at OpenAI.
    pub fn new() -> Self {
        Self {
            model: None,
            base_url: "https://api.openai.com/v1".into(),
        }
    }

    /// Sets the model.
    #[must_use]
    pub fn with_model(self, model: impl Into<String>) -> Self {
        Self {
            model: Some(model.into()),
            ..self
        }
    }

    /// Uses another server of the Responses API, which the manifest's allowlist must name.
    #[must_use]
    pub fn with_base_url(self, url: impl Into<String>) -> Self {
        Self {
            base_url: url.into(),
            ..self
        }
    }

    /// The manifest with the id `codex`.
    pub fn manifest() -> Manifest {
        super::embedded(include_str!("../../../manifests/codex.json"))
    }
}

impl Default for Codex {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl AgentProvider for Codex {
    async fn perform(&self, job: &Job) -> Result<(), Failure> {
        // A JSON string is a TOML string too.
        let url = json!(self.base_url);
        let server = format!(
            r#"model_providers.mission={{name="mission",base_url={url},env_key="{KEY}",wire_api="responses"}}"#
        );
        let invocation = Invocation::new(job.program("codex")?)
            .args(FLAGS)
            .args(
                CONFIG
                    .into_iter()
                    .chain([&*server])
                    .flat_map(|entry| ["-c", entry]),
            )
            .args(self.model.iter().map(|model| format!("--model={model}")))
            .arg("-")
            .stdin(job.task().prompt())
            .credential(KEY);
        job.emit(Event::prompt(job.redactor(), &job.task().prompt()));
        let mut stream = Stream {
            job,
            open: HashSet::new(),
        };
        job.execute(invocation, |line| {
            stream.read(&serde_json::from_str(line).unwrap_or_default())
        })
        .await
    }

    fn sample_output(&self) -> Vec<String> {
        vec![include_str!("samples/codex.jsonl").into()]
    }
}

/// The events of `exec --json`, which share no format with the session files that `transcript` reads.
struct Stream<'a> {
    job: &'a Job,
    /// The calls that have started. Some items are announced only once complete.
    open: HashSet<String>,
}

impl Stream<'_> {
    const MAX_OPEN: usize = 1024;

    fn read(&mut self, line: &Value) {
        let job = self.job;
        let redactor = self.job.redactor();
        match text(&line["type"]) {
            "turn.started" => job.emit(Event::lifecycle(Phase::TurnStart)),
            "item.started" => self.item(&line["item"], false),
            "item.completed" => self.item(&line["item"], true),
            // It also reports this way each request that it is about to retry.
            "error" => job.emit(Event::error(redactor, text(&line["message"]), false)),
            "turn.failed" => {
                job.emit(Event::error(
                    redactor,
                    line["error"]["message"]
                        .as_str()
                        .unwrap_or("the turn failed"),
                    true,
                ));
                job.finish();
            }
            "turn.completed" => {
                let count = |name: &str| line["usage"][name].as_u64().unwrap_or(0);
                let mut usage = Usage::new(count("input_tokens"), count("output_tokens"));
                usage.cached_input_tokens = count("cached_input_tokens");
                usage.cache_write_tokens = count("cache_write_input_tokens");
                usage.reasoning_tokens = count("reasoning_output_tokens");
                job.spend(usage, None);
                job.finish();
            }
            _ => {}
        }
    }

    fn item(&mut self, item: &Value, is_complete: bool) {
        let job = self.job;
        let redactor = self.job.redactor();
        let (name, input, output) = match text(&item["type"]) {
            "agent_message" if is_complete => {
                return job.emit(Event::message(redactor, text(&item["text"])));
            }
            "reasoning" if is_complete => {
                return job.emit(Event::thinking(redactor, text(&item["text"])));
            }
            "error" if is_complete => {
                return job.emit(Event::error(redactor, text(&item["message"]), false));
            }
            "command_execution" => (
                "shell".into(),
                json!({"command": item["command"]}),
                &item["aggregated_output"],
            ),
            "file_change" => {
                let input = json!({"path": item["changes"][0]["path"], "changes": item["changes"]});
                ("apply_patch".into(), input, &item["status"])
            }
            "web_search" => (
                "web_search".into(),
                json!({"query": item["query"]}),
                &Value::Null,
            ),
            "mcp_tool_call" => {
                let name = format!("mcp__{}__{}", text(&item["server"]), text(&item["tool"]));
                let output = item
                    .pointer("/error/message")
                    .unwrap_or(&item["result"]["content"][0]["text"]);
                (name, item["arguments"].clone(), output)
            }
            "collab_tool_call" => (
                "Task".into(),
                json!({"prompt": item["prompt"]}),
                &item["status"],
            ),
            _ => return,
        };
        let id = text(&item["id"]);
        let id = &id[..id.floor_char_boundary(256)];
        if !self.open.remove(id) {
            job.emit(Event::tool_call(redactor, id, &name, input));
        }
        if is_complete {
            let code = item["exit_code"]
                .as_i64()
                .and_then(|code| code.try_into().ok());
            let ok = matches!(text(&item["status"]), "completed" | "") && code.unwrap_or(0) == 0;
            job.emit(Event::tool_result(redactor, id, ok, code, text(output)));
        } else if self.open.len() < Self::MAX_OPEN {
            self.open.insert(id.to_owned());
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
