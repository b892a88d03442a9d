//! A run that Temporal drives, and that waits for approval while no worker is up.
//!
//! `cargo run -p agent-durable --features temporal --example temporal [ADDRESS]`

use std::process::ExitCode;
use std::sync::Arc;

use agent_core::store::{FileStore, LogId};
use agent_core::testing::ScriptedProvider;
use agent_core::tool::FnTool;
use agent_core::toolbox::{Proposal, Verdict};
use agent_core::{Agent, CancellationToken, Toolbox, Update};
use agent_durable::temporal::{Client, Error, Server, Worker};
use serde_json::json;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Deploy {
    service: String,
}

#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
struct Report {
    deployed: Vec<String>,
}

#[tokio::main]
async fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let address = std::env::args()
        .nth(1)
        .unwrap_or_else(|| "http://localhost:7233".into());
    // Workers on several machines would share a `PostgresStore`.
    let folder = tempfile::tempdir()?;
    let store = Arc::new(FileStore::open(&folder)?);
    let client = match Client::connect(Server::new(address, "default"), store).await {
        Ok(client) => client,
        Err(error) => {
            eprintln!(
                "{error}\n\nStart a server with `temporal server start-dev`, or give this example its address."
            );
            eprintln!("The program is conda-forge's `temporalio-cli`.");
            return Ok(ExitCode::FAILURE);
        }
    };

    let deploy = FnTool::new(
        "deploy",
        "Deploys a service.",
        |args: Deploy, _| async move { Ok(format!("{} is live.", args.service)) },
    );
    let ask = |_: &Proposal| Verdict::Ask("It changes production.".into());
    let toolbox = Toolbox::new()
        .with_tool(deploy)?
        .with_policy("production", ask);
    let model = ScriptedProvider::new()
        .call("deploy", json!({"service": "website"}))
        .say(r#"{"deployed": ["website"]}"#);
    let agent = Agent::new(model).with_toolbox(toolbox);

    let run = agent.new_run("Deploy the website.").with_output::<Report>();
    // No other worker has this example's store, so it has a queue to itself.
    let client = client.with_task_queue(run.id());
    let run = client.start(LogId::new("acme", run.id()), run).await?;
    println!("Started the workflow {}.", run.workflow_id());

    for request in with_a_worker(&client, &agent, run.until_waiting()).await? {
        println!(
            "No worker is up. Approving {}: {}",
            request.call.name, request.reason
        );
        run.approve_as(&request.call.id, "ada").await?;
    }

    let follow = async {
        let mut updates = run.updates();
        while let Some(update) = updates.next().await? {
            if let Update::Event(event) = update {
                println!("  {event}");
            }
        }
        run.output::<Report>().await
    };
    match with_a_worker(&client, &agent, follow).await? {
        (Some(report), _) => println!("Deployed: {}", report.deployed.join(", ")),
        (None, outcome) => return Err(outcome.status.to_string().into()),
    }
    Ok(ExitCode::SUCCESS)
}

/// Runs a worker until `host` is done. A service's workers are processes of their own.
async fn with_a_worker<T>(
    client: &Client,
    agent: &Agent,
    host: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let shutdown = CancellationToken::new();
    let worker = Worker::new(client.clone(), agent.clone()).run(shutdown.clone());
    let host = async {
        let _stop = shutdown.drop_guard();
        host.await
    };
    let ((), result) = tokio::try_join!(worker, host)?;
    Ok(result)
}
