//! The limits on depth and number.

use agent_core::Limits;
use serde_json::{Value, json};

use crate::support::*;

fn nested(levels: usize) -> Value {
    (0..levels).fold(json!([]), |script, _| json!([[delegate(script)]]))
}

#[tokio::test(start_paused = true)]
async fn they_nest_only_as_deep_as_the_outermost_run_allows() {
    for (limit, depth) in [(None, 1), (Some(0), 0), (Some(3), 3), (Some(u32::MAX), 5)] {
        let limits = limit.map_or_else(Limits::default, |it| {
            Limits::default().with_max_sub_agent_depth(it)
        });
        let outcome = World::new()
            .agent()
            .with_limits(limits)
            .run(nested(6).to_string())
            .await;
        let expected = format!(
            "{}sub_agent_limit{}",
            "(".repeat(depth + 1),
            ")".repeat(depth + 1)
        );
        assert_eq!(outcome.text, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn the_number_counts_all_kinds_across_turns_and_a_suspension() {
    let world = World::new();
    let empty = json!([]);
    let limits = Limits::default().with_max_sub_agents(3);
    let script = json!([
        [delegate(json!([[write("?w")]]))],
        vec![explore(empty.clone()); 3],
        [delegate(empty)]
    ]);
    let mut run = suspended(
        world
            .agent()
            .with_limits(limits)
            .run(script.to_string())
            .await,
    );
    approve_all(&mut run);
    let outcome = world.agent().drive(run).await;
    assert_eq!(outcome.text, "((?w) () () sub_agent_limit sub_agent_limit)");
    let refusal = results(&outcome.history).last().unwrap().text();
    assert!(refusal.contains("limit of 3") && refusal.contains("Do the work yourself"));
    assert_eq!(world.audited().last().unwrap(), "delegate:sub_agent_limit");
}

#[tokio::test(start_paused = true)]
async fn the_last_one_allowed_goes_on_after_its_question() {
    let world = World::new();
    let agent = world
        .agent()
        .with_limits(Limits::default().with_max_sub_agents(1));
    let mut run = suspended(
        agent
            .run(json!([[delegate(json!([[write("?w")]]))]]).to_string())
            .await,
    );
    approve_all(&mut run);
    assert_eq!(agent.drive(run).await.text, "((?w))");
}

#[tokio::test(start_paused = true)]
async fn the_number_counts_descendants_that_run_side_by_side() {
    let world = World::new();
    let tree = (0..3).fold(json!([]), |script, _| json!([vec![explore(script); 3]]));
    let limits = Limits::default()
        .with_max_sub_agents(9)
        .with_max_sub_agent_depth(3);
    assert!(
        world
            .agent()
            .with_limits(limits)
            .run(tree.to_string())
            .await
            .status
            .is_ok()
    );
    assert_eq!(
        world
            .audited()
            .iter()
            .filter(|it| *it == "explore:ok")
            .count(),
        9
    );
}

#[test]
fn the_limits_are_read_from_configuration_and_written_only_if_set() {
    let limits: Limits =
        serde_json::from_value(json!({"max_sub_agents": 0, "max_sub_agent_depth": 2})).unwrap();
    assert_eq!(
        limits,
        Limits::default()
            .with_max_sub_agents(0)
            .with_max_sub_agent_depth(2)
    );
    assert_eq!(
        serde_json::from_value::<Limits>(json!(limits)).unwrap(),
        limits
    );
    assert!(!json!(Limits::default()).to_string().contains("sub_agent"));
}
