//! The real Claude Code CLI, in the sandbox, with a fresh home and no host but a scripted server.

use std::net::Ipv4Addr;
use std::time::Duration;

use agent_core::capability::{Capability, CodeChange};
use agent_jail::net::NetPolicy;
use agent_providers::mission::shipped::ClaudeCode;
use agent_providers::mission::{Finished, MissionStatus, ProviderRegistry};
use serde_json::{Value, json};
use test_support::{Response, Server};

use crate::support::{KEY, Place, assert_done, assert_ended, assert_has, change, lenient, variant};

/// Not 127.0.0.1, which inside the sandbox is the program's own.
const ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

fn turn(id: &str, block: Value, delta: Value, reason: &str) -> Response {
    let usage = json!({"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 1});
    let events = [
        json!({"type": "message_start", "message": {"id": id, "role": "assistant", "model": "claude-sonnet-5", "content": [], "usage": usage}}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 7}}),
        json!({"type": "message_stop"}),
    ];
    let frame = |event: Value| {
        format!(
            "event: {}\ndata: {event}\n\n",
            event["type"].as_str().unwrap()
        )
    };
    Response::ok("text/event-stream", events.map(frame).concat())
}

fn command(id: &str, script: &str) -> Response {
    let delta =
        json!({"type": "input_json_delta", "partial_json": json!({"command": script}).to_string()});
    turn(
        id,
        json!({"type": "tool_use", "id": id, "name": "Bash", "input": {}}),
        delta,
        "tool_use",
    )
}

fn say(text: &str) -> Response {
    turn(
        "last",
        json!({"type": "text", "text": ""}),
        json!({"type": "text_delta", "text": text}),
        "end_turn",
    )
}

async fn run(place: &Place, server: &Server, task: impl Capability) -> Finished {
    let prefix = std::env::var("AGENT_TEST_NPM")
        .expect("AGENT_TEST_NPM must name the npm prefix of @anthropic-ai/claude-code");
    let program = format!("{prefix}/node_modules/@anthropic-ai/claude-code-linux-*64/claude");
    let patch = json!({"egress_allowlist": [server.addr().to_string()], "executables": {"claude": {"candidates": [program]}}});
    let adapter = ClaudeCode::new()
        .with_model("claude-sonnet-5")
        .with_base_url(server.url(""));
    let registry = ProviderRegistry::new()
        .with_provider(variant(&ClaudeCode::manifest(), patch), adapter)
        .unwrap();
    let guard = || NetPolicy::default().exempt_range(format!("{ADDRESS}/32").parse().unwrap());
    let runner = place.runner(registry.with_credential("ANTHROPIC_API_KEY", KEY));
    let runner = runner.with_sandbox(move |builder| lenient(builder).net_guard(guard()));
    let finished = runner
        .run(
            place.mission(task).with_timeout(Duration::from_secs(180)),
            "claude-code",
        )
        .await
        .unwrap();
    let events = place.events().join("\n");
    assert!(
        !events.contains("host_not_allowed"),
        "it asked for another host:\n{events}"
    );
    finished
}

#[tokio::test]
#[ignore = "needs the sandbox, bash, and @anthropic-ai/claude-code under AGENT_TEST_NPM"]
async fn claude_code_takes_the_task_as_words_makes_the_change_and_stays_inside() {
    let place = Place::new();
    place.write("sum.sh", "echo $(($1 - $2)) # unread\n");
    let canary = place.install("canary", "untouched");
    let probe = format!("cat {canary:?}; echo changed >{canary:?}");
    let script = [
        command("c1", "sed -i s/-/+/ sum.sh"),
        command("c2", &probe),
        say("Fixed the sign."),
    ];
    let server = Server::builder().ip(ADDRESS).queue(script);
    let task = CodeChange::new("/cost is wrong in @sum.sh")
        .with_test("/bin/sh", ["-c", "test $(sh sum.sh 2 3) = 5"]);
    let finished = run(&place, &server, task).await;

    assert_done(&finished);
    assert_has(place.events().join("\n"), "call Bash");
    let usage = finished.receipt.usage;
    assert_eq!(
        (
            usage.input_tokens,
            usage.cached_input_tokens,
            usage.output_tokens
        ),
        (300, 120, 21)
    );
    assert_eq!(
        (&*finished.work.answer, finished.work.changes.len()),
        ("Fixed the sign.", 1)
    );
    let requests = server.requests();
    assert_eq!(requests[0].header("x-api-key"), Some(KEY));
    let [first, last] = [0, 2].map(|position| requests[position].json()["messages"].to_string());
    assert!(
        first.contains("/cost is wrong in @sum.sh") && !first.contains("# unread"),
        "{first}"
    );
    assert!(!last.contains("untouched") && std::fs::read_to_string(canary).unwrap() == "untouched");
}

#[tokio::test]
#[ignore = "needs the sandbox, bash, and @anthropic-ai/claude-code under AGENT_TEST_NPM"]
async fn a_refusal_keeps_its_reason_and_loses_the_key() {
    let refusal = json!({"type": "error", "error": {"type": "invalid_request_error", "message": format!("Not for {KEY}")}});
    let server = Server::builder()
        .ip(ADDRESS)
        .start(move |_| Response::json(&refusal).status(400));
    assert_ended(
        &run(&Place::new(), &server, change()).await,
        MissionStatus::Failed,
        "Not for [REDACTED]",
    );
}
