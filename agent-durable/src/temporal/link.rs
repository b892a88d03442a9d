//! What a client, its handles and its workers share.

use std::fmt;
use std::sync::Arc;

use agent_core::Store;
use agent_core::store::LogId;
use agent_core::text::Redactor;
use temporalio_client::errors::WorkflowGetResultError;
use temporalio_client::{WorkflowGetResultOptions, WorkflowHandle};
use temporalio_common::error::IncomingError;

use super::error::{Error, Result};
use super::workflow::{AgentRun, WORKER_GONE};

#[derive(Clone)]
pub(super) struct Link {
    pub temporal: temporalio_client::Client,
    pub store: Arc<dyn Store>,
    pub redactor: Redactor,
}

impl Link {
    pub fn workflow(&self, log: &LogId) -> WorkflowHandle<temporalio_client::Client, AgentRun> {
        self.temporal.get_workflow_handle(workflow_id(log))
    }

    /// Waits until the run has no open workflow, and fails if its last one stopped short of the end.
    pub async fn closed(&self, log: &LogId) -> Result<()> {
        let result = self
            .workflow(log)
            .get_result(WorkflowGetResultOptions::default())
            .await;
        let error = match result {
            // Temporal forgets a workflow some days after it has closed.
            Ok(()) | Err(WorkflowGetResultError::NotFound(_)) => return Ok(()),
            Err(error) => error,
        };
        Err(match error {
            WorkflowGetResultError::Failed(failure) => match &*failure {
                IncomingError::Application(it) if it.type_name() == Some(WORKER_GONE) => {
                    Error::WorkerGone
                }
                other => Error::Stopped(other.failure().message.clone()),
            },
            WorkflowGetResultError::Rpc(_) => Error::temporal(error),
            _ => Error::Stopped(error.to_string()),
        })
    }
}

/// No two logs have the same, whatever is in their names.
pub(super) fn workflow_id(log: &LogId) -> String {
    let tenant = log.tenant().replace('%', "%25").replace('/', "%2F");
    format!("agent/{tenant}/{}", log.name())
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = &self.temporal.options().namespace;
        f.debug_struct("Link")
            .field("namespace", namespace)
            .finish_non_exhaustive()
    }
}
