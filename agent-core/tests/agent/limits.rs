use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use agent_core::message::{JsonObject, ToolCall};
use agent_core::provider::{ErrorKind, ModelInfo, Reply, Request, Usage};
use agent_core::run::{Run, Step};
use agent_core::testing::ScriptedProvider;
use agent_core::tool::{FnTool, ToolOutput};
use agent_core::{Agent, Limits, Outcome, Status, Toolbox};
use serde_json::json;

use crate::support::{Effects, Model, codes, paired_results, turn, work};

/// Runs a model that never finishes, and whose replies `bill` completes.
async fn endless(limits: Limits, bill: fn(Reply) -> Reply) -> Outcome {
    let call = |request: Request<'_>| turn([work("read", &request.messages.len().to_string(), 0)]);
    let model =
        Model(move |request: Request<'_>| Ok(bill(Reply::new("house-model", call(request)))));
    Agent::new(model)
        .with_toolbox(Effects::default().toolbox())
        .with_limits(limits)
        .run("Go.")
        .await
}

#[tokio::test]
async fn each_budget_has_its_own_outcome() {
    for (limits, status, turns) in [
        (Limits::default().with_max_turns(0), Status::MaxTurns, 0),
        (Limits::default().with_max_turns(2), Status::MaxTurns, 2),
        (Limits::default().with_max_tokens(300), Status::MaxTokens, 3),
        (Limits::default().with_max_cost_usd(0.9), Status::MaxCost, 4),
        (
            Limits::default().with_max_cost_usd(f64::NAN),
            Status::MaxCost,
            0,
        ),
    ] {
        let outcome = endless(limits, |reply| {
            reply.with_usage(Usage::new(90, 10)).with_cost_usd(0.25)
        })
        .await;
        assert_eq!((&outcome.status, outcome.turns), (&status, turns));
        assert_eq!(codes(&outcome.history), vec!["ok"; turns as usize]);
    }
}

#[tokio::test]
async fn a_budget_that_cannot_be_kept_is_an_error() {
    let dollars = Limits::default().with_max_cost_usd(1.0);
    for (outcome, cause) in [
        (endless(dollars.clone(), |reply| reply).await, "house-model"),
        (
            endless(dollars.clone(), |reply| reply.with_cost_usd(-1.0)).await,
            "house-model",
        ),
        (
            endless(Limits::default().with_max_tokens(9), |reply| reply).await,
            "reports no usage",
        ),
    ] {
        let Status::ProviderError(error) = outcome.status else {
            panic!("{outcome:?}")
        };
        assert!(
            error.kind == ErrorKind::Unsupported && error.message.contains(cause),
            "{error}"
        );
        assert_eq!(outcome.turns, 1);
    }

    let mut run = Run::new("Go.").with_limits(dollars);
    let mut model = ModelInfo::new("house", "house-model");
    model.unpriced = true;
    run.check_model(&model);
    assert!(matches!(run.step(&[], Duration::ZERO), Step::Done));
}

async fn run_calls(calls: impl IntoIterator<Item = ToolCall>, limits: Limits) -> Outcome {
    static POLLS: AtomicU32 = AtomicU32::new(0);
    let poll = |_: JsonObject, _| async { Ok(POLLS.fetch_add(1, Ordering::Relaxed).to_string()) };
    let toolbox = Effects::default()
        .toolbox()
        .with_tool(FnTool::new("poll", "Polls.", poll))
        .unwrap();
    let model = calls
        .into_iter()
        .fold(ScriptedProvider::new(), |model, call| {
            model.turn(turn([call]))
        });
    Agent::new(model.say("Done."))
        .with_toolbox(toolbox)
        .with_limits(limits)
        .run("Go.")
        .await
}

#[tokio::test]
async fn a_model_that_repeats_itself_is_warned_then_stopped() {
    let failing = || (0..20).map(|_| work("write", "fail", 0));
    let outcome = run_calls(failing(), Limits::default()).await;
    assert_eq!(outcome.status, Status::Repeating);
    let warned: Vec<_> = paired_results(&outcome.history)
        .iter()
        .map(|r| r.text().contains("[Warning"))
        .collect();
    assert_eq!(warned, [false, false, true, true, true]);

    let cycle = (0..30).map(|index| work("write", ["a", "b", "c"][index % 3], 0));
    assert_eq!(
        run_calls(cycle, Limits::default()).await.status,
        Status::Repeating
    );
    assert_eq!(
        run_calls(failing(), Limits::default().with_max_repeats(0))
            .await
            .status,
        Status::Ok
    );
}

#[tokio::test]
async fn repetitive_work_that_gets_somewhere_is_left_alone() {
    let files = (0..30).map(|index| work("read", &index.to_string(), 0));
    let polls = (0..30).map(|_| ToolCall::new("poll", json!({})));
    let edit_and_test = (0..15).flat_map(|index| {
        [
            work("write", &index.to_string(), 0),
            work("write", "fail", 0),
        ]
    });
    for calls in [
        files.collect::<Vec<_>>(),
        polls.collect(),
        edit_and_test.collect(),
    ] {
        let outcome = run_calls(calls, Limits::default()).await;
        assert_eq!(outcome.status, Status::Ok);
        assert!(
            paired_results(&outcome.history)
                .iter()
                .all(|result| !result.text().contains("[Warning"))
        );
    }
}

#[test]
fn limits_read_from_configuration() {
    let read = |json| serde_json::from_value::<Limits>(json).map_err(|error| error.to_string());
    let expected = Limits::default()
        .with_max_turns(3)
        .with_timeout(Duration::from_secs(90));
    assert_eq!(
        read(json!({"max_turns": 3, "timeout_seconds": 90})),
        Ok(expected)
    );
    assert!(
        read(json!({"max_turn": 3}))
            .unwrap_err()
            .contains("max_turn`")
    );
    assert!(
        read(json!({"timeout_seconds": -1}))
            .unwrap_err()
            .contains("zero or more")
    );
    let forever = Limits::default().with_timeout(Duration::MAX);
    assert_eq!(read(json!(forever)), Ok(forever));
}

#[tokio::test]
async fn a_command_that_differs_only_in_its_timings_is_a_repeat() {
    let status_of = async |report: fn(u32) -> String| {
        let runs = Arc::new(AtomicU32::new(0));
        let tool = FnTool::new("test", "Runs the tests.", move |_: JsonObject, _| {
            let text = report(runs.fetch_add(1, Ordering::Relaxed));
            async { Ok(ToolOutput::new(text).with_exit_code(1)) }
        });
        let model = (0..10)
            .fold(ScriptedProvider::new(), |model, _| {
                model.call("test", json!({}))
            })
            .say("Done.");
        Agent::new(model)
            .with_toolbox(Toolbox::new().with_tool(tool).unwrap())
            .run("Go.")
            .await
            .status
    };
    assert_eq!(
        status_of(|run| format!("1 failed ({run}ms); finished in 0.{run}s")).await,
        Status::Repeating
    );
    assert_eq!(
        status_of(|run| format!("{run} failed; finished in 0.1s")).await,
        Status::Ok
    );
}
