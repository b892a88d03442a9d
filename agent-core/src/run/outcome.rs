use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Run, history};
use crate::message::Message;
use crate::provider::{ProviderError, Usage};

/// How a run ended, and what it took.
#[derive(Debug, Clone)]
#[non_exhaustive]
#[must_use = "a run that failed says so only in its outcome"]
pub struct Outcome {
    /// Why it ended.
    pub status: Status,
    /// The text of the model's last turn. It is a finished answer only if the status is [`Status::Ok`].
    pub text: String,
    /// The run's session id.
    pub session_id: String,
    /// The time spent.
    pub duration: Duration,
    /// How many calls went to the provider, failed ones and summaries included.
    pub turns: u32,
    /// The tokens of every reply that reported them.
    pub usage: Usage,
    /// The models billed, each once, in order of first use.
    pub models: Vec<String>,
    /// The cost in US dollars, or `None` if no reply came or any had no price.
    pub cost_usd: Option<f64>,
    /// The conversation, in which every call has exactly one result. [`Run::with_history`] continues it.
    pub history: Vec<Message>,
    /// For [`Status::Suspended`], the run itself: answer its [`waiting`](Run::waiting) calls and drive it again.
    pub suspended: Option<Box<Run>>,
}

/// Why a run ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The model finished its answer.
    Ok,
    /// The provider failed, or cannot do what the run needs.
    ProviderError(ProviderError),
    /// The run used all its turns.
    MaxTurns,
    /// The run used all its time.
    Timeout,
    /// The host cancelled it.
    Cancelled,
    /// The reply hit a token limit.
    CutOff,
    /// The model refused, or its reply was filtered.
    Refused,
    /// The token budget is spent.
    MaxTokens,
    /// The dollar budget is spent.
    MaxCost,
    /// The model kept making the same calls with the same results, though warned.
    Repeating,
    /// The answer never fitted the type asked for. This is its last fault.
    InvalidOutput(String),
    /// A call waits for approval; see [`Outcome::suspended`].
    Suspended,
    /// The journal could not be written, so the run stopped short of doing what it could not record.
    JournalError(String),
}

impl Status {
    /// The status's stable name, such as `ok` or `max_turns`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::ProviderError(_) => "provider_error",
            Self::MaxTurns => "max_turns",
            Self::Timeout => "timeout",
            Self::Cancelled => "cancelled",
            Self::CutOff => "cut_off",
            Self::Refused => "refused",
            Self::MaxTokens => "max_tokens",
            Self::MaxCost => "max_cost",
            Self::Repeating => "repeating",
            Self::InvalidOutput(_) => "invalid_output",
            Self::Suspended => "suspended",
            Self::JournalError(_) => "journal_error",
        }
    }

    /// Whether the model finished its answer.
    pub fn is_ok(&self) -> bool {
        matches!(self, Self::Ok)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ok => "the model finished",
            Self::ProviderError(error) => return error.fmt(f),
            Self::MaxTurns => "the run used all its turns",
            Self::Timeout => "the run ran out of time",
            Self::Cancelled => "the run was cancelled",
            Self::CutOff => "the reply was cut off by a token limit",
            Self::Refused => "the reply was refused or filtered",
            Self::MaxTokens => "the token budget is spent",
            Self::MaxCost => "the dollar budget is spent",
            Self::Repeating => "the model kept repeating the same calls",
            Self::InvalidOutput(fault) => {
                return write!(f, "the answer does not fit its type: {fault}");
            }
            Self::Suspended => "a call waits for approval",
            Self::JournalError(cause) => {
                return write!(f, "the journal could not be written: {cause}");
            }
        })
    }
}

impl Run {
    /// The outcome. A run that is given up before [`Step::Done`](super::Step::Done) counts as cancelled.
    pub fn into_outcome(mut self) -> Outcome {
        let is_suspended = self.progress.status.is_none() && !self.waiting().is_empty();
        let suspended = is_suspended.then(|| Box::new(self.clone()));
        self.stop(if is_suspended {
            Status::Suspended
        } else {
            Status::Cancelled
        });
        self.refuse_open_calls();
        let text =
            history::last_turn(&self.history).filter(|(index, _)| *index > self.progress.task);
        Outcome {
            text: text.map(|(_, turn)| turn.text.clone()).unwrap_or_default(),
            status: self.progress.status.unwrap_or(Status::Cancelled),
            session_id: self.setup.session_id,
            duration: self.progress.elapsed,
            turns: self.progress.turns,
            usage: self.progress.usage,
            models: self.progress.models,
            cost_usd: self.progress.cost_usd.filter(|_| !self.progress.unpriced),
            history: self.history.into_messages(),
            suspended,
        }
    }
}
