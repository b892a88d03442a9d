//! Reading tool calls, however a server words them.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use agent_core::message::{JsonObject, Message};
use agent_core::provider::{ErrorKind, Finish, Request};
use agent_core::tool::FnTool;
use agent_core::{Agent, Outcome, Status, Toolbox};
use agent_providers::model::Protocol::{Anthropic, Chat, Ollama, Responses};
use serde_json::{Value, json};
use test_support::Response;

use crate::support::*;

fn piece(index: Option<u32>, id: &str, name: &str, arguments: impl Into<Value>) -> Value {
    json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments.into()}}]})
}

async fn assembled<const N: usize>(pieces: [Value; N]) -> Value {
    gist(&hear(Chat, deltas(pieces, "tool_calls")).await.unwrap())
}

/// Runs an agent that has the tool `list`, and counts how often the tool ran.
async fn run(link: &Link) -> (Outcome, usize) {
    let runs = Arc::new(AtomicUsize::new(0));
    let counter = runs.clone();
    let list = FnTool::new("list", "Lists.", move |_: JsonObject, _| {
        counter.fetch_add(1, Ordering::SeqCst);
        async { Ok("listed") }
    });
    let outcome = Agent::new(link.model.clone())
        .with_toolbox(Toolbox::new().with_tool(list).unwrap())
        .run("Go.")
        .await;
    (outcome, runs.load(Ordering::SeqCst))
}

#[tokio::test]
async fn parallel_calls_stay_apart_whatever_their_indexes_and_ids() {
    let one = r#"{"n":1}"#;
    let two = r#"{"n":2}"#;
    let wanted = json!([["list", {"n": 1}], ["list", {"n": 2}]]);
    for (index, ids) in [
        (Some(0), ["x", "y"]),
        (None, ["x", "y"]),
        (None, ["", ""]),
        (Some(0), ["", ""]),
        (Some(0), ["x", "x"]),
    ] {
        let pieces = [
            piece(index, ids[0], "list", one),
            piece(index, ids[1], "list", two),
        ];
        assert_eq!(assembled(pieces).await, wanted, "{index:?} {ids:?}");
    }
    let a = Some(0);
    let b = Some(1);
    let by_index = [
        piece(a, "x", "list", "{\"n\""),
        piece(b, "y", "list", two),
        piece(a, "", "", ":1}"),
    ];
    assert_eq!(assembled(by_index).await, wanted);
    let by_id = [
        piece(None, "x", "list", "{\"n\""),
        piece(None, "y", "list", two),
        piece(None, "x", "", ":1}"),
    ];
    assert_eq!(assembled(by_id).await, wanted);
    let latest = [
        piece(None, "x", "list", one),
        piece(None, "y", "list", "{\"n\""),
        piece(None, "", "", ":2}"),
    ];
    assert_eq!(assembled(latest).await, wanted);
}

#[tokio::test]
async fn a_name_and_id_repeated_on_every_piece_make_one_call() {
    let pieces = [r#"{"in":"#, "{}", "}"].map(|arguments| piece(Some(0), "x", "list", arguments));
    assert_eq!(assembled(pieces).await, json!([["list", {"in": {}}]]));
}

#[tokio::test]
async fn arguments_may_be_an_object_or_nothing() {
    let cases = [
        (json!({"n": 1}), json!({"n": 1})),
        (json!(""), json!({})),
        (json!("null"), json!({})),
        (json!(null), json!({})),
    ];
    for (sent, read) in cases {
        for response in [
            deltas([piece(Some(0), "x", "list", sent.clone())], "stop"),
            chat(piece(None, "x", "list", sent), "stop"),
        ] {
            let link = Link::new(model(Chat), [response]);
            let reply = link.ask().await.unwrap();
            assert_eq!(gist(&reply), json!([["list", read]]));
            let body = link.body_after(&reply.message).await;
            assert_eq!(
                body["messages"][1]["tool_calls"][0]["function"]["arguments"],
                read.to_string()
            );
        }
    }
}

#[tokio::test]
async fn a_legacy_function_call_is_a_call() {
    let response = chat(
        json!({"function_call": {"name": "list", "arguments": "{}"}}),
        "function_call",
    );
    assert_eq!(
        gist(&hear(Chat, response).await.unwrap()),
        json!([["list", {}]])
    );
}

#[tokio::test]
async fn a_frame_of_the_wrong_shape_is_an_error() {
    for frame in [
        json!({"choices": [{"delta": {"tool_calls": "list"}}]}),
        json!("{not json}"),
    ] {
        let error = hear(Chat, events([frame, json!("[DONE]")]))
            .await
            .unwrap_err();
        assert_eq!(error.kind, ErrorKind::Permanent, "{error}");
    }
}

#[tokio::test]
async fn missing_and_reused_ids_are_replaced() {
    let calls = [("", "a"), ("twice", "b"), ("twice", "c"), ("earlier", "d")].map(
        |(id, dir)| json!({"id": id, "function": {"name": "list", "arguments": {"dir": dir}}}),
    );
    let link = Link::new(
        model(Chat),
        [chat(json!({"tool_calls": calls}), "tool_calls")],
    );
    let reply = link
        .send(Request::new(&after(&calling("earlier"))))
        .await
        .unwrap();
    let ids: HashSet<_> = reply
        .message
        .calls
        .iter()
        .map(|call| call.id.as_str())
        .collect();
    assert!(
        ids.len() == 4 && ids.contains("twice") && !ids.contains("") && !ids.contains("earlier"),
        "{ids:?}"
    );
}

#[tokio::test]
async fn calls_run_when_the_finish_reason_is_stop() {
    let link = Link::new(
        model(Chat),
        [deltas([piece(Some(0), "x", "list", "{}")], "stop")],
    );
    let (outcome, runs) = run(&link).await;
    assert_eq!((outcome.status, outcome.turns, runs), (Status::Ok, 2, 1));
}

#[tokio::test]
async fn the_finish_reason_tool_calls_without_calls_is_an_answer() {
    let link = Link::new(
        model(Chat),
        [deltas(
            [json!({"content": "All set.", "tool_calls": []})],
            "tool_calls",
        )],
    );
    let (outcome, _) = run(&link).await;
    assert_eq!(
        (
            outcome.status,
            outcome.text.as_str(),
            link.server.request_count()
        ),
        (Status::Ok, "All set.", 1)
    );
}

#[tokio::test]
async fn broken_arguments_never_run_and_the_model_is_told() {
    for arguments in [r#"{"dir":"sr"#, "[1]"] {
        let link = Link::new(
            model(Chat),
            [deltas(
                [piece(Some(0), "x", "list", arguments)],
                "tool_calls",
            )],
        );
        assert_eq!(run(&link).await.1, 0);
        let messages = &link.server.requests()[1].json()["messages"];
        assert_eq!(messages[1]["tool_calls"][0]["function"]["arguments"], "{}");
        assert_says(&messages[2]["content"], "invalid_arguments");
    }
}

#[tokio::test]
async fn a_call_that_was_cut_off_never_runs() {
    let upstream = json!({"choices": [{"delta": piece(Some(0), "x", "list", "{}"), "finish_reason": "tool_calls", "native_finish_reason": "length"}]});
    for response in [
        events([upstream]),
        deltas([piece(Some(0), "x", "list", "")], "length"),
    ] {
        let (outcome, runs) = run(&Link::new(model(Chat), [response])).await;
        assert_eq!((outcome.status, runs), (Status::CutOff, 0));
    }
    let reply = hear(Chat, chat(piece(None, "x", "list", ""), "length"))
        .await
        .unwrap();
    assert_eq!(gist(&reply), json!([["list", ""]]));
}

#[tokio::test]
async fn a_call_that_the_server_rejects_is_retold_a_bounded_number_of_times() {
    let rejection =
        Response::json(&json!({"error": {"code": "tool_use_failed", "message": "bad call"}}))
            .status(400);
    let link = Link::new(model(Chat), [rejection.clone()]);
    assert_eq!(run(&link).await.0.status, Status::Ok);
    assert_says(link.server.requests()[1].json(), "bad call");

    let (outcome, _) = run(&Link::new(model(Chat), vec![rejection; 20])).await;
    assert!(
        matches!(outcome.status, Status::ProviderError(error) if error.kind == ErrorKind::InvalidToolCall)
    );
    assert!(outcome.turns < 10);
}

#[tokio::test]
async fn anthropic_keeps_the_first_input_when_no_json_follows() {
    for input in [json!({}), json!({"dir": "src"})] {
        let response = events([
            json!({"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "id": "x", "name": "list", "input": input}}),
            json!({"type": "content_block_delta", "index": 0, "delta": {"type": "input_json_delta", "partial_json": ""}}),
            json!({"type": "message_stop"}),
        ]);
        assert_eq!(
            gist(&hear(Anthropic, response).await.unwrap()),
            json!([["list", input]])
        );
    }
}

#[tokio::test]
async fn a_responses_call_is_read_once_from_its_item_or_the_output() {
    let item = json!({"type": "function_call", "id": "fc_9", "call_id": "call_9", "name": "list", "arguments": "{\"n\":1}"});
    let stream = |item_done: bool, output: Value| {
        let done = item_done.then(|| json!({"type": "response.output_item.done", "item": item}));
        let start = [
            json!({"type": "response.created", "response": {}}),
            json!({"type": "response.output_item.added", "item": {"type": "function_call"}}),
            json!({"type": "response.function_call_arguments.delta", "delta": "{\"n\":1}"}),
        ];
        events(
            start
                .into_iter()
                .chain(done)
                .chain([json!({"type": "response.completed", "response": {"output": output}})]),
        )
    };
    for response in [
        stream(true, json!([item])),
        stream(true, json!([])),
        stream(false, json!([item])),
    ] {
        let (reply, (_, _, pieces)) = Link::new(model(Responses), [response]).watch().await;
        let reply = reply.unwrap();
        assert_eq!(
            (gist(&reply), pieces.len()),
            (json!([["list", {"n": 1}]]), 1)
        );
        assert_eq!(reply.message.calls[0].id.as_str(), "call_9");
    }
    assert_says(
        hear(Responses, stream(false, json!([]))).await.unwrap_err(),
        "never finished",
    );
}

#[tokio::test]
async fn a_call_written_as_text_stays_text() {
    let text = r#"{"name":"list","arguments":{}}"#;
    let link = Link::new(
        model(Ollama),
        [Response::json(
            &json!({"message": {"content": text}, "done": true}),
        )],
    );
    let reply = link
        .send(offering(&list_tool(), &[Message::user("Go.")]))
        .await
        .unwrap();
    assert_eq!(
        (
            reply.message.text.as_str(),
            reply.message.calls.len(),
            reply.finish
        ),
        (text, 0, Finish::Complete)
    );
}
