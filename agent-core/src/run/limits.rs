//! The limits of a run, and the check of which one is spent.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Run, Status, is_default};
use crate::provider::ModelInfo;
use crate::tool::Budget;

/// When a run must stop. In a configuration file every key is optional, and `timeout` is `timeout_seconds`.
///
/// `max_tokens` and `max_cost_usd` are checked before each request, so a run can pass them by its last turn.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// The most calls to the provider. The default is 50.
    pub max_turns: u32,
    /// The most time, not counting any spent suspended or stored. The default is 30 minutes.
    #[serde(rename = "timeout_seconds", with = "seconds")]
    pub timeout: Duration,
    /// The most input and output tokens, summed over all turns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u64>,
    /// The most US dollars. With a model of unknown price this is an error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost_usd: Option<f64>,
    /// US dollars that no request may risk passing: a reply is capped at what is left, and a request whose worst case
    /// cannot be paid for is not sent. With a model of unknown price this is an error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hard_cost_usd: Option<f64>,
    /// How often in a row the model is told to send its calls again, in parts, after a token limit cut them off. The
    /// default is 0, so the first such reply ends the run.
    #[serde(skip_serializing_if = "is_default")]
    pub max_cut_off_retries: u32,
    /// Whether the last turn that `max_turns` allows offers no tools and asks for the answer. Off by default.
    #[serde(skip_serializing_if = "is_default")]
    pub answer_on_last_turn: bool,
    /// How often a turn may make the same calls and get the same results, with nothing new in between. The
    /// model is warned twice first. The default is 5, and 0 turns the check off.
    pub max_repeats: u32,
    /// How often an answer of the wrong type is sent back to be mended. The default is 2.
    pub max_output_retries: u32,
    /// The model's window in tokens. By default it is the provider's figure; with none, history is compacted
    /// only once the server refuses it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_window: Option<u64>,
    /// How many [sub-agents](crate::SubAgent) the run may start, with those that they start. The default is 64.
    #[serde(skip_serializing_if = "is::<SUB_AGENTS>")]
    pub max_sub_agents: u32,
    /// How deep sub-agents may nest, up to 5. The default is 1, so a sub-agent starts none of its own.
    #[serde(skip_serializing_if = "is::<SUB_AGENT_DEPTH>")]
    pub max_sub_agent_depth: u32,
}

const SUB_AGENTS: u32 = 64;
const SUB_AGENT_DEPTH: u32 = 1;

fn is<const DEFAULT: u32>(value: &u32) -> bool {
    *value == DEFAULT
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_turns: 50,
            timeout: Duration::from_secs(30 * 60),
            max_tokens: None,
            max_cost_usd: None,
            hard_cost_usd: None,
            max_cut_off_retries: 0,
            answer_on_last_turn: false,
            max_repeats: 5,
            max_output_retries: 2,
            context_window: None,
            max_sub_agents: SUB_AGENTS,
            max_sub_agent_depth: SUB_AGENT_DEPTH,
        }
    }
}

impl Limits {
    /// The lower of the two dollar budgets.
    fn dollars(&self) -> Option<f64> {
        self.max_cost_usd
            .into_iter()
            .chain(self.hard_cost_usd)
            .reduce(f64::min)
    }

    /// Sets [`max_turns`](Self::max_turns).
    #[must_use]
    pub fn with_max_turns(self, max_turns: u32) -> Self {
        Self { max_turns, ..self }
    }

    /// Sets [`timeout`](Self::timeout).
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets [`max_tokens`](Self::max_tokens).
    #[must_use]
    pub fn with_max_tokens(self, tokens: u64) -> Self {
        Self {
            max_tokens: Some(tokens),
            ..self
        }
    }

    /// Sets [`max_cost_usd`](Self::max_cost_usd).
    #[must_use]
    pub fn with_max_cost_usd(self, dollars: f64) -> Self {
        Self {
            max_cost_usd: Some(dollars),
            ..self
        }
    }

    /// Sets [`hard_cost_usd`](Self::hard_cost_usd).
    #[must_use]
    pub fn with_hard_cost_usd(self, dollars: f64) -> Self {
        Self {
            hard_cost_usd: Some(dollars),
            ..self
        }
    }

    /// Sets [`max_cut_off_retries`](Self::max_cut_off_retries).
    #[must_use]
    pub fn with_max_cut_off_retries(self, max_cut_off_retries: u32) -> Self {
        Self {
            max_cut_off_retries,
            ..self
        }
    }

    /// Sets [`answer_on_last_turn`](Self::answer_on_last_turn).
    #[must_use]
    pub fn with_answer_on_last_turn(self, answer_on_last_turn: bool) -> Self {
        Self {
            answer_on_last_turn,
            ..self
        }
    }

    /// Sets [`max_repeats`](Self::max_repeats).
    #[must_use]
    pub fn with_max_repeats(self, max_repeats: u32) -> Self {
        Self {
            max_repeats,
            ..self
        }
    }

    /// Sets [`max_output_retries`](Self::max_output_retries).
    #[must_use]
    pub fn with_max_output_retries(self, max_output_retries: u32) -> Self {
        Self {
            max_output_retries,
            ..self
        }
    }

    /// Sets [`context_window`](Self::context_window).
    #[must_use]
    pub fn with_context_window(self, tokens: u64) -> Self {
        Self {
            context_window: Some(tokens),
            ..self
        }
    }

    /// Sets [`max_sub_agents`](Self::max_sub_agents).
    #[must_use]
    pub fn with_max_sub_agents(self, max_sub_agents: u32) -> Self {
        Self {
            max_sub_agents,
            ..self
        }
    }

    /// Sets [`max_sub_agent_depth`](Self::max_sub_agent_depth).
    #[must_use]
    pub fn with_max_sub_agent_depth(self, max_sub_agent_depth: u32) -> Self {
        Self {
            max_sub_agent_depth,
            ..self
        }
    }
}

impl Run {
    /// Takes the window and rates from what the provider knows, and ends the run before any request if it has a dollar
    /// budget that the model has no price for. [`Agent`](crate::Agent) calls this itself.
    pub fn check_model(&mut self, model: &ModelInfo) {
        let name = self.secrets.masked(model.model.clone());
        self.progress.context.switch_model(name);
        self.progress.context.model_window = model.context_window;
        if self.setup.limits.hard_cost_usd.is_some() {
            let hard_budget = self.progress.hard_budget.get_or_insert_default();
            hard_budget.rates = model.rates.clone();
            hard_budget.reply_tokens = model.max_output_tokens;
        }
        if model.unpriced && self.setup.limits.max_cost_usd.is_some() {
            self.stop(unpriced(&self.secrets.masked(model.model.clone())));
        }
    }

    pub(super) fn budget(&self) -> Budget {
        let limits = &self.setup.limits;
        let progress = &self.progress;
        let spent = progress.cost_usd.unwrap_or(0.0);
        Budget {
            turns: Some(limits.max_turns.saturating_sub(progress.turns)),
            tokens: limits
                .max_tokens
                .map(|most| most.saturating_sub(progress.usage.total_tokens())),
            cost_usd: limits.dollars().map(|most| (most - spent).max(0.0)),
        }
    }

    /// The limit that forbids another request, if any does.
    pub(super) fn spent_limit(&self) -> Option<Status> {
        let limits = &self.setup.limits;
        let progress = &self.progress;
        let spent = progress.cost_usd.unwrap_or(0.0);
        if limits.dollars().is_some() && progress.unpriced {
            Some(unpriced(&progress.models.join(", ")))
        } else if limits.max_tokens.is_some() && progress.unmetered {
            Some(Status::unsupported(
                "the server reports no usage, so `max_tokens` cannot be kept; use `max_turns`"
                    .into(),
            ))
        } else if limits
            .max_cost_usd
            .is_some_and(|budget| spent >= budget || budget.is_nan())
        {
            Some(Status::MaxCost)
        } else if limits
            .max_tokens
            .is_some_and(|budget| progress.usage.total_tokens() >= budget)
        {
            Some(Status::MaxTokens)
        } else {
            (progress.turns >= limits.max_turns).then_some(Status::MaxTurns)
        }
    }
}

fn unpriced(model: &str) -> Status {
    Status::unsupported(format!(
        "the cost of {model:?} is unknown, so `max_cost_usd` cannot be kept; give the provider its price, or use \
         `max_tokens`"
    ))
}

mod seconds {
    use std::time::Duration;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(
        duration: &Duration,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(duration.as_secs_f64())
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Duration, D::Error> {
        match f64::deserialize(deserializer)? {
            seconds if seconds >= 0.0 => {
                Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
            }
            other => Err(D::Error::custom(format!(
                "`timeout_seconds` must be zero or more, not {other}"
            ))),
        }
    }
}
