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
        let ceiling = progress.ceiling.as_ref();
        Cost {
            usd: progress.cost_usd.unwrap_or(0.0),
            is_incomplete: progress.unpriced || progress.is_cost_incomplete || is_asking,
            reserved_usd: ceiling.map_or(0.0, |ceiling| match is_asking {
                true => ceiling.reserved + ceiling.worst_case,
                false => ceiling.reserved,
            }),
            usage: progress.usage,
        }
    }
}
