//! What a host does with one run.

use std::fmt;
use std::time::Duration;

use agent_core::Outcome;
use agent_core::message::{CallId, UserMessage};
use agent_core::run::Run;
use agent_core::store::{LogId, LogState};
use agent_core::text::Redactor;
use agent_core::toolbox::ApprovalRequest;
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};

use super::decision::Decision;
use super::error::{Error, Result};
use super::inbox::{Inbox, Message};
use super::remote_workflow::{RemoteWorkflow, WorkflowStatus};
use super::side_log::Appended;
use super::stored_run::StoredRun;
use super::updates::Updates;

const NO_WORKFLOW: &str = "the run has no open workflow";
const MAX_UNREAD: usize = 1000;
const MAX_TEXT_BYTES: usize = 32 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// One run, as any process with a [`Client`](super::Client) sees it. Dropping this does nothing to the run.
#[derive(Clone)]
pub struct RunHandle {
    pub(super) stored: StoredRun,
    pub(super) workflow: RemoteWorkflow,
    pub(super) redactor: Redactor,
    pub(super) heartbeat_timeout: Duration,
}

impl RunHandle {
    /// The log that holds the run.
    pub fn log(&self) -> &LogId {
        &self.stored.log
    }

    /// The id by which Temporal's own tools know the workflow: `agent/TENANT/NAME`, or `agent/HASH` if that would be over
    /// 255 bytes or hold a control character.
    pub fn workflow_id(&self) -> String {
        self.workflow.id()
    }

    /// A copy of the run as it is stored now. It needs neither Temporal nor a worker.
    pub async fn load(&self) -> Result<Run> {
        self.stored.load().await
    }

    /// Whether the run is running, waiting for a person, or has ended. It needs no worker, and a run that waits for one
    /// counts as running.
    pub async fn state(&self) -> Result<LogState> {
        Ok(match self.waiting_unless_ended().await? {
            None => LogState::Ended,
            Some(waiting) if waiting.is_empty() => LogState::Running,
            Some(_) => LogState::Waiting,
        })
    }

    /// Waits until the run needs a person, and returns the calls that are [waiting](Run::waiting). There are none once it
    /// has ended.
    pub async fn until_waiting(&self) -> Result<Vec<ApprovalRequest>> {
        let mut pause = FIRST_PAUSE;
        while let Some(waiting) = self.waiting_unless_ended().await? {
            if !waiting.is_empty() {
                return Ok(waiting);
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        Ok(Vec::new())
    }

    /// Like [`Run::approve`]. Of several decisions on one call the first counts, and the others fail with
    /// [`Error::NotWaiting`].
    pub async fn approve(&self, id: &CallId) -> Result<()> {
        self.decide(id, None, None).await
    }

    /// Like [`approve`](Self::approve), and names the person in the audit log.
    pub async fn approve_as(&self, id: &CallId, person: impl Into<String>) -> Result<()> {
        self.decide(id, Some(person.into()), None).await
    }

    /// Like [`Run::deny`]. As for [`approve`](Self::approve), the first decision counts.
    pub async fn deny(&self, id: &CallId, reason: impl Into<String>) -> Result<()> {
        self.decide(id, None, Some(reason.into())).await
    }

    /// Like [`deny`](Self::deny), and names the person in the audit log.
    pub async fn deny_as(
        &self,
        id: &CallId,
        person: impl Into<String>,
        reason: impl Into<String>,
    ) -> Result<()> {
        self.decide(id, Some(person.into()), Some(reason.into()))
            .await
    }

    /// Has the model read `message` before its next turn, if the worker's hooks let it pass. A model that is just giving
    /// its answer is asked again. Up to 1,000 messages may wait.
    ///
    /// After the run has ended this fails with [`Error::Undelivered`], and resuming the run then takes the message up.
    /// A run that cannot go on, such as a cancelled one, takes no message.
    pub async fn steer(&self, message: impl Into<UserMessage>) -> Result<()> {
        let mut message = message.into();
        if message.text.trim().is_empty() && message.images.is_empty() {
            return Err(Error::invalid(
                "the message is empty; give it some text or an image",
            ));
        }
        message.text = self.storable(&message.text)?;

        let (mut run, mut inbox) = self.load_with_inbox().await?;
        run.reopen();
        // A cancellation may be on its way to the worker.
        inbox.apply_decisions(&mut run);
        if run.has_ended() && !run.can_be_steered() {
            return Err(Error::invalid(
                "the run has ended and cannot go on; start another, with `Run::following`",
            ));
        }
        if inbox.steering().count() >= MAX_UNREAD {
            let cause = format!("{MAX_UNREAD} messages wait already; let the run read them first");
            return Err(Error::Invalid(cause));
        }
        let message = Message::Steering(message);
        self.stored.inbox().append(inbox.end(), &message).await?;
        self.wake().await
    }

    /// Ends the run as cancelled, interrupting a request or a call in flight, and withdraws the steering messages that it
    /// has not read. A run that no workflow drives ends when it is next resumed.
    pub async fn cancel(&self) -> Result<()> {
        let (_, inbox) = self.load_with_inbox().await?;
        self.send_cancellation(inbox.end()).await
    }

    /// All that the run has reported and will report, from its start.
    pub fn updates(&self) -> Updates {
        Updates::new(self.stored.updates(), self.workflow.clone())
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

    /// Removes the run, its messages and its updates from the store.
    ///
    /// A run that is being driven is cancelled first. If no worker has ended it within the client's
    /// [heartbeat timeout](super::Client::with_heartbeat_timeout), its workflow is terminated.
    pub async fn delete(&self) -> Result<()> {
        // A listing shows these as ended while their run goes on. They are removed with that run.
        if self.stored.is_side_log() {
            return Ok(());
        }
        // A step that went on could write to the next run of this name.
        if self.workflow.status().await? != WorkflowStatus::Closed {
            self.send_cancellation(0).await?;
            let _ = timeout(self.heartbeat_timeout, self.workflow.closed()).await;
            self.workflow.terminate().await?;
        }
        Ok(self.stored.delete().await?)
    }

    async fn ended(&self) -> Result<Run> {
        self.workflow.closed().await?;
        let run = self.load().await?;
        if !run.has_ended() {
            return Err(Error::Stopped(NO_WORKFLOW.into()));
        }
        Ok(run)
    }

    /// The calls for which the run has stopped. There are none while it has anything else to do.
    async fn waiting_unless_ended(&self) -> Result<Option<Vec<ApprovalRequest>>> {
        match self.workflow.status().await? {
            WorkflowStatus::Closed => self.ended().await.map(|_| None),
            WorkflowStatus::Busy => Ok(Some(Vec::new())),
            WorkflowStatus::Idle => {
                let (mut run, mut inbox) = self.load_with_inbox().await?;
                if !inbox.apply_decisions(&mut run) {
                    return Ok(Some(run.waiting()));
                }
                // A host may have died between storing its decision and signalling.
                self.workflow.wake().await?;
                Ok(Some(Vec::new()))
            }
        }
    }

    async fn decide(
        &self,
        id: &CallId,
        person: Option<String>,
        denial: Option<String>,
    ) -> Result<()> {
        let person = person.map(|name| self.storable(&name)).transpose()?;
        let denial = denial.map(|reason| self.storable(&reason)).transpose()?;
        loop {
            let (mut run, mut inbox) = self.load_with_inbox().await?;
            let has_unread = inbox.apply_decisions(&mut run);
            let waiting = run.waiting();
            let Some(request) = waiting.iter().find(|request| request.call.id == *id) else {
                // This may be a repeat, by a host whose first try was stored and not signalled.
                if has_unread {
                    self.workflow.wake().await?;
                }
                // Only a run can make the error, so this copy is asked.
                return Ok(run.approve(id)?);
            };
            let decision = Decision::new(request, person.clone(), denial.clone())?;
            let message = Message::Decision(decision);
            if self.stored.inbox().append_at(inbox.end(), &message).await? == Appended::Yes {
                return self.wake().await;
            }
        }
    }

    /// `position` is any that the inbox is known to have reached.
    async fn send_cancellation(&self, position: u64) -> Result<()> {
        let message = Message::Cancellation;
        self.stored.inbox().append(position, &message).await?;
        self.workflow.cancel().await
    }

    async fn wake(&self) -> Result<()> {
        if !self.workflow.wake().await? {
            return Err(Error::Undelivered(NO_WORKFLOW.into()));
        }
        Ok(())
    }

    async fn load_with_inbox(&self) -> Result<(Run, Inbox)> {
        let run = self.load().await?;
        let inbox = Inbox::read(&self.stored.inbox(), &run).await?;
        Ok((run, inbox))
    }

    fn storable(&self, text: &str) -> Result<String> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(Error::invalid(
                "the text is over 32 MiB; put it in a file for the agent to read",
            ));
        }
        Ok(self.redactor.without_registered(text).into_owned())
    }
}

impl fmt::Debug for RunHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunHandle")
            .field("log", self.log())
            .finish_non_exhaustive()
    }
}
