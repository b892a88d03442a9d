//! `list_jobs`, `read_job`, `wait_job`, `write_job` and `stop_job`.

use std::sync::Arc;
use std::time::Duration;

use agent_core::tool::{FnTool, Preparation, ToolContext, ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::jobs::describe;
use super::run_shell::{FIRST_OUTPUT_WAIT, SessionShell};
use crate::arguments::normalize;
use crate::command::failure::Failure;
use crate::command::preview;
use crate::command::result::Stop;
use crate::command::run::{GRACE, within};

/// A terminal keeps 4,095 bytes of a line, and silently drops the rest.
const MAX_LINE: usize = 4000;

type Shell = Arc<SessionShell>;
type Answer = Result<ToolOutput, ToolError>;

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

#[derive(Deserialize, JsonSchema)]
struct Which {
    id: u64,
}

#[derive(Deserialize, JsonSchema)]
struct Wait {
    id: u64,
    /// In seconds.
    timeout: Option<f64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Write {
    id: u64,
    /// End a line with \n. \u0003 is Ctrl-C and \u0004 is Ctrl-D.
    input: String,
    /// Seconds to wait for an answer.
    timeout: Option<f64>,
}

pub(super) fn all(shell: &Shell) -> [FnTool; 5] {
    let preparer = shell.clone();
    let prepare =
        move |arguments, cx| std::future::ready(prepare_write(&preparer, &arguments, &cx));
    let reads = "Gives a job's new output. With a timeout, waits that long for some.";
    let waits = "Waits until a job ends or the timeout passes, and gives its new output.";
    let writes = "Types into a job that has a terminal, and gives its new output.";
    [
        tool(shell, "list_jobs", "Lists the shell's jobs.", list)
            .read_only()
            .closed_world(),
        tool(shell, "read_job", reads, read)
            .read_only()
            .closed_world(),
        tool(shell, "wait_job", waits, wait)
            .read_only()
            .closed_world(),
        tool(shell, "write_job", writes, write).with_prepare(prepare),
        tool(shell, "stop_job", "Ends all of a job's processes.", stop)
            .idempotent()
            .closed_world()
            .with_grace(GRACE),
    ]
}

fn tool<A, Call>(
    shell: &Shell,
    name: &str,
    description: &str,
    call: fn(Shell, A, ToolContext) -> Call,
) -> FnTool
where
    A: DeserializeOwned + JsonSchema + Send + 'static,
    Call: Future<Output = Answer> + Send + 'static,
{
    let shell = shell.clone();
    FnTool::new(name, description, move |arguments, cx| {
        call(shell.clone(), arguments, cx)
    })
    .with_normalizer(normalize)
}

async fn list(shell: Shell, _: Nothing, _: ToolContext) -> Answer {
    Ok(ToolOutput::new(shell.jobs.list()))
}

async fn read(shell: Shell, Wait { id, timeout }: Wait, cx: ToolContext) -> Answer {
    let job = shell.jobs.get(id)?;
    let (limit, notes) = shell.shell.limit(timeout, Duration::ZERO)?;
    pause(limit, &cx, job.settled()).await?;
    Ok(describe(id, job.read(), &notes))
}

async fn wait(shell: Shell, Wait { id, timeout }: Wait, cx: ToolContext) -> Answer {
    let job = shell.jobs.get(id)?;
    let (limit, notes) = shell.shell.limit(timeout, shell.shell.default_timeout)?;
    let call = async {
        pause(limit, &cx, job.ended()).await?;
        Ok(describe(id, job.read(), &notes))
    };
    shell.shell.observer.watch(&cx, "", call).await
}

/// What is typed into a shell or an interpreter runs, so it is reviewed as a command is.
fn prepare_write(
    shell: &Shell,
    arguments: &Write,
    cx: &ToolContext,
) -> Result<Preparation, ToolError> {
    let bash = &shell.shell.bash;
    let sandbox = &shell.shell.sandbox;
    let line = arguments.input.clone();
    Ok(preview::running(
        Preparation::of(arguments)?,
        Some(bash),
        line,
        sandbox,
        cx,
    ))
}

async fn write(shell: Shell, Write { id, input, timeout }: Write, cx: ToolContext) -> Answer {
    let job = shell.jobs.get(id)?;
    let (limit, mut notes) = shell.shell.limit(timeout, FIRST_OUTPUT_WAIT)?;
    if input.split(['\n', '\r']).any(|line| line.len() > MAX_LINE) {
        return Err(Failure::LineTooLong(MAX_LINE).into());
    }
    let terminal = job.terminal().ok_or(Failure::NoTerminal(id))?;
    let call = async {
        match within(limit, &cx, terminal.write(input.as_bytes())).await {
            Ok(Ok(())) => pause(limit, &cx, job.settled()).await?,
            _ => notes.push("The job did not take all of the input.".into()),
        }
        Ok(describe(id, job.read(), &notes))
    };
    shell.shell.observer.watch(&cx, &input, call).await
}

async fn stop(shell: Shell, Which { id }: Which, _: ToolContext) -> Answer {
    let job = shell.jobs.get(id)?;
    job.stop();
    job.ended().await;
    Ok(describe(id, job.read(), &[]))
}

/// Running out of time is no failure here. A cancelled call leaves the output for the next.
async fn pause(
    limit: Duration,
    cx: &ToolContext,
    event: impl Future<Output = ()>,
) -> Result<(), Failure> {
    match within(limit, cx, event).await {
        Err(Stop::Cancelled) => Err(Failure::WaitCancelled),
        _ => Ok(()),
    }
}
