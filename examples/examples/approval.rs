//! A run that waits for approval. Its three stages share only the journal, so each could be a process of its own.

use std::path::Path;

use agent_core::message::ToolCall;
use agent_core::run::Journal;
use agent_core::testing::ScriptedProvider;
use agent_core::tool::ToolSpec;
use agent_core::toolbox::Approval;
use agent_core::{Agent, Toolbox};
use agent_jail::fs::Jail;
use agent_tools::files::FileTools;
use serde_json::json;

fn policy(_: &ToolCall, tool: &ToolSpec) -> Approval {
    if tool.read_only {
        Approval::Allow
    } else {
        Approval::Suspend("it changes the project".into())
    }
}

/// Starts the task, or takes it on from where the journal stands.
async fn work(model: ScriptedProvider, project: &Path, journal: &Path) -> examples::Result<()> {
    let toolbox = Toolbox::new()
        .with_tools(FileTools::new(Jail::open(project)?).all())?
        .with_approval(policy);
    let agent = Agent::new(model).with_toolbox(toolbox);
    let (journal, saved) = Journal::open(journal).await?;
    let run = saved.unwrap_or_else(|| agent.new_run("Add a changelog."));
    let outcome = agent.drive(run).with_journal(journal).await;
    println!(
        "{}; the changelog exists: {}",
        outcome.status,
        project.join("CHANGELOG.md").exists()
    );
    Ok(())
}

async fn approve_all(journal: &Path) -> examples::Result<()> {
    let (mut journal, saved) = Journal::open(journal).await?;
    let mut run = saved.ok_or("the journal is empty")?;
    for request in run.waiting() {
        println!(
            "approving {} {}, held because {}",
            request.call.name,
            request.call.arguments.to_value(),
            request.reason
        );
        run.approve(&request.call.id)?;
    }
    Ok(journal.save(&mut run).await?)
}

#[tokio::main]
async fn main() -> examples::Result<()> {
    let (project, state) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let journal = state.path().join("task.journal");
    let write = json!({"path": "CHANGELOG.md", "content": "# Changes\n"});

    work(
        ScriptedProvider::new().call("write_file", write),
        project.path(),
        &journal,
    )
    .await?;
    approve_all(&journal).await?;
    work(
        ScriptedProvider::new().say("Added."),
        project.path(),
        &journal,
    )
    .await
}
