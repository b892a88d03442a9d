//! What a host does with one run.

use std::time::Duration;

use agent_core::Outcome;
use agent_core::message::{CallId, UserMessage};
use agent_core::run::{Journal, Run};
use agent_core::store::{LogId, LogState};
use agent_core::toolbox::ApprovalRequest;
use serde::de::DeserializeOwned;
use temporalio_client::errors::{WorkflowInteractionError, WorkflowQueryError};
use temporalio_client::{
    QueryRejectCondition, WorkflowExecutionStatus, WorkflowQueryOptions, WorkflowSignalOptions,
    WorkflowTerminateOptions,
};

use super::error::{Error, Result, io_error};
use super::inbox::{Decision, Inbox, Letter};
use super::link::{Link, workflow_id};
use super::side_log::SideLog;
use super::updates::Updates;
use super::workflow::AgentRun;

const NO_WORKFLOW: &str = "the run has no open workflow";
const MAX_UNREAD: usize = 1000;
const MAX_TEXT_BYTES: usize = 32 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// One run, as any process with the [`Client`](super::Client) sees it. Dropping this does nothing to the run.
#[derive(Debug, Clone)]
pub struct RunHandle {
    link: Link,
    log: LogId,
}

impl RunHandle {
    pub(super) fn new(link: Link, log: LogId) -> Self {
        Self { link, log }
    }

    /// The log that holds the run.
    pub fn log(&self) -> &LogId {
        &self.log
    }

    /// The id by which Temporal's own tools know the workflow: `agent/TENANT/NAME`.
    pub fn workflow_id(&self) -> String {
        workflow_id(&self.log)
    }

    /// A copy of the run as it is stored now. It needs neither Temporal nor a worker.
    pub async fn load(&self) -> Result<Run> {
        let (_, run) = Journal::load(self.link.store.clone(), self.log.clone()).await?;
        run.ok_or_else(|| Error::NoRun(self.log.clone()))
    }

    /// Asks the workflow whether the run is running, waiting for a person, or has ended. Until then a worker must be up
    /// to answer.
    pub async fn state(&self) -> Result<LogState> {
        let options =
            WorkflowQueryOptions::builder().reject_condition(QueryRejectCondition::NotOpen);
        match self
            .link
            .workflow(&self.log)
            .query(AgentRun::state, (), options.build())
            .await
        {
            Ok(state) => Ok(state),
            Err(WorkflowQueryError::Rejected {
                status: Some(WorkflowExecutionStatus::ContinuedAsNew),
            }) => Ok(LogState::Running),
            Err(WorkflowQueryError::Rejected { .. } | WorkflowQueryError::NotFound(_)) => {
                self.ended().await.map(|_| LogState::Ended)
            }
            Err(error) => Err(Error::temporal(error)),
        }
    }

    /// Waits until the run needs a person, and returns the calls that wait. There are none once it has ended.
    pub async fn questions(&self) -> Result<Vec<ApprovalRequest>> {
        let mut pause = FIRST_PAUSE;
        loop {
            match self.state().await? {
                LogState::Ended => return Ok(Vec::new()),
                LogState::Waiting => {
                    let waiting = self.load().await?.waiting();
                    // Another host may just have answered.
                    if !waiting.is_empty() {
                        return Ok(waiting);
                    }
                }
                _ => {}
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Like [`Run::approve_as`]. Of several decisions on one call, the first that is stored counts.
    pub async fn approve(&self, call: &CallId, person: impl Into<String>) -> Result<()> {
        self.decide(call, person.into(), None).await
    }

    /// Like [`Run::deny_as`].
    pub async fn deny(
        &self,
        call: &CallId,
        person: impl Into<String>,
        reason: impl Into<String>,
    ) -> Result<()> {
        let reason = self.storable(&reason.into())?;
        self.decide(call, person.into(), Some(reason)).await
    }

    /// Has the model read `message` before its next turn, if the worker's hooks let it pass. A model that is just giving
    /// its answer is asked again. Up to 1,000 messages may wait.
    ///
    /// After the run has ended this fails with [`Error::Undelivered`], and resuming the run then takes the message up.
    pub async fn steer(&self, message: impl Into<UserMessage>) -> Result<()> {
        let mut message = message.into();
        if message.text.trim().is_empty() && message.images.is_empty() {
            return Err(Error::Invalid(
                "the message is empty; give it some text or an image".into(),
            ));
        }
        message.text = self.storable(&message.text)?;
        let inbox = Inbox::read(&self.inbox(), &self.load().await?).await?;
        if inbox.steering().count() >= MAX_UNREAD {
            let cause = format!("{MAX_UNREAD} messages wait already; let the run read them first");
            return Err(Error::Invalid(cause));
        }
        self.inbox()
            .append(inbox.end(), &Letter::Steering(message))
            .await?;
        self.wake().await
    }

    /// Ends the run as cancelled, interrupting a request or a call in flight. One that no workflow drives ends when it is
    /// next resumed.
    pub async fn cancel(&self) -> Result<()> {
        let inbox = Inbox::read(&self.inbox(), &self.load().await?).await?;
        self.inbox()
            .append(inbox.end(), &Letter::Cancellation)
            .await?;
        let workflow = self.link.workflow(&self.log);
        match workflow
            .signal(AgentRun::cancel, (), WorkflowSignalOptions::default())
            .await
        {
            Ok(()) | Err(WorkflowInteractionError::NotFound(_)) => Ok(()),
            Err(error) => Err(Error::undelivered(error)),
        }
    }

    /// All that the run has reported and will report, from its start.
    pub fn updates(&self) -> Updates {
        Updates::new(self.link.clone(), self.log.clone())
    }

    /// Waits for the run to end, through any wait for a person. After an error it may be called again.
    pub async fn outcome(&self) -> Result<Outcome> {
        Ok(self.ended().await?.into_outcome())
    }

    /// Like [`outcome`](Self::outcome), for a run that was started [`with_output`](Run::with_output). There is an answer
    /// exactly when the outcome is `ok`.
    ///
    /// Workers know only the type's schema. So an answer that fits that and is still no `T` is not sent back to the model,
    /// and is `invalid_output` here.
    pub async fn output<T: DeserializeOwned>(&self) -> Result<(Option<T>, Outcome)> {
        let run = self.ended().await?;
        let limits = run.limits().clone().with_max_output_retries(0);
        let mut run = run.with_limits(limits);
        let output = run.check_output();
        Ok((output, run.into_outcome()))
    }

    /// Terminates the workflow if it is open, and removes the run, its messages and its updates from the store.
    pub async fn delete(&self) -> Result<()> {
        match self
            .link
            .workflow(&self.log)
            .terminate(WorkflowTerminateOptions::default())
            .await
        {
            Ok(()) | Err(WorkflowInteractionError::NotFound(_)) => {}
            Err(error) => return Err(Error::temporal(error)),
        }
        // The run goes last, so that no new one under its name finds this one's messages.
        self.inbox().delete().await?;
        SideLog::updates(&self.link.store, &self.log)
            .delete()
            .await?;
        Ok(self.link.store.delete(&self.log).await.map_err(io_error)?)
    }

    async fn ended(&self) -> Result<Run> {
        self.link.closed(&self.log).await?;
        let run = self.load().await?;
        match run.has_ended() {
            true => Ok(run),
            false => Err(Error::Stopped(NO_WORKFLOW.into())),
        }
    }

    async fn decide(&self, call: &CallId, person: String, denial: Option<String>) -> Result<()> {
        let mut run = self.load().await?;
        let request = run
            .waiting()
            .into_iter()
            .find(|request| request.call.id == *call);
        let Some(request) = request else {
            // This copy of the run refuses it in its own words.
            return Ok(run.approve(call)?);
        };
        let inbox = Inbox::read(&self.inbox(), &run).await?;
        let decision = Decision::new(&request, person, denial);
        self.inbox()
            .append(inbox.end(), &Letter::Decision(decision))
            .await?;
        self.wake().await
    }

    async fn wake(&self) -> Result<()> {
        let workflow = self.link.workflow(&self.log);
        let signalled = workflow
            .signal(AgentRun::wake, (), WorkflowSignalOptions::default())
            .await;
        signalled.map_err(|error| match error {
            WorkflowInteractionError::NotFound(_) => Error::Undelivered(NO_WORKFLOW.into()),
            error => Error::undelivered(error),
        })
    }

    fn storable(&self, text: &str) -> Result<String> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(Error::Invalid(
                "the text is over 32 MiB; put it in a file for the agent to read".into(),
            ));
        }
        Ok(self.link.redactor.without_registered(text).into_owned())
    }

    fn inbox(&self) -> SideLog {
        SideLog::inbox(&self.link.store, &self.log)
    }
}
