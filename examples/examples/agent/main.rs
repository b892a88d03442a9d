//! Runs one task with a real model. The answer goes to standard output, and progress to standard error.

mod options;
mod summary;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use agent_core::audit::JsonLinesSink;
use agent_core::event::EventKind;
use agent_core::provider::Retry;
use agent_core::{Agent, Update};
use summary::Summary;

const SYSTEM: &str = "You work in one project folder, and paths are relative to it. Use the tools to do the task, \
                      check your work, and end with a short account of what you did.";

#[tokio::main]
async fn main() -> ExitCode {
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .without_time()
        .init();
    run().await.unwrap_or_else(examples::fail)
}

async fn run() -> examples::Result<ExitCode> {
    let options = options::parse().map_err(|error| format!("{error}; see --help"))?;
    let model = Retry::new(options.model.build()?).with_retries(options.retries);
    let mut toolbox = options.tools.toolbox(&options.dir)?;
    if let Some(path) = options.audit {
        toolbox = toolbox.with_audit(JsonLinesSink::open(path)?);
    }
    if options.requires_audit {
        toolbox = toolbox.with_required_audit();
    }
    let agent = Agent::new(model)
        .with_system(SYSTEM)
        .with_toolbox(toolbox)
        .with_limits(options.limits);

    let (mut running, mut events, mut stdout) =
        (agent.run(options.task).spawn(), Vec::new(), io::stdout());
    let mut interrupt = std::pin::pin!(futures_util::FutureExt::fuse(tokio::signal::ctrl_c()));
    loop {
        tokio::select! {
            _ = &mut interrupt => running.cancel(),
            update = running.next() => match update {
                Some(Update::Text(text)) if !options.json => write!(stdout, "{text}").and_then(|()| stdout.flush())?,
                Some(Update::Event(event)) => {
                    match event.kind() {
                        EventKind::AgentMessage { .. } if !options.json => writeln!(stdout)?,
                        _ => eprintln!("{event}"),
                    }
                    events.push(event.into_kind());
                }
                Some(Update::Progress { text, .. }) if io::stderr().is_terminal() => eprint!("{text}"),
                Some(_) => {}
                None => break,
            },
        }
    }

    let mut outcome = running.outcome().await;
    if let Some(failure) = &outcome.audit_failure {
        eprintln!("warning: {failure}");
    }
    let code = if outcome.status.is_ok() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    };
    if options.json {
        outcome.text = agent
            .toolbox()
            .redactor()
            .redact(&outcome.text)
            .into_owned();
        writeln!(
            stdout,
            "{}",
            serde_json::to_string(&Summary::new(outcome, events))?
        )?;
    } else {
        let cost = match (outcome.cost_usd, outcome.known_cost_usd) {
            (Some(dollars), _) => format!("${dollars:.4}"),
            (None, 0.0) => "cost unknown".into(),
            (None, known) => format!("at least ${known:.4}"),
        };
        let (turns, tokens) = (outcome.turns, outcome.usage.total_tokens());
        eprintln!(
            "{}: {} ({turns} turns, {tokens} tokens, {cost})",
            outcome.status.name(),
            outcome.status
        );
    }
    Ok(code)
}
