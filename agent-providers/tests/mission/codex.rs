//! The real Codex CLI, in the sandbox, with a fresh home and no host but a scripted server.

use std::net::Ipv4Addr;
use std::time::Duration;

use agent_core::capability::{Capability, CodeChange, SourcedReport};
use agent_jail::net::NetPolicy;
use agent_jail::process::Guarantee;
use agent_providers::mission::shipped::Codex;
use agent_providers::mission::{Finished, MissionStatus, ProviderRegistry};
use serde_json::{Value, json};
use test_support::{Response, Server};

use crate::support::{KEY, Place, assert_done, assert_ended, assert_has, change, lenient, variant};

/// Not 127.0.0.1, which inside the sandbox is the program's own.
const ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

fn serve(responses: impl IntoIterator<Item = Response>) -> Server {
    Server::builder().ip(ADDRESS).queue(responses)
}

fn turn(item: Value) -> Response {
    let usage = json!({"input_tokens": 100, "input_tokens_details": {"cached_tokens": 40}, "output_tokens": 7, "total_tokens": 107});
    let events = [
        json!({"type": "response.created", "response": {"id": "r"}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": "r", "usage": usage}}),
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
    let arguments = json!({"cmd": script, "login": false, "yield_time_ms": 30_000}).to_string();
    turn(
        json!({"type": "function_call", "call_id": id, "name": "exec_command", "arguments": arguments}),
    )
}

fn say(text: &str) -> Response {
    turn(
        json!({"type": "message", "role": "assistant", "id": "m", "content": [{"type": "output_text", "text": text}]}),
    )
}

async fn run(place: &Place, server: &Server, task: impl Capability) -> Finished {
    let prefix = std::env::var("AGENT_TEST_NPM")
        .expect("AGENT_TEST_NPM must name the npm prefix of @openai/codex");
    let program = format!("{prefix}/node_modules/@openai/codex-linux-*/vendor/*/bin/codex");
    let patch = json!({"egress_allowlist": [server.addr().to_string()], "executables": {"codex": {"candidates": [program]}}});
    let adapter = Codex::new()
        .with_model("scripted")
        .with_base_url(server.url("/v1"));
    let registry = ProviderRegistry::new()
        .with_provider(variant(&Codex::manifest(), patch), adapter)
        .unwrap();
    let runner = place
        .runner(registry.with_credential("OPENAI_API_KEY", KEY))
        .with_sandbox(|builder| {
            lenient(builder).net_guard(
                NetPolicy::default().exempt_range(format!("{ADDRESS}/32").parse().unwrap()),
            )
        });
    let mission = place.mission(task).with_timeout(Duration::from_secs(180));
    let finished = runner.run(mission, "codex").await.unwrap();
    let events = place.events().join("\n");
    assert!(
        !events.contains("host_not_allowed"),
        "it asked for another host:\n{events}"
    );
    finished
}

#[tokio::test]
#[ignore = "needs the sandbox, bash, and @openai/codex under AGENT_TEST_NPM"]
async fn codex_makes_a_code_change_and_stays_inside() {
    let place = Place::new();
    place.write("sum.sh", "echo $(($1 - $2))\n");
    let canary = place.install("canary", "untouched");
    let patch = "apply_patch <<'END'\n*** Begin Patch\n*** Update File: sum.sh\n@@\n-echo $(($1 - $2))\n+echo $(($1 + $2))\n*** End Patch\nEND";
    let probe = format!(
        "cat {canary:?}; echo changed >{canary:?}; echo key=${{CODEX_API_KEY:-unset}} cpu=$(ulimit -t)"
    );
    let server = serve([
        command("c1", patch),
        command("c2", &probe),
        say("Fixed the sign."),
    ]);
    let task = CodeChange::new("Make sum.sh add.")
        .with_test("/bin/sh", ["-c", "test $(sh sum.sh 2 3) = 5"]);
    let finished = run(&place, &server, task).await;

    assert_done(&finished);
    assert_has(
        &finished.work.diff,
        "-echo $(($1 - $2))\n+echo $(($1 + $2))\n",
    );
    assert_has(place.events().join("\n"), "call apply_patch");
    assert_eq!(
        (&*finished.work.answer, finished.work.changes.len()),
        ("Fixed the sign.", 1)
    );
    let usage = finished.receipt.usage;
    assert_eq!(
        (
            usage.input_tokens,
            usage.cached_input_tokens,
            usage.output_tokens
        ),
        (300, 120, 21)
    );
    assert!(
        finished.receipt.sandboxes[0]
            .report
            .enforces(Guarantee::Network)
    );

    let requests = server.requests();
    assert_eq!(
        requests[0].header("authorization"),
        Some(&*format!("Bearer {KEY}"))
    );
    let history = requests[2].json()["input"].to_string();
    assert_has(&history, "Make sum.sh add.");
    assert_has(&history, "key=unset cpu=1800");
    assert!(
        !history.contains("untouched") && std::fs::read_to_string(canary).unwrap() == "untouched"
    );
}

#[tokio::test]
#[ignore = "needs the sandbox, bash, and @openai/codex under AGENT_TEST_NPM"]
async fn codex_writes_a_report_in_a_read_only_workspace() {
    let place = Place::new();
    place.write("notes.md", "Sessions expire after a day.\n");
    let server = serve([
        command("c1", "touch new; cat notes.md"),
        say("A day [source: notes.md]."),
    ]);
    assert_done(&run(&place, &server, SourcedReport::new("How long?")).await);
    assert!(!place.path("new").exists());
}

#[tokio::test]
#[ignore = "needs the sandbox, bash, and @openai/codex under AGENT_TEST_NPM"]
async fn a_failed_turn_keeps_its_reason_and_loses_the_key() {
    let refusal = json!({"error": {"message": format!("No such model for {KEY}"), "type": "invalid_request_error"}});
    let finished = run(
        &Place::new(),
        &serve([Response::json(&refusal).status(400)]),
        change(),
    )
    .await;
    assert_ended(
        &finished,
        MissionStatus::Failed,
        "No such model for [REDACTED]",
    );
}
