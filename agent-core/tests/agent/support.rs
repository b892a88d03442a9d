use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::message::{AssistantMessage, Message, ToolCall, ToolResult};
use agent_core::provider::{OnDelta, ProviderError, Reply, Request};
use agent_core::tool::{FnTool, ToolError};
use agent_core::{Provider, Toolbox, async_trait};
use serde_json::json;
use tracing_subscriber::fmt::format::FmtSpan;

pub const KEY: &str = "hunter2-hunter2-hunter2";

/// What the test tools did, in order.
#[derive(Clone, Default)]
pub struct Effects(Arc<Mutex<Vec<String>>>);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Work {
    id: String,
    #[serde(default)]
    seconds: u64,
}

impl Effects {
    pub fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// `write` and `read` log `+id`, wait, log `-id` and return the id. They fail on `fail` and panic on `panic`.
    pub fn toolbox(&self) -> Toolbox {
        let tool = |name| {
            let effects = self.clone();
            FnTool::new(name, "Works.", move |Work { id, seconds }, _| {
                let effects = effects.clone();
                async move {
                    effects.0.lock().unwrap().push(format!("+{id}"));
                    tokio::time::sleep(Duration::from_secs(seconds)).await;
                    effects.0.lock().unwrap().push(format!("-{id}"));
                    match id.as_str() {
                        "fail" => Err(ToolError::new("broken", "it broke")),
                        "panic" => panic!("it blew up"),
                        _ => Ok(id),
                    }
                }
            })
        };
        Toolbox::new()
            .with_tools([tool("write"), tool("read").read_only()])
            .unwrap()
    }
}

pub fn work(tool: &str, id: &str, seconds: u64) -> ToolCall {
    ToolCall::new(tool, json!({ "id": id, "seconds": seconds }))
}

pub fn turn(calls: impl IntoIterator<Item = ToolCall>) -> AssistantMessage {
    AssistantMessage::new("", calls.into_iter().collect())
}

/// The results of a history, after checking that each call has exactly one, in order, right after its turn.
pub fn paired_results(history: &[Message]) -> Vec<&ToolResult> {
    let mut results = Vec::<&ToolResult>::new();
    let mut messages = history.iter();
    while let Some(message) = messages.next() {
        assert!(
            !matches!(message, Message::Tool(_)),
            "a result with no call: {message:?}"
        );
        let Message::Assistant(turn) = message else {
            continue;
        };
        for call in &turn.calls {
            let Some(Message::Tool(result)) = messages.next() else {
                panic!("no result for {call:?}")
            };
            assert_eq!(result.call_id(), &call.id);
            assert!(
                results.iter().all(|earlier| earlier.call_id() != &call.id),
                "{} repeats",
                call.id
            );
            results.push(result);
        }
    }
    results
}

/// Each result's error code, or `ok`.
pub fn codes(history: &[Message]) -> Vec<&str> {
    paired_results(history)
        .into_iter()
        .map(|result| result.error().map_or("ok", |code| code.as_str()))
        .collect()
}

/// A provider whose answer is a function of the request.
pub struct Model<F>(pub F);

#[async_trait]
impl<F: Fn(Request<'_>) -> Result<Reply, ProviderError> + Send + Sync> Provider for Model<F> {
    async fn complete(&self, request: Request<'_>, _: OnDelta<'_>) -> Result<Reply, ProviderError> {
        (self.0)(request)
    }
}

/// All that `tracing` logs on this thread while the value lives, closed spans included.
pub struct Logs {
    bytes: Buffer,
    _guard: tracing::subscriber::DefaultGuard,
}

#[derive(Clone, Default)]
struct Buffer(Arc<Mutex<Vec<u8>>>);

impl Logs {
    pub fn capture() -> Self {
        // Without a subscriber that outlives every test, a parallel one can cache a call site as unwanted.
        let _ = tracing_subscriber::fmt()
            .with_ansi(false)
            .with_writer(std::io::sink)
            .try_init();
        let bytes = Buffer::default();
        let writer = bytes.clone();
        let subscriber = tracing_subscriber::fmt()
            .with_ansi(false)
            .with_span_events(FmtSpan::CLOSE)
            .with_writer(move || writer.clone());
        Self {
            bytes,
            _guard: tracing::subscriber::set_default(subscriber.finish()),
        }
    }

    pub fn text(&self) -> String {
        String::from_utf8(self.bytes.0.lock().unwrap().clone()).unwrap()
    }
}

impl Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}

/// A file as an editor on Windows might save it.
pub fn resaved(text: &str) -> String {
    format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n\r\n"))
}
