//! Starting and finding runs.

use std::sync::Arc;
use std::time::Duration;

use agent_core::Store;
use agent_core::run::{Journal, Run};
use agent_core::store::{LogId, LogState};
use agent_core::text::Redactor;
use temporalio_client::{
    ClientOptions, Connection, ConnectionOptions, TlsOptions, Url, WorkflowStartOptions,
};

use super::error::{Error, Result, root_cause};
use super::handle::RunHandle;
use super::link::{Link, workflow_id};
use super::payload::{Plan, Report, Settings, Version, Workspace};
use super::workflow::AgentRun;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(1);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);
/// Temporal's own default, for a worker that dies with a task of the workflow.
const WORKFLOW_TASK_TIMEOUT: Duration = Duration::from_secs(10);

/// Starts runs, and finds those that any process has started. It is cheap to clone.
///
/// A run keeps the settings that it was started or resumed with. Clients and workers must share one store.
#[derive(Debug, Clone)]
pub struct Client {
    pub(super) link: Link,
    pub(super) task_queue: String,
    pub(super) settings: Settings,
}

impl Client {
    /// Connects to a server such as `http://localhost:7233`. With `https`, the system's roots must vouch for it.
    pub async fn connect(address: &str, namespace: &str, store: Arc<dyn Store>) -> Result<Self> {
        let url = Url::parse(address)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| {
            Error::Invalid(
                "Temporal's address must be a URL such as `http://localhost:7233`".into(),
            )
        })?;
        let origin = url.origin().ascii_serialization();
        let tls = (url.scheme() == "https").then(TlsOptions::default);
        let options = ConnectionOptions::new(url)
            .maybe_tls_options(tls)
            .connect_timeout(CONNECT_TIMEOUT);
        let connection = Connection::connect(options.build())
            .await
            .map_err(|error| {
                Error::Temporal(format!(
                    "cannot connect to {origin} ({})",
                    root_cause(&error)
                ))
            })?;
        let temporal =
            temporalio_client::Client::new(connection, ClientOptions::new(namespace).build());
        Ok(Self::new(temporal.map_err(Error::temporal)?, store))
    }

    /// Uses the host's own connection.
    pub fn new(temporal: temporalio_client::Client, store: Arc<dyn Store>) -> Self {
        Self {
            link: Link {
                temporal,
                store,
                redactor: Redactor::new(),
            },
            task_queue: "agent".into(),
            settings: Settings {
                workspace: None,
                heartbeat_timeout: Duration::from_secs(30),
                max_history_events: 2000,
            },
        }
    }

    /// Sets the task queue that all of a service's workers share. The default is `agent`.
    #[must_use]
    pub fn with_task_queue(mut self, queue: impl Into<String>) -> Self {
        self.task_queue = queue.into();
        self
    }

    /// Sends every step to the [worker that holds the workspace](super::Worker::with_workspace), and not to any.
    ///
    /// If a step waits there for longer than `patience`, which is at least a second, the workflow ends with
    /// [`Error::WorkerGone`]. The run stays as it was stored.
    #[must_use]
    pub fn with_workspace(mut self, queue: impl Into<String>, patience: Duration) -> Self {
        self.settings.workspace = Some(Workspace {
            queue: queue.into(),
            patience: patience.clamp(SHORTEST_TIMEOUT, LONGEST_TIMEOUT),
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

    /// Masks the secrets registered with `redactor` in steering messages and reasons, before they are stored.
    #[must_use]
    pub fn with_redactor(mut self, redactor: Redactor) -> Self {
        self.link.redactor = redactor;
        self
    }

    /// Stores `run` in `log`, and has the workers drive it. Make it with [`Agent::new_run`](agent_core::Agent::new_run),
    /// which masks the agent's secrets.
    ///
    /// If the log already holds a run with the same [id](Run::with_id), that is resumed, so a start may be repeated.
    pub async fn start(&self, log: LogId, mut run: Run) -> Result<RunHandle> {
        let (mut journal, stored) = Journal::load(self.link.store.clone(), log.clone()).await?;
        match stored {
            None => journal.save(&mut run).await?,
            Some(stored) if stored.id() == run.id() => {}
            Some(_) => return Err(Error::Taken(log)),
        }
        self.drive(log).await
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
        RunHandle::new(self.link.clone(), log)
    }

    async fn drive(&self, log: LogId) -> Result<RunHandle> {
        let plan = Plan {
            version: Version::LATEST,
            log: log.clone(),
            settings: self.settings.clone(),
            last: Report {
                state: LogState::Running,
                updates: 0,
            },
        };
        let options = WorkflowStartOptions::new(&self.task_queue, workflow_id(&log))
            .task_timeout(self.settings.heartbeat_timeout.min(WORKFLOW_TASK_TIMEOUT))
            .build();
        let temporal = &self.link.temporal;
        let started =
            temporal.signal_with_start_workflow(AgentRun::run, plan, AgentRun::wake, (), options);
        started.await.map_err(Error::undelivered)?;
        Ok(self.handle(log))
    }
}
