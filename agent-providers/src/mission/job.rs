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
use agent_jail::process::{Command, SandboxSpec};

use super::ceiling::Ceiling;
use super::confinement::{Confinement, converse};
use super::conformance::Playback;
use super::log::Log;
use super::output::Output;
use super::request::Listener;
use super::support::{lock, unblock};
use super::{Failure, Grant, Invocation, Manifest, ProviderRegistry, Purpose};

/// The task that an [`AgentProvider`](super::AgentProvider) is given, its way to run programs, and its way to
/// tell of its work.
pub struct Job {
    pub(super) task: Arc<dyn Capability>,
    pub(super) manifest: Manifest,
    pub(super) registry: Arc<ProviderRegistry>,
    /// For the adapter to look at. Invocations are judged by one that is derived afresh.
    pub(super) ceiling: Ceiling,
    pub(super) confinement: Confinement,
    /// Stands in for every program in a conformance run.
    pub(super) playback: Option<Playback>,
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
        let fault = match &self.playback {
            None => self.run(&invocation, &mut output).await?,
            Some(playback) => {
                self.ceiling
                    .admit(&invocation)
                    .map_err(|excess| self.overreach(excess))?;
                playback.play(&invocation, &mut output)
            }
        };
        let (stderr, remark) = output.finish();
        remark
            .into_iter()
            .for_each(|remark| self.emit(Event::error(&self.redactor, &remark, false)));
        let program = invocation.program.display();
        fault.map_or(Ok(()), |fault| {
            Err(Failure::new(
                format!("{program} {fault}\n{stderr}").trim_end(),
            ))
        })
    }

    /// How the program failed, if it did.
    async fn run(
        &self,
        invocation: &Invocation,
        output: &mut Output<'_>,
    ) -> Result<Option<String>, Failure> {
        let (manifest, registry, access) = (
            self.manifest.clone(),
            self.registry.clone(),
            self.task.access(),
        );
        let ceiling = unblock(move || Ceiling::derive(&manifest, registry.home(), &access))
            .await?
            .map_err(Failure::new)?;
        let spec = ceiling
            .admit(invocation)
            .map_err(|excess| self.overreach(excess))?;
        let program = ceiling
            .program(&invocation.program)
            .ok_or(Failure::new("the program is gone"))?;

        let mut command = Command::new(program).args(&invocation.args);
        for (name, value) in &invocation.settings {
            command = command.env(name, value);
        }
        for id in &invocation.credentials {
            let value = self.registry.credential(&self.manifest, id);
            command = command.env(
                id,
                value
                    .ok_or_else(|| Failure::new(format!("{id} is not set")))?
                    .expose(),
            );
        }
        if invocation.stdin.is_some() {
            command = command.piped_stdin();
        }
        let mut child = self.confinement.spawn(Purpose::Work, spec, command).await?;
        let input = invocation.stdin.as_deref().unwrap_or_default();
        let exit = converse(&mut child, input, &self.stop, |stream, bytes| {
            output.push(stream, bytes)
        })
        .await?;
        for refusal in child.refusals() {
            self.emit(Event::error(&self.redactor, &refusal.to_string(), false));
        }
        Ok((!exit.success()).then(|| match (exit.code, exit.signal) {
            _ if exit.stopped => "was stopped".to_owned(),
            (Some(code), _) => format!("exited with status {code}"),
            (None, signal) => format!(
                "was ended by signal {}, as happens past the manifest's `cpu_seconds` or `memory_mb`",
                signal.unwrap_or_default()
            ),
        }))
    }

    /// Masks every secret that the mission has come to know, in what it keeps or hands back.
    pub(super) fn redaction(&self) -> impl Fn(&str) -> String + Send + use<> {
        let (ours, theirs) = (
            self.redactor.clone(),
            lock(&self.log).tools_redactor.clone(),
        );
        move |text| theirs.redact(&ours.redact(text)).into_owned()
    }

    fn overreach(&self, excess: String) -> Failure {
        lock(&self.log)
            .overreach
            .get_or_insert_with(|| excess.clone());
        Failure::new(excess)
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (capability, provider) = (self.task.name(), self.manifest.id());
        f.debug_struct("Job")
            .field("capability", &capability)
            .field("provider", &provider)
            .finish_non_exhaustive()
    }
}
