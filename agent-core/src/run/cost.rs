//! The bill of a run, in a form that adds up.

use serde::{Deserialize, Serialize};

use super::Run;
use crate::provider::Usage;

/// What some work has cost so far.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Cost {
    /// The US dollars that are known to be spent.
    pub usd: f64,
    /// The bill may be higher: a model had no price, or a request broke off before its usage came.
    pub is_incomplete: bool,
    /// Under a hard budget, the most that the requests of unknown cost can add.
    pub reserved_usd: f64,
    /// The tokens of every reply that reported them.
    pub usage: Usage,
}

impl std::ops::AddAssign for Cost {
    fn add_assign(&mut self, more: Self) {
        self.usd += more.usd;
        self.is_incomplete |= more.is_incomplete;
        self.reserved_usd += more.reserved_usd;
        self.usage += more.usage;
    }
}

impl Run {
    /// What the run has cost so far, summaries and sub-agents included. An open request counts as of unknown cost.
    pub fn cost(&self) -> Cost {
        let progress = &self.progress;
        let is_asking = progress.asked.is_some();
        let hard_budget = progress.hard_budget.as_ref();
        Cost {
            usd: progress.cost_usd.unwrap_or(0.0),
            is_incomplete: progress.unpriced || progress.is_cost_incomplete || is_asking,
            reserved_usd: hard_budget.map_or(0.0, |hard_budget| match is_asking {
                true => hard_budget.reserved + hard_budget.worst_case,
                false => hard_budget.reserved,
            }),
            usage: progress.usage,
        }
    }
}
