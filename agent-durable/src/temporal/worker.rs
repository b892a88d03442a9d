//! The process that takes steps.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use agent_core::CancellationToken;
use futures_util::future::try_join_all;
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, WorkerOptions};

use super::activity::Activities;
use super::agent_source::AgentSource;
use super::client::Client;
use super::error::{Error, Result};
use super::step::StepRunner;
use super::workflow::AgentRun;

/// Without a build id, the SDK hashes the whole program, on a thread of the runtime.
const BUILD_ID: &str = concat!(env!("CARGO_PKG_NAME"), "-", env!("CARGO_PKG_VERSION"));
/// A step paces its own heartbeats, so the SDK need hardly hold any back.
const HEARTBEAT_THROTTLE: Duration = Duration::from_millis(100);
/// How long a workflow task waits for the worker that had the last one, which may be dead.
const STICKY_TIMEOUT: Duration = Duration::from_secs(2);
const WORKFLOW_TASKS_AT_ONCE: usize = 100;

/// Runs the workflows and takes the steps on a client's task queue. Start as many as you like, in any processes.
pub struct Worker {
    client: Client,
    agents: Arc<dyn AgentSource>,
    workspace_queue: Option<String>,
    max_concurrent_steps: usize,
    max_cached_runs: usize,
}

impl Worker {
    /// A worker with the client's server, store and task queue. `agents` may be a single [`Agent`](agent_core::Agent).
    pub fn new(client: Client, agents: impl AgentSource + 'static) -> Self {
        Self {
            client,
            agents: Arc::new(agents),
            workspace_queue: None,
            max_concurrent_steps: 100,
            max_cached_runs: 1000,
        }
    }

    /// Also takes the steps of the runs that were [sent to this queue](Client::with_workspace_queue). Name it after the disk that
    /// holds the workspaces, so that it stays the same when the worker restarts.
    #[must_use]
    pub fn with_workspace_queue(mut self, queue: impl Into<String>) -> Self {
        self.workspace_queue = Some(queue.into());
        self
    }

    /// Sets how many steps it takes at once from each of its queues. The default is 100.
    #[must_use]
    pub fn with_max_concurrent_steps(mut self, steps: usize) -> Self {
        self.max_concurrent_steps = steps.max(1);
        self
    }

    /// Sets how many runs it keeps in memory between their steps, each with its agent. Of those it reads only what
    /// others have added. The default is 1,000, and one that has been idle for ten minutes may be dropped.
    #[must_use]
    pub fn with_max_cached_runs(mut self, runs: usize) -> Self {
        self.max_cached_runs = runs;
        self
    }

    /// Works until `shutdown` fires, and then finishes the steps that it has begun. It fails if it cannot connect, and
    /// from then on outlasts an outage of the server or the store.
    ///
    /// The future is not `Send`: await it in `main`, or join it with the host's others.
    pub async fn run(self, shutdown: CancellationToken) -> Result<()> {
        let Client {
            server,
            store,
            task_queue,
            ..
        } = &self.client;
        // The SDK lets a connection have only one worker on a queue.
        let temporal = server.connect().await?;
        let runtime = Runtime::from_current_tokio(Default::default()).map_err(Error::temporal)?;
        let runner = StepRunner::new(store.clone(), self.agents.clone(), self.max_cached_runs);
        let runner = Arc::new(runner);

        let mut shared = self.options(task_queue, &runner);
        shared
            .register_workflow::<AgentRun>()
            .map_err(Error::temporal)?;
        let mut queues = vec![shared];
        if let Some(queue) = &self.workspace_queue
            && queue != task_queue
        {
            queues.push(self.options(queue, &runner));
        }
        let poll = |options| poll(&runtime, temporal.clone(), options, &shutdown);
        try_join_all(queues.into_iter().map(poll)).await?;
        Ok(())
    }

    fn options(&self, queue: &str, runner: &Arc<StepRunner>) -> WorkerOptions {
        let activities = Activities {
            runner: runner.clone(),
            redactor: self.client.redactor.clone(),
        };
        let tuner = TunerHolder::builder()
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(WORKFLOW_TASKS_AT_ONCE))
            .activity_task_slot_supplier(FixedSizeSlotSupplier::new(self.max_concurrent_steps))
            .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
            .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1));
        WorkerOptions::new(queue)
            .register_activities(activities)
            .deployment_options(WorkerDeploymentOptions::from_build_id(BUILD_ID.into()))
            .tuner(tuner.build())
            .max_heartbeat_throttle_interval(HEARTBEAT_THROTTLE)
            .sticky_queue_schedule_to_start_timeout(STICKY_TIMEOUT)
            .build()
    }
}

/// Takes the tasks of one queue until `shutdown` fires.
async fn poll(
    runtime: &Runtime,
    temporal: temporalio_client::Client,
    options: WorkerOptions,
    shutdown: &CancellationToken,
) -> Result<()> {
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

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("client", &self.client)
            .field("workspace_queue", &self.workspace_queue)
            .finish_non_exhaustive()
    }
}
