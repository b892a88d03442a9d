//! The replies that broke other clients, byte for byte as the shared list of cases gives them.
//!
//! The other modules test each kind of fault, and the faulty requests of that list, without the shared folder.

use agent_core::provider::Reply;
use agent_providers::model::Protocol;
use serde_json::{Map, Value, json};
use test_support::Response;

use crate::support::*;

fn wanted() -> Value {
    let read = json!(["read", {"p": "a"}]);
    let now = json!(["now", {}]);
    json!({
        "Every parallel call has index 0": {"calls": [read, ["read", {"p": "b"}]]},
        "Arguments arrive as an object": {"calls": [read]},
        "Empty string for no arguments": {"calls": [now]},
        "Calls with finish reason stop": {"calls": [read]},
        "Finish reason tool_calls with no calls": {"text": "Done."},
        "A cut-off call reported as complete": {"calls": [["write", r#"{"p":"a","text":"hel"#]]},
        "Anthropic call with no arguments": {"calls": [now], "tokens": [5, 0, 9]},
        "Responses events missing fields the client required": {"calls": [read]},
        "Call written as text": {"text": r#"{"name":"read","arguments":{"p":"a"}}"#},
        "Keep-alive comments": {"text": "Hi"},
        "A character split between reads": {"text": "é中"},
        "Content is an array": {"reasoning": "hm", "text": "Hi"},
        "Anthropic usage counted twice": {"tokens": [105, 100, 9]},
        "Error object inside a chat stream": ["Retryable", "engine failed"],
        "Anthropic overload under HTTP 200": ["Retryable", "overloaded_error: busy"],
        "Nested Responses error event": ["ContextOverflow", "context_length_exceeded: too long"],
        "Server rejects the model's call": ["InvalidToolCall", "tool_use_failed: tool call validation failed"],
        "Quota 429 retried": ["Quota", "insufficient_quota: no quota"],
        "Gemini thought signature dropped": {"calls": [now]},
    })
}

#[tokio::test]
#[ignore = "needs the shared folder"]
async fn every_reported_reply_reads_rightly() {
    let list =
        std::fs::read_to_string(test_support::shared_dir().join("cases/providers.md")).unwrap();
    let mut read = Map::new();
    for case in list
        .split("\n### ")
        .skip(1)
        .filter(|case| !case.contains("faulty request"))
    {
        let (protocol, response) = input(case);
        let summary = match hear(protocol, response.split(1)).await {
            Ok(reply) => summary(&reply),
            Err(error) => json!([format!("{:?}", error.kind), error.message]),
        };
        read.insert(case.lines().next().unwrap().into(), summary);
    }
    assert_eq!(Value::Object(read), wanted());
}

fn input(case: &str) -> (Protocol, Response) {
    let (_, input) = case.split_once("- Input (").unwrap();
    let label = input.lines().next().unwrap();
    let body = input.split("```\n").nth(1).unwrap();
    let protocol = label.split([' ', ',']).next().unwrap().to_lowercase();
    let response = match label.split_once("HTTP ") {
        Some((_, status)) => {
            Response::ok("application/json", body).status(status[..3].parse().unwrap())
        }
        None => Response::ok("text/event-stream", body.replace('\n', "\n\n")),
    };
    (serde_json::from_value(protocol.into()).unwrap(), response)
}

fn summary(reply: &Reply) -> Value {
    let tokens = reply.usage.map(|usage| {
        [
            usage.input_tokens,
            usage.cached_input_tokens,
            usage.output_tokens,
        ]
    });
    let text = &reply.message.text;
    let reasoning = &reply.message.reasoning;
    let mut summary =
        json!({"text": text, "reasoning": reasoning, "calls": gist(reply), "tokens": tokens});
    summary
        .as_object_mut()
        .unwrap()
        .retain(|_, value| ![json!(""), json!([]), Value::Null].contains(value));
    summary
}
