//! A session's `run_shell`.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use agent_core::tool::{FnTool, Preparation, ToolContext, ToolError, ToolOutput};
use agent_jail::process::{Child, Exit, Sandbox, SandboxError, Session};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::job::{End, Job, JobUpdate, Returned};
use super::jobs::{Jobs, describe};
use super::state::{State, Storable};
use crate::arguments::normalize;
use crate::command::failure::Failure;
use crate::command::result::{Finished, Stop};
use crate::command::run::{GRACE, capture, within};
use crate::command::shell::{Shell, check_script};
use crate::command::{CommandSetupError, ShellSettings, hints, preview, workdir};
use crate::lock::lock;
use crate::place::place;

/// How long a call waits for a job's first output, or for its answer to input.
pub(super) const FIRST_OUTPUT_WAIT: Duration = Duration::from_secs(2);
/// A job can freeze a process that is starting, so even that has a limit.
const START_TIMEOUT: Duration = Duration::from_secs(120);
const STATE_KEY: &str = "shell";

#[derive(Serialize, Deserialize, JsonSchema)]
struct Arguments {
    command: String,
    /// In seconds.
    timeout: Option<f64>,
    /// Only check the syntax.
    dry_run: Option<bool>,
    /// A folder to run in, for this call only.
    workdir: Option<String>,
    /// Run it as a job, with no time limit.
    background: Option<bool>,
    /// Run it as a job in a terminal, to answer with write_job.
    terminal: Option<bool>,
}

pub(super) struct SessionShell {
    pub shell: Shell,
    pub session: Session,
    pub jobs: Jobs,
    latest: Mutex<State>,
}

pub(super) fn tool(shell: &Arc<SessionShell>) -> FnTool {
    let Shell {
        default_timeout,
        max_timeout,
        ..
    } = shell.shell;
    let description = format!(
        "Runs a bash command, with no input, for up to {default_timeout:?} (timeout can make that {max_timeout:?}). The folder \
         and exported variables last from call to call. What it leaves running, such as `server &`, becomes a \
         job; up to {} can run.",
        shell.shell.settings.max_jobs
    );
    let preparer = shell.clone();
    let prepare = move |arguments, cx| std::future::ready(preparer.prepare(&arguments, &cx));
    let shell = shell.clone();
    let call = move |arguments, cx| shell.clone().call(arguments, cx);
    FnTool::new("run_shell", description, call)
        .with_normalizer(normalize)
        .with_prepare(prepare)
        .with_grace(GRACE)
}

impl SessionShell {
    pub fn open(sandbox: &Sandbox, settings: ShellSettings) -> Result<Self, CommandSetupError> {
        Ok(Self {
            jobs: Jobs::new(settings.max_jobs),
            shell: Shell::new(sandbox, settings)?,
            session: sandbox
                .session()
                .map_err(|error| CommandSetupError::Session(error.to_string()))?,
            latest: Mutex::default(),
        })
    }

    fn prepare(&self, arguments: &Arguments, cx: &ToolContext) -> Result<Preparation, ToolError> {
        let Shell { sandbox, bash, .. } = &self.shell;
        let state = self.state(cx);
        let root = sandbox.jail().root();
        let current = state.folder().filter(|folder| *folder != root);
        let current = current.map(|it| it.strip_prefix(root).unwrap_or(it).to_string_lossy());
        let folder = arguments.workdir.as_deref().or(current.as_deref());
        let line = workdir::line_in(folder, &arguments.command);
        let basis = format!("{}\n{line}", place(cx, sandbox.jail()));
        let preparation =
            preview::running(Preparation::of(arguments)?, Some(bash), line, sandbox, cx);
        let command = preview::command(folder, &arguments.command);
        Ok(preparation.with_effects([command]).with_basis(basis))
    }

    async fn call(
        self: Arc<Self>,
        arguments: Arguments,
        cx: ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        if arguments.dry_run == Some(true) {
            return self
                .shell
                .check_syntax(&arguments.command, arguments.timeout, &cx)
                .await;
        }
        check_script(&arguments.command)?;
        if cx.cancellation().is_cancelled() {
            return Err(Failure::Cancelled.into());
        }
        let folder = workdir::resolve(&self.shell.sandbox, arguments.workdir.as_deref()).await?;
        let call = async {
            if arguments.background == Some(true) || arguments.terminal == Some(true) {
                self.start_job(&arguments, folder, &cx).await
            } else {
                self.run(&arguments, folder, &cx).await
            }
        };
        self.shell
            .observer
            .watch(&cx, &arguments.command, call)
            .await
    }

    async fn run(
        &self,
        arguments: &Arguments,
        folder: Option<PathBuf>,
        cx: &ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        let (limit, mut notes) = self
            .shell
            .limit(arguments.timeout, self.shell.default_timeout)?;
        let command = self
            .state_in(folder, cx)
            .foreground(&self.shell.bash, &arguments.command);
        let child = started(self.session.spawn(command)).await?;
        let (job, mut receiver) = Job::foreground(child, capture(cx, self.shell.bounds()))?;

        let (returned, stop) = match within(limit, cx, &mut receiver).await {
            Ok(returned) => (returned, None),
            Err(cause) => {
                job.stop();
                (receiver.await, Some(cause))
            }
        };
        let returned = returned.map_err(io::Error::other).flatten();
        let Returned {
            exit,
            update,
            listing,
        } = returned.map_err(Failure::Lost)?;
        notes.extend(self.update(&listing, arguments.workdir.is_some(), cx));
        if exit.left_running {
            let job = Arc::new(job);
            match self.jobs.add(&job, &arguments.command, cx.redactor()) {
                Ok(id) => notes.push(format!("What it left running is job {id}.")),
                Err(full) => {
                    job.stop();
                    job.ended().await;
                    notes.push(format!("What it left running was stopped. {full}"));
                }
            }
        }
        self.finished(exit, stop, update).into_result(cx, &notes)
    }

    async fn start_job(
        &self,
        arguments: &Arguments,
        folder: Option<PathBuf>,
        cx: &ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        let (limit, notes) = self.shell.limit(arguments.timeout, FIRST_OUTPUT_WAIT)?;
        self.jobs.check_room()?;
        let command = self
            .state_in(folder, cx)
            .background(&self.shell.bash, &arguments.command);
        let child = if arguments.terminal == Some(true) {
            started(self.session.spawn_in_terminal(command)).await?
        } else {
            started(self.session.spawn_in_background(command)).await?
        };
        let job = Arc::new(Job::background(child, capture(cx, self.shell.bounds()))?);

        let stop = within(limit, cx, job.settled()).await.err();
        let stop = stop.filter(|stop| matches!(stop, Stop::Cancelled));
        if stop.is_some() {
            job.stop();
            job.ended().await;
        }
        match job.end() {
            Some(End::Exited(exit)) => self
                .finished(exit, stop, job.read())
                .into_result(cx, &notes),
            Some(End::Lost(why)) => Err(Failure::Lost(io::Error::other(why)).into()),
            _ => {
                let id = self.jobs.add(&job, &arguments.command, cx.redactor())?;
                Ok(describe(id, job.read(), &notes))
            }
        }
    }

    /// A conversation and a sub-agent each have a state of their own, with their run. Other calls share the session's.
    fn state(&self, cx: &ToolContext) -> State {
        let latest = self.latest().clone();
        match cx.state().get::<Storable>(STATE_KEY) {
            // The stored state leaves out secrets, so the session's own copy of it is the fuller one.
            Some(own) if own == latest.storable(cx.redactor()) => latest,
            Some(own) => own.into(),
            None if cx.state().is_lasting() && cx.parent_call_id().is_none() => State::default(),
            None => latest,
        }
    }

    fn state_in(&self, folder: Option<PathBuf>, cx: &ToolContext) -> State {
        let state = self.state(cx);
        state.in_folder(folder.or_else(|| state.folder().map(Into::into)))
    }

    /// A call that had a folder of its own leaves the session's as it is.
    fn update(&self, listing: &[u8], keeps_folder: bool, cx: &ToolContext) -> Vec<String> {
        let mut state = self.state(cx);
        let folder = state.folder().map(PathBuf::from);
        let mut notes = state.update(listing);
        if keeps_folder {
            state = state.in_folder(folder);
        }
        let is_sub_agent = cx.parent_call_id().is_some();
        if is_sub_agent || cx.state().is_lasting() {
            let own = state.storable(cx.redactor());
            if cx.state().get(STATE_KEY).as_ref() != Some(&own)
                && let Err(error) = cx.state().set(STATE_KEY, &own)
            {
                notes.push(error.to_string());
            }
        }
        if !is_sub_agent {
            *self.latest() = state;
        }
        notes
    }

    fn finished(&self, exit: Exit, stop: Option<Stop>, update: JobUpdate) -> Finished {
        let lines = update.output.text.lines();
        let guesses = hints::explain(&self.shell.sandbox, &exit, !update.notes.is_empty(), lines);
        let hints = [update.notes, guesses].concat();
        Finished {
            exit,
            stop: stop.filter(|_| exit.stopped),
            stdout: update.output,
            stderr: None,
            hints,
        }
    }

    fn latest(&self) -> MutexGuard<'_, State> {
        lock(&self.latest)
    }
}

async fn started(
    start: impl Future<Output = Result<Child, SandboxError>>,
) -> Result<Child, Failure> {
    let started = tokio::time::timeout(START_TIMEOUT, start).await;
    Ok(started.map_err(|late| Failure::Start(late.into()))??)
}
