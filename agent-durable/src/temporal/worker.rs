//! The process that takes steps.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use agent_core::CancellationToken;
use futures_util::future::try_join_all;
use temporalio_client::WorkflowHistory;
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::workflow_replayer::{WorkflowReplayer, WorkflowReplayerOptions};
use temporalio_sdk::{Runtime, WorkerOptions};

use super::activity::Steps;
use super::client::Client;
use super::error::{Error, Result, with_root_cause};
use super::step::{AgentSource, Stepper};
use super::workflow::AgentRun;

/// Without one, the SDK hashes the whole program, on a thread of the runtime.
const BUILD_ID: &str = concat!(env!("CARGO_PKG_NAME"), "-", env!("CARGO_PKG_VERSION"));
/// A step paces its own heartbeats, so the SDK need hardly hold any back.
const HEARTBEAT_THROTTLE: Duration = Duration::from_millis(100);
/// How long a workflow's task waits for the worker that had the last one, which may be dead.
const STICKY_TIMEOUT: Duration = Duration::from_secs(2);
const WORKFLOW_TASKS_AT_ONCE: usize = 100;

/// Runs the workflows and takes the steps on a client's task queue. Start as many as you like, in any processes.
pub struct Worker {
    client: Client,
    agents: Arc<dyn AgentSource>,
    workspace: Option<String>,
    max_steps: usize,
    cached_runs: usize,
}

impl Worker {
    /// A worker with the client's connection, store and task queue. `agents` may be a single [`Agent`](agent_core::Agent).
    pub fn new(client: Client, agents: impl AgentSource + 'static) -> Self {
        Self {
            client,
            agents: Arc::new(agents),
            workspace: None,
            max_steps: 100,
            cached_runs: 1000,
        }
    }

    /// Also takes the steps of the runs that were [sent to this queue](Client::with_workspace). Name it after the disk that
    /// holds the workspaces, so that it stays the same when the worker restarts.
    #[must_use]
    pub fn with_workspace(mut self, queue: impl Into<String>) -> Self {
        self.workspace = Some(queue.into());
        self
    }

    /// Sets how many steps it takes at once from each of its queues. The default is 100.
    #[must_use]
    pub fn with_max_steps(mut self, steps: usize) -> Self {
        self.max_steps = steps.max(1);
        self
    }

    /// Sets how many runs it keeps in memory between their steps, each with its agent. Of those it reads only what
    /// others have added. The default is 1,000, and one that has been idle for ten minutes may be dropped.
    #[must_use]
    pub fn with_cached_runs(mut self, runs: usize) -> Self {
        self.cached_runs = runs;
        self
    }

    /// Works until `shutdown` fires, and then finishes the steps that it has begun. It outlasts an outage of the server or
    /// the store.
    ///
    /// As with the SDK's own worker, the future is not `Send`: await it in `main`, or join it with the host's others.
    pub async fn run(self, shutdown: CancellationToken) -> Result<()> {
        let runtime = Runtime::from_current_tokio(Default::default()).map_err(Error::temporal)?;
        let mut shared = self.options(&self.client.task_queue);
        shared
            .register_workflow::<AgentRun>()
            .map_err(Error::temporal)?;
        let own = self
            .workspace
            .iter()
            .filter(|queue| **queue != self.client.task_queue);
        let all = std::iter::once(shared).chain(own.map(|queue| self.options(queue)));
        try_join_all(all.map(|options| self.poll(&runtime, options, &shutdown))).await?;
        Ok(())
    }

    fn options(&self, queue: &str) -> WorkerOptions {
        let link = &self.client.link;
        let steps = Steps {
            stepper: Stepper::new(link.store.clone(), self.agents.clone(), self.cached_runs),
            store: link.store.clone(),
            redactor: link.redactor.clone(),
        };
        let tuner = TunerHolder::builder()
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(WORKFLOW_TASKS_AT_ONCE))
            .activity_task_slot_supplier(FixedSizeSlotSupplier::new(self.max_steps))
            .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
            .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1));
        WorkerOptions::new(queue)
            .register_activities(steps)
            .deployment_options(WorkerDeploymentOptions::from_build_id(BUILD_ID.into()))
            .tuner(tuner.build())
            .max_heartbeat_throttle_interval(HEARTBEAT_THROTTLE)
            .sticky_queue_schedule_to_start_timeout(STICKY_TIMEOUT)
            .build()
    }

    async fn poll(
        &self,
        runtime: &Runtime,
        options: WorkerOptions,
        shutdown: &CancellationToken,
    ) -> Result<()> {
        let temporal = self.client.link.temporal.clone();
        let mut worker =
            temporalio_sdk::Worker::new(runtime, temporal, options).map_err(Error::temporal)?;
        let stop = worker.shutdown_handle();
        let stop_when_asked = async {
            shutdown.cancelled().await;
            stop();
            std::future::pending().await
        };
        tokio::select! {
            stopped = worker.run() => stopped.map_err(Error::temporal),
            never = stop_when_asked => never,
        }
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("client", &self.client)
            .field("workspace", &self.workspace)
            .finish_non_exhaustive()
    }
}

/// Checks that this release can take on a workflow with this history. It takes no step, and needs no store.
pub async fn replay(history: WorkflowHistory) -> Result<()> {
    fn unfit(error: impl std::error::Error) -> Error {
        Error::Invalid(format!(
            "the history does not replay: {}",
            with_root_cause(&error)
        ))
    }
    let options = WorkflowReplayerOptions::new()
        .register_workflow::<AgentRun>()
        .map_err(unfit)?;
    let replayer = WorkflowReplayer::new(options.build()).map_err(unfit)?;
    replayer.replay_workflow(history).await.map_err(unfit)
}
