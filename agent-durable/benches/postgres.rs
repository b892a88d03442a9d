//! Steps a second of whole runs on Postgres, beside bare inserts of the same entries through a pool of the same size.
//!
//! A step is a model's turn or a call. The model and the tool answer at once, so the loop and the store are all that is timed.

#[allow(dead_code)]
#[path = "../../benches/src/lib.rs"]
mod measure;
#[path = "../tests/support/port.rs"]
mod port;
#[path = "../tests/support/postgres.rs"]
mod server;

use std::sync::Arc;

use agent_core::message::{AssistantMessage, ToolCall};
use agent_core::provider::{OnDelta, Provider, ProviderError, Reply, Request};
use agent_core::run::Journal;
use agent_core::store::LogId;
use agent_core::tool::FnTool;
use agent_core::{Agent, Limits, Store, Toolbox, async_trait};
use agent_durable::postgres::PostgresStore;
use measure::{Target, report, side_by_side};
use serde_json::json;
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

const CALLS: usize = 50;
const STEPS: usize = 2 * CALLS + 1;
const RESULT_BYTES: usize = 1000;
const CONNECTIONS: u32 = 10;
const ROUNDS: usize = 5;
/// Fewer runs at once make several each, so that a round is long enough to time.
const LEAST_RUNS: usize = 20;

struct Model;

#[async_trait]
impl Provider for Model {
    async fn complete(&self, request: Request<'_>, _: OnDelta<'_>) -> Result<Reply, ProviderError> {
        let page = request.messages.len() / 2;
        let message = if page < CALLS {
            AssistantMessage::new("", vec![ToolCall::new("read", json!({"page": page}))])
        } else {
            AssistantMessage::new("Done.", Vec::new())
        };
        Ok(Reply::new("model", message))
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Read {
    page: u64,
}

fn agent() -> Agent {
    let read = FnTool::new("read", "Reads a page.", |read: Read, _| async move {
        let mut random = fastrand::Rng::with_seed(read.page);
        Ok(String::from_iter(
            (0..RESULT_BYTES).map(|_| random.lowercase()),
        ))
    });
    Agent::new(Model)
        .with_toolbox(Toolbox::new().with_tool(read).unwrap())
        .with_limits(Limits::default().with_max_turns(CALLS as u32 + 1))
}

async fn run(agent: Agent, store: Arc<PostgresStore>) -> LogId {
    let log = LogId::new("bench", fastrand::u64(..).to_string());
    let (journal, _) = Journal::load(store, log.clone()).await.unwrap();
    let outcome = agent.run("Read every page.").with_journal(journal).await;
    assert!(outcome.status.is_ok(), "{}", outcome.status);
    log
}

async fn insert(pool: PgPool, entries: Arc<Vec<String>>) {
    let log = fastrand::i64(..);
    for (position, entry) in (0_i64..).zip(&entries[..STEPS]) {
        let insert = sqlx::query("INSERT INTO bare VALUES ($1, $2, $3)");
        let insert = insert.bind(log).bind(position).bind(entry.as_bytes());
        insert.execute(&pool).await.unwrap();
    }
}

/// Does `job` `runs` times, `at_once` at a time.
async fn repeat<F: Future<Output: Send + 'static> + Send + 'static>(
    runs: usize,
    at_once: usize,
    job: impl Fn() -> F,
) {
    let mut jobs = JoinSet::new();
    for _ in 0..runs {
        if jobs.len() == at_once {
            jobs.join_next().await.unwrap().unwrap();
        }
        jobs.spawn(job());
    }
    jobs.join_all().await;
}

fn main() {
    let server = server::Postgres::start();
    let runtime = Runtime::new().unwrap();
    let agent = agent();
    let (pool, store, entries) = runtime.block_on(async {
        let pool = PgPoolOptions::new().max_connections(CONNECTIONS).test_before_acquire(false);
        let pool = pool.connect(&server.url()).await.unwrap();
        let table = "CREATE TABLE bare (log bigint, position bigint, entry bytea, PRIMARY KEY (log, position))";
        sqlx::query(table).execute(&pool).await.unwrap();
        let store = PostgresStore::connect(&server.url()).await.unwrap();
        let store = Arc::new(store.with_max_connections(CONNECTIONS));
        let sample = run(agent.clone(), store.clone()).await;
        let entries = Arc::new(store.load(&sample, 0).await.unwrap());
        (pool, store, entries)
    });

    for at_once in [1, 10, 100] {
        let runs = LEAST_RUNS.max(at_once);
        let (ours, bare) = side_by_side(
            ROUNDS,
            || runtime.block_on(repeat(runs, at_once, || run(agent.clone(), store.clone()))),
            || {
                runtime.block_on(repeat(runs, at_once, || {
                    insert(pool.clone(), entries.clone())
                }))
            },
        );
        let rate = |time: std::time::Duration| (runs * STEPS) as f64 / time.as_secs_f64();
        report(
            "A step on Postgres, time against a bare insert",
            &format!("{at_once} at once"),
            ours.div_duration_f64(bare),
            "×",
            Target::AtMost(1.5),
            &format!(
                "{:.0} steps a second against {:.0} inserts",
                rate(ours),
                rate(bare)
            ),
        );
    }
}
