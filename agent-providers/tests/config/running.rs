//! What an engine's settings do to its runs.

use agent_core::message::{Image, UserMessage};
use agent_core::provider::ErrorKind;
use agent_core::testing::ScriptedProvider;
use agent_core::{Agent, Status, Toolbox};
use serde_json::json;
use test_support::{Response, Server};

use crate::*;

fn agent(text: &str) -> Agent {
    build(text, &[])
        .unwrap()
        .get("a")
        .unwrap()
        .agent(Toolbox::new())
}

#[track_caller]
fn failure(status: Status, kind: ErrorKind) -> String {
    match status {
        Status::ProviderError(error) if error.kind == kind => error.message,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn the_settings_reach_the_server_and_the_outcome() {
    let usage = json!({"prompt_tokens": 1_000_000, "completion_tokens": 0});
    let reply = json!({"choices": [{"message": {"content": "Hmm.</think>Yes."}}], "usage": usage});
    let server = Server::queue([Response::json(&reply)]);
    let keys = "model = 'm'\nsystem = 'Be brief.'\ntemperature = 0.5\nmax_output_tokens = 99\nstream = false\n\
                output_cap = 'max_completion_tokens'\nreasoning_effort = 'low'\nsplit_think_tags = true\n\
                body.seed = 7\nheaders.x-team = 'blue'\nprices.m = { input = 3, output = 9 }";
    let outcome = agent(&(engine("a", &server) + keys)).run("Go.").await;
    assert_eq!(
        (outcome.text.as_str(), outcome.cost_usd),
        ("Yes.", Some(3.0))
    );
    let wanted = json!({
        "model": "m", "stream": false, "seed": 7, "max_completion_tokens": 99, "temperature": 0.5,
        "reasoning_effort": "low",
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Go."}],
    });
    let request = &server.requests()[0];
    assert_eq!(
        (request.json(), request.header("x-team")),
        (wanted, Some("blue"))
    );
}

#[tokio::test]
async fn the_limits_bind_the_run_and_the_transport() {
    let call = json!({"choices": [{"message": {"tool_calls": [{"function": {"name": "more"}}]}}]});
    let server = Server::queue([
        Response::json(&call),
        saying("Too long."),
        Response::silence(),
    ]);
    let run =
        |keys: &str| agent(&format!("{}model = 'm'\n{keys}", engine("a", &server))).run("Go.");
    assert_eq!(run("limits.max_turns = 1").await.status, Status::MaxTurns);
    assert_says(
        failure(
            run("max_response_bytes = 9").await.status,
            ErrorKind::Permanent,
        ),
        "over 9 bytes",
    );
    assert_says(
        failure(
            run("idle_timeout_seconds = 0.1").await.status,
            ErrorKind::Retryable,
        ),
        "100ms",
    );
}

#[tokio::test]
async fn the_window_is_the_one_that_ollama_is_asked_for() {
    let server = Server::queue([]);
    let keys = format!("preset = 'ollama'\nurl = '{}'\nmodel = 'm'", server.url(""));
    let _ = agent(&format!(
        "[engines.a]\n{keys}\nlimits.context_window = 8192"
    ))
    .run("Go.")
    .await;
    assert_eq!(server.requests()[0].json()["options"]["num_ctx"], 8192);
}

#[tokio::test]
async fn a_runs_model_overrides_the_engines_and_one_of_them_must_name_one() {
    let server = Server::start(|request| saying(request.json()["model"].as_str().unwrap()));
    let named = agent(&(engine("a", &server) + "model = 'usual'"));
    let unnamed = agent(&engine("a", &server));
    assert_says(
        failure(unnamed.run("Go.").await.status, ErrorKind::Unsupported),
        "no model is named",
    );
    assert_eq!(server.connections(), 0);
    assert_eq!(named.run("Go.").await.text, "usual");
    for agent in [named, unnamed] {
        assert_eq!(
            agent
                .drive(agent.new_run("Go.").with_model("chosen"))
                .await
                .text,
            "chosen"
        );
    }
}

#[tokio::test]
async fn a_run_keeps_its_session_id_or_gets_a_uuid() {
    let server = Server::start(|_| saying("Yes."));
    let agent = agent(&(engine("a", &server) + "model = 'm'"));
    assert_eq!(
        agent
            .drive(agent.new_run("Go.").with_session_id("given"))
            .await
            .session_id,
        "given"
    );
    let first = agent.run("Go.").await.session_id;
    let second = agent.run("Go.").await.session_id;
    assert_eq!(
        first.split('-').map(str::len).collect::<Vec<_>>(),
        [8, 4, 4, 4, 12]
    );
    assert_ne!(first, second);
}

#[tokio::test]
async fn what_an_engine_lacks_is_refused_before_any_request() {
    let server = Server::queue([]);
    let agent = agent(&(engine("a", &server) + "model = 'm'\nlacks = ['images']"));
    let outcome = agent
        .run(UserMessage::new("Look.").with_image(Image::new("image/png", b"png")))
        .await;
    assert_says(
        failure(outcome.status, ErrorKind::Unsupported),
        "cannot read images",
    );
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn an_engine_retries_only_as_told_and_then_falls_back_in_order() {
    for (retries, requests) in [("", 1), ("retries = 2", 3)] {
        let busy = || Server::start(|_| Response::new(503).header("retry-after-ms", "1"));
        let a = busy();
        let b = Server::start(|_| saying("From b."));
        let c = busy();
        let text = [
            format!(
                "{}model = 'of-a'\nfallback = ['c', 'b']\n{retries}",
                engine("a", &a)
            ),
            format!("{}model = 'of-b'", engine("b", &b)),
            format!("{}model = 'of-c'\nfallback = ['a']", engine("c", &c)),
        ];
        let outcome = agent(&text.join("\n")).run("Go.").await;
        assert_eq!((outcome.text.as_str(), outcome.turns), ("From b.", 1));
        assert_eq!((a.request_count(), c.request_count()), (requests, 1));
        assert_eq!(b.requests()[0].json()["model"], "of-b");
    }
}

#[tokio::test]
async fn a_hosts_provider_gets_its_engines_settings_under_the_runs() {
    let provider = std::sync::Arc::new(ScriptedProvider::new().say("One.").say("Two."));
    let engines = builder("engines.own = { model = 'usual', temperature = 0.5 }")
        .provider("own", provider.clone());
    let agent = engines
        .build(|_| None)
        .unwrap()
        .get("own")
        .unwrap()
        .agent(Toolbox::new());
    assert_eq!(agent.run("Go.").await.text, "One.");
    assert_eq!(
        agent
            .drive(agent.new_run("Go.").with_model("chosen"))
            .await
            .text,
        "Two."
    );
    let seen: Vec<_> = provider
        .requests()
        .into_iter()
        .map(|request| request.settings)
        .collect();
    assert_eq!(
        json!(seen),
        json!([{"model": "usual", "temperature": 0.5}, {"model": "chosen", "temperature": 0.5}])
    );
}
