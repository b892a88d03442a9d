//! Steps a second on Temporal with a Postgres store, beside activities that do nothing, on the same server.

// The SDK's macro for activities names the crate `futures`.
extern crate futures_util as futures;

#[path = "../tests/support/port.rs"]
mod port;
#[path = "../tests/support/postgres.rs"]
mod postgres;
#[path = "../tests/support/temporal.rs"]
mod temporal;

use std::sync::Arc;
use std::time::{Duration, Instant};

use agent_core::message::{AssistantMessage, ToolCall};
use agent_core::provider::{OnDelta, ProviderError, Reply, Request};
use agent_core::store::LogId;
use agent_core::tool::FnTool;
use agent_core::{Agent, CancellationToken, Limits, Provider, Toolbox, async_trait};
use agent_durable::postgres::PostgresStore;
use agent_durable::temporal::Worker;
use futures_util::future::join_all;
use serde_json::{Value, json};
use temporalio_client::{WorkflowGetResultOptions, WorkflowStartOptions};
use temporalio_macros::{activities, workflow, workflow_methods};
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::{ActivityOptions, Runtime, WorkerOptions, WorkflowContext, WorkflowResult};

/// How many runs go at once, and how many calls each makes.
const SIZES: [(usize, usize); 3] = [(1, 50), (10, 15), (100, 5)];
const ROUNDS: usize = 3;
const TARGET: f64 = 1.5;

/// Makes as many calls as its system prompt says.
struct Model;

#[async_trait]
impl Provider for Model {
    async fn complete(&self, request: Request<'_>, _: OnDelta<'_>) -> Result<Reply, ProviderError> {
        let made = request.messages.len() / 2;
        let turn = match made < request.system.unwrap().parse().unwrap() {
            true => AssistantMessage::new("", vec![ToolCall::new("work", json!({"number": made}))]),
            false => AssistantMessage::new("Done.", Vec::new()),
        };
        Ok(Reply::new("model", turn))
    }
}

struct Idle;

#[activities]
impl Idle {
    #[activity]
    async fn nothing(_cx: ActivityContext) -> Result<(), ActivityError> {
        Ok(())
    }
}

#[workflow]
#[derive(Default)]
struct Bare;

#[workflow_methods]
impl Bare {
    #[run]
    async fn run(cx: &mut WorkflowContext<Self>, steps: usize) -> WorkflowResult<()> {
        for _ in 0..steps {
            let options = ActivityOptions::start_to_close_timeout(Duration::from_secs(600));
            cx.execute_activity(Idle::nothing, (), options).await?;
        }
        Ok(())
    }
}

async fn timed<F: Future>(jobs: impl Iterator<Item = F>) -> Duration {
    let started = Instant::now();
    join_all(jobs).await;
    started.elapsed()
}

fn median(mut readings: Vec<Duration>) -> f64 {
    readings.sort();
    readings[readings.len() / 2].as_secs_f64()
}

#[tokio::main]
async fn main() {
    let server = temporal::Temporal::start().await;
    let database = postgres::Postgres::start();
    let store = PostgresStore::connect(&database.url()).await.unwrap();
    let client = server.client(Arc::new(store)).await;
    let work = FnTool::new("work", "Works.", |_: Value, _| async {
        Ok("word ".repeat(40))
    });
    let agent = Agent::new(Model).with_toolbox(Toolbox::new().with_tool(work).unwrap());
    let agent = agent.with_limits(Limits::default().with_max_turns(1000));

    let connection = server.connection().await;
    let runtime = Runtime::from_current_tokio(Default::default()).unwrap();
    let options = WorkerOptions::new("bare")
        .register_activities(Idle)
        .register_workflow::<Bare>();
    let mut bare_worker =
        temporalio_sdk::Worker::new(&runtime, connection.clone(), options.unwrap().build())
            .unwrap();

    let run = async |name: String, calls: usize| {
        let run = agent.new_run("Work.").with_system(calls.to_string());
        let run = client.start(LogId::new("acme", name), run).await.unwrap();
        assert!(run.outcome().await.unwrap().status.is_ok());
    };
    let run_bare = async |name: String, steps: usize| {
        let options = WorkflowStartOptions::new("bare", name).build();
        let workflow = connection
            .start_workflow(Bare::run, steps, options)
            .await
            .unwrap();
        workflow
            .get_result(WorkflowGetResultOptions::default())
            .await
            .unwrap();
    };
    let measure = async {
        println!(
            "| runs at once | steps a second | bare activities a second | cost of a step | at most {TARGET}× |"
        );
        println!("|---|---|---|---|---|");
        for (runs, calls) in SIZES {
            let steps = 2 * calls + 1;
            let mut ours = Vec::new();
            let mut bare = Vec::new();
            for round in 0..ROUNDS {
                let names = || (0..runs).map(|number| format!("{runs}-{round}-{number}"));
                ours.push(timed(names().map(|name| run(name, calls))).await);
                bare.push(timed(names().map(|name| run_bare(name, steps))).await);
            }
            let ours = (runs * steps) as f64 / median(ours);
            let bare = (runs * steps) as f64 / median(bare);
            let cost = bare / ours;
            let verdict = if cost <= TARGET { "met" } else { "**missed**" };
            println!("| {runs} | {ours:.0} | {bare:.0} | {cost:.2}× | {verdict} |");
        }
    };
    let worker = Worker::new(client.clone(), agent.clone());
    tokio::select! {
        () = measure => {}
        stopped = worker.run(CancellationToken::new()) => panic!("the worker stopped: {stopped:?}"),
        stopped = bare_worker.run() => panic!("the bare worker stopped: {stopped:?}"),
    }
}
