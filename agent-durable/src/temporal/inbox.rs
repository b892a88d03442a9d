//! What hosts send to a run. It goes through the store, and a signal only says that there is something.

use std::io;

use agent_core::Agent;
use agent_core::agent::Reporter;
use agent_core::message::{CallId, UserMessage};
use agent_core::run::Run;
use agent_core::store::BlobId;
use agent_core::toolbox::ApprovalRequest;
use serde::{Deserialize, Serialize};

use super::side_log::SideLog;

const CURSOR: &str = "temporal.inbox";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Letter {
    Decision(Decision),
    Steering(UserMessage),
    Cancellation,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Decision {
    call: CallId,
    /// A call may be asked about again with another preview, which a late copy of this must not approve.
    question: BlobId,
    person: String,
    /// The reason, if it is one.
    denial: Option<String>,
}

/// How much of the inbox a run has taken. The run remembers it, so it is saved together with the letters' effects.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Cursor {
    /// For steering, which waits for the model's next turn.
    steered: u64,
    /// For the rest.
    read: u64,
}

/// The letters that a run may still need.
pub(super) struct Inbox {
    cursor: Cursor,
    /// From position `cursor.steered` on.
    letters: Vec<Letter>,
}

impl Decision {
    pub fn new(request: &ApprovalRequest, person: String, denial: Option<String>) -> Self {
        Self {
            call: request.call.id.clone(),
            question: question_of(request),
            person,
            denial,
        }
    }

    /// Returns whether its question was still open.
    fn apply(&self, run: &mut Run) -> bool {
        let is_open = run
            .waiting()
            .iter()
            .any(|it| question_of(it) == self.question);
        let decide = |run: &mut Run| match &self.denial {
            Some(reason) => run.deny_as(&self.call, &self.person, reason),
            None => run.approve_as(&self.call, &self.person),
        };
        is_open && decide(run).is_ok()
    }
}

fn question_of(request: &ApprovalRequest) -> BlobId {
    let shown = (&request.call, &request.effects, &request.preview);
    BlobId::of(&serde_json::to_vec(&shown).unwrap_or_default())
}

impl Inbox {
    pub async fn read(log: &SideLog, run: &Run) -> io::Result<Self> {
        let cursor: Cursor = run.remembered(CURSOR).unwrap_or_default();
        let letters = log.read(cursor.steered).await?;
        Ok(Self { cursor, letters })
    }

    /// Whether anyone has ever cancelled the run.
    pub async fn has_cancellation(log: &SideLog) -> io::Result<bool> {
        let letters: Vec<Letter> = log.read(0).await?;
        Ok(letters.iter().any(|it| matches!(it, Letter::Cancellation)))
    }

    /// The position of the next letter.
    pub fn end(&self) -> u64 {
        self.cursor.steered + self.letters.len() as u64
    }

    /// The steering messages that the model has yet to read.
    pub fn steering(&self) -> impl Iterator<Item = &UserMessage> {
        self.letters.iter().filter_map(|letter| match letter {
            Letter::Steering(message) => Some(message),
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
        let before = self.cursor;
        let mut has_news = self.decide(run);
        if run.can_be_steered() || self.steering().next().is_none() {
            has_news |= self.steer(run, agent, reporter).await;
        }
        if self.cursor != before {
            let remembered = run.remember(CURSOR, &self.cursor);
            remembered.map_err(|error| io::Error::other(error.output.text))?;
        }
        Ok(has_news)
    }

    fn decide(&mut self, run: &mut Run) -> bool {
        let mut has_news = false;
        let letters = (self.cursor.steered..).zip(&self.letters);
        for (_, letter) in letters.filter(|(position, _)| *position >= self.cursor.read) {
            match letter {
                Letter::Decision(decision) => has_news |= decision.apply(run),
                Letter::Cancellation => {
                    has_news |= !run.has_ended();
                    run.cancel();
                }
                Letter::Steering(_) => {}
            }
        }
        self.cursor.read = self.end();
        has_news
    }

    async fn steer(&mut self, run: &mut Run, agent: &Agent, reporter: &Reporter<'_>) -> bool {
        let mut has_news = false;
        for message in self.steering() {
            let review = agent
                .hooks()
                .review(run.session_id(), message.clone(), agent.redactor());
            match review.await {
                Ok(message) => {
                    reporter.steered(&message);
                    has_news |= run.steer(message).is_ok();
                }
                Err(rejection) => reporter.warn(&rejection.to_string()),
            }
        }
        self.cursor.steered = self.end();
        self.letters.clear();
        has_news
    }
}
