//! The steps of a mission: accept, prepare, perform, compare, check.

use std::pin::pin;
use std::time::{Duration, Instant};

use agent_jail::process::SandboxSpec;
use tokio::task::spawn_blocking;

use super::MissionStatus::{self, Cancelled, Failed, Overreached, Refused, Rejected, TimedOut};
use super::finished::Ending;
use super::site::CheckSite;
use super::snapshot::Snapshot;
use super::support::{catch_panic, catch_panic_async, lock};
use super::{AgentProvider, Failure, Finished, Job};

/// How long a stopped step gets to wind down. The sandbox takes up to 3 seconds to end a program.
const GRACE: Duration = Duration::from_secs(5);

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
        let task = job.task();
        let site = CheckSite::new(job, self.check_spec);
        let name = job.manifest.display_name();
        catch_panic(|| adapter.accepts(task))
            .map_err(|panic| Ending(Failed, format!("{name} {panic}")))?
            .map_err(|reason| Ending(Refused, format!("{name} declined the task: {reason}")))?;
        self.step("the task's preparation", task.prepare(&site))
            .await?
            .map_err(because(Refused))?;

        let jail = job.confinement.jail.clone();
        let access = task.access();
        let stop = job.stop.clone();
        let take = move || {
            access
                .writes()
                .then(|| Snapshot::take(jail, access, stop))
                .transpose()
        };
        let before = async { spawn_blocking(take).await? };
        let before = self
            .step("the snapshot", before)
            .await?
            .map_err(because(Refused))?;
        let performed = self.step(name, adapter.perform(job)).await;
        // Whatever became of the work, the host needs to know what it left behind.
        let collected = self
            .with_deadline("the comparison", self.collect(before, finished))
            .await;
        self.judge(performed)?;
        collected?.map_err(because(Failed))?;
        self.step("the check", task.check(&finished.work, &site))
            .await?
            .map_err(because(Rejected))
    }

    async fn collect(
        &self,
        before: Option<Snapshot>,
        finished: &mut Finished,
    ) -> std::io::Result<()> {
        let work = &mut finished.work;
        let redact = self.job.redaction();
        {
            let mut log = lock(&self.job.log);
            work.answer = redact(&log.answer);
            work.events = std::mem::take(&mut log.calls);
        }
        let Some(before) = before else { return Ok(()) };
        let compare = move || {
            let mut found = before.compare()?;
            found.diff = redact(&found.diff);
            for artifact in &mut found.artifacts {
                artifact.path = redact(&artifact.path);
            }
            std::io::Result::Ok(found)
        };
        let found = spawn_blocking(compare).await??;
        work.diff = found.diff;
        work.changes = found.changes;
        finished.receipt.artifacts = found.artifacts;
        Ok(())
    }

    fn judge(&self, performed: Result<Result<(), Failure>, Ending>) -> Result<(), Ending> {
        let log = lock(&self.job.log);
        match &log.overreach {
            Some(excess) => Err(Ending(Overreached, excess.clone())),
            None => log.verdict(performed?).map_err(because(Failed)),
        }
    }

    /// Runs an adapter's or a capability's code until it ends, panics, is cancelled or runs out of time.
    async fn step<T>(&self, who: &str, future: impl Future<Output = T>) -> Result<T, Ending> {
        if self.job.stop.is_cancelled() {
            return Err(cancelled());
        }
        let out_of_grace = async {
            self.job.stop.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        let bounded = async {
            tokio::select! {
                ended = catch_panic_async(future) => ended,
                () = out_of_grace => Err("did not stop".into()),
            }
        };
        self.with_deadline(who, bounded)
            .await?
            .map_err(|panic| Ending(Failed, format!("{who} {panic}")))
    }

    /// Runs `future` to its end, and stops the mission if time runs out meanwhile.
    async fn with_deadline<T>(
        &self,
        who: &str,
        future: impl Future<Output = T>,
    ) -> Result<T, Ending> {
        let stop = &self.job.stop;
        let mut future = pin!(future);
        tokio::select! {
            biased;
            () = tokio::time::sleep(self.timeout.saturating_sub(self.started.elapsed())) => {}
            // It may have ended because of the token.
            ended = &mut future => return if stop.is_cancelled() { Err(cancelled()) } else { Ok(ended) },
        }
        let timed_out = Ending(
            TimedOut,
            format!("{who} was still at work after {:?}", self.timeout),
        );
        let ending = if stop.is_cancelled() {
            cancelled()
        } else {
            timed_out
        };
        stop.cancel();
        future.await;
        Err(ending)
    }
}

fn cancelled() -> Ending {
    Ending(Cancelled, "the host cancelled the mission".into())
}

fn because<E: ToString>(status: MissionStatus) -> impl FnOnce(E) -> Ending {
    move |reason| Ending(status, reason.to_string())
}
