//! A run's workflow as a host sees it: every request that a host makes of Temporal.

use std::time::Duration;

use agent_core::store::{BlobId, LogId};
use temporalio_client::errors::{WorkflowGetResultError, WorkflowInteractionError};
use temporalio_client::{WorkflowExecutionStatus, WorkflowHandle, WorkflowStartOptions};
use temporalio_common::error::IncomingError;

use super::error::{Error, Result};
use super::payload::{Settings, WorkflowInput};
use super::workflow::{AgentRun, WORKER_GONE};

/// The size of the column in Temporal's SQL databases.
const MAX_ID_BYTES: usize = 255;
/// Temporal's own default. It is waited out when a worker dies with a workflow task.
const WORKFLOW_TASK_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct RemoteWorkflow {
    temporal: temporalio_client::Client,
    log: LogId,
}

#[derive(PartialEq)]
pub(super) enum WorkflowStatus {
    /// A task is queued for a worker, or is with one.
    Busy,
    /// It is open, and has no task.
    Idle,
    /// It has closed, or never existed.
    Closed,
}

impl RemoteWorkflow {
    pub fn new(temporal: temporalio_client::Client, log: LogId) -> Self {
        Self { temporal, log }
    }

    pub fn id(&self) -> String {
        workflow_id(&self.log)
    }

    /// Starts the workflow, or wakes it if it is open.
    pub async fn start(&self, task_queue: &str, settings: &Settings) -> Result<()> {
        let input = WorkflowInput::new(self.log.clone(), settings.clone());
        let options = WorkflowStartOptions::new(task_queue, self.id())
            .task_timeout(settings.heartbeat_timeout.min(WORKFLOW_TASK_TIMEOUT))
            .build();
        let temporal = &self.temporal;
        let start =
            temporal.signal_with_start_workflow(AgentRun::run, input, AgentRun::wake, (), options);
        start.await.map_err(Error::undelivered)?;
        Ok(())
    }

    /// Has the workflow read the inbox, and returns whether it is open.
    pub async fn wake(&self) -> Result<bool> {
        let handle = self.handle();
        let sent = handle.signal(AgentRun::wake, (), Default::default()).await;
        Ok(if_found(sent).map_err(Error::undelivered)?.is_some())
    }

    /// Interrupts the step in flight, if the workflow is open.
    pub async fn cancel(&self) -> Result<()> {
        let handle = self.handle();
        let sent = handle
            .signal(AgentRun::cancel, (), Default::default())
            .await;
        if_found(sent).map_err(Error::undelivered)?;
        Ok(())
    }

    /// Closes the workflow at once, if it is open.
    pub async fn terminate(&self) -> Result<()> {
        let terminated = self.handle().terminate(Default::default()).await;
        if_found(terminated).map_err(Error::temporal)?;
        Ok(())
    }

    /// The server answers this itself. A query of the workflow would fail while no worker is up.
    pub async fn status(&self) -> Result<WorkflowStatus> {
        let described = self.handle().describe(Default::default()).await;
        let Some(workflow) = if_found(described).map_err(Error::temporal)? else {
            return Ok(WorkflowStatus::Closed);
        };
        let has_task = workflow.raw().pending_workflow_task.is_some()
            || !workflow.raw().pending_activities.is_empty();
        Ok(match workflow.status() {
            WorkflowExecutionStatus::ContinuedAsNew => WorkflowStatus::Busy,
            _ if workflow.close_time().is_some() => WorkflowStatus::Closed,
            _ if has_task => WorkflowStatus::Busy,
            _ => WorkflowStatus::Idle,
        })
    }

    /// Waits until the workflow has closed, and fails if it stopped short of the run's end.
    pub async fn closed(&self) -> Result<()> {
        match self.handle().get_result(Default::default()).await {
            // Temporal forgets a workflow some days after it has closed.
            Ok(()) | Err(WorkflowGetResultError::NotFound(_)) => Ok(()),
            Err(WorkflowGetResultError::Failed(failure)) => Err(error_of(&failure)),
            Err(error @ WorkflowGetResultError::Rpc(_)) => Err(Error::temporal(error)),
            Err(error) => Err(Error::Stopped(error.to_string())),
        }
    }

    fn handle(&self) -> WorkflowHandle<temporalio_client::Client, AgentRun> {
        self.temporal.get_workflow_handle(self.id())
    }
}

fn if_found<T>(
    result: Result<T, WorkflowInteractionError>,
) -> Result<Option<T>, WorkflowInteractionError> {
    match result {
        Err(WorkflowInteractionError::NotFound(_)) => Ok(None),
        other => other.map(Some),
    }
}

fn error_of(failure: &IncomingError) -> Error {
    match failure {
        IncomingError::Application(failure) if failure.type_name() == Some(WORKER_GONE) => {
            Error::WorkerGone
        }
        other => Error::Stopped(other.failure().message.clone()),
    }
}

/// No two logs have the same. Open workflows are found by it, so it can never change.
fn workflow_id(log: &LogId) -> String {
    let tenant = log.tenant().replace('%', "%25").replace('/', "%2F");
    let id = format!("agent/{tenant}/{}", log.name());
    if id.len() > MAX_ID_BYTES || id.contains(char::is_control) {
        return format!("agent/{}", BlobId::of(id.as_bytes()));
    }
    id
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workflow_ids_keep_their_form() {
        let id = |tenant, name| workflow_id(&LogId::new(tenant, name));
        assert_eq!(id("a", "b/c"), "agent/a/b/c");
        assert_eq!(id("a/b", "c"), "agent/a%2Fb/c");
        assert_eq!(id("a%2Fb", "c"), "agent/a%252Fb/c");
        assert_eq!(
            id("a", "b\0"),
            "agent/cdd2863defc0adbccb22a11abc168895cd54cd40b7d8562f0d097f14a7325093"
        );
    }
}
