//! Outages, a second writer, and workers that are gone or wrong.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use agent_core::audit::MemorySink;
use agent_core::message::{AssistantMessage, ToolCall, UserMessage};
use agent_core::run::{Journal, Run};
use agent_core::store::MemoryStore;
use agent_core::testing::ScriptedProvider;
use agent_core::tool::ToolSpec;
use agent_core::toolbox::{Approval, ApprovalPolicy};
use agent_core::{Agent, Hook, Status, TenantScope, async_trait};
use agent_durable::postgres::PostgresStore;
use agent_durable::temporal::{Client, Error, Worker};
use serde_json::json;

use crate::postgres::Postgres;
use crate::support::{Count, Desk, Rig, beside, codes, counting, log};

/// Writes to the run's log during the first review, as another attempt would.
struct Rival(Arc<MemoryStore>, AtomicBool);

#[async_trait]
impl ApprovalPolicy for Rival {
    async fn review(&self, _: &ToolCall, _: &ToolSpec) -> Approval {
        if !self.1.swap(true, Ordering::SeqCst) {
            loop {
                let (mut journal, run) = Journal::load(self.0.clone(), log("run")).await.unwrap();
                if journal.save(&mut run.unwrap()).await.is_ok() {
                    break;
                }
            }
        }
        Approval::Allow
    }
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn an_attempt_that_has_lost_its_log_runs_nothing_and_audits_nothing() {
    let rig = Rig::new().await;
    let count = |id: &str| ToolCall::new("count", json!(Count::default())).with_id(id);
    let turn = AssistantMessage::new("", vec![count("a"), count("b")]);
    let model = ScriptedProvider::new().turn(turn).say("Done.");
    let audit = MemorySink::new();
    let rival = Rival(rig.store.clone(), AtomicBool::new(false));
    let toolbox = rig
        .desk
        .toolbox()
        .with_approval(rival)
        .with_audit(audit.clone());
    let run = rig.start(Run::new("Count.").with_id("run")).await;
    let outcome = rig
        .serve(Agent::new(model).with_toolbox(toolbox), run.outcome())
        .await;
    assert_eq!(codes(&outcome.unwrap()), ["ok", "ok"]);
    assert_eq!(rig.desk.ran(), ["run.a", "run.b"]);
    let errors: Vec<_> = audit.records().into_iter().map(|it| it.error).collect();
    assert_eq!(errors, [None, None]);
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn steps_go_to_the_workspaces_worker_and_a_run_outlives_its_loss() {
    let rig = Rig::new().await;
    let folder = tempfile::tempdir().unwrap();
    let holder = Desk::at(&folder);
    let host = async {
        let lost = rig
            .client
            .clone()
            .with_workspace_queue("lost-disk", Duration::from_secs(1));
        let run = lost
            .start(log("run"), counting("run", 3, Count::default()))
            .await
            .unwrap();
        assert!(matches!(run.outcome().await, Err(Error::WorkerGone)));
        assert!(matches!(run.state().await, Err(Error::WorkerGone)));
        assert!(matches!(run.updates().next().await, Err(Error::WorkerGone)));

        let moved = rig
            .client
            .clone()
            .with_workspace_queue("new-disk", Duration::from_secs(600));
        let run = moved.resume(log("run")).await.unwrap();
        let client = rig.server.client(rig.store.clone()).await;
        beside(
            Worker::new(client, holder.agent()).with_workspace_queue("new-disk"),
            run.outcome(),
        )
        .await
    };
    assert_eq!(
        rig.serve(rig.desk.agent(), host).await.unwrap().status,
        Status::Ok
    );
    assert_eq!((rig.desk.ran().len(), holder.ran().len()), (0, 3));
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn a_worker_of_another_scope_does_nothing_and_says_so() {
    let rig = Rig::new().await;
    let toolbox = |workspace| {
        rig.desk
            .toolbox()
            .with_scope(TenantScope::new("acme", workspace))
    };
    let mut run = counting("run", 1, Count::default());
    run.bind(&toolbox("website")).unwrap();
    let run = rig.start(run).await;
    let error = rig
        .serve(
            rig.desk.agent().with_toolbox(toolbox("billing")),
            run.outcome(),
        )
        .await;
    assert!(
        error
            .unwrap_err()
            .to_string()
            .contains("another tenant or workspace")
    );
    assert!(rig.desk.ran().is_empty());

    let run = rig.client.resume(log("run")).await.unwrap();
    let outcome = rig
        .serve(
            rig.desk.agent().with_toolbox(toolbox("website")),
            run.outcome(),
        )
        .await;
    assert_eq!(outcome.unwrap().status, Status::Ok);
}

/// Notes that it has seen a message.
struct Witness(Arc<AtomicBool>);

#[async_trait]
impl Hook for Witness {
    async fn on_message(&self, _: &str, _: &mut UserMessage) -> Result<(), String> {
        self.0.store(true, Ordering::SeqCst);
        Ok(())
    }
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn a_worker_of_another_tenant_sees_nothing_of_a_run_with_no_scope() {
    let rig = Rig::new().await;
    let has_seen = Arc::new(AtomicBool::new(false));
    let toolbox = rig
        .desk
        .toolbox()
        .with_scope(TenantScope::new("globex", "shop"));
    let agent = rig.desk.agent().with_toolbox(toolbox);
    let agent = agent.with_hook(Witness(has_seen.clone()));
    let run = rig.start(counting("run", 1, Count::default())).await;
    let error = rig.serve(agent, run.outcome()).await.unwrap_err();
    assert!(!has_seen.load(Ordering::SeqCst));
    assert!(error.to_string().contains("another tenant"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal's server and Postgres"]
async fn a_result_that_comes_while_the_database_is_down_is_kept() {
    let rig = Rig::new().await;
    let postgres = Postgres::start();
    let store = PostgresStore::connect(&postgres.url()).await.unwrap();
    let client = rig.server.client(Arc::new(store.clone())).await;
    let impatient = rig
        .server
        .client(Arc::new(store.with_timeout(Duration::from_secs(1))))
        .await;
    let run = client
        .start(log("run"), counting("run", 1, Count::gated()))
        .await
        .unwrap();
    let host = async {
        rig.desk.until_begun("run.call0").await;
        postgres.crash();
        rig.desk.open("run.call0");
        for _ in 0..3 {
            let error = impatient
                .handle(log("run"))
                .steer("Hurry.")
                .await
                .unwrap_err();
            assert!(
                matches!(error, Error::Store(_)) && error.to_string().contains("Postgres"),
                "{error}"
            );
        }
        postgres.resume();
        run.outcome().await.unwrap()
    };
    let outcome = beside(Worker::new(impatient.clone(), rig.desk.agent()), host).await;
    assert_eq!(
        (&outcome.status, codes(&outcome)),
        (&Status::Ok, vec!["ok"])
    );
    assert_eq!(rig.desk.ran(), ["run.call0"]);
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn what_is_sent_while_the_server_is_down_is_kept() {
    let mut rig = Rig::new().await;
    let run = rig.start(counting("waiting", 1, Count::asking())).await;
    let waiting = rig
        .serve(rig.desk.agent(), run.until_waiting())
        .await
        .unwrap();

    rig.server.crash();
    let address = rig.server.address();
    let error = Client::connect(rig.server.server(), rig.store.clone())
        .await
        .unwrap_err();
    assert!(
        error
            .to_string()
            .contains(&format!("cannot connect to {address}")),
        "{error}"
    );
    let (started, approved, outcome) = tokio::join!(
        rig.client
            .start(log("new"), counting("new", 1, Count::default())),
        run.approve_as(&waiting[0].call.id, "ada"),
        run.outcome(),
    );
    assert!(matches!(started, Err(Error::Undelivered(_))), "{started:?}");
    assert!(
        matches!(approved, Err(Error::Undelivered(_))),
        "{approved:?}"
    );
    assert!(matches!(outcome, Err(Error::Temporal(_))), "{outcome:?}");

    rig.server.resume().await;
    for name in ["waiting", "new"] {
        let run = rig.client.resume(log(name)).await.unwrap();
        let outcome = rig.serve(rig.desk.agent(), run.outcome()).await.unwrap();
        assert_eq!(codes(&outcome), ["ok"]);
    }
}
