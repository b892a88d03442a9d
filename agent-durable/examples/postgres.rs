//! A run that one replica starts, a second approves and a third finishes. They share only the database at `DATABASE_URL`.

use std::process::ExitCode;
use std::sync::Arc;

use agent_core::run::Journal;
use agent_core::store::{LogId, LogState, Query};
use agent_core::testing::ScriptedProvider;
use agent_core::tool::FnTool;
use agent_core::toolbox::{Proposal, Verdict};
use agent_core::{Agent, Store, TenantScope, Toolbox};
use agent_durable::postgres::{AuditQuery, PostgresStore};
use serde_json::json;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const TENANT: &str = "example";

const HOW_TO_START: &str = "\
To start a throwaway server, with Docker:
    docker run --rm -d -p 127.0.0.1:5439:5432 -e POSTGRES_HOST_AUTH_METHOD=trust postgres
or, as any user but root, with Postgres's own programs (Debian has them in /usr/lib/postgresql/*/bin):
    initdb -D /tmp/agent-db -U postgres -A trust
    pg_ctl -D /tmp/agent-db -o '-p 5439 -k /tmp/agent-db' -l /tmp/agent-db/log start
Then:
    export DATABASE_URL=postgres://postgres@127.0.0.1:5439/postgres";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    order: u32,
}

/// Starts the task, or takes it on from where its journal stands. Returns the run's id.
async fn work(model: ScriptedProvider, store: PostgresStore, log: &LogId) -> Result<String> {
    let refund = FnTool::new(
        "refund",
        "Refunds an order.",
        |refund: Refund, _| async move {
            println!("refunding order {}", refund.order);
            Ok("Refunded.".to_owned())
        },
    );
    let toolbox = Toolbox::new()
        .with_tool(refund)?
        .with_scope(TenantScope::new(TENANT, "shop"))
        .with_policy("money", |_: &Proposal| {
            Verdict::Ask("it moves money".into())
        })
        .with_audit(store.audit_sink());
    let agent = Agent::new(model).with_toolbox(toolbox);

    let (journal, saved) = Journal::load(Arc::new(store), log.clone()).await?;
    let run = saved.unwrap_or_else(|| agent.new_run("Refund order 17."));
    let id = run.id().to_owned();
    println!("{}", agent.drive(run).with_journal(journal).await.status);
    Ok(id)
}

async fn approve_all(store: PostgresStore) -> Result<()> {
    let waiting = Query::default()
        .with_tenant(TENANT)
        .with_state(LogState::Waiting);
    for log in store.list(&waiting).await? {
        let (mut journal, saved) = Journal::load(Arc::new(store.clone()), log.id).await?;
        let mut run = saved.ok_or("the run was deleted meanwhile")?;
        for request in run.waiting() {
            println!(
                "approving {}, held because {}",
                request.call.name, request.reason
            );
            run.approve_as(&request.call.id, "manager")?;
        }
        journal.save(&mut run).await?;
    }
    Ok(())
}

async fn replica() -> Result<PostgresStore> {
    let explain = |cause: String| format!("{cause}\n\n{HOW_TO_START}");
    let url =
        std::env::var("DATABASE_URL").map_err(|_| explain("DATABASE_URL is not set".into()))?;
    let store = PostgresStore::connect(&url).await;
    Ok(store.map_err(|error| explain(error.to_string()))?)
}

async fn demonstrate() -> Result<()> {
    let log = LogId::new(TENANT, "refund-17");
    let store = replica().await?;
    // The script below starts from the beginning each time.
    store.delete(&log).await?;

    let asking = ScriptedProvider::new().call("refund", json!({"order": 17}));
    let run = work(asking, replica().await?, &log).await?;
    approve_all(replica().await?).await?;
    work(ScriptedProvider::new().say("Done."), replica().await?, &log).await?;

    let wanted = AuditQuery::default().with_run(run);
    for row in store.audit_sink().records(&wanted).await? {
        println!("{}", serde_json::to_string(&row.record)?);
    }
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    match demonstrate().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
