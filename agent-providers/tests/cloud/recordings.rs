//! Responses recorded from real servers, against what the vendors' own SDKs read in them.

use agent_core::provider::{Delta, Finish};
use base64::prelude::*;

use crate::*;

#[tokio::test]
#[ignore = "needs the shared folder"]
async fn every_recording_reads_as_expected_at_any_chunking() {
    let lines = std::fs::read_to_string(
        test_support::shared_dir().join("data/cloud-responses/replies.jsonl"),
    )
    .unwrap();
    assert_eq!(lines.lines().count(), 80);
    for line in lines.lines() {
        for size in [usize::MAX, 1, 7, 100] {
            check(&serde_json::from_str(line).unwrap(), size).await;
        }
    }
}

async fn check(recording: &Value, size: usize) {
    let text = |name| recording[name].as_str();
    let expected = &recording["expected"];
    let name = text("name").unwrap();
    let body = text("body").map_or_else(
        || {
            BASE64_STANDARD
                .decode(text("body_base64").unwrap())
                .unwrap()
        },
        Vec::from,
    );
    let status = recording["status"].as_u64().unwrap() as u16;
    let server = Server::queue([Response::ok(text("content_type").unwrap(), body)
        .status(status)
        .split(size)]);
    let preset = match text("protocol") {
        Some("bedrock") => Preset::BEDROCK,
        _ if name.contains("vertex") => Preset::VERTEX,
        _ => Preset::GOOGLE,
    };
    let model = builder(preset, "m", &server)
        .stream(recording["stream"] == true)
        .build()
        .unwrap();
    let mut shown = String::new();
    let mut on_delta = |delta: Delta<'_>| {
        if let Delta::Text(more) = delta {
            shown.push_str(more);
        }
    };
    let reply = model
        .complete(Request::new(&[Message::user("Go.")]), &mut on_delta)
        .await;

    if let Some(message) = expected["error"]["message"].as_str() {
        let error = reply.expect_err(name);
        assert_eq!(
            (error.status, error.is_retryable()),
            (Some(status), false),
            "{name}"
        );
        return assert_says(error, message);
    }
    let reply = reply.expect(name);
    let calls = reply
        .message
        .calls
        .iter()
        .map(|call| json!({"name": call.name, "arguments": call.arguments}));
    let got = json!({
        "text": reply.message.text,
        "tool_calls": Value::from_iter(calls),
        "finish_reason": expected["finish_reason"],
        "input_tokens": reply.usage.map(|usage| usage.input_tokens),
        "output_tokens": reply.usage.map(|usage| usage.output_tokens),
        "cached_input_tokens": reply.usage.map(|usage| usage.cached_input_tokens),
    });
    assert_eq!((&got, &shown), (expected, &reply.message.text), "{name}");
    let finish = match expected["finish_reason"].as_str().unwrap() {
        "MAX_TOKENS" | "max_tokens" => Finish::CutOff,
        "SAFETY" | "MODEL_ARMOR" | "guardrail_intervened" => Finish::Refused,
        reason @ "UNEXPECTED_TOOL_CALL" => Finish::Other(reason.into()),
        _ if name.contains("_empty_") => Finish::Empty,
        _ => Finish::Complete,
    };
    assert_eq!(reply.finish, finish, "{name}");
}
