use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::message::{AssistantMessage, Message, ToolCall};
use agent_core::provider::{OnDelta, Provider, ProviderError, Reply, Request};
use agent_core::run::Journal;
use agent_core::store::{LogId, LogState, StoreError};
use agent_core::tool::FnTool;
use agent_core::{Agent, Outcome, Store, Toolbox, async_trait, audit::AuditRecord};
use agent_durable::postgres::{AuditQuery, PostgresStore};
use serde_json::json;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::server::Postgres;

/// For a store that is meant to give up.
pub const SHORT: Duration = Duration::from_millis(500);

pub async fn connect(server: &Postgres) -> PostgresStore {
    PostgresStore::connect(&server.url()).await.unwrap()
}

/// Runs SQL as the superuser.
pub async fn administer(server: &Postgres, sql: &str) {
    let mut connection = PgConnection::connect(&server.url()).await.unwrap();
    let sql = sqlx::raw_sql(AssertSqlSafe(sql));
    sql.execute(&mut connection).await.unwrap();
}

pub async fn count(server: &Postgres, sql: &'static str) -> i64 {
    let mut connection = PgConnection::connect(&server.url()).await.unwrap();
    let count = sqlx::query_scalar(sql).fetch_one(&mut connection);
    count.await.unwrap()
}

pub fn log(name: &str) -> LogId {
    LogId::new("acme", name)
}

pub async fn append(
    store: &PostgresStore,
    name: &str,
    position: u64,
    entry: &str,
) -> Result<(), StoreError> {
    let log = log(name);
    store.append(&log, position, LogState::Running, entry).await
}

pub async fn entries(store: &PostgresStore, name: &str) -> Vec<String> {
    store.load(&log(name), 0).await.unwrap()
}

pub fn record(run: &str) -> AuditRecord {
    let record = json!({
        "tool": "note", "arguments": {}, "duration_ms": 0, "truncated": false, "result_bytes": 0, "run": run,
    });
    serde_json::from_value(record).unwrap()
}

pub async fn records(store: &PostgresStore, wanted: AuditQuery) -> Vec<AuditRecord> {
    let rows = store.audit_sink().records(&wanted).await.unwrap();
    rows.into_iter().map(|row| row.record).collect()
}

pub async fn until(holds: impl AsyncFn() -> bool) {
    let polling = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let patience = Duration::from_secs(300);
    tokio::time::timeout(patience, polling).await.unwrap();
}

/// A model that calls `note` this many times, with "TASK/0" and so on. It goes by the history, as a real one does.
pub struct Counter(pub usize);

#[async_trait]
impl Provider for Counter {
    async fn complete(&self, request: Request<'_>, _: OnDelta<'_>) -> Result<Reply, ProviderError> {
        let Message::User(task) = &request.messages[0] else {
            panic!("the history starts with no task");
        };
        let is_result = |message: &&Message| matches!(message, Message::Tool(_));
        let made = request.messages.iter().filter(is_result).count();
        let message = if made < self.0 {
            let text = format!("{}/{made}", task.text);
            AssistantMessage::new("", vec![ToolCall::new("note", json!({"text": text}))])
        } else {
            AssistantMessage::new("Done.", Vec::new())
        };
        Ok(Reply::new("counter", message))
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Note {
    text: String,
}

/// A toolbox whose one tool, `note`, gives its text to `effect` and returns it.
pub fn toolbox(effect: impl Fn(&str) + Send + Sync + 'static) -> Toolbox {
    let note = FnTool::new("note", "Notes a text.", move |note: Note, _| {
        effect(&note.text);
        async move { Ok(note.text) }
    });
    Toolbox::new().with_tool(note).unwrap()
}

/// What `note` was called with, through any of its toolboxes.
#[derive(Clone, Default)]
pub struct Notes(Arc<Mutex<Vec<String>>>);

impl Notes {
    pub fn toolbox(&self) -> Toolbox {
        let notes = self.0.clone();
        toolbox(move |text| notes.lock().unwrap().push(text.into()))
    }

    pub fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

/// Starts the run whose task is its log's name, or takes it on from where it stands.
pub async fn drive(agent: &Agent, store: &PostgresStore, name: &str) -> Outcome {
    let loaded = Journal::load(Arc::new(store.clone()), log(name)).await;
    let (journal, saved) = loaded.unwrap();
    let run = saved.unwrap_or_else(|| agent.new_run(name));
    agent.drive(run).with_journal(journal).await
}
