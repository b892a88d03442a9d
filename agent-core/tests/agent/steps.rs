//! A run that is taken one step at a time, by several hosts.

use std::sync::Arc;
use std::time::Duration;

use agent_core::provider::{ErrorKind, ProviderError};
use agent_core::run::{Journal, Run};
use agent_core::store::{LogId, MemoryStore};
use agent_core::testing::ScriptedProvider;
use agent_core::{Agent, Status, Update};
use serde_json::json;

use crate::support::{Effects, turn, work};

async fn load(store: &Arc<MemoryStore>) -> (Journal, Option<Run>) {
    Journal::load(store.clone(), LogId::new("", "run"))
        .await
        .unwrap()
}

fn agent() -> Agent {
    let model = ScriptedProvider::new()
        .turn(turn([
            work("write", "a", 2).with_id("a"),
            work("write", "b", 3).with_id("b"),
        ]))
        .say("Done.");
    Agent::new(model).with_toolbox(Effects::default().toolbox())
}

fn kind(update: Update) -> &'static str {
    match update {
        Update::Event(event) => event.kind().name(),
        _ => "piece",
    }
}

#[tokio::test(start_paused = true)]
async fn steps_from_the_store_give_what_one_drive_gives() {
    let mut expected = Vec::new();
    let whole = agent()
        .run("Work.")
        .on_update(|it| expected.push(kind(it)))
        .await;

    let agent = agent();
    let store = Arc::new(MemoryStore::new());
    let mut updates = Vec::new();
    let mut steps = 0;
    let outcome = loop {
        let (journal, saved) = load(&store).await;
        let execution = agent.drive(saved.unwrap_or_else(|| Run::new("Work.")));
        let execution = execution
            .with_journal(journal)
            .on_update(|it| updates.push(kind(it)));
        steps += 1;
        let (outcome, ..) = match steps {
            1 => execution.first_step().await,
            _ => execution.next_step().await,
        };
        if let Some(outcome) = outcome {
            break outcome;
        }
    };
    assert_eq!(steps, 4);
    assert_eq!(outcome.history, whole.history);
    assert_eq!(outcome.duration, Duration::from_secs(5));
    assert_eq!(updates, expected);
}

#[tokio::test]
async fn only_a_first_step_reopens_a_run() {
    let outage = ProviderError::new(ErrorKind::Retryable, "overloaded");
    let agent = Agent::new(ScriptedProvider::new().fail(outage).say("Done."));
    let (_, run, _) = agent.run("Work.").first_step().await;
    let (outcome, run, _) = agent.drive(run).next_step().await;
    assert_eq!(outcome.unwrap().status.name(), "provider_error");
    let (outcome, ..) = agent.drive(run).first_step().await;
    assert_eq!(outcome.unwrap().status, Status::Ok);
}

#[tokio::test(start_paused = true)]
async fn a_journal_catches_up_with_another_writer() {
    for is_changed in [false, true] {
        let agent = agent();
        let store = Arc::new(MemoryStore::new());
        let (journal, _) = load(&store).await;
        let (_, mut behind, stale) = agent.run("Work.").with_journal(journal).first_step().await;
        if is_changed {
            behind.remember("unsaved", &true).unwrap();
        }
        let (journal, run) = load(&store).await;
        let (_, ahead, _) = agent
            .drive(run.unwrap())
            .with_journal(journal)
            .next_step()
            .await;

        let (journal, run) = stale.unwrap().catch_up(behind).await.unwrap();
        assert_eq!(json!(run), json!(ahead));
        let outcome = agent.drive(run.unwrap()).with_journal(journal).await;
        assert_eq!(load(&store).await.1.unwrap().history(), outcome.history);
        assert_eq!(outcome.status, Status::Ok);
    }
}
