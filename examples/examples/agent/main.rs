//! Runs one task with a real model. The answer goes to standard output, and progress to standard error.

mod options;
mod summary;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use agent_core::event::EventKind;
use agent_core::text::printable;
use agent_core::{Agent, Update};
use summary::Summary;

const SYSTEM: &str = "You work in one project folder, and paths are relative to it. Use the tools to do the task, \
                      check your work, and end with a short account of what you did.";

// The worker keeps the run and its timeouts going while printing blocks. More would only hand tasks to each other.
#[tokio::main(worker_threads = 1)]
async fn main() -> ExitCode {
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .without_time()
        .init();
    run().await.unwrap_or_else(examples::fail)
}

async fn run() -> examples::Result<ExitCode> {
    let options = options::parse().map_err(|error| format!("{error}; see --help"))?;
    let flags = options.flags;
    let model = flags.model()?;
    let toolbox = flags.audited(flags.tools.toolbox(&flags.dir)?)?;
    let agent = Agent::new(model)
        .with_system(SYSTEM)
        .with_toolbox(toolbox)
        .with_limits(flags.limits);

    let (mut running, mut events, mut stdout) =
        (agent.run(options.task).spawn(), Vec::new(), io::stdout());
    let mut interrupt = std::pin::pin!(futures_util::FutureExt::fuse(tokio::signal::ctrl_c()));
    loop {
        tokio::select! {
            _ = &mut interrupt => running.cancel(),
            update = running.next() => match update {
                Some(Update::Text(text)) if !options.json => {
                    let text = if stdout.is_terminal() { printable(&text) } else { text.as_str().into() };
                    write!(stdout, "{text}")?;
                    stdout.flush()?;
                }
                Some(Update::Event(event)) => {
                    match event.kind() {
                        EventKind::AgentMessage { .. } if !options.json => writeln!(stdout)?,
                        _ => eprintln!("{}", printable(&event.to_string())),
                    }
                    events.push(event.into_kind());
                }
                Some(Update::Progress { text, .. }) if io::stderr().is_terminal() => eprint!("{}", printable(&text)),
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
        let cost = examples::cost(outcome.known_cost_usd, outcome.cost_usd.is_some());
        let (turns, tokens) = (outcome.turns, outcome.usage.total_tokens());
        eprintln!(
            "{}: {} ({turns} turns, {tokens} tokens, {cost})",
            outcome.status.name(),
            printable(&outcome.status.to_string())
        );
    }
    Ok(code)
}
