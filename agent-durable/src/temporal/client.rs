//! Starting and finding runs.

use std::fmt;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use agent_core::Store;
use agent_core::run::{Journal, Run};
use agent_core::store::LogId;
use agent_core::text::Redactor;

use super::error::{Error, Result};
use super::handle::RunHandle;
use super::inbox;
use super::payload::{Settings, WorkspaceQueue};
use super::remote_workflow::RemoteWorkflow;
use super::server::Server;
use super::stored_run::StoredRun;

const SHORTEST_TIMEOUT: Duration = Duration::from_secs(1);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

/// Starts runs, and finds those that any process has started. It is cheap to clone.
///
/// A run keeps the settings that it was started or resumed with. Clients and workers must share one store.
#[derive(Clone)]
pub struct Client {
    pub(super) server: Arc<Server>,
    temporal: temporalio_client::Client,
    pub(super) store: Arc<dyn Store>,
    pub(super) redactor: Redactor,
    pub(super) task_queue: String,
    settings: Settings,
}

impl Client {
    /// Connects, and checks that the namespace exists. Runs are kept in `store`.
    pub async fn connect(server: Server, store: Arc<dyn Store>) -> Result<Self> {
        Ok(Self {
            temporal: server.connect().await?,
            server: Arc::new(server),
            store,
            redactor: Redactor::new(),
            task_queue: "agent".into(),
            settings: Settings {
                workspace_queue: None,
                heartbeat_timeout: Duration::from_secs(30),
                max_history_events: 2000,
            },
        })
    }

    /// Sets the task queue that all of a service's workers share. The default is `agent`.
    #[must_use]
    pub fn with_task_queue(mut self, queue: impl Into<String>) -> Self {
        self.task_queue = queue.into();
        self
    }

    /// Sends every step to the [worker that holds the workspace](super::Worker::with_workspace_queue).
    ///
    /// If a step waits there for longer than `timeout`, which is at least a second, the workflow ends with
    /// [`Error::WorkerGone`]. The run stays as it was stored.
    #[must_use]
    pub fn with_workspace_queue(mut self, queue: impl Into<String>, timeout: Duration) -> Self {
        self.settings.workspace_queue = Some(WorkspaceQueue {
            name: queue.into(),
            timeout: timeout.clamp(SHORTEST_TIMEOUT, LONGEST_TIMEOUT),
        });
        self
    }

    /// Sets how long a worker may be silent before its step is tried again. The default is 30 seconds, and the least is 1.
    ///
    /// A step sends ten heartbeats in that time, and hears of a cancellation with one of them.
    #[must_use]
    pub fn with_heartbeat_timeout(mut self, timeout: Duration) -> Self {
        self.settings.heartbeat_timeout = timeout.clamp(SHORTEST_TIMEOUT, LONGEST_TIMEOUT);
        self
    }

    /// Sets how many events a history may have before the workflow continues as new, unless the server suggests that
    /// sooner. A step adds 6. The default is 2,000, and the least is 20.
    #[must_use]
    pub fn with_max_history_events(mut self, events: u32) -> Self {
        self.settings.max_history_events = events.max(20);
        self
    }

    /// Masks the secrets registered with `redactor` in steering messages and reasons, before they are stored, and in the
    /// failures that this client's workers report.
    #[must_use]
    pub fn with_redactor(mut self, redactor: Redactor) -> Self {
        self.redactor = redactor;
        self
    }

    /// Stores `run` in `log`, and has the workers drive it. Make it with [`Agent::new_run`](agent_core::Agent::new_run),
    /// which masks the agent's secrets.
    ///
    /// If the log already holds a run with the same [id](Run::with_id), that is resumed, so a start may be repeated.
    pub async fn start(&self, log: LogId, mut run: Run) -> Result<RunHandle> {
        let stored = StoredRun::new(self.store.clone(), log.clone());
        if stored.is_side_log() {
            let cause = format!("{log} has a name that is kept for a run's messages and updates");
            return Err(Error::Invalid(format!("{cause}; choose another")));
        }
        match save_unless_taken(&stored, &mut run).await? {
            Some(other) if other.id() != run.id() => Err(Error::Taken(log)),
            _ => self.drive(log).await,
        }
    }

    /// Has the workers take a stored run on from where it stands, as [`Agent::drive`](agent_core::Agent::drive) would.
    ///
    /// If a workflow is driving it, that only looks for messages, and keeps its settings.
    pub async fn resume(&self, log: LogId) -> Result<RunHandle> {
        self.handle(log.clone()).load().await?;
        self.drive(log).await
    }

    /// The handle of the run in `log`. This does not check that there is one.
    pub fn handle(&self, log: LogId) -> RunHandle {
        RunHandle {
            stored: StoredRun::new(self.store.clone(), log.clone()),
            workflow: RemoteWorkflow::new(self.temporal.clone(), log),
            redactor: self.redactor.clone(),
            heartbeat_timeout: self.settings.heartbeat_timeout,
        }
    }

    async fn drive(&self, log: LogId) -> Result<RunHandle> {
        let run = self.handle(log);
        run.workflow.start(&self.task_queue, &self.settings).await?;
        Ok(run)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("server", &self.server)
            .field("task_queue", &self.task_queue)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}

/// Saves `run` as the log's first, or returns the one that is there already.
async fn save_unless_taken(stored: &StoredRun, run: &mut Run) -> Result<Option<Run>> {
    // Checked before the journal is read, so that the logs of a run that has just started are not taken for leftovers.
    let has_side_logs = stored.has_side_logs().await?;
    let (mut journal, other) = Journal::load(stored.store.clone(), stored.log.clone()).await?;
    if other.is_some() {
        return Ok(other);
    }
    // `Store::delete` removes only a run's journal.
    if has_side_logs {
        stored.delete_side_logs().await?;
    }
    inbox::reset_cursor(run)?;
    match journal.save(run).await {
        Ok(()) => Ok(None),
        // Another host has saved first.
        Err(error) if error.kind() == ErrorKind::ResourceBusy => stored.load().await.map(Some),
        Err(error) => Err(error.into()),
    }
}
