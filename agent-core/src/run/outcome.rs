//! How a run ended.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Run, history};
use crate::message::Message;
use crate::provider::{ErrorKind, ProviderError, Usage};
use crate::scope::WrongScope;
use crate::store::LogState;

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
    /// The cost in US dollars, or `None` if no reply came, any had no price, or one was broken off before its usage.
    pub cost_usd: Option<f64>,
    /// The part of the cost that is known, which is all of it if `cost_usd` is set.
    pub known_cost_usd: f64,
    /// The conversation, in which every call has exactly one result. [`Run::with_history`] continues it.
    pub history: Vec<Message>,
    /// For [`Status::Suspended`], the run itself: answer its [`waiting`](Run::waiting) calls and drive it again.
    /// For [`Status::WrongScope`], the run as it was.
    pub suspended: Option<Box<Run>>,
    /// For a status that [is resumable](Status::is_resumable), the run itself: drive it again once the outage is over
    /// or its limits are raised.
    pub stopped: Option<Box<Run>>,
    /// Present if the audit log lacks any of this run's records, whatever the status.
    pub audit_failure: Option<AuditFailure>,
}

/// What an audit sink failed to take.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AuditFailure {
    /// How many calls lack a record in some sink.
    pub calls: u32,
    /// Why the first of them does.
    pub first_cause: String,
}

impl fmt::Display for AuditFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the audit log lacks {} of the run's calls: {}",
            self.calls, self.first_cause
        )
    }
}

impl Outcome {
    /// The outcome of a run that could not be [bound](Run::bind). It shows nothing of the conversation, and hands
    /// the run back untouched.
    pub fn wrong_scope(run: Run) -> Self {
        Self {
            status: Status::WrongScope,
            text: String::new(),
            session_id: run.session_id().to_owned(),
            duration: Duration::ZERO,
            turns: 0,
            usage: Usage::default(),
            models: Vec::new(),
            cost_usd: None,
            known_cost_usd: 0.0,
            history: Vec::new(),
            suspended: Some(Box::new(run)),
            stopped: None,
            audit_failure: None,
        }
    }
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
    /// A [required](crate::Toolbox::with_required_audit) audit record could not be written, so its call did not run.
    AuditError(String),
    /// The run is bound to another [`TenantScope`](crate::TenantScope) than the toolbox's, so nothing was done.
    WrongScope,
    /// Nothing shows that the model finished an answer, for this cause.
    Unfinished(String),
    /// A [`Hook`](crate::Hook) refused the task for this reason, so nothing was sent or stored.
    Rejected(String),
    /// A [`Hook`](crate::Hook) panicked or overran its deadline, on the task or on the answer. Either is kept.
    HookError(String),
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
            Self::AuditError(_) => "audit_error",
            Self::WrongScope => "wrong_scope",
            Self::Unfinished(_) => "unfinished",
            Self::Rejected(_) => "rejected",
            Self::HookError(_) => "hook_error",
        }
    }

    /// Whether the model finished its answer.
    pub fn is_ok(&self) -> bool {
        matches!(self, Self::Ok)
    }

    /// Whether the run can go on: a limit, a failed hook or a failed audit sink stopped it, or a failure of the
    /// provider that time, credit or a new key mends.
    pub fn is_resumable(&self) -> bool {
        match self {
            Self::MaxTurns | Self::Timeout | Self::MaxTokens | Self::MaxCost => true,
            Self::HookError(_) | Self::AuditError(_) => true,
            Self::ProviderError(error) => {
                error.is_retryable()
                    || matches!(error.kind, ErrorKind::Quota | ErrorKind::Authentication)
            }
            _ => false,
        }
    }

    pub(super) fn unsupported(message: String) -> Self {
        Self::ProviderError(ProviderError::new(ErrorKind::Unsupported, message))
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
            Self::AuditError(cause) => {
                return write!(f, "a required audit record could not be written: {cause}");
            }
            Self::Unfinished(cause) => {
                return write!(f, "the model did not finish an answer: {cause}");
            }
            Self::Rejected(reason) => return write!(f, "a hook refused the task: {reason}"),
            Self::HookError(cause) => return write!(f, "a hook failed: {cause}"),
            Self::WrongScope => return WrongScope.fmt(f),
        })
    }
}

impl Run {
    /// The outcome. A run that is given up before [`Step::Done`](super::Step::Done) counts as cancelled.
    pub fn into_outcome(mut self) -> Outcome {
        self.mask_secrets();
        self.forget_request();
        self.reject_invalid_output();
        let is_suspended = self.log_state() == LogState::Waiting;
        let suspended = is_suspended.then(|| Box::new(self.clone()));
        let is_resumable = self
            .progress
            .status
            .as_ref()
            .is_some_and(Status::is_resumable);
        let stopped = is_resumable.then(|| Box::new(self.clone()));
        self.stop(if is_suspended {
            Status::Suspended
        } else {
            Status::Cancelled
        });
        self.refuse_open_calls();
        let text =
            history::last_turn(&self.history).filter(|(index, _)| *index > self.progress.task);
        let is_cost_whole = !self.progress.unpriced && !self.progress.is_cost_incomplete;
        Outcome {
            text: text.map(|(_, turn)| turn.text.clone()).unwrap_or_default(),
            status: self.progress.status.unwrap_or(Status::Cancelled),
            session_id: self.setup.session_id,
            duration: self.progress.elapsed,
            turns: self.progress.turns,
            usage: self.progress.usage,
            models: self.progress.models,
            cost_usd: self.progress.cost_usd.filter(|_| is_cost_whole),
            known_cost_usd: self.progress.cost_usd.unwrap_or(0.0),
            history: self.history.into_messages(),
            suspended,
            stopped,
            audit_failure: self.progress.audit_failure,
        }
    }
}
