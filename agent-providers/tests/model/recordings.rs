//! Responses recorded from real servers, against what the vendors' own SDKs read in them.

use std::path::Path;

use agent_core::provider::{ErrorKind, Finish};
use agent_providers::model::{Preset, Protocol};
use serde_json::{Value, json};
use test_support::Response;

use crate::support::*;

const CONTENT_TYPES: [(&str, &str); 3] = [
    ("json", "application/json"),
    ("sse", "text/event-stream"),
    ("ndjson", "application/x-ndjson"),
];

#[tokio::test]
#[ignore = "needs the shared folder"]
async fn every_recording_reads_as_expected_whole_and_byte_by_byte() {
    let folder = test_support::shared_dir().join("data/responses");
    let files = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<_> = files
        .filter_map(|file| Some(file.strip_suffix(".expected.json")?.to_owned()))
        .collect();
    assert_eq!(names.len(), 30);
    for name in names {
        for size in [usize::MAX, 1] {
            check(&folder, &name, size).await;
        }
    }
}

async fn check(folder: &Path, name: &str, size: usize) {
    let read = |extension: &str| std::fs::read(folder.join(format!("{name}.{extension}"))).ok();
    let expected: Value = serde_json::from_slice(&read("expected.json").unwrap()).unwrap();
    let response = CONTENT_TYPES
        .iter()
        .find_map(|(extension, kind)| Some(Response::ok(kind, read(extension)?)))
        .unwrap();
    let status = expected["error"]["http_status"].as_u64().unwrap_or(200) as u16;
    let protocol: Protocol = serde_json::from_value(expected["protocol"].clone()).unwrap();
    let preset = if name.starts_with("gemini") {
        Preset::GEMINI
    } else {
        protocol.into()
    };
    let link = Link::new(model(preset), [response.status(status).split(size)]);
    let (reply, (text, reasoning, _)) = link.watch().await;

    if let Some(message) = expected["error"]["message"].as_str() {
        let kind = match name {
            "openrouter_error_429" => ErrorKind::RateLimited,
            "llamacpp_error_400_context" => ErrorKind::ContextOverflow,
            "groq_error_midstream" => ErrorKind::InvalidToolCall,
            _ => ErrorKind::Permanent,
        };
        let error = reply.expect_err(name);
        assert_eq!((error.kind, error.status), (kind, Some(status)), "{name}");
        return assert_says(error, message);
    }

    let reply = reply.expect(name);
    let words = |field: &str| expected[field].as_str().unwrap_or_default();
    let got = [
        &reply.message.text,
        &text,
        &reply.message.reasoning,
        &reasoning,
    ];
    assert_eq!(
        got,
        ["text", "text", "reasoning", "reasoning"].map(words),
        "{name}"
    );

    let calls = expected["tool_calls"].as_array().unwrap().iter();
    let calls = calls.map(|call| {
        json!([
            call["name"],
            call[if call["arguments"].is_null() {
                "arguments_raw"
            } else {
                "arguments"
            }]
        ])
    });
    assert_eq!(gist(&reply), calls.collect::<Value>(), "{name}");

    let is_cut_off =
        ["length", "max_tokens", "max_output_tokens"].contains(&words("finish_reason"));
    assert_eq!(
        reply.finish,
        if is_cut_off {
            Finish::CutOff
        } else {
            Finish::Complete
        },
        "{name}"
    );

    // The files give counts as on the wire, where two vendors leave some tokens out.
    let fields = [
        "input_tokens",
        "output_tokens",
        "cached_input_tokens",
        "cache_write_tokens",
        "reasoning_tokens",
    ];
    let mut counts = fields.map(|field| expected[field].as_u64().unwrap_or(0));
    if protocol == Protocol::Anthropic {
        counts[0] += counts[2] + counts[3];
    } else if preset == Preset::GEMINI {
        // Its reasoning shows only in the total.
        counts[4] = 74 - counts[1];
        counts[1] = 74;
    }
    assert_eq!(
        fields.map(|field| json!(reply.usage)[field].as_u64()),
        counts.map(Some),
        "{name}"
    );
}
