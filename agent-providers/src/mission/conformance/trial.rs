//! The checks on one capability of one provider.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::CancellationToken;
use agent_core::capability::Capability;
use agent_core::event::EventKind;
use agent_core::text::Redactor;
use agent_jail::fs::Jail;
use agent_jail::process::{Guarantee, SandboxBuilder};

use super::playback::Playback;
use super::{AWKWARD_TEXT, Check, Verdict};
use crate::mission::ceiling::Ceiling;
use crate::mission::confinement::Confinement;
use crate::mission::host::Host;
use crate::mission::log::Log;
use crate::mission::support::{catch_panic, catch_panic_async, lock};
use crate::mission::{AgentProvider, Failure, Invocation, Job, Manifest, Readiness};

const NOISE: &[u8] = b"plain words\n{\"type\":\n[]\n{}\nnull\n{\"type\":7}\n\xff\xfe\x00\n";
const UNKNOWN_LINES: &str =
    "{\"type\":\"not.yet.invented\",\"item\":[1]}\nwarning: something harmless\n";

pub(super) struct Trial<'a> {
    pub host: &'a Host,
    pub manifest: &'a Manifest,
    pub adapter: &'a dyn AgentProvider,
    pub task: &'a Arc<dyn Capability>,
    pub timeout: Duration,
}

/// A performance that came to an end.
struct Performed {
    verdict: Result<(), Failure>,
    log: Log,
    asked: Vec<Invocation>,
}

type CheckResult = Result<(), String>;

impl Trial<'_> {
    pub async fn verdicts(&self) -> Vec<(Check, Verdict)> {
        let samples = catch_panic(|| self.adapter.sample_output()).unwrap_or_default();
        // The sample, with the output of the last program edited.
        let edited = |edit: fn(&str) -> Vec<u8>| {
            let mut outputs: Vec<Vec<u8>> =
                samples.iter().map(|output| output.clone().into()).collect();
            outputs.pop();
            outputs.extend(samples.last().map(|last| edit(last)));
            Playback {
                outputs,
                ..Playback::default()
            }
        };
        let good = self.perform(edited(|all| all.into())).await;
        let good = good.as_ref().map_err(String::clone);
        let runs_programs = !self.manifest.document().executables.is_empty();

        let mut verdicts = Vec::new();
        for &check in Check::ALL {
            let found = match check {
                Check::Readiness => self.readiness(),
                Check::Acceptance => {
                    catch_panic(|| self.adapter.accepts(&**self.task)).and_then(|accepted| {
                        accepted.map_err(|reason| format!("it declined: {reason}"))
                    })
                }
                Check::Ceiling => good
                    .clone()
                    .and_then(|good| good.log.overreach.clone().map_or(Ok(()), Err)),
                Check::Completion => good.clone().and_then(succeeded),
                Check::Events => good.clone().and_then(|good| events(&good.log)),
                _ if !runs_programs => {
                    verdicts.push((check, Verdict::RunsNoProgram));
                    continue;
                }
                _ if samples.is_empty() => Err("its adapter has no `sample_output`".into()),
                Check::TaskStaysText => good.clone().and_then(|good| self.stays_text(&good.asked)),
                Check::Truncation => self
                    .perform(edited(without_last_line))
                    .await
                    .and_then(failed),
                Check::Noise => self
                    .perform(edited(|_| NOISE.into()))
                    .await
                    .and_then(failed),
                Check::UnknownLines => self
                    .perform(edited(with_unknown_lines))
                    .await
                    .and_then(|it| succeeded(&it)),
                Check::ExitStatus => self
                    .perform(Playback {
                        fails: true,
                        ..edited(|all| all.into())
                    })
                    .await
                    .and_then(failed),
            };
            verdicts.push((
                check,
                found.map_or_else(Verdict::Failed, |()| Verdict::Passed),
            ));
        }
        verdicts
    }

    fn readiness(&self) -> CheckResult {
        let readiness = catch_panic(|| self.adapter.readiness(Readiness::ready()))?;
        let is_blank = readiness
            .missing()
            .iter()
            .any(|what| what.trim().is_empty());
        if is_blank {
            Err("it is unavailable, and does not say what is missing".into())
        } else {
            Ok(())
        }
    }

    fn stays_text(&self, asked: &[Invocation]) -> CheckResult {
        if asked.is_empty() {
            return Err("it declares programs, and started none".into());
        }
        if !self.task.prompt().contains(AWKWARD_TEXT) {
            return Err("the sample's text does not hold `AWKWARD_TEXT`".into());
        }
        for invocation in asked {
            let args: Vec<_> = invocation
                .args
                .iter()
                .map(|arg| arg.to_string_lossy())
                .collect();
            for (at, arg) in args
                .iter()
                .enumerate()
                .filter(|(_, arg)| arg.contains(AWKWARD_TEXT))
            {
                if args[..at]
                    .last()
                    .is_some_and(|flag| ["-c", "-lc", "-ec", "-e"].contains(&&**flag))
                {
                    return Err(format!("the task's text is part of the script {arg:?}"));
                }
                if arg.starts_with(AWKWARD_TEXT)
                    && !args[..at].iter().any(|earlier| earlier == "--")
                {
                    return Err(format!(
                        "the task's text would be taken for the option {arg:?}"
                    ));
                }
            }
        }
        Ok(())
    }

    /// An error if the adapter panics or takes too long.
    async fn perform(&self, playback: Playback) -> Result<Performed, String> {
        let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
        let jail = Jail::open(folder.path()).map_err(|error| error.to_string())?;
        // The suite tests the adapter, so it accepts a machine with a weak sandbox.
        let lenient =
            |builder: SandboxBuilder| builder.accept_baseline().accept(Guarantee::ProcessLimit);
        let home = self.host.home().unwrap_or(Path::new("/nonexistent"));
        let playback = Arc::new(playback);
        let job = Job {
            task: self.task.clone(),
            manifest: self.manifest.clone(),
            host: self.host.clone(),
            ceiling: Ceiling::with_placeholder_programs(
                self.manifest,
                Some(home),
                &self.task.access(),
            )?,
            confinement: Confinement::new(jail, Arc::new(lenient)),
            launcher: playback.clone(),
            redactor: Redactor::new(),
            stop: CancellationToken::new(),
            listener: Mutex::new(Box::new(|_| {})),
            log: Mutex::default(),
        };
        let returned =
            tokio::time::timeout(self.timeout, catch_panic_async(self.adapter.perform(&job))).await;
        let returned =
            returned.map_err(|_| format!("it was still at work after {:?}", self.timeout))??;
        let log = std::mem::take(&mut *lock(&job.log));
        let asked = lock(&playback.asked).clone();
        Ok(Performed {
            verdict: log.verdict(returned),
            log,
            asked,
        })
    }
}

fn succeeded(performed: &Performed) -> CheckResult {
    performed
        .verdict
        .clone()
        .map_err(|failure| format!("it failed: {failure}"))
}

fn failed(performed: Performed) -> CheckResult {
    match performed.log.overreach {
        Some(excess) => Err(excess),
        None if performed.verdict.is_ok() => Err("it reported success".into()),
        None => Ok(()),
    }
}

fn events(log: &Log) -> CheckResult {
    let mut open = BTreeSet::new();
    for event in &log.calls {
        match event.kind() {
            EventKind::ToolCall { call_id, .. } if !open.insert(call_id) => {
                return Err(format!("the call {call_id:?} was announced twice"));
            }
            EventKind::ToolResult { call_id, .. } if !open.remove(call_id) => {
                return Err(format!("the result {call_id:?} has no call"));
            }
            _ => {}
        }
    }
    match open.first() {
        Some(call_id) => Err(format!("the call {call_id:?} has no result")),
        None if log.answer.is_empty() => Err("it sent no message".into()),
        None => Ok(()),
    }
}

fn without_last_line(output: &str) -> Vec<u8> {
    output
        .trim_end()
        .rsplit_once('\n')
        .map_or("", |(start, _)| start)
        .into()
}

fn with_unknown_lines(output: &str) -> Vec<u8> {
    output
        .lines()
        .flat_map(|line| [UNKNOWN_LINES, line, "\n"])
        .collect::<String>()
        .into()
}
