//! What a model answers, whole and in pieces.

use serde::{Deserialize, Serialize};

use super::Waste;
use crate::message::AssistantMessage;
use crate::usage::Usage;

/// A model's whole answer to one request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    /// What it said.
    pub message: AssistantMessage,
    /// Why it stopped.
    pub finish: Finish,
    /// The tokens used, if the server said.
    pub usage: Option<Usage>,
    /// The model billed: the one that the reply names, else the one requested.
    pub model: String,
    /// The cost in US dollars, if known.
    pub cost_usd: Option<f64>,
    /// What failed attempts before this one were billed for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waste: Option<Box<Waste>>,
}

impl Reply {
    /// A complete reply whose usage and cost are unknown.
    pub fn new(model: impl Into<String>, message: AssistantMessage) -> Self {
        Self {
            message,
            finish: Finish::Complete,
            usage: None,
            model: model.into(),
            cost_usd: None,
            waste: None,
        }
    }

    /// Sets why the model stopped.
    #[must_use]
    pub fn with_finish(mut self, finish: Finish) -> Self {
        self.finish = finish;
        self
    }

    /// Sets the tokens used.
    #[must_use]
    pub fn with_usage(mut self, usage: Usage) -> Self {
        self.usage = Some(usage);
        self
    }

    /// Sets the cost in US dollars.
    #[must_use]
    pub fn with_cost_usd(mut self, dollars: f64) -> Self {
        self.cost_usd = Some(dollars);
        self
    }
}

/// Why a model stopped.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// It had said all, whether or not that includes calls.
    Complete,
    /// It hit a token limit. None of its calls may run.
    CutOff,
    /// It refused, or was filtered. None of its calls may run.
    Refused,
    /// It wants its turn sent back so that it can go on.
    Paused,
    /// A reason of the server's own, which a run treats as [`Complete`](Self::Complete).
    Other(String),
    /// It stopped with neither text nor a call. A run asks again.
    Empty,
    /// It stopped for this reason, which does not show that its text is whole. None of its calls may run.
    Unfinished(String),
    /// The host stopped waiting for it. The message holds the text that had come.
    Interrupted,
}

/// A piece of an answer, for display while the rest arrives. The [`Reply`] is the record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delta<'a> {
    /// More of the visible answer.
    Text(&'a str),
    /// More reasoning.
    Reasoning(&'a str),
    /// More of some call's JSON arguments.
    Arguments(&'a str),
    /// The attempt failed and another begins: forget this turn's deltas so far.
    Discard,
}

/// Where a provider reports each [`Delta`]. Pass `&mut |_| {}` to ignore them.
pub type OnDelta<'a> = &'a mut (dyn FnMut(Delta<'_>) + Send + 'a);
