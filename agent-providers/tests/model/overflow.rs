//! A server that refuses any request over 30 kB, in words of its own.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use agent_core::message::{AssistantMessage, Message, ToolCall};
use agent_core::provider::Reply;
use agent_core::tool::FnTool;
use agent_core::{Agent, Outcome, Toolbox};
use agent_providers::model::Protocol::{self, Anthropic, Chat};
use serde_json::json;
use test_support::{Response, Server};

use crate::support::*;
use crate::wire;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct File {
    bytes: usize,
}

/// The model reads `files` of `bytes` each in one turn. Returns the outcome and how many requests followed that turn.
async fn run(
    protocol: Protocol,
    refusal: Response,
    limit: usize,
    (files, bytes): (usize, usize),
) -> (Outcome, usize) {
    let has_read = AtomicBool::new(false);
    let server = Server::start(move |request| match has_read.swap(true, Relaxed) {
        false => {
            let calls = (0..files).map(|_| ToolCall::new("read", json!({"bytes": bytes})));
            wire::response(
                protocol,
                false,
                &Reply::new("m", AssistantMessage::new("", calls.collect())),
            )
        }
        true if request.body.len() > limit => refusal.clone(),
        true => wire::response(protocol, false, &saying("Done.")),
    });
    let read = FnTool::new("read", "Reads.", |file: File, _| async move {
        Ok("x".repeat(file.bytes))
    });
    let agent = Agent::new(model(protocol).base_url(server.url("")).build().unwrap());
    let outcome = agent
        .with_toolbox(Toolbox::new().with_tool(read).unwrap())
        .run("Read.")
        .await;
    (outcome, server.request_count() - 1)
}

fn refusal(status: u16, message: &str) -> Response {
    Response::json(&json!({"error": message})).status(status)
}

#[tokio::test]
async fn the_history_shrinks_whatever_the_wording() {
    let overflow = json!({"content": [], "stop_reason": "model_context_window_exceeded"});
    for (case, (protocol, refusal)) in [
        (Chat, refusal(400, "Input is too long for requested model.")),
        (Chat, refusal(500, "Context size has been exceeded.")),
        (
            Chat,
            refusal(
                400,
                "The model is loaded with context length of only 4096 tokens.",
            ),
        ),
        (
            Chat,
            Response::ok("text/html", "<h1>nginx</h1>").status(413),
        ),
        (
            Chat,
            refusal(429, "On tokens per minute: Limit 6000, Requested 60000."),
        ),
        (Chat, refusal(422, "Zu viel des Guten.")),
        (Anthropic, Response::json(&overflow)),
    ]
    .into_iter()
    .enumerate()
    {
        for reads in [(4, 60_000), (250, 500)] {
            let (outcome, requests) = run(protocol, refusal.clone(), 30_000, reads).await;
            assert!(
                outcome.status.is_ok() && requests <= 5,
                "case {case}, {reads:?}: {} after {requests}",
                outcome.status
            );
        }
    }
}

#[tokio::test]
async fn a_stated_window_is_met_at_the_second_request() {
    for reads in [(4, 60_000), (250, 500)] {
        let (outcome, requests) = run(
            Chat,
            refusal(400, "The maximum context length is 8192 tokens."),
            30_000,
            reads,
        )
        .await;
        assert_eq!((outcome.status.name(), requests), ("ok", 2));
    }
}

#[tokio::test]
async fn if_a_smaller_request_does_not_help_the_history_is_whole() {
    let (outcome, requests) = run(Chat, refusal(400, "No."), 0, (1, 60_000)).await;
    assert_eq!((outcome.status.name(), requests), ("provider_error", 2));
    assert!(matches!(&outcome.history[2], Message::Tool(result) if result.text().len() == 60_000));

    assert_eq!(run(Chat, refusal(400, "No."), 0, (1, 100)).await.1, 1);
    assert_eq!(
        run(
            Chat,
            refusal(429, "Limit 6000, Used 5000, Requested 4000."),
            0,
            (1, 60_000)
        )
        .await
        .1,
        1
    );
}
