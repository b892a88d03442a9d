//! A script stands in for the CLI, and prints streams written from its documented format.

use agent_core::capability::{Capability, CodeChange, SourcedReport};
use agent_providers::mission::shipped::ClaudeCode;
use agent_providers::mission::{AgentProvider, Finished, MissionStatus, ProviderRegistry};
use serde_json::json;

use crate::support::{KEY, Place, assert_done, assert_ended, assert_has, change, variant};

async fn run(place: &Place, script: &str, stream: &str, task: impl Capability) -> Finished {
    let program = place.install(
        "claude",
        &format!("#!/bin/sh\ncat <<'END'\n{stream}\nEND\n{script}\n"),
    );
    let patch = json!({"network_policy": "none", "egress_allowlist": [], "executables": {"claude": {"candidates": [program]}}});
    let manifest = variant(&ClaudeCode::manifest(), patch);
    let registry = ProviderRegistry::new()
        .with_provider(manifest, ClaudeCode::new().with_model("-odd"))
        .unwrap();
    place
        .run(registry.with_credential("ANTHROPIC_API_KEY", KEY), task)
        .await
}

#[tokio::test]
#[ignore = "needs the sandbox"]
async fn a_good_stream_gives_events_an_answer_and_usage() {
    let place = Place::new();
    place.write("notes.md", "Sessions expire after a day.\n");
    let finished = run(
        &place,
        "",
        &ClaudeCode::new().sample_output()[0],
        SourcedReport::new("How long?"),
    )
    .await;
    assert_done(&finished);
    let usage = finished.receipt.usage;
    let events = place.events();
    assert_eq!(
        (
            usage.input_tokens,
            usage.cached_input_tokens,
            usage.output_tokens
        ),
        (120, 100, 30)
    );
    assert_eq!(finished.receipt.cost_usd, Some(0.002));
    assert_has(events.join("\n"), "call Read: notes.md");
    assert_eq!(
        events
            .iter()
            .filter(|event| event.contains("They last a day"))
            .count(),
        1
    );
}

#[tokio::test]
#[ignore = "needs the sandbox"]
async fn the_prompt_goes_in_as_input_and_the_key_as_a_variable() {
    let place = Place::new();
    let result =
        json!({"type": "result", "subtype": "success", "is_error": false, "result": "Done."})
            .to_string();
    let script = r#"cat >prompt; echo "$@" >args; echo "$ANTHROPIC_API_KEY" >key"#;
    let finished = run(&place, script, &result, CodeChange::new("--help $(id)")).await;
    assert_done(&finished);
    assert!(place.read("prompt").starts_with("--help $(id)\n") && finished.work.answer == "Done.");
    assert_eq!(place.read("key").trim(), KEY);
    assert_has(
        place.read("args"),
        "--allowedTools=Bash,Read,Glob,Grep,Edit,Write --model=-odd\n",
    );
}

#[tokio::test]
#[ignore = "needs the sandbox"]
async fn only_a_result_without_an_error_is_success() {
    let said = json!({"type": "assistant", "message": {"role": "assistant", "stop_reason": "end_turn", "content": [{"type": "text", "text": "Done."}]}});
    for (line, part) in [
        (
            json!({"type": "result", "subtype": "success", "is_error": true, "result": "Invalid API key"}),
            "Invalid API key",
        ),
        (
            json!({"type": "result", "subtype": "error_max_turns", "is_error": false}),
            "error_max_turns",
        ),
        (
            json!({"type": "result", "subtype": "error_during_execution", "is_error": true, "errors": ["No disk"]}),
            "No disk",
        ),
        (said, "before its final event"),
    ] {
        assert_ended(
            &run(&Place::new(), "touch new", &line.to_string(), change()).await,
            MissionStatus::Failed,
            part,
        );
    }
}

#[tokio::test]
#[ignore = "needs the sandbox"]
async fn every_model_that_the_cli_asked_counts() {
    let models = json!({"a": {"inputTokens": 1, "cacheReadInputTokens": 2, "outputTokens": 4}, "b": {"inputTokens": 8, "outputTokens": 16}});
    let result = json!({"type": "result", "is_error": false, "result": "Done.", "usage": {"input_tokens": 1}, "modelUsage": models});
    let usage = run(&Place::new(), "touch new", &result.to_string(), change())
        .await
        .receipt
        .usage;
    assert_eq!(
        (
            usage.input_tokens,
            usage.cached_input_tokens,
            usage.output_tokens
        ),
        (11, 2, 20)
    );
}
