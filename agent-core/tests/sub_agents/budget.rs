//! A sub-agent spends its parent's dollars, tokens and time.

use std::time::Duration;

use agent_core::message::{AssistantMessage, ToolCall};
use agent_core::provider::Reply;
use agent_core::testing::ScriptedProvider;
use agent_core::{Agent, CancellationToken, Limits};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

/// A script of that many turns, in which none repeats.
fn busy(turns: usize) -> Value {
    (0..turns)
        .map(|turn| json!([read(&turn.to_string())]))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn its_usage_lands_in_the_outcome_even_if_it_fails() {
    let world = World::new();
    let script = json!([[explore(busy(2)), explore(json!([[read("r")], "fail"]))]]);
    let outcome = world.agent().run(script.to_string()).await;
    assert_eq!(outcome.text, "((0 1) sub_agent_failed)");
    let failure = results(&outcome.history).nth(1).unwrap().text();
    assert!(
        failure.contains("the server is on fire") && failure.ends_with("turn 0"),
        "{failure}"
    );
    assert_close(outcome.cost_usd.unwrap(), 6.0 * REPLY_USD);
    assert_eq!((outcome.usage.total_tokens(), outcome.turns), (600, 2));
    assert_eq!(outcome.models, ["large", "small"]);
}

#[tokio::test(start_paused = true)]
async fn a_suspended_outcome_has_what_was_spent_so_far() {
    let script = json!([[delegate(json!([[read("r")], [write("?w")]]))]]);
    let outcome = World::new().agent().run(script.to_string()).await;
    assert_close(outcome.cost_usd.unwrap(), 3.0 * REPLY_USD);
}

#[tokio::test(start_paused = true)]
async fn cancellation_and_the_deadline_stop_it_and_keep_its_bill() {
    for status in ["cancelled", "timeout"] {
        let world = World::new();
        let cancel = CancellationToken::new();
        let script = json!([[
            explore(json!([[read("slow")]])),
            explore(json!([[read("r")], "hang"]))
        ]]);
        let timeout = Duration::from_secs(if status == "timeout" { 10 } else { 100 });
        let agent = world
            .agent()
            .with_limits(Limits::default().with_timeout(timeout));
        let (outcome, ()) = tokio::join!(
            agent.run(script.to_string()).cancel_on(cancel.clone()),
            async {
                tokio::time::sleep(Duration::from_secs(20)).await;
                cancel.cancel();
            }
        );
        assert_eq!(outcome.status.name(), status);
        assert_eq!(outcome.duration, timeout.min(Duration::from_secs(20)));
        assert_close(outcome.known_cost_usd, 3.0 * REPLY_USD);
        assert_eq!(outcome.cost_usd, None, "a request was broken off");
        assert!(world.audited().contains(&"slow:cancelled".into()));
        assert_eq!(world.audited().len(), 4);
    }
}

#[tokio::test(start_paused = true)]
async fn its_own_limits_end_only_its_call() {
    let limits = Limits::default();
    for limits in [
        limits.clone().with_max_turns(2),
        limits.clone().with_timeout(Duration::from_millis(1500)),
        limits.clone().with_max_cost_usd(0.5),
        limits.clone().with_hard_cost_usd(1.0),
        limits.with_max_tokens(200),
    ] {
        let world = World::new();
        let toolbox = world
            .plain_toolbox()
            .with_tool(world.sub_agent("delegate").with_limits(limits));
        let outcome = world
            .agent_with(toolbox.unwrap())
            .run(json!([[delegate(busy(9))]]).to_string())
            .await;
        assert_eq!(outcome.text, "(sub_agent_failed)");
        assert_eq!(world.done(), ["0", "1"]);
    }
}

#[tokio::test(start_paused = true)]
async fn soft_budgets_are_divided_and_a_higher_limit_of_its_own_does_not_count() {
    for limits in [
        Limits::default().with_max_cost_usd(1.75),
        Limits::default().with_max_tokens(700),
    ] {
        let world = World::new();
        let own = Limits::default()
            .with_max_cost_usd(100.0)
            .with_max_tokens(100_000);
        let toolbox = world
            .plain_toolbox()
            .with_tool(world.sub_agent("explore").read_only().with_limits(own));
        let agent = world.agent_with(toolbox.unwrap()).with_limits(limits);
        let outcome = agent
            .run(json!([vec![explore(busy(9)); 3]]).to_string())
            .await;
        assert!(["max_cost", "max_tokens"].contains(&outcome.status.name()));
        assert_eq!(world.model.requests(), 7);
    }
}

#[tokio::test(start_paused = true)]
async fn a_model_of_unknown_price_is_refused_under_a_budget_and_clouds_the_cost_without_one() {
    let limits = Limits::default();
    let cases = [
        limits.clone().with_hard_cost_usd(5.0),
        limits.clone().with_max_cost_usd(5.0),
        limits,
    ];
    for (limits, has_budget) in cases.into_iter().zip([true, true, false]) {
        let world = World::new();
        let sub_agent = agent_core::SubAgent::new("delegate", "Works.", world.model.unpriced());
        let agent = world.agent_with(world.plain_toolbox().with_tool(sub_agent).unwrap());
        let outcome = agent
            .with_limits(limits)
            .run(json!([[delegate(json!([]))]]).to_string())
            .await;
        assert!(outcome.status.is_ok());
        assert_eq!(world.model.requests(), if has_budget { 2 } else { 3 });
        assert_eq!(outcome.cost_usd.is_some(), has_budget);
        assert_eq!(
            first_result(&outcome)
                .text()
                .contains("give the provider its price"),
            has_budget
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_was_broken_off_counts_as_its_worst_case() {
    let world = World::new();
    let brief = Limits::default().with_timeout(Duration::from_secs(5));
    let toolbox = world
        .plain_toolbox()
        .with_tool(world.sub_agent("delegate").with_limits(brief));
    let agent = world
        .agent_with(toolbox.unwrap())
        .with_limits(Limits::default().with_hard_cost_usd(1.1));
    let outcome = agent
        .run(json!([[delegate(json!(["hang"]))]]).to_string())
        .await;
    assert_eq!(
        (outcome.status.name(), world.model.requests()),
        ("max_cost", 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_parent_that_does_not_know_what_it_spent_has_nothing_to_share() {
    for limits in [
        Limits::default().with_max_cost_usd(5.0),
        Limits::default().with_max_tokens(5000),
    ] {
        let world = World::new();
        let call = ToolCall::new("delegate", json!({"task": "[]"}));
        let model = ScriptedProvider::new()
            .reply(Reply::new("silent", AssistantMessage::new("", vec![call])));
        let outcome = Agent::new(model)
            .with_toolbox(world.toolbox())
            .with_limits(limits)
            .run("Go.")
            .await;
        assert!(first_result(&outcome).text().contains("budget is spent"));
        assert_eq!(world.model.requests(), 0);
    }
}

/// Scripts with sub-agents at any level, side by side and in turn, and with questions.
fn scripts() -> impl Strategy<Value = Value> {
    let turns = |call: BoxedStrategy<Value>| {
        prop::collection::vec(prop::collection::vec(call, 1..4), 1..3)
            .prop_map(|turns| json!(turns))
    };
    let plain = "[?a]{1}[a-z]{10}".prop_map(|id| read(&id));
    let call = plain.prop_recursive(2, 12, 3, move |call| {
        prop_oneof![3 => turns(call.clone()).prop_map(explore), 1 => turns(call).prop_map(delegate)]
    });
    turns(call.boxed())
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn no_tree_of_sub_agents_passes_the_hard_budget(script in scripts(), budget in 0.5..15.0_f64) {
        let world = World::new();
        let limits = Limits::default().with_hard_cost_usd(budget).with_max_sub_agent_depth(2);
        let outcome = at_once(async {
            let mut outcome = world.agent().with_limits(limits).run(script.to_string()).await;
            while let Some(mut run) = outcome.suspended.as_deref().map(sent) {
                run.approve(&run.waiting()[0].call.id).unwrap();
                outcome = world.agent().drive(run).await;
            }
            outcome
        });
        prop_assert!(world.model.billed() <= budget + 1e-9);
        assert_close(outcome.cost_usd.unwrap(), world.model.billed());
        prop_assert_eq!(outcome.usage.total_tokens(), 100 * world.model.requests() as u64);
    }
}
