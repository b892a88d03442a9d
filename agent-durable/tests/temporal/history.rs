//! What Temporal keeps of a run.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use agent_core::provider::{ErrorKind, ProviderError};
use agent_core::run::Run;
use agent_core::store::{BlobId, LogId, LogInfo, LogState, MemoryStore, Query, StoreError};
use agent_core::testing::ScriptedProvider;
use agent_core::text::Redactor;
use agent_core::tool::{FnTool, ToolContext};
use agent_core::toolbox::{Proposal, Verdict};
use agent_core::{Agent, Status, Store, Toolbox, async_trait};
use agent_durable::temporal::{AgentSource, RunHandle, Worker};
use prost::Message;
use serde_json::{Value, json};
use temporalio_client::{WorkflowExecutionInfo, WorkflowFetchHistoryOptions};
use temporalio_common::protos::temporal::api::history::v1::{History, history_event::Attributes};

use crate::support::{Count, Rig, all_updates, beside, codes, counting, log};
use crate::temporal::Temporal;

const CANARY: &str = "canary-in-the-run";
const KEY: &str = "hunter2-hunter2-hunter2";

/// The history of each workflow in the run's chain, from the first.
async fn histories(server: &Temporal, run: &RunHandle) -> Vec<History> {
    let connection = server.connection().await;
    let mut histories = Vec::new();
    let mut run_id = None;
    loop {
        let execution = WorkflowExecutionInfo::builder()
            .namespace("default")
            .workflow_id(run.workflow_id());
        let workflow = execution
            .maybe_run_id(run_id)
            .build()
            .bind_untyped(connection.clone());
        let history = workflow.fetch_history(WorkflowFetchHistoryOptions::default());
        let events = history.into_events().await.unwrap();
        let Some(Attributes::WorkflowExecutionStartedEventAttributes(started)) =
            &events[0].attributes
        else {
            panic!("it has no start");
        };
        run_id = Some(started.continued_execution_run_id.clone()).filter(|id| !id.is_empty());
        histories.insert(0, History { events });
        if run_id.is_none() {
            return histories;
        }
    }
}

/// As the server sends them. Unlike the SDK's JSON, that can be read when the protocol has gained fields.
fn encode(histories: &[History]) -> Vec<u8> {
    histories
        .iter()
        .flat_map(History::encode_length_delimited_to_vec)
        .collect()
}

async fn stored_text(store: &dyn Store) -> String {
    let mut text = String::new();
    for log in store.list(&Query::default()).await.unwrap() {
        text.extend(store.load(&log.id, 0).await.unwrap());
    }
    text
}

/// Fails once, panics once, and then gives its agent.
struct Shaky(Agent, AtomicUsize);

#[async_trait]
impl AgentSource for Shaky {
    async fn agent_for(
        &self,
        _: &LogId,
        _: &Run,
    ) -> Result<Agent, Box<dyn std::error::Error + Send + Sync>> {
        match self.1.fetch_add(1, Ordering::SeqCst) {
            0 => Err(format!("no agent for {CANARY}").into()),
            1 => panic!("a panic with {CANARY}"),
            _ => Ok(self.0.clone()),
        }
    }
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn the_server_gets_nothing_that_is_in_the_run() {
    let rig = Rig::new().await;
    let redactor = Redactor::new();
    redactor.register(KEY);
    let client = rig.client.clone().with_redactor(redactor.clone());
    let read = FnTool::new("read", CANARY, |_: Value, cx: ToolContext| async move {
        cx.progress().report(CANARY);
        // Long enough for a heartbeat.
        tokio::time::sleep(std::time::Duration::from_secs(4)).await;
        Ok(format!("{CANARY} {KEY}"))
    });
    let toolbox = Toolbox::new()
        .with_redactor(redactor)
        .with_tool(read)
        .unwrap();
    let toolbox = toolbox.with_policy("ask", |_: &Proposal| Verdict::Ask(CANARY.into()));
    let model = ScriptedProvider::new()
        .call("read", json!({"path": CANARY}))
        .call("read", json!({"file": CANARY}))
        .fail(ProviderError::new(
            ErrorKind::Authentication,
            format!("{CANARY} {KEY}"),
        ));
    let agent = Agent::new(model).with_toolbox(toolbox).with_system(CANARY);
    let run = client
        .start(log("its-name"), agent.new_run(format!("{CANARY} {KEY}")))
        .await
        .unwrap();
    let host = async {
        let waiting = run.until_waiting().await.unwrap();
        run.steer(format!("{CANARY} {KEY}")).await.unwrap();
        run.deny_as(&waiting[0].call.id, CANARY, format!("{CANARY} {KEY}"))
            .await
            .unwrap();
        let waiting = run.until_waiting().await.unwrap();
        run.approve_as(&waiting[0].call.id, CANARY).await.unwrap();
        run.outcome().await.unwrap()
    };
    let outcome = beside(
        Worker::new(client.clone(), Shaky(agent, AtomicUsize::new(0))),
        host,
    )
    .await;
    assert_eq!(
        (outcome.status.name(), codes(&outcome)),
        ("provider_error", vec!["denied", "ok"])
    );
    assert!(
        json!(all_updates(&run).await)
            .to_string()
            .contains("no agent for")
    );

    let history = encode(&histories(&rig.server, &run).await);
    let history = String::from_utf8_lossy(&history);
    assert!(history.contains(r#""name":"its-name""#) && history.contains("the worker panicked"));
    assert!(rig.server.holds(r#""name":"its-name""#));
    for private in [CANARY, KEY] {
        assert!(
            !history.contains(private) && !rig.server.holds(private),
            "{private}"
        );
    }
    assert!(!stored_text(&*rig.store).await.contains(KEY));
}

/// Counts the bytes that are read.
#[derive(Default)]
struct Metered(MemoryStore, AtomicU64);

#[async_trait]
impl Store for Metered {
    async fn append(
        &self,
        log: &LogId,
        position: u64,
        state: LogState,
        entry: &str,
    ) -> Result<(), StoreError> {
        self.0.append(log, position, state, entry).await
    }

    async fn load(&self, log: &LogId, from: u64) -> Result<Vec<String>, StoreError> {
        let entries = self.0.load(log, from).await?;
        self.1.fetch_add(
            entries.iter().map(|it| it.len() as u64).sum(),
            Ordering::Relaxed,
        );
        Ok(entries)
    }

    async fn list(&self, query: &Query) -> Result<Vec<LogInfo>, StoreError> {
        self.0.list(query).await
    }

    async fn delete(&self, log: &LogId) -> Result<(), StoreError> {
        self.0.delete(log).await
    }

    async fn put_blob(&self, _: &str, _: &[u8]) -> Result<BlobId, StoreError> {
        panic!("blobs are not counted")
    }

    async fn get_blob(&self, tenant: &str, id: &BlobId) -> Result<Option<Vec<u8>>, StoreError> {
        self.0.get_blob(tenant, id).await
    }

    async fn delete_blob(&self, tenant: &str, id: &BlobId) -> Result<(), StoreError> {
        self.0.delete_blob(tenant, id).await
    }
}

/// The bytes of history and the stored bytes of a run of so many calls with 4 KB results, over two workers.
async fn sizes(rig: &Rig, calls: usize) -> (usize, usize) {
    let name = format!("calls-{calls:04}");
    let store = Arc::new(Metered::default());
    let client = async || {
        rig.server
            .client(store.clone())
            .await
            .with_task_queue(&name)
    };
    let count = Count {
        result_bytes: 4096,
        ..Count::default()
    };
    let run = client()
        .await
        .start(log(&name), counting(&name, calls, count))
        .await
        .unwrap();
    let worker = async || Worker::new(client().await, rig.desk.agent());
    let outcome = beside(worker().await, beside(worker().await, run.outcome()))
        .await
        .unwrap();
    assert_eq!(
        (&outcome.status, codes(&outcome)),
        (&Status::Ok, vec!["ok"; calls])
    );

    let read = store.1.load(Ordering::Relaxed) as usize;
    let stored = stored_text(&*store).await.len();
    assert!(read <= 4 * stored, "{read} bytes were read of {stored}");
    let histories = histories(&rig.server, &run).await;
    let events = histories.iter().map(|it| it.events.len());
    assert!(events.clone().all(|events| events < 2100));
    let history = encode(&histories).len();
    let events: usize = events.sum();
    println!(
        "{calls} calls: {events} events, {history} bytes of history, {stored} stored, {read} read"
    );
    (history, stored)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal's server"]
async fn history_and_stored_bytes_grow_in_step_with_a_run_of_1000_calls() {
    let rig = Rig::new().await;
    let (small, large) = tokio::join!(Box::pin(sizes(&rig, 100)), Box::pin(sizes(&rig, 1000)));
    assert!(
        large.0 <= 12 * small.0 && large.1 <= 12 * small.1,
        "{small:?} {large:?}"
    );
}

/// With `RECORD_SAMPLES` set to a folder, writes a sample there for a new release.
fn record_sample(name: &str, content: &[u8]) {
    if let Some(folder) = std::env::var_os("RECORD_SAMPLES") {
        std::fs::write(Path::new(&folder).join(name), content).unwrap();
    }
}

/// Each new worker replays the history so far.
#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn histories_that_are_recorded_now_replay() {
    let mut rig = Rig::new().await;
    rig.client = rig.client.with_max_history_events(40);
    let count = Count {
        is_gated: true,
        ..Count::asking()
    };
    let run = rig.start(counting("run", 2, count)).await;
    rig.desk.open("run.call0");
    for _ in 0..2 {
        let waiting = rig.serve(rig.desk.agent(), run.until_waiting()).await;
        run.approve(&waiting.unwrap()[0].call.id).await.unwrap();
    }
    let host = async {
        rig.desk.until_begun("run.call1").await;
        run.steer("Hurry.").await.unwrap();
        run.cancel().await.unwrap();
        assert_eq!(run.outcome().await.unwrap().status, Status::Cancelled);

        let client = rig.client.clone();
        let client = client.with_workspace_queue("lost-disk", std::time::Duration::from_secs(1));
        let lost = client.start(log("lost"), Run::new("Work.")).await.unwrap();
        lost.outcome().await.unwrap_err();
        lost
    };
    let lost = rig.serve(rig.desk.agent(), host).await;
    let mut all = histories(&rig.server, &run).await;
    assert!(all.len() > 1, "it continues as new");
    all.extend(histories(&rig.server, &lost).await);
    record_sample("histories.pb", &encode(&all));
}

/// The entries of each log, by its name.
type Logs = BTreeMap<String, Vec<String>>;

/// A run that has read one decision, and has another and a steering message in its inbox.
async fn logs_of_a_waiting_run(rig: &Rig) -> Logs {
    let run = rig.start(counting("run", 2, Count::asking())).await;
    let host = async {
        run.until_waiting().await.unwrap();
        run.deny_as(&"call0".into(), "ada", "No.").await.unwrap();
        run.until_waiting().await.unwrap();
    };
    rig.serve(rig.desk.agent(), host).await;
    run.approve_as(&"call1".into(), "bob").await.unwrap();
    run.steer("Hurry.").await.unwrap();
    let mut logs = Logs::new();
    for log in rig.store.list(&Query::default()).await.unwrap() {
        let entries = rig.store.load(&log.id, 0).await.unwrap();
        logs.insert(log.id.name().into(), entries);
    }
    logs
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn a_run_that_this_or_an_earlier_release_stored_goes_on() {
    let rig = Rig::new().await;
    let current = logs_of_a_waiting_run(&rig).await;
    record_sample("logs.json", &serde_json::to_vec_pretty(&current).unwrap());
    let sample = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/temporal/samples/logs-v1.json"
    );
    // The sample's times are set back, as a run goes on only after the time of its last step.
    let first = serde_json::from_slice(&std::fs::read(sample).unwrap()).unwrap();

    for (tenant, logs) in [("current", current), ("first", first)] {
        let store = Arc::new(MemoryStore::new());
        for (name, entries) in logs {
            let log = LogId::new(tenant, name);
            for (position, entry) in (0..).zip(entries) {
                let appended = store.append(&log, position, LogState::Running, &entry);
                appended.await.unwrap();
            }
        }
        let client = rig.server.client(store).await.with_task_queue(tenant);
        let run = client.resume(LogId::new(tenant, "run")).await.unwrap();
        let worker = Worker::new(client, rig.desk.agent());
        let waiting = beside(worker, run.until_waiting()).await.unwrap();
        assert_eq!(waiting, []);
        let outcome = run.outcome().await.unwrap();
        assert_eq!(codes(&outcome), ["denied", "ok"]);
        assert!(format!("{:?}", outcome.history).contains("Hurry."));
        assert!(format!("{:?}", all_updates(&run).await).contains("It counts."));
    }
}
