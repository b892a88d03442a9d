//! What hosts send to a run. It goes through the store, and a signal only says that there is something.

use std::io;

use agent_core::Agent;
use agent_core::agent::Reporter;
use agent_core::message::UserMessage;
use agent_core::run::Run;
use serde::{Deserialize, Serialize};

use super::decision::Decision;
use super::side_log::SideLog;

/// The key under which a run remembers its [`Cursor`].
const CURSOR: &str = "temporal.inbox";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Message {
    Decision(Decision),
    Steering(UserMessage),
    Cancellation,
}

/// How much of the inbox a run has taken. The run remembers it, so it is saved together with the messages' effects.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Cursor {
    /// For steering. It lags behind, since steering waits for the model's next turn.
    steered: u64,
    /// For decisions and cancellations.
    decided: u64,
}

/// The messages that a run may still need.
pub(super) struct Inbox {
    cursor: Cursor,
    /// From position `cursor.steered` on.
    messages: Vec<Message>,
}

impl Inbox {
    pub async fn read(log: &SideLog, run: &Run) -> io::Result<Self> {
        let cursor = cursor_of(run);
        let messages = log.read(cursor.steered).await?;
        Ok(Self { cursor, messages })
    }

    /// The position of the next message.
    pub fn end(&self) -> u64 {
        self.cursor.steered + self.messages.len() as u64
    }

    /// The steering messages that the model has yet to read.
    pub fn steering(&self) -> impl Iterator<Item = &UserMessage> {
        self.messages.iter().filter_map(|message| match message {
            Message::Steering(message) => Some(message),
            _ => None,
        })
    }

    /// Gives the run what it can take now, and returns whether that gives it anything to do.
    pub async fn deliver(
        &mut self,
        run: &mut Run,
        agent: &Agent,
        reporter: &Reporter<'_>,
    ) -> io::Result<bool> {
        let mut has_work = self.apply_decisions(run);
        if run.can_be_steered() || self.steering().next().is_none() {
            has_work |= self.steer(run, agent, reporter).await;
        }
        set_cursor(run, self.cursor)?;
        Ok(has_work)
    }

    /// Applies the unread decisions and cancellations, and returns whether any had an effect.
    pub fn apply_decisions(&mut self, run: &mut Run) -> bool {
        let already_applied = self.cursor.decided.saturating_sub(self.cursor.steered) as usize;
        let mut has_effect = false;
        let mut withdrawn = 0;
        for (index, message) in self.messages.iter().enumerate().skip(already_applied) {
            match message {
                Message::Decision(decision) => has_effect |= decision.apply(run),
                Message::Cancellation => {
                    has_effect |= !run.has_ended();
                    run.cancel();
                    // Steering from before it would reopen a run that has its answer.
                    withdrawn = index + 1;
                }
                Message::Steering(_) => {}
            }
        }
        self.cursor.decided = self.end();
        self.skip(withdrawn);
        has_effect
    }

    /// Returns whether any message got past the hooks.
    async fn steer(&mut self, run: &mut Run, agent: &Agent, reporter: &Reporter<'_>) -> bool {
        let hooks = agent.hooks();
        let mut is_steered = false;
        for message in self.steering() {
            let review = hooks.review(run.session_id(), message.clone(), agent.redactor());
            match review.await {
                Ok(message) => {
                    reporter.steered(&message);
                    is_steered |= run.steer(message).is_ok();
                }
                Err(rejection) => reporter.warn(&rejection.to_string()),
            }
        }
        self.skip(self.messages.len());
        is_steered
    }

    fn skip(&mut self, count: usize) {
        self.messages.drain(..count);
        self.cursor.steered += count as u64;
    }
}

pub(super) async fn has_cancellation(log: &SideLog, from: u64) -> io::Result<bool> {
    let messages: Vec<Message> = log.read(from).await?;
    let is_cancellation = |message| matches!(message, Message::Cancellation);
    Ok(messages.into_iter().any(is_cancellation))
}

/// A run that follows another has that one's cursor, which does not fit a new inbox.
pub(super) fn reset_cursor(run: &mut Run) -> io::Result<()> {
    set_cursor(run, Cursor::default())
}

fn cursor_of(run: &Run) -> Cursor {
    run.remembered(CURSOR).unwrap_or_default()
}

fn set_cursor(run: &mut Run, cursor: Cursor) -> io::Result<()> {
    if cursor == cursor_of(run) {
        return Ok(());
    }
    let remembered = run.remember(CURSOR, &cursor);
    remembered.map_err(|error| io::Error::other(error.output.text))
}
