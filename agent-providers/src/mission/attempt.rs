//! The steps of a mission: accept, prepare, perform, compare, check.

use std::pin::pin;
use std::time::{Duration, Instant};

use agent_jail::process::SandboxSpec;

use super::MissionStatus::{self, Cancelled, Failed, Overreached, Refused, Rejected, TimedOut};
use super::site::CheckSite;
use super::snapshot::Snapshot;
use super::support::{guard, guard_future, lock, unblock};
use super::{AgentProvider, Failure, Finished, Job};

/// How long a stopped step gets to wind down. The sandbox takes up to 3 seconds to end a program.
const GRACE: Duration = Duration::from_secs(5);

/// Any end but `Done`, with its reason.
pub(super) struct Ending(pub MissionStatus, pub String);

pub(super) struct Attempt<'a> {
    pub job: &'a Job,
    pub adapter: &'a dyn AgentProvider,
    pub check_spec: &'a SandboxSpec,
    pub started: Instant,
    pub timeout: Duration,
}

impl Attempt<'_> {
    pub async fn run(&self, finished: &mut Finished) -> Result<(), Ending> {
        let Self { job, adapter, .. } = *self;
        let (task, site, name) =
            (job.task(), CheckSite::new(job, self.check_spec), job.manifest.display_name());
        guard(|| adapter.accepts(task))
            .map_err(|panic| Ending(Failed, format!("{name} {panic}")))?
            .map_err(|reason| Ending(Refused, format!("{name} declined the task: {reason}")))?;
        self.step("the task's preparation", task.prepare(&site)).await?.map_err(because(Refused))?;

        let (jail, access) = (job.confinement.jail.clone(), task.access());
        let before = unblock(move || access.writes().then(|| Snapshot::take(jail, access)).transpose());
        let before = before.await.flatten().map_err(because(Refused))?;
        let performed = self.step(name, adapter.perform(job)).await;
        // Whatever became of the work, the host needs to know what it left behind.
        let collected = self.collect(before, finished).await;
        self.judge(performed)?;
        collected.map_err(because(Failed))?;
        self.step("the check", task.check(&finished.work, &site)).await?.map_err(because(Rejected))
    }

    async fn collect(&self, before: Option<Snapshot>, finished: &mut Finished) -> std::io::Result<()> {
        let (work, redactor) = (&mut finished.work, self.job.redactor().clone());
        {
            let mut log = lock(&self.job.log);
            (work.answer, work.events) =
                (redactor.redact(&log.answer).into(), std::mem::take(&mut log.calls));
        }
        let Some(before) = before else { return Ok(()) };
        let compare =
            move || before.compare().map(|found| (redactor.redact(&found.diff).into_owned(), found));
        let (diff, found) = unblock(compare).await??;
        (work.diff, work.changes, finished.receipt.artifacts) = (diff, found.changes, found.artifacts);
        for artifact in &mut finished.receipt.artifacts {
            artifact.path = self.job.redactor().redact(&artifact.path).into();
        }
        Ok(())
    }

    fn judge(&self, performed: Result<Result<(), Failure>, Ending>) -> Result<(), Ending> {
        let log = lock(&self.job.log);
        match &log.overreach {
            Some(excess) => Err(Ending(Overreached, excess.clone())),
            None => log.verdict(performed?).map_err(because(Failed)),
        }
    }

    /// Runs somebody else's code until it ends, panics, is cancelled or runs out of time.
    async fn step<T>(&self, who: &str, future: impl Future<Output = T>) -> Result<T, Ending> {
        let cancelled = || Ending(Cancelled, "the host cancelled the mission".into());
        if self.job.stop.is_cancelled() {
            return Err(cancelled());
        }
        let mut future = pin!(guard_future(future));
        let ending = tokio::select! {
            biased;
            () = self.job.stop.cancelled() => cancelled(),
            () = tokio::time::sleep(self.timeout.saturating_sub(self.started.elapsed())) => {
                Ending(TimedOut, format!("{who} was still at work after {:?}", self.timeout))
            }
            ended = &mut future => {
                // It may have seen the token first, and ended because of it.
                return match ended {
                    _ if self.job.stop.is_cancelled() => Err(cancelled()),
                    ended => ended.map_err(|panic| Ending(Failed, format!("{who} {panic}"))),
                };
            }
        };
        self.job.stop.cancel();
        let _ = tokio::time::timeout(GRACE, future).await;
        Err(ending)
    }
}

fn because<E: ToString>(status: MissionStatus) -> impl FnOnce(E) -> Ending {
    move |reason| Ending(status, reason.to_string())
}
