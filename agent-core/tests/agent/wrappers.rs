use std::time::Duration;

use agent_core::provider::{ErrorKind, Fallback, ProviderError, Retry};
use agent_core::testing::{Recorder, Replay, ScriptedProvider};
use agent_core::tool::{FnTool, ToolError};
use agent_core::{Agent, Limits, Provider, Status, Toolbox};
use tempfile::NamedTempFile;

use crate::support::{Effects, resaved, turn, work};

fn failing(kind: ErrorKind, times: usize) -> ScriptedProvider {
    (0..times).fold(ScriptedProvider::new(), |model, _| {
        model.fail(ProviderError::new(kind, "no"))
    })
}

#[tokio::test(start_paused = true)]
async fn retries_back_off_with_jitter_and_count_as_one_turn() {
    let mut durations = Vec::new();
    for _ in 0..8 {
        let outcome = Agent::new(Retry::new(
            failing(ErrorKind::Retryable, 2).say("Third time."),
        ))
        .run("Go.")
        .await;
        assert_eq!((outcome.status, outcome.turns), (Status::Ok, 1));
        assert!(
            (750..=1502).contains(&outcome.duration.as_millis()),
            "{:?}",
            outcome.duration
        );
        durations.push(outcome.duration);
    }
    assert!(durations.iter().any(|duration| *duration != durations[0]));
}

#[tokio::test(start_paused = true)]
async fn only_passing_failures_are_retried_and_only_so_often() {
    use ErrorKind::{Authentication, Permanent, Quota, RateLimited, Retryable};
    for (kind, requests) in [
        (Retryable, 3),
        (RateLimited, 3),
        (Quota, 1),
        (Authentication, 1),
        (Permanent, 1),
    ] {
        let model = failing(kind, 9);
        let outcome = Agent::new(Retry::new(model.clone())).run("Go.").await;
        assert_eq!(
            (outcome.status.name(), model.requests().len()),
            ("provider_error", requests)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_servers_wait_is_heeded_unless_it_passes_the_deadline_or_the_ceiling() {
    for (wait, timeout, status, waited) in [
        (30, 60, "ok", 30),
        (90, 60, "provider_error", 0),
        (121, 600, "provider_error", 0),
    ] {
        let error = ProviderError::new(ErrorKind::RateLimited, "slow down")
            .with_retry_after(Duration::from_secs(wait));
        let agent = Agent::new(Retry::new(
            ScriptedProvider::new().fail(error).say("Thanks."),
        ));
        let outcome = agent
            .with_limits(Limits::default().with_timeout(Duration::from_secs(timeout)))
            .run("Go.")
            .await;
        assert_eq!(
            (outcome.status.name(), outcome.duration.as_secs()),
            (status, waited)
        );
    }
}

#[tokio::test]
async fn a_fallback_answers_with_its_own_model() {
    let first = failing(ErrorKind::Quota, 2);
    let second = ScriptedProvider::new().say("Spare.");
    let agent = Agent::new(Fallback::new(first.clone(), second.clone()));

    assert_eq!(
        agent
            .drive(agent.new_run("Go.").with_model("firsts-model"))
            .await
            .text,
        "Spare."
    );
    assert_eq!(
        first.requests()[0].settings.model.as_deref(),
        Some("firsts-model")
    );
    assert_eq!(second.requests()[0].settings.model, None);

    let both_failed = agent.run("Again.").await.status.to_string();
    assert!(
        both_failed.contains("no more answers") && both_failed.contains("quota"),
        "{both_failed}"
    );
}

#[tokio::test]
async fn a_recording_replays_the_same_run_and_notices_a_changed_one() {
    let file = NamedTempFile::new().unwrap();
    let real = ScriptedProvider::new()
        .turn(turn([work("read", "a", 0)]))
        .say("It says a.");
    let run = async |agent: Agent, task| {
        agent
            .with_toolbox(Effects::default().toolbox())
            .run(task)
            .await
    };
    let recorded = run(
        Agent::new(Recorder::create(real, &file).unwrap()),
        "Secret task.",
    )
    .await;
    let replay = || Replay::open(&file).unwrap();

    assert!(
        !std::fs::read_to_string(&file)
            .unwrap()
            .contains("Secret task.")
    );
    assert_eq!(
        run(Agent::new(replay()), "Secret task.").await.history,
        recorded.history
    );
    assert!(
        run(Agent::new(replay()), "Other task.")
            .await
            .status
            .to_string()
            .contains("in its messages")
    );
    assert_eq!(
        run(Agent::new(replay().ignoring_requests()), "Other task.")
            .await
            .text,
        "It says a."
    );
    assert!(
        Recorder::create(ScriptedProvider::new(), &file)
            .unwrap_err()
            .to_string()
            .contains("not empty")
    );
}

#[tokio::test]
async fn a_stored_recording_replays_however_it_was_saved() {
    let sample = include_str!("samples/recording-1.jsonl");
    for text in [sample, &resaved(sample)] {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let outcome = Agent::new(Replay::open(&file).unwrap())
            .run("Say hello.")
            .await;
        assert_eq!(
            (outcome.text.as_str(), outcome.usage.input_tokens),
            ("Hello.", 9)
        );
    }
}

#[tokio::test]
async fn a_reworded_result_fails_a_replay_only_within_the_release_that_recorded_it() {
    let run = async |provider: Box<dyn Provider>, result: Result<&'static str, &'static str>| {
        let answer =
            move |(), _| std::future::ready(result.map_err(|code| ToolError::new(code, "")));
        let toolbox = Toolbox::new()
            .with_tool(FnTool::new("look", "Looks.", answer))
            .unwrap();
        Agent::new(provider)
            .with_toolbox(toolbox)
            .run("Go.")
            .await
            .status
            .name()
    };
    let file = NamedTempFile::new().unwrap();
    let real = ScriptedProvider::new()
        .call("look", serde_json::json!({}))
        .say("Seen.");
    assert_eq!(
        run(
            Box::new(Recorder::create(real, &file).unwrap()),
            Ok("one wording")
        )
        .await,
        "ok"
    );
    let replay = || Box::new(Replay::open(&file).unwrap());
    assert_eq!(run(replay(), Ok("another wording")).await, "provider_error");

    let recording = std::fs::read_to_string(&file).unwrap();
    std::fs::write(&file, recording.replace(env!("CARGO_PKG_VERSION"), "0.0.1")).unwrap();
    assert_eq!(run(replay(), Ok("another wording")).await, "ok");
    assert_eq!(run(replay(), Err("failed")).await, "provider_error");

    std::fs::write(&file, recording.replace(r#""version":2"#, r#""version":3"#)).unwrap();
    assert!(
        Replay::open(&file)
            .unwrap_err()
            .to_string()
            .contains("this recording has format version 3")
    );
}
