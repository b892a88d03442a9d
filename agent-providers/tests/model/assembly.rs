//! Streams that break their protocol and still have one sensible reading.

use agent_core::provider::{ErrorKind, Finish};
use agent_providers::model::Protocol::{Chat, Ollama, Responses};
use serde_json::{Value, json};
use test_support::Response;

use crate::support::*;
use crate::wire;

const PATH: &str = r#"{"p":"a"}"#;

#[tokio::test]
async fn pieces_make_one_call_however_they_are_labelled() {
    let cases: [&[(i64, &str, &str, &str)]; 10] = [
        &[
            (0, "c1", "read_file", ""),
            (0, "c2", "", "{\"p\":"),
            (0, "c2", "", "\"a\"}"),
        ],
        &[
            (0, "c1", "read_file", "{\"p\":"),
            (0, "c2", "read_file", "\"a\"}"),
        ],
        &[
            (0, "c1", "read_file", PATH),
            (1, "c1", "read_file", r#"{"p": "a"}"#),
        ],
        &[(0, "c1", "read_file", "{}"), (0, "", "", PATH)],
        &[(0, "c1", "read_file", "{}"), (0, "c1", "read_file", PATH)],
        &[
            (0, "c1", "read_file", "{\"p\":"),
            (0, "", "", "\"a\"}"),
            (0, "", "", PATH),
        ],
        &[
            (0, "c1", "read_file", "{\"p\""),
            (0, "", "", "{\"p\":\"a"),
            (0, "", "", PATH),
        ],
        &[
            (0, "c1", "read_", ""),
            (0, "", "file", ""),
            (0, "", "", PATH),
        ],
        &[
            (0, "c1", "read_file", ""),
            (1, "", "", "{\"p\":"),
            (2, "", "", "\"a\"}"),
        ],
        &[(0, "c1", "read_file", r#""{\"p\":\"a\"}""#)],
    ];
    for pieces in cases {
        let delta = |(index, id, name, arguments): &(i64, &str, &str, &str)| json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]});
        let reply = hear(Chat, deltas(pieces.iter().map(delta), "tool_calls"))
            .await
            .unwrap();
        assert_eq!(
            gist(&reply),
            json!([["read_file", {"p": "a"}]]),
            "{pieces:?}"
        );
        assert_eq!(reply.message.calls[0].id.as_str(), "c1");
    }
}

#[tokio::test]
async fn arguments_that_only_an_event_holds_are_used() {
    let item = json!({"type": "function_call", "id": "f", "call_id": "c", "name": "read", "arguments": ""});
    let added = json!({"type": "response.output_item.added", "output_index": 0, "item": item});
    let arguments =
        json!({"type": "response.function_call_arguments.done", "item_id": "f", "arguments": PATH});
    let done = json!({"type": "response.output_item.done", "item": item});
    let end = json!({"type": "response.completed", "response": {"output": []}});
    for frames in [
        vec![&added, &arguments, &done, &end],
        vec![&added, &arguments, &end],
    ] {
        let reply = hear(Responses, events(frames.into_iter().cloned()))
            .await
            .unwrap();
        assert_eq!(gist(&reply), json!([["read", {"p": "a"}]]));
    }
}

#[tokio::test]
async fn text_survives_odd_frames_labels_and_counts() {
    let hi = json!({"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]});
    let snapshot = |delta: &str, finish: Value| json!({"choices": [{"delta": {"content": delta}, "message": {"content": "Hi"}, "finish_reason": finish}]});
    let whole = json!({"choices": [{"message": {"content": "Hi"}}]});
    for response in [
        events([Value::Null, hi.clone(), Value::Null]),
        Response::ok("application/json", wire::events([hi.clone()])).split(1),
        Response::ok("text/event-stream", format!("{whole:#}")).split(1),
        events([
            hi,
            json!({"usage": {"prompt_tokens": 9, "completion_tokens": -35}}),
        ]),
        events([
            json!({"choices": [{"delta": {"content": ""}}]}),
            snapshot("", "stop".into()),
        ]),
        events([snapshot("Hi", Value::Null), snapshot("", "stop".into())]),
    ] {
        let reply = hear(Chat, response).await.unwrap();
        assert_eq!(
            (reply.message.text.as_str(), reply.finish),
            ("Hi", Finish::Complete)
        );
    }
}

#[tokio::test]
async fn only_a_known_reason_and_some_text_make_an_answer() {
    for (text, reason, wanted) in [
        (" \n", "stop", Ok(Finish::Empty)),
        ("Half a", "abort", Ok(Finish::Unfinished("abort".into()))),
        ("All.", "EOS", Ok(Finish::Complete)),
        (
            "",
            "function_call_filter: MALFORMED_FUNCTION_CALL",
            Err(ErrorKind::InvalidToolCall),
        ),
    ] {
        let reply = hear(Chat, deltas([json!({"content": text})], reason)).await;
        assert_eq!(
            reply.map(|reply| reply.finish).map_err(|error| error.kind),
            wanted
        );
    }
    let line =
        json!({"error": "XML syntax error on line 3: element <parameter> closed by </function>"});
    let error = hear(
        Ollama,
        Response::ok("application/x-ndjson", line.to_string()),
    )
    .await
    .unwrap_err();
    assert_eq!(error.kind, ErrorKind::InvalidToolCall);
}

#[tokio::test]
async fn a_call_too_deep_to_parse_is_malformed_and_no_failure_of_the_reply() {
    let mut reply = saying("");
    reply.message = calling("c");
    let deep = format!("{}{}", "[".repeat(130), "]".repeat(130));
    for protocol in PROTOCOLS {
        for stream in [false, true] {
            let (kind, body) = wire::encode(protocol, stream, &reply);
            let body = body.replace(r#"\"src\""#, &deep).replace(r#""src""#, &deep);
            let reply = hear(protocol, Response::ok(kind, body)).await.unwrap();
            assert_eq!(
                reply.message.calls[0].arguments.as_object(),
                None,
                "{protocol:?}"
            );
        }
    }
}
