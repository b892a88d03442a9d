use std::sync::Arc;

use agent_core::conversation::ConversationError;
use agent_core::run::Journal;
use agent_core::store::{LogState, Query};
use agent_core::testing::ScriptedProvider;
use agent_core::toolbox::{Proposal, Verdict};
use agent_core::{Agent, Conversation, Limits, Status, Store};
use agent_durable::postgres::AuditQuery;
use serde_json::json;

use crate::server::Postgres;
use crate::support::{Counter, Notes, connect, count, drive, log, records, toolbox};

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_call_that_waited_through_a_restart_and_was_approved_on_two_replicas_runs_once() {
    let server = Postgres::start();
    let notes = Notes::default();
    let store = connect(&server).await;
    let toolbox = notes
        .toolbox()
        .with_policy("all", |_: &Proposal| Verdict::Ask("Sure?".into()))
        .with_audit(store.audit_sink());
    let agent = Agent::new(Counter(1)).with_toolbox(toolbox);
    assert_eq!(drive(&agent, &store, "a").await.status, Status::Suspended);
    server.restart();

    let waiting = Query::default().with_state(LogState::Waiting);
    let mut executions = Vec::new();
    for _ in 0..2 {
        let replica = connect(&server).await;
        let id = replica.list(&waiting).await.unwrap().remove(0).id;
        let (journal, run) = Journal::load(Arc::new(replica), id).await.unwrap();
        let mut run = run.unwrap();
        run.approve(&run.waiting()[0].call.id).unwrap();
        executions.push(agent.drive(run).with_journal(journal).into_future());
    }
    let outcomes = futures_util::future::join_all(executions).await;
    let mut statuses = Vec::from_iter(outcomes.iter().map(|outcome| outcome.status.name()));
    statuses.sort();
    assert_eq!(statuses, ["journal_error", "ok"]);
    assert_eq!(notes.all(), ["a/0"]);
    assert!(store.list(&waiting).await.unwrap().is_empty());
    let records = records(&store, AuditQuery::default()).await;
    assert_eq!(records.iter().filter(|it| it.error.is_none()).count(), 1);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_conversation_moves_between_replicas_and_forks() {
    let server = Postgres::start();
    let notes = Notes::default();
    let open = async |name: &str, model: ScriptedProvider| {
        let agent = Agent::new(model).with_toolbox(notes.toolbox());
        let store = Arc::new(connect(&server).await);
        Conversation::open(agent, store, log(name)).await.unwrap()
    };
    let noting = |text| ScriptedProvider::new().call("note", json!({"text": text}));
    let first = open(
        "chat",
        noting("a\0b")
            .say("c\0d")
            .call("note", json!({"text": "stale"})),
    )
    .await;
    assert_eq!(first.send("e\0f").await.unwrap().text, "c\0d");
    let history = first.history().await.unwrap();

    let second = open("chat", noting("fresh").say("Done.")).await;
    assert_eq!(second.history().await.unwrap(), history);
    assert!(second.send("More.").await.unwrap().status.is_ok());
    let stale = first.send("Mine.").await;
    assert!(matches!(stale, Err(ConversationError::OtherWriter)));
    assert_eq!(notes.all(), ["a\0b", "fresh"]);

    second.fork(second.tasks()[0].id, "fork").await.unwrap();
    second.rewind(second.tasks()[1].id).await.unwrap();
    for name in ["chat", "fork"] {
        let reopened = open(name, ScriptedProvider::new()).await;
        assert_eq!(reopened.history().await.unwrap(), history, "{name}");
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn ten_times_the_calls_store_at_most_twelve_times_the_bytes() {
    let server = Postgres::start_with("fsync = off", &[]);
    let store = connect(&server).await;
    let mut sizes = Vec::new();
    for calls in [100, 1000] {
        let agent = Agent::new(Counter(calls))
            .with_toolbox(toolbox(|_| {}))
            .with_limits(
                Limits::default()
                    .with_max_turns(2000)
                    .with_timeout(std::time::Duration::from_secs(600)),
            );
        let loaded = Journal::load(Arc::new(store.clone()), log("long")).await;
        // Each result repeats the task.
        let run = agent.new_run("x".repeat(4096));
        let outcome = agent.drive(run).with_journal(loaded.unwrap().0).await;
        assert_eq!(outcome.status, Status::Ok);
        sizes.push(count(&server, "SELECT sum(length(entry)) FROM agent_entries").await);
        store.delete(&log("long")).await.unwrap();
    }
    assert!(sizes[0] > 400_000 && sizes[1] <= 12 * sizes[0], "{sizes:?}");
}
