//! Adds a provider as one manifest and one adapter, and runs the same mission on it and on the built-in loop.
//!
//! It needs no key and no network.

mod adapter;

use std::process::ExitCode;

use agent_core::capability::CodeChange;
use agent_core::testing::ScriptedProvider;
use agent_core::{Agent, Toolbox};
use agent_jail::fs::Jail;
use agent_jail::process::Guarantee;
use agent_providers::mission::conformance::Suite;
use agent_providers::mission::shipped::BuiltIn;
use agent_providers::mission::{Manifest, Mission, ProviderRegistry, Receipts, Runner};
use agent_tools::files::FileTools;
use examples::Result;
use serde_json::json;

#[tokio::main]
async fn main() -> ExitCode {
    run().await.unwrap_or_else(examples::fail)
}

async fn run() -> Result<ExitCode> {
    let manifest = Manifest::parse(include_str!("example-agent.json"))?;
    let registry = ProviderRegistry::new().with_provider(manifest, adapter::ExampleAgent)?;
    let conformance = Suite::new().run(&registry).await;
    if !conformance.passed() {
        return Err(conformance.to_string().into());
    }

    let receipts = tempfile::tempdir()?;
    let registry = registry.with_provider(BuiltIn::manifest(), built_in())?;
    // The receipts show which of these gaps this machine really has.
    let runner = Runner::new(registry, Receipts::open(receipts.path())?)
        .with_sandbox(|builder| builder.accept_baseline().accept(Guarantee::ProcessLimit));

    let mut code = ExitCode::SUCCESS;
    for provider in runner.registry().describe() {
        println!("== {}", provider.display_name);
        if !fix_the_greeting(&runner, &provider.id).await? {
            code = ExitCode::FAILURE;
        }
    }
    if let Err(refusal) = runner
        .registry()
        .provider_for("media_export", "example-agent")
    {
        println!("{refusal}");
    }
    println!("{} receipts", runner.receipts().list()?.count());
    Ok(code)
}

/// The host's own logic, which is the same for every provider.
async fn fix_the_greeting(runner: &Runner, provider: &str) -> Result<bool> {
    let project = tempfile::tempdir()?;
    let jail = Jail::open(project.path())?;
    jail.write("greet.sh", "echo Helo\n")?;

    let task = CodeChange::new("Fix the spelling in greet.sh.")
        .with_test("/bin/sh", ["-c", "test $(sh greet.sh) = Hello"]);
    let finished = runner
        .run(
            Mission::new(&jail, task).on_event(|event| eprintln!("{event}")),
            provider,
        )
        .await?;

    let receipt = &finished.receipt;
    for sandbox in &receipt.sandboxes {
        sandbox
            .report
            .gaps()
            .for_each(|gap| eprintln!("sandbox: {gap}"));
    }
    println!("{}status: {:?}", finished.work.diff, receipt.status);
    receipt
        .reason
        .iter()
        .for_each(|reason| println!("{reason}"));
    Ok(receipt.status.is_done())
}

/// A real model goes in place of the script.
fn built_in() -> BuiltIn {
    let model = ScriptedProvider::new()
        .call("read_file", json!({"path": "greet.sh"}))
        .call(
            "write_file",
            json!({"path": "greet.sh", "content": "echo Hello\n"}),
        )
        .say("The greeting is fixed.");
    BuiltIn::new(Agent::new(model), |grant| {
        let files = FileTools::new(grant.jail().clone());
        Ok(Toolbox::new().with_tools(if grant.writes() {
            files.all()
        } else {
            files.read_only()
        })?)
    })
}
