//! Gemini, Vertex AI and Bedrock, against loopback servers.
#![cfg(all(feature = "vertex", feature = "bedrock"))]

#[cfg(all(feature = "aws-credentials", feature = "google-credentials"))]
mod chains;
mod config;
#[cfg(feature = "conformance")]
mod conformance;
mod credentials;
mod long_runs;
mod recordings;
mod replies;
mod requests;
#[cfg(feature = "sigv4")]
mod sdks;

use agent_core::message::{Message, ToolResult};
use agent_core::provider::{Provider, ProviderError, Reply, Request};
use agent_core::tool::ToolSpec;
use agent_providers::model::{Model, ModelBuilder, Preset};
use serde_json::{Value, json};
use test_support::{Response, Server};

const CLAUDE: &str = "us.anthropic.claude-haiku-4-5-20251001-v1:0";

fn builder(preset: Preset, model: &str, server: &Server) -> ModelBuilder {
    let region = if preset == Preset::BEDROCK {
        "us-east-1"
    } else {
        "global"
    };
    Model::builder(preset)
        .model(model)
        .project("p")
        .region(region)
        .base_url(server.url(""))
}

async fn ask(model: &Model) -> Result<Reply, ProviderError> {
    model
        .complete(Request::new(&[Message::user("Go.")]), &mut |_| {})
        .await
}

async fn hear(preset: Preset, response: Response) -> Result<Reply, ProviderError> {
    ask(&builder(preset, "m", &Server::queue([response]))
        .build()
        .unwrap())
    .await
}

fn tools() -> [ToolSpec; 1] {
    let schema = json!({"$schema": "x", "type": "object", "properties": {"dir": {"const": "src"}}});
    [ToolSpec::new("list", "Lists.", schema)]
}

/// Sends `history` with a system prompt and a tool, and adds the reply and its results.
async fn take_turn(model: &Model, history: &mut Vec<Message>) {
    let tools = tools();
    let mut request = Request::new(history);
    request.system = Some("Be brief.");
    request.tools = &tools;
    let turn = model.complete(request, &mut |_| {}).await.unwrap().message;
    let results: Vec<_> = turn
        .calls
        .iter()
        .map(|call| Message::Tool(ToolResult::success(call, "a.rs")))
        .collect();
    history.push(Message::Assistant(turn));
    history.extend(results);
    *history = serde_json::from_value(json!(history)).unwrap();
}

/// A stream with a chunk for each part.
fn gemini(parts: &[Value], finish: &str) -> Response {
    let chunks = parts
        .iter()
        .map(|part| json!({"candidates": [{"content": {"parts": [part]}}]}));
    let last = json!({"candidates": [{"finishReason": finish}], "usageMetadata": {"promptTokenCount": 1000}});
    Response::ok(
        "text/event-stream",
        String::from_iter(
            chunks
                .chain([last])
                .map(|chunk| format!("data: {chunk}\r\n\r\n")),
        ),
    )
}

fn converse(blocks: Value, reason: &str) -> Response {
    let usage = json!({"inputTokens": 1_000_000, "outputTokens": 0, "totalTokens": 1_000_000});
    Response::json(
        &json!({"output": {"message": {"role": "assistant", "content": blocks}}, "stopReason": reason, "usage": usage}),
    )
}

/// A reply in the protocol that `request` is in: signed reasoning, and a call.
fn signed_call(request: &test_support::Request) -> Response {
    let input = json!({"dir": "src"});
    if request.path.contains("converse") {
        let reasoning =
            json!({"reasoningContent": {"reasoningText": {"text": "hm", "signature": "QkVEUk9D"}}});
        converse(
            json!([reasoning, {"toolUse": {"toolUseId": "t.1", "name": "list", "input": input}}]),
            "tool_use",
        )
    } else if request.path.contains("anthropic") {
        let thinking = json!({"type": "thinking", "thinking": "hm", "signature": "Q0xBVURF"});
        Response::json(
            &json!({"content": [thinking, {"type": "tool_use", "id": "t", "name": "list", "input": input}]}),
        )
    } else if request.path.contains("chat") {
        let call = json!({"id": "call 1", "function": {"name": "list", "arguments": input}});
        Response::json(&json!({"choices": [{"message": {"tool_calls": [call]}}]}))
    } else {
        let part = json!({"functionCall": {"name": "list", "args": input}, "thoughtSignature": "R0VNSU5J"});
        let whole = json!({"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]});
        Response::json(&whole)
    }
}

#[track_caller]
fn assert_says(error: impl ToString, words: &str) {
    let text = error.to_string();
    assert!(text.contains(words), "{text:?} does not say {words:?}");
}
