//! The coding preset as an editor's agent. Standard output carries the protocol, and warnings go to standard error.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use agent_core::store::MemoryStore;
use agent_core::{Provider, Store, Toolbox};
use agent_jail::process::Sandbox;
use agent_tools::acp::{AcpAgent, Mode, Session, SessionRequest};
use agent_tools::coding::Coding;
use agent_tools::permissions::Rules;
use examples::ChatFlags;

const USAGE: &str = "\
usage: acp --provider openai|ollama|anthropic|responses|google|bedrock --model NAME [FLAGS]

Speaks the Agent Client Protocol on standard input and output, for an editor to start. Each session has a coding agent
with a shell, in the folder that the editor names, so --dir has no effect.

  --state DIR       keep the sessions there, for the editor to load; DIR must lie outside every workspace";

fn main() -> std::io::Result<ExitCode> {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_max_level(tracing_subscriber::filter::LevelFilter::WARN)
        .init();
    let runtime = tokio::runtime::Runtime::new()?;
    let served = runtime.block_on(run());
    // Dropping it would wait for ever on an editor that stops reading and leaves the input open.
    runtime.shutdown_timeout(Duration::from_secs(2));
    Ok(served.map_or_else(examples::fail, |()| ExitCode::SUCCESS))
}

async fn run() -> examples::Result<()> {
    let flags = Arc::new(ChatFlags::from_env(USAGE)?);
    let model = Arc::new(flags.model()?);
    let store: Arc<dyn Store> = match &flags.state {
        Some(dir) => Arc::new(examples::store_in(dir)?),
        None => Arc::new(MemoryStore::new()),
    };
    let mode = match flags.approves_all {
        true => Mode::AllowAll,
        false => Mode::Ask,
    };
    let agent = AcpAgent::new(store, move |request| {
        open(flags.clone(), model.clone(), request)
    });
    Ok(agent.with_mode(mode).serve_stdio().await?)
}

async fn open(
    flags: Arc<ChatFlags>,
    model: impl Provider + 'static,
    request: SessionRequest,
) -> examples::Result<Session> {
    let build = {
        let flags = flags.clone();
        move || build(&flags, &request.workspace)
    };
    let (coding, sandbox) = tokio::task::spawn_blocking(build).await??;
    let chat = coding
        .conversation(model, request.store, request.log)
        .await?;
    chat.set_budget_usd(flags.budget_usd);
    examples::wait_for_mcp_servers(&coding).await;
    Ok(Session::new(chat)
        .with_jail(coding.jail())
        .with_permissions(coding.permissions().ok_or("the preset has no rules")?)
        .with_mcp_sandbox(&sandbox)
        .with_mcp_net_guard(flags.agent.tools.net_policy()))
}

fn build(flags: &ChatFlags, workspace: &Path) -> examples::Result<(Coding, Sandbox)> {
    let sandbox = flags.agent.tools.coding_sandbox(workspace)?;
    if let Some(dir) = &flags.state {
        examples::out_of_reach(dir, &sandbox)
            .map_err(|error| format!("--state {dir:?}: {error}"))?;
    }
    // The rules ask even with --yes, so that the user can leave that mode.
    let preset = flags.preset(&sandbox, Toolbox::new(), Rules::default())?;
    Ok((preset.build()?, sandbox))
}
