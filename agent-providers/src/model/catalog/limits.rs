use serde::{Deserialize, Serialize};

use super::table;
use crate::model::name::Name;

/// How much a model can read and write.
///
/// ```
/// use agent_providers::model::ModelLimits;
///
/// assert_eq!(ModelLimits::of("anthropic/claude-haiku-4.5"), Some(ModelLimits::new(200_000, 64_000)));
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelLimits {
    context_window: u64,
    max_output_tokens: u32,
}

impl ModelLimits {
    /// A model that reads up to `context_window` tokens, and writes up to `max_output_tokens` in one reply.
    pub fn new(context_window: u64, max_output_tokens: u32) -> Self {
        Self {
            context_window,
            max_output_tokens,
        }
    }

    /// The built-in limits of this model, under its maker's name for it, a cloud's or a gateway's.
    pub fn of(model: &str) -> Option<Self> {
        let row = table::find(Name::new(model).as_str())?;
        Some(Self::new(row.context_window, row.max_output_tokens))
    }

    /// The most tokens of a request.
    pub fn context_window(&self) -> u64 {
        self.context_window
    }

    /// The most tokens of a reply.
    pub fn max_output_tokens(&self) -> u32 {
        self.max_output_tokens
    }
}
