//! Sub-agents in the tasks of a conversation.

use std::sync::Arc;
use std::time::Duration;

use agent_core::store::{LogId, MemoryStore};
use agent_core::testing::ScriptedProvider;
use agent_core::toolbox::{Proposal, Verdict};
use agent_core::{Agent, Conversation, Limits};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::support::*;

async fn open(agent: &Agent, store: &Arc<MemoryStore>) -> Conversation {
    Conversation::open(agent.clone(), store.clone(), LogId::new("", "chat"))
        .await
        .unwrap()
}

/// Adds a task that delegates `script` and then ends.
fn delegating(model: ScriptedProvider, script: Value) -> ScriptedProvider {
    model
        .call("delegate", json!({"task": script.to_string()}))
        .say("Done.")
}

#[tokio::test(start_paused = true)]
async fn always_allow_outlasts_a_reopening_and_each_task_may_start_its_own() {
    let world = World::new();
    let store = Arc::default();
    let policy = |call: &Proposal| match call.context.state().remembered::<bool>("writes") {
        None if call.tool.name == "write" => Verdict::Ask("It writes.".into()),
        _ => Verdict::Pass,
    };
    let model = delegating(ScriptedProvider::new(), json!([[write("a")], [write("b")]]));
    let agent = Agent::new(delegating(model, json!([[write("c")]])))
        .with_toolbox(world.toolbox().with_policy("writes", policy))
        .with_limits(Limits::default().with_max_sub_agents(1));
    let outcome = open(&agent, &store).await.send("First.").await.unwrap();
    assert_eq!(outcome.status.name(), "suspended");

    let chat = open(&agent, &store).await;
    chat.remember("writes", &true).await.unwrap();
    chat.approve(&chat.waiting().await.unwrap()[0].call.id)
        .await
        .unwrap();
    let chat = open(&agent, &store).await;
    assert!(chat.has_work());
    assert!(chat.resume().await.unwrap().status.is_ok());
    assert!(chat.send("Second.").await.unwrap().status.is_ok());
    assert_eq!(world.done(), ["a", "b", "c"]);
    assert_close(chat.cost().await.unwrap().usd, 5.0 * REPLY_USD);
}

#[tokio::test(start_paused = true)]
async fn what_a_killed_one_spent_counts_whether_it_is_resumed_or_given_up() {
    for is_resumed in [true, false] {
        let world = World::new();
        let store = Arc::default();
        let script = json!([[write("a")], [write("slow")], [write("b")]]);
        let agent =
            Agent::new(delegating(ScriptedProvider::new(), script)).with_toolbox(world.toolbox());
        let killed = timeout(
            Duration::from_secs(60),
            open(&agent, &store).await.send("Work."),
        );
        assert!(killed.await.is_err());

        let chat = open(&agent, &store).await;
        assert_close(chat.cost().await.unwrap().usd, 2.0 * REPLY_USD);
        let work = if is_resumed {
            chat.resume()
        } else {
            chat.send("Never mind.")
        };
        let outcome = work.await.unwrap();
        let expected = if is_resumed {
            "(a unknown_outcome b)"
        } else {
            "What it had done stands"
        };
        assert!(first_result(&outcome).text().contains(expected));
        assert!(world.audited().contains(&"slow:unknown_outcome".into()));
        assert_close(chat.cost().await.unwrap().usd, world.model.billed());
    }
}

#[tokio::test(start_paused = true)]
async fn they_count_in_the_conversations_budget() {
    let world = World::new();
    let chat = open(&world.agent(), &Arc::default())
        .await
        .with_budget_usd(2.5);
    let busy = json!([[read("a")], [read("b")], [read("c")]]);
    let task = json!([[explore(busy.clone()), explore(busy)]]).to_string();
    for task in [&*task, "Go on."] {
        assert_eq!(chat.send(task).await.unwrap().status.name(), "max_cost");
    }
    assert!(world.model.requests() == 5 && world.model.billed() <= 2.5);
    assert_close(chat.cost().await.unwrap().usd, world.model.billed());
}
