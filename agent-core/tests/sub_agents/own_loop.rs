//! Sub-agents under a loop that knows nothing of them.

use std::time::Duration;

use agent_core::run::{Run, Step, SubAgentSaves};
use agent_core::toolbox::{PendingCall, Review};
use agent_core::{CancellationToken, Limits, Provider};
use serde_json::json;

use crate::support::*;

fn through_json<T: serde::Serialize + serde::de::DeserializeOwned>(value: T) -> T {
    serde_json::from_str(&serde_json::to_string(&value).unwrap()).unwrap()
}

/// Steps until there are calls, or the run is done.
async fn next_calls(world: &World, run: &mut Run, is_for_review: bool) -> Vec<PendingCall> {
    let toolbox = world.toolbox();
    run.check_model(&world.model.info(run.settings()));
    loop {
        let step = if is_for_review {
            Run::step_for_review
        } else {
            Run::step
        };
        match step(run, toolbox.specs(), Duration::ZERO) {
            Step::Ask(request) => {
                let reply = world.model.complete(request, &mut |_| {}).await;
                run.replied(reply);
            }
            Step::Call(calls) => return calls,
            Step::Done => return Vec::new(),
        }
    }
}

/// Reviews each call with one toolbox and performs it with another.
async fn drive(world: &World, run: &mut Run) {
    let cancel = CancellationToken::new();
    loop {
        let calls = next_calls(world, run, false).await;
        if calls.is_empty() {
            return;
        }
        for call in calls {
            let Review::Decided(call) = world.toolbox().admit(through_json(call), &cancel).await
            else {
                panic!("only sub-agents' calls are asked about")
            };
            let answer = world
                .toolbox()
                .perform(through_json(call), &cancel, drop)
                .await;
            run.answered(through_json(answer.clone()));
            run.answered(answer);
            *run = sent(run);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn questions_and_cost_pass_through_serialized_calls() {
    let world = World::new();
    let mut run = Run::new(json!([[delegate(json!([[write("?a")], [write("?b")]]))]]).to_string());
    for expected in ["?a", "?b"] {
        drive(&world, &mut run).await;
        assert_eq!(waiting(&run), [expected]);
        approve_all(&mut run);
    }
    drive(&world, &mut run).await;
    assert!(
        !serde_json::to_string(&run).unwrap().contains("small\\"),
        "its journal is forgotten"
    );
    let outcome = run.into_outcome();
    assert_eq!(outcome.text, "((?a ?b))");
    assert_close(outcome.cost_usd.unwrap(), 5.0 * REPLY_USD);
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_an_approved_call_is_not_repeated_and_the_whole_share_counts_as_spent() {
    let world = World::new();
    let run = Run::new(json!([[delegate(json!([[write("?w")]]))]]).to_string());
    let mut run = run.with_limits(Limits::default().with_hard_cost_usd(10.0));
    drive(&world, &mut run).await;
    approve_all(&mut run);
    for call in next_calls(&world, &mut run, false).await {
        drop(
            world
                .toolbox()
                .answer(call, &CancellationToken::new())
                .await,
        );
    }

    let outcome = world.agent().drive(sent(&run)).await;
    assert_eq!(
        first_result(&outcome).error().unwrap().as_str(),
        "unknown_outcome"
    );
    assert_eq!(
        (outcome.status.name(), outcome.cost_usd),
        ("max_cost", None)
    );
    assert_eq!(world.done(), ["?w"]);
}

#[tokio::test(start_paused = true)]
async fn a_late_copy_of_a_review_does_not_start_it_again() {
    let world = World::new();
    let cancel = CancellationToken::new();
    let mut run = Run::new(json!([[delegate(json!([[write("?a")], [write("?b")]]))]]).to_string());
    for _ in 0..2 {
        let call = next_calls(&world, &mut run, true).await.remove(0);
        let review = serde_json::to_string(&world.toolbox().admit(call, &cancel).await).unwrap();
        let copy = || serde_json::from_str(&review).unwrap();
        let call = run.reviewed(copy()).unwrap();
        assert!(run.reviewed(copy()).is_none());
        run.answered(world.toolbox().perform(call, &cancel, drop).await);
        approve_all(&mut run);
        assert!(run.reviewed(copy()).is_none());
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_whose_steps_are_recorded_cannot_be_sent_away() {
    let world = World::new();
    let mut run = Run::new(json!([[delegate(json!([]))]]).to_string());
    let call = next_calls(&world, &mut run, true).await.remove(0);
    let review = world.toolbox().admit(call, &CancellationToken::new()).await;
    let mut starting = [run.reviewed(review).unwrap()];
    SubAgentSaves::new().record(&mut run, &mut starting);
    assert!(
        serde_json::to_string(&starting)
            .unwrap_err()
            .to_string()
            .contains("same process")
    );
}

#[tokio::test(start_paused = true)]
async fn calls_that_are_made_one_after_another_share_one_deadline() {
    let world = World::new();
    let cancel = CancellationToken::new();
    let run = Run::new(json!([vec![explore(json!(["hang"])); 3]]).to_string());
    let mut run = run.with_limits(Limits::default().with_timeout(Duration::from_secs(10)));
    let toolbox = world.toolbox();
    let start = tokio::time::Instant::now();
    let mut reviews = Vec::new();
    for call in next_calls(&world, &mut run, true).await {
        reviews.push(toolbox.admit(call, &cancel).await);
    }
    for review in reviews {
        let call = run.reviewed(review).unwrap();
        run.answered(toolbox.perform(call, &cancel, drop).await);
    }
    assert_eq!(start.elapsed(), Duration::from_secs(10));
}
