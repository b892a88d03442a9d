//! One mission, as its adapter sees it.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use agent_core::CancellationToken;
use agent_core::capability::Capability;
use agent_core::event::{Event, Phase};
use agent_core::provider::Usage;
use agent_core::text::Redactor;
use agent_jail::process::SandboxSpec;
use async_trait::async_trait;

use super::ceiling::Ceiling;
use super::confinement::Confinement;
use super::host::Host;
use super::log::Log;
use super::output::Output;
use super::request::Listener;
use super::support::lock;
use super::{Failure, Grant, Invocation, Manifest};

/// Runs the programs of a job: in the sandbox, or from a recording in the conformance suite.
#[async_trait]
pub(super) trait Launcher: Send + Sync {
    /// Checks `invocation` against the ceiling and runs it. Returns how the program failed, if it did.
    async fn launch(
        &self,
        job: &Job,
        invocation: &Invocation,
        output: &mut Output<'_>,
    ) -> Result<Option<String>, Failure>;
}

/// The task that an [`AgentProvider`](super::AgentProvider) is given, its way to run programs, and its way to
/// tell of its work.
pub struct Job {
    pub(super) task: Arc<dyn Capability>,
    pub(super) manifest: Manifest,
    pub(super) host: Host,
    /// For the adapter to look at. Invocations are judged by one that is derived afresh.
    pub(super) ceiling: Ceiling,
    pub(super) confinement: Confinement,
    pub(super) launcher: Arc<dyn Launcher>,
    pub(super) redactor: Redactor,
    pub(super) stop: CancellationToken,
    pub(super) listener: Mutex<Listener>,
    pub(super) log: Mutex<Log>,
}

impl Job {
    /// What is to be done.
    pub fn task(&self) -> &dyn Capability {
        &*self.task
    }

    /// The most that an invocation may ask for: what the manifest allows and the task needs.
    pub fn ceiling(&self) -> &SandboxSpec {
        &self.ceiling.spec
    }

    /// Where one of the manifest's `executables` was found.
    pub fn program(&self, name: &str) -> Result<&Path, Failure> {
        let undeclared = || {
            self.overreach(format!(
                "the executable {name:?} is not one that the manifest declares"
            ))
        };
        self.ceiling
            .paths
            .get(name)
            .map(|path| path.as_path())
            .ok_or_else(undeclared)
    }

    /// The jail and the sandbox, for a provider whose manifest has no `executables`. Any other could use them
    /// to run a program that it did not declare.
    pub fn grant(&self) -> Result<Grant, Failure> {
        if !self.ceiling.paths.is_empty() {
            return Err(self.overreach("a provider with `executables` may run only those".into()));
        }
        Grant::new(&self.confinement, &self.ceiling.spec)
    }

    /// The redactor for events, which knows every credential of the registry.
    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    /// Fires when the mission is cancelled or out of time. [`execute`](Self::execute) heeds it by itself.
    pub fn stop_token(&self) -> CancellationToken {
        self.stop.child_token()
    }

    /// Tells the host of one step. The last message is the mission's answer, and a fatal error fails it.
    pub fn emit(&self, event: Event) {
        let event = if event.time().is_some() {
            event
        } else {
            event.with_time(SystemTime::now())
        };
        lock(&self.listener)(&event);
        lock(&self.log).record(event);
    }

    /// Says that the work ran to its end. It is short for emitting [`Phase::TurnEnd`].
    pub fn finish(&self) {
        self.emit(Event::lifecycle(Phase::TurnEnd));
    }

    /// Adds tokens, and their cost in US dollars if known, to the receipt.
    pub fn spend(&self, usage: Usage, cost_usd: Option<f64>) {
        let mut log = lock(&self.log);
        log.usage += usage;
        if let Some(cost) = cost_usd.filter(|cost| cost.is_finite() && *cost >= 0.0) {
            log.cost_usd = Some(log.cost_usd.unwrap_or(0.0) + cost);
        }
    }

    /// Runs a program in the sandbox, and calls `on_line` with each line that it prints.
    ///
    /// Lines come trimmed and redacted, without the blank ones and those over 64 MiB. Any exit status but 0 is
    /// an error that quotes the standard error. An invocation beyond the manifest is refused before anything
    /// starts, and fails the mission even if the adapter carries on.
    pub async fn execute(
        &self,
        invocation: Invocation,
        mut on_line: impl FnMut(&str) + Send,
    ) -> Result<(), Failure> {
        if self.stop.is_cancelled() || lock(&self.log).overreach.is_some() {
            return Err(Failure::new("the mission has been stopped"));
        }
        let mut output = Output::new(&self.redactor, &mut on_line);
        let fault = self.launcher.launch(self, &invocation, &mut output).await?;
        let (stderr, warning) = output.finish();
        if let Some(warning) = warning {
            self.emit(Event::error(&self.redactor, &warning, false));
        }
        let Some(fault) = fault else { return Ok(()) };
        let program = invocation.program.display();
        Err(Failure::new(
            format!("{program} {fault}\n{stderr}").trim_end(),
        ))
    }

    /// Masks every secret that the mission has come to know, in what it keeps or hands back.
    pub(super) fn redaction(&self) -> impl Fn(&str) -> String + Send + use<> {
        let ours = self.redactor.clone();
        let theirs = lock(&self.log).tools_redactor.clone();
        move |text| theirs.redact(&ours.redact(text)).into_owned()
    }

    /// Records that the adapter asked for more than its manifest declares, which fails the mission.
    pub(super) fn overreach(&self, excess: String) -> Failure {
        lock(&self.log)
            .overreach
            .get_or_insert_with(|| excess.clone());
        Failure::new(excess)
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("capability", &self.task.name())
            .field("provider", &self.manifest.id())
            .finish_non_exhaustive()
    }
}
