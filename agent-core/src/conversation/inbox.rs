//! Messages that wait: for the model's next turn, or for a task of their own.

use agent_core::Agent;
use agent_core::message::UserMessage;

use super::Conversation;
use super::error::{ConversationError, Result};
use super::log::{Log, State};
use super::record::{Change, Pending};

const MAX_PENDING: usize = 1000;
const MAX_TEXT_BYTES: usize = 32 << 20;

impl Conversation {
    /// Has the running task's model read `message` before its next turn. If that model is just giving its answer, it is
    /// asked again. The message is stored when this returns.
    ///
    /// If no task is running, the message goes ahead of the next one that is [sent](Self::send), or
    /// [`resume`](Self::resume) starts a task with it.
    pub async fn steer(&self, message: impl Into<UserMessage>) -> Result<()> {
        self.add_pending(message.into(), true).await
    }

    /// Keeps `message` for a task of its own, which [`resume`](Self::resume) starts. It is stored when this returns.
    ///
    /// Up to 1,000 messages may wait.
    pub async fn queue(&self, message: impl Into<UserMessage>) -> Result<()> {
        self.add_pending(message.into(), false).await
    }

    /// The steering and queued messages that no task has taken yet, oldest first.
    pub fn pending(&self) -> Vec<UserMessage> {
        let mut messages: Vec<_> = {
            let state = self.0.log.state();
            state
                .timeline
                .pending
                .values()
                .map(|pending| pending.message.clone())
                .collect()
        };
        self.mask(messages.iter_mut().map(|message| &mut message.text));
        messages
    }

    /// Takes back the [pending](Self::pending) messages, and returns them.
    pub async fn withdraw(&self) -> Result<Vec<UserMessage>> {
        let log = &self.0.log;
        let writer = log.writer().await?;
        let (positions, mut messages): (Vec<_>, Vec<_>) = {
            let mut state = log.state();
            state.withdrawing = state.unclaimed().collect();
            let with_message =
                |position: &u64| (*position, state.timeline.pending[position].message.clone());
            state.withdrawing.iter().map(with_message).unzip()
        };
        if !positions.is_empty() {
            writer.append(Change::Withdrawn(positions)).await?;
        }
        self.mask(messages.iter_mut().map(|message| &mut message.text));
        Ok(messages)
    }

    async fn add_pending(&self, message: UserMessage, is_steering: bool) -> Result<()> {
        let log = &self.0.log;
        let message = admit(&self.agent(), log, message).await?;
        let writer = log.writer().await?;
        if log.state().timeline.pending.len() >= MAX_PENDING {
            return Err(ConversationError::Invalid(format!(
                "{MAX_PENDING} messages wait already; resume the conversation, or withdraw them"
            )));
        }
        let pending = Pending {
            is_steering,
            message,
        };
        writer.append(Change::Sent(pending)).await
    }
}

/// The message as it may be stored: checked, through the hooks, and without registered secrets.
pub(super) async fn admit(agent: &Agent, log: &Log, message: UserMessage) -> Result<UserMessage> {
    check(&message)?;
    let message = agent
        .hooks()
        .review(&log.session_id, message, agent.redactor())
        .await?;
    check(&message)?;
    Ok(message)
}

fn check(message: &UserMessage) -> Result<()> {
    let cause = if message.text.len() > MAX_TEXT_BYTES {
        "the message is over 32 MiB; put its text in a file for the agent to read"
    } else if message.text.trim().is_empty() && message.images.is_empty() {
        "the message is empty; give it some text or an image"
    } else {
        return Ok(());
    };
    Err(ConversationError::Invalid(cause.into()))
}

impl State {
    /// The position that divides the messages pending now from any that come later.
    pub(super) fn end_of_pending(&self) -> u64 {
        let last = self.timeline.pending.keys().next_back();
        last.map_or(0, |position| position + 1)
    }

    pub(super) fn take_oldest(&mut self) -> Option<UserMessage> {
        let position = self.unclaimed().next()?;
        Some(self.take(position))
    }

    /// The oldest steering message, if it came `before` that position.
    pub(super) fn take_steering(&mut self, before: u64) -> Option<UserMessage> {
        let is_steering = |position: &u64| self.timeline.pending[position].is_steering;
        let position = self.unclaimed().find(is_steering)?;
        (position < before).then(|| self.take(position))
    }

    /// Marks the message as taken. The caller must put it in the run before the journal's next entry.
    fn take(&mut self, position: u64) -> UserMessage {
        self.takes.push(position);
        self.timeline.pending[&position].message.clone()
    }
}
