//! One prompt, from the editor's message to the reason why it stopped.

use std::pin::pin;
use std::time::Duration;

use agent_client_protocol::v1::schema::StopReason;
use agent_core::conversation::{ConversationError, TaskExecution};
use agent_core::message::{Message, UserMessage};
use agent_core::{CancellationToken, Conversation, Status};
use serde_json::json;

use super::approval::Approver;
use super::commands::{self, Command};
use super::error::{self, failed};
use super::presenter::Presenter;
use crate::permissions::Permissions;

/// How often the editor gets the output of running commands.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Turn<'a> {
    pub conversation: &'a Conversation,
    pub permissions: Option<&'a Permissions>,
    pub presenter: &'a Presenter,
    pub cancel: &'a CancellationToken,
}

impl Turn<'_> {
    pub async fn run(&self, command: Command) -> error::Result<StopReason> {
        let ended = self.execute(command).await;
        self.presenter.calls.abandon_all();
        let cause = match ended {
            // The protocol asks for this, whatever else the cancel has led to.
            _ if self.cancel.is_cancelled() => return Ok(StopReason::Cancelled),
            Ok(status) => return stop_reason(&status),
            Err(cause) => cause,
        };
        match cause {
            ConversationError::Rejected(_) => {
                self.presenter.editor.warn(&cause.to_string());
                Ok(StopReason::Refusal)
            }
            ConversationError::NothingToDo(what) => {
                self.presenter.editor.say(format!("There is {what}."));
                Ok(StopReason::EndTurn)
            }
            other => Err(error::of_conversation(other)),
        }
    }

    async fn execute(&self, command: Command) -> Result<Status, ConversationError> {
        let chat = self.conversation;
        let editor = &self.presenter.editor;
        match command {
            Command::Send(message) => return self.task(message).await,
            Command::Compact(guidance) => {
                match self.show_execution(chat.compact(guidance)).await? {
                    Status::Ok => editor.say("Compacted."),
                    failure => return Ok(failure),
                }
            }
            Command::Undo => commands::undo(chat, editor).await?,
            Command::Redo => commands::redo(chat, editor).await?,
            Command::Cost => commands::cost(chat, editor).await?,
        }
        Ok(Status::Ok)
    }

    async fn task(&self, message: UserMessage) -> Result<Status, ConversationError> {
        let chat = self.conversation;
        let approver = Approver {
            conversation: chat,
            permissions: self.permissions,
            presenter: self.presenter,
        };
        let mut status = self.show_execution(chat.send(message)).await?;
        while status == Status::Suspended {
            approver.decide(self.cancel).await?;
            // After a cancel this runs nothing, and records the calls as not run.
            status = self.show_execution(chat.resume()).await?;
        }
        if status == Status::Refused {
            self.forget_refused().await?;
        }
        Ok(status)
    }

    /// An editor takes a refused prompt to be out of the history. One that led to calls stays, or they could not be undone.
    async fn forget_refused(&self) -> Result<(), ConversationError> {
        let chat = self.conversation;
        let Some(task) = chat.tasks().pop() else {
            return Ok(());
        };
        let is_result = |message: &Message| matches!(message, Message::Tool(_));
        if !chat.transcript(task.id).await?.iter().any(is_result) {
            chat.rewind_messages(task.id).await?;
        }
        Ok(())
    }

    /// Shows `execution` as it goes.
    async fn show_execution(
        &self,
        execution: TaskExecution<'_>,
    ) -> Result<Status, ConversationError> {
        let presenter = self.presenter.clone();
        let execution = execution.on_update(move |update| presenter.show(update, None));
        let mut execution = pin!(execution.cancel_on(self.cancel.clone()).into_future());
        loop {
            match tokio::time::timeout(PROGRESS_INTERVAL, &mut execution).await {
                Ok(outcome) => return Ok(outcome?.status),
                Err(_) => self.presenter.calls.show_progress(),
            }
        }
    }
}

/// An end that the protocol has no reason for is an error, so that it cannot pass for an answer.
fn stop_reason(status: &Status) -> error::Result<StopReason> {
    match status {
        Status::Ok => Ok(StopReason::EndTurn),
        Status::CutOff | Status::MaxTokens => Ok(StopReason::MaxTokens),
        Status::MaxTurns => Ok(StopReason::MaxTurnRequests),
        Status::Refused | Status::Rejected(_) => Ok(StopReason::Refusal),
        Status::Cancelled => Ok(StopReason::Cancelled),
        failure => Err(failed(failure).data(json!({ "status": failure.name() }))),
    }
}
