//! A run that waits for approval. Its three stages share only a store, so each could be a process of its own.

use std::path::Path;
use std::sync::Arc;

use agent_core::run::Journal;
use agent_core::store::{FileStore, LogId, LogState, Query};
use agent_core::testing::ScriptedProvider;
use agent_core::toolbox::{Proposal, Verdict};
use agent_core::{Agent, Store, TenantScope, Toolbox};
use agent_jail::fs::Jail;
use agent_tools::files::FileTools;
use examples::Result;
use serde_json::json;

const TENANT: &str = "acme";

fn changes(call: &Proposal) -> Verdict {
    if call.tool.read_only {
        Verdict::Allow
    } else {
        Verdict::Ask("it changes the project".into())
    }
}

/// Starts the task, or takes it on from where its journal stands.
async fn work(model: ScriptedProvider, project: &Path, store: Arc<dyn Store>) -> Result<()> {
    let toolbox = Toolbox::new()
        .with_tools(FileTools::new(Jail::open(project)?).all())?
        .with_scope(TenantScope::new(TENANT, "website"))
        .with_policy("changes", changes);
    let agent = Agent::new(model).with_toolbox(toolbox);
    let (journal, saved) = Journal::load(store, LogId::new(TENANT, "add-changelog")).await?;
    let run = saved.unwrap_or_else(|| agent.new_run("Add a changelog."));
    let outcome = agent.drive(run).with_journal(journal).await;
    let exists = project.join("CHANGELOG.md").exists();
    println!("{}; the changelog exists: {exists}", outcome.status);
    Ok(())
}

async fn approve_all(store: Arc<dyn Store>) -> Result<()> {
    let waiting = Query::default()
        .with_tenant(TENANT)
        .with_state(LogState::Waiting);
    for log in store.list(&waiting).await? {
        let (mut journal, saved) = Journal::load(store.clone(), log.id).await?;
        let mut run = saved.ok_or("the journal is empty")?;
        for request in run.waiting() {
            let arguments = request.call.arguments.to_value();
            println!(
                "approving {} {arguments}, held because {}",
                request.call.name, request.reason
            );
            if let Some(preview) = &request.preview {
                eprint!("{}", preview.as_str());
            }
            run.approve_as(&request.call.id, "maintainer")?;
        }
        journal.save(&mut run).await?;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let (project, state) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let store = Arc::new(FileStore::open(&state)?);
    let write = json!({"path": "CHANGELOG.md", "content": "# Changes\n"});

    work(
        ScriptedProvider::new().call("write_file", write),
        project.path(),
        store.clone(),
    )
    .await?;
    approve_all(store.clone()).await?;
    work(ScriptedProvider::new().say("Added."), project.path(), store).await
}
