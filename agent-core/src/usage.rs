//! What requests have used: tokens, and for a whole run dollars too.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// Counts of tokens, which mean the same for every vendor.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// All input, including what was read from or written to a cache.
    pub input_tokens: u64,
    /// All output, including reasoning.
    pub output_tokens: u64,
    /// The part of the input that was read from a cache.
    pub cached_input_tokens: u64,
    /// The part of the input that was written to a cache.
    pub cache_write_tokens: u64,
    /// The part of the output spent on reasoning.
    pub reasoning_tokens: u64,
}

impl Usage {
    /// Usage with no caching or reasoning.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self {
            input_tokens,
            output_tokens,
            ..Self::default()
        }
    }

    /// Input and output together.
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

/// Saturates, since the counts come from a server.
impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        *self = Self {
            input_tokens: self.input_tokens.saturating_add(more.input_tokens),
            output_tokens: self.output_tokens.saturating_add(more.output_tokens),
            cached_input_tokens: self
                .cached_input_tokens
                .saturating_add(more.cached_input_tokens),
            cache_write_tokens: self
                .cache_write_tokens
                .saturating_add(more.cache_write_tokens),
            reasoning_tokens: self.reasoning_tokens.saturating_add(more.reasoning_tokens),
        };
    }
}

impl Usage {
    /// What has been added since `earlier`.
    pub(crate) fn since(self, earlier: Self) -> Self {
        let added = |count: fn(Self) -> u64| count(self).saturating_sub(count(earlier));
        Self {
            input_tokens: added(|it| it.input_tokens),
            output_tokens: added(|it| it.output_tokens),
            cached_input_tokens: added(|it| it.cached_input_tokens),
            cache_write_tokens: added(|it| it.cache_write_tokens),
            reasoning_tokens: added(|it| it.reasoning_tokens),
        }
    }
}

/// What a sub-agent has used so far, to be added to its parent's totals.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tally {
    pub usage: Usage,
    pub unmetered: bool,
    pub cost_usd: Option<f64>,
    pub unpriced: bool,
    pub is_cost_incomplete: bool,
    /// It has a request open.
    pub is_asking: bool,
    /// The worst cases of the requests whose cost is unknown, an open one included.
    pub reserved_usd: f64,
    pub models: Vec<String>,
    /// Itself and its descendants.
    pub sub_agents: u32,
    /// How many calls lack an audit record.
    pub unaudited_calls: u32,
    /// Why the first of them does.
    pub audit_failure: Option<String>,
}
