//! What a model is asked.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Memo, SpareAttempts};
use crate::message::Message;
use crate::tool::ToolSpec;

/// Everything that one model turn is asked, borrowed from the run.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The system prompt.
    pub system: Option<&'a str>,
    /// The history. In a request made by a run, every call has exactly one result, right after its turn.
    pub messages: &'a [Message],
    /// How many of the messages belong to earlier tasks. A model that cannot read the user's images in those gets a
    /// note in their place, while one in a later message fails the request.
    pub earlier: usize,
    /// The tools on offer. With none, the request must not mention tools.
    pub tools: &'a [ToolSpec],
    /// Choices that override the provider's own.
    pub settings: &'a Settings,
    /// A JSON Schema for the final answer. The run also states it in the task and checks the answer, so a
    /// provider may leave it out where a constrained reply would suppress tool calls.
    pub output_schema: Option<&'a serde_json::Value>,
    /// How long the run has left when the request is made.
    pub time_left: Option<Duration>,
    /// Under a hard budget, how often a billed failure may be followed by another attempt.
    pub spare_attempts: Option<&'a SpareAttempts>,
    /// Why the model is asked.
    pub purpose: Purpose,
    pub(crate) memo: Option<MemoOf<'a>>,
}

/// A memo, and the history that it belongs to.
#[derive(Clone, Copy)]
pub(crate) struct MemoOf<'a> {
    pub history: &'a [Message],
    pub memo: &'a Memo,
}

impl std::fmt::Debug for MemoOf<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.memo.fmt(f)
    }
}

impl<'a> Request<'a> {
    /// A request of messages alone.
    pub fn new(messages: &'a [Message]) -> Self {
        static UNSET: Settings = Settings {
            model: None,
            temperature: None,
            max_output_tokens: None,
        };
        Self {
            system: None,
            messages,
            earlier: 0,
            tools: &[],
            settings: &UNSET,
            output_schema: None,
            time_left: None,
            spare_attempts: None,
            purpose: Purpose::Turn,
            memo: None,
        }
    }

    /// Where a provider can keep its work on these messages for the run's next request.
    ///
    /// There is none unless [`messages`](Self::messages) is a run's own history, so a wrapper may put others there.
    pub fn memo(&self) -> Option<&'a Memo> {
        let MemoOf { history, memo } = self.memo?;
        std::ptr::eq(history, self.messages).then_some(memo)
    }
}

/// Why a [`Request`] is made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// To get on with the task.
    Turn,
    /// To summarise old history. The answer is not meant for the user.
    Summary,
}

/// A run's choices for its model. What is unset is left to the provider.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The model, in place of the provider's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The sampling temperature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    /// The most tokens of one reply, reasoning included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output_tokens: Option<u32>,
}

impl Settings {
    /// Sets the model.
    #[must_use]
    pub fn with_model(mut self, model: impl Into<String>) -> Self {
        self.model = Some(model.into());
        self
    }

    /// Sets the sampling temperature.
    #[must_use]
    pub fn with_temperature(mut self, temperature: f64) -> Self {
        self.temperature = Some(temperature);
        self
    }

    /// Sets the most tokens of one reply.
    #[must_use]
    pub fn with_max_output_tokens(mut self, tokens: u32) -> Self {
        self.max_output_tokens = Some(tokens);
        self
    }
}
