//! Keeps one conversation's timeline in step with the workspace. Every method blocks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use agent_core::checkpoint::{CheckpointError, CheckpointId, Restoration};
use agent_core::store::{LogId, Store, StoreError};
use agent_jail::changes::CommandLog;
use agent_jail::fs::Jail;

use super::authors::{Period, attribute};
use super::catalog::Catalog;
use super::node::Time;
use super::plan::Plan;
use super::restore::{restore, unlock};
use super::scanner::Scanner;
use super::settings::Settings;
use super::sweep::sweep;
use super::timeline::{Phase, Timeline};
use super::upload::Upload;

/// An attempt fails only if another conversation prunes meanwhile.
const ATTEMPTS: usize = 8;
/// How long a call whose end was never recorded is taken to have run, at most.
const LONGEST_CALL: Duration = Duration::from_secs(3600);

pub(super) type Result<T> = std::result::Result<T, CheckpointError>;

/// What one conversation's checkpoints are of, and where they are kept.
#[derive(Clone)]
pub(super) struct Setup {
    pub jail: Jail,
    pub store: Arc<dyn Store>,
    pub log: LogId,
    pub settings: Settings,
}

/// What the agent has been doing since the last scan. No store has this, so it outlasts a recorder that failed.
pub(super) struct Activity {
    commands: CommandLog,
    opened: Time,
    last_scan: Instant,
    /// How many calls have been running since then.
    pub calls: usize,
    /// Whether one has started or ended with no scan.
    pub is_behind: bool,
}

impl Activity {
    pub fn new(jail: &Jail) -> Self {
        Self {
            opened: Time::now(),
            last_scan: Instant::now(),
            commands: CommandLog::new(jail),
            calls: 0,
            is_behind: false,
        }
    }
}

/// After an error it may be at odds with the store, and must be opened again.
pub(super) struct Recorder {
    timeline: Timeline,
    catalog: Catalog,
    scanner: Scanner,
}

impl Recorder {
    pub async fn open(setup: &Setup) -> Result<Self> {
        let settings = setup
            .settings
            .clone()
            .resolve_exclusions(&*setup.store, &setup.jail)?;
        let timeline = Timeline::load(setup.store.clone(), setup.log.clone()).await?;
        Ok(Self {
            catalog: Catalog::load(setup.store.clone(), setup.log.tenant()).await?,
            scanner: Scanner::new(&setup.jail, &settings, &timeline),
            timeline,
        })
    }

    /// Makes a checkpoint of what has changed, after which `next` goes on.
    pub async fn record(&mut self, activity: &mut Activity, next: Phase) -> Result<CheckpointId> {
        let period = self.period(activity);
        if let Period::Restore(plan) = &period {
            let folders = plan.moves.iter().filter(|(_, it)| it.was_folder());
            folders.for_each(|(path, _)| self.scanner.expect_folder(path));
        }
        for _ in 0..ATTEMPTS {
            let start = Instant::now();
            let time = Time::now();
            let entries = self.timeline.entries() + 1;
            let mut upload = Upload::new(&mut self.catalog, self.timeline.id().name(), entries);
            let differences = self.scanner.scan(&self.timeline, &mut upload).await?;
            if !upload.finish().await? {
                continue;
            }
            self.scanner.accept(&differences);
            let commands = activity.commands.since(activity.last_scan);
            let edits = attribute(differences, &period, &commands, &self.scanner);
            self.timeline.add_step(edits, next, time).await?;
            activity.last_scan = start;
            activity.is_behind = false;
            return Ok(self.timeline.latest());
        }
        Err(StoreError::Conflict.into())
    }

    pub async fn preview(
        &mut self,
        activity: &mut Activity,
        to: CheckpointId,
    ) -> Result<Restoration> {
        Ok(self.plan(activity, to).await?.report())
    }

    pub async fn restore(
        &mut self,
        activity: &mut Activity,
        to: CheckpointId,
    ) -> Result<Restoration> {
        let mut plan = self.plan(activity, to).await?;
        while !plan.locked.is_empty() && self.unlock(activity, &plan).await? {
            plan = Plan::new(&self.timeline, to)?;
        }
        self.record(activity, Phase::Restoring(to)).await?;
        let undo = self.timeline.start_of_restore();
        // After a kill, this same plan is made again to tell what it did.
        plan = Plan::new(&self.timeline, to)?;
        restore(
            &mut plan,
            &self.timeline.files,
            &self.scanner.inspector,
            &mut self.catalog,
        )
        .await?;
        self.record(activity, Phase::Restored).await?;
        let mut report = plan.report();
        report.undo = undo;
        Ok(report)
    }

    pub async fn prune(&mut self, before: CheckpointId) -> Result<()> {
        self.timeline.prune(before).await?;
        Ok(sweep(&mut self.catalog).await?)
    }

    pub async fn fork(&mut self, activity: &mut Activity, log: LogId) -> Result<()> {
        // The fork has not heard of the jobs that have ended.
        self.record(activity, Phase::Idle).await?;
        for _ in 0..ATTEMPTS {
            let mut upload = Upload::new(&mut self.catalog, log.name(), 1);
            self.timeline.contents().for_each(|id| _ = upload.reuse(id));
            if upload.finish().await? {
                return Ok(self.timeline.copy_to(log).await?);
            }
        }
        Err(StoreError::Conflict.into())
    }

    /// Saves the files first, with a scan, since whatever a restore replaces must be in the store.
    async fn plan(&mut self, activity: &mut Activity, to: CheckpointId) -> Result<Plan> {
        self.timeline.since(to).map(drop)?;
        self.scanner.recheck_all();
        self.record(activity, Phase::Idle).await?;
        Plan::new(&self.timeline, to)
    }

    /// Opens what the agent has locked, so that it can be saved. Says whether there was anything that could be.
    async fn unlock(&mut self, activity: &mut Activity, plan: &Plan) -> Result<bool> {
        self.record(activity, Phase::Call).await?;
        let jail = &self.scanner.inspector.jail;
        let unlocked = plan.locked.iter().filter(|path| unlock(jail, path)).count();
        activity.calls = 1;
        let recorded = self.record(activity, Phase::Idle).await;
        activity.calls = 0;
        recorded.map(|_| unlocked > 0)
    }

    fn period(&self, activity: &Activity) -> Period {
        match self.timeline.phase {
            _ if activity.is_behind => Period::Unwatched,
            Phase::Call if activity.calls == 0 => {
                let mut until = self.timeline.time.plus(LONGEST_CALL);
                // An earlier host's call was over when this one started.
                if self.timeline.time < activity.opened {
                    until = until.min(activity.opened);
                }
                Period::CutShort { until }
            }
            Phase::Call => Period::Calls(activity.calls),
            Phase::Restoring(to) => {
                Plan::new(&self.timeline, to).map_or(Period::Unwatched, Period::Restore)
            }
            Phase::Idle | Phase::Restored => Period::Idle,
        }
    }
}
