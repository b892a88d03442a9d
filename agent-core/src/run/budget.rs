//! What a run has cost, and the hard budget that no request may risk passing.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::size::{uncounted_image_tokens, uncounted_turn_bytes};
use super::window::RequestPlan;
use super::{Run, Status};
use crate::provider::{Rate, Reply, SpareAttempts, Waste};
use crate::usage::Tally;

/// Servers add words of their own to a request, such as how to call tools.
const ADDED_TOKENS: u64 = 1000;
/// A reply with less room than this would only be cut off.
const FEWEST_REPLY_TOKENS: u32 = 256;
/// The cap under a hard budget for a model whose own is unknown.
const USUAL_REPLY_TOKENS: u32 = 16_384;

/// The figures that keep a run within a hard budget.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct HardBudget {
    pub rates: Vec<Rate>,
    pub reply_tokens: Option<u32>,
    /// The most that the last request could cost.
    pub worst_case: f64,
    #[serde(skip)]
    pub spare_attempts: Option<Arc<SpareAttempts>>,
    /// The budget lowered the last request's cap on output, so a reply that is cut off means that the budget is spent.
    pub is_binding: bool,
    /// The worst cases of the requests whose cost is unknown.
    pub reserved: f64,
}

impl Run {
    pub(super) fn bill(&mut self, reply: &Reply) {
        match reply.usage {
            Some(usage) => self.progress.usage += usage,
            None => self.progress.unmetered = true,
        }
        if !self.add_cost(reply.cost_usd) {
            self.progress.unpriced = true;
            self.reserve_attempts(1);
        }
        self.add_model(&reply.model);
    }

    fn add_model(&mut self, model: &String) {
        if !self.progress.models.contains(model) {
            self.progress.models.push(model.clone());
        }
    }

    /// What the run has used, for the parent of a sub-agent.
    pub(super) fn tally(&self) -> Tally {
        let progress = &self.progress;
        let audit_failure = progress.audit_failure.as_ref();
        Tally {
            usage: progress.usage,
            unmetered: progress.unmetered,
            cost_usd: progress.cost_usd,
            unpriced: progress.unpriced,
            is_cost_incomplete: progress.is_cost_incomplete,
            is_asking: progress.asked.is_some(),
            reserved_usd: self.cost().reserved_usd,
            models: progress.models.clone(),
            sub_agents: progress.sub_agents.saturating_add(1),
            unaudited_calls: audit_failure.map_or(0, |failure| failure.calls),
            audit_failure: audit_failure.map(|failure| failure.first_cause.clone()),
        }
    }

    /// Adds what a sub-agent has used since it was last `billed`.
    pub(super) fn bill_sub_agent(&mut self, tally: &Tally, billed: &Tally) {
        self.add_cost(
            tally
                .cost_usd
                .map(|cost| cost - billed.cost_usd.unwrap_or(0.0)),
        );
        if let Some(hard_budget) = &mut self.progress.hard_budget {
            // It falls when a request that was open gets its price.
            let change = tally.reserved_usd - billed.reserved_usd;
            hard_budget.reserved = (hard_budget.reserved + change).max(0.0);
        }
        tally.models.iter().for_each(|model| self.add_model(model));
        if let Some(cause) = &tally.audit_failure {
            self.note_unaudited(
                tally.unaudited_calls.saturating_sub(billed.unaudited_calls),
                cause,
            );
        }
        let progress = &mut self.progress;
        progress.usage += tally.usage.since(billed.usage);
        progress.unmetered |= tally.unmetered;
        progress.unpriced |= tally.unpriced;
        progress.is_cost_incomplete |= tally.is_cost_incomplete;
        let started = tally.sub_agents.saturating_sub(billed.sub_agents);
        progress.sub_agents = progress.sub_agents.saturating_add(started);
    }

    fn reserve_attempts(&mut self, attempts: u32) {
        if let Some(hard_budget) = &mut self.progress.hard_budget {
            hard_budget.reserved += f64::from(attempts) * hard_budget.worst_case;
        }
    }

    /// How many attempts at the last request may have been billed for.
    fn attempts(&self) -> u32 {
        let hard_budget = self.progress.hard_budget.as_ref();
        let spare = hard_budget.and_then(|hard_budget| hard_budget.spare_attempts.as_deref());
        spare.map_or(0, SpareAttempts::taken).saturating_add(1)
    }

    /// Bills the attempts that failed. If the request `has_reply`, the last is not among them.
    pub(super) fn bill_failed_attempts(&mut self, waste: Option<Box<Waste>>, has_reply: bool) {
        if let Some(waste) = waste {
            self.progress.usage += waste.usage;
            if !self.add_cost(Some(waste.cost_usd)) || waste.is_incomplete {
                self.progress.is_cost_incomplete = true;
                self.reserve_attempts((self.attempts() - u32::from(has_reply)).max(1));
            }
        }
    }

    /// Records a request that may have been billed, for an unknown amount.
    pub(super) fn bill_unknown(&mut self) {
        self.progress.is_cost_incomplete = true;
        self.reserve_attempts(self.attempts());
    }

    /// Adds the cost, and returns whether it was valid. A server may state any number, and a negative one must not
    /// refill the budget.
    fn add_cost(&mut self, cost: Option<f64>) -> bool {
        let cost = cost.filter(|cost| (0.0..=f64::from(u32::MAX)).contains(cost));
        if let Some(cost) = cost {
            *self.progress.cost_usd.get_or_insert(0.0) += cost;
        }
        cost.is_some()
    }

    /// Caps the reply at what a hard budget can still pay for, or fails if that is too little to be of use.
    pub(super) fn fit_budget(&mut self, plan: RequestPlan) -> Result<(), Status> {
        let Some(budget) = self.setup.limits.hard_cost_usd else {
            // The run may have had a budget that was since lifted.
            if let Some(hard_budget) = &mut self.progress.hard_budget {
                *hard_budget = HardBudget {
                    reserved: hard_budget.reserved,
                    ..HardBudget::default()
                };
            }
            return Ok(());
        };
        let Some(hard_budget) = self
            .progress
            .hard_budget
            .as_mut()
            .filter(|hard_budget| !hard_budget.rates.is_empty())
        else {
            return Err(Status::unsupported(
                "the model's price is unknown, so `hard_cost_usd` cannot be kept; give the provider its price".into(),
            ));
        };
        let messages = self.outgoing.messages.as_deref().unwrap_or(&self.history);
        let bytes = plan.bytes() + uncounted_turn_bytes(messages);
        // No tokenizer makes more than one token of a byte.
        let input_tokens = (bytes as u64 + ADDED_TOKENS)
            .saturating_add(uncounted_image_tokens(messages, &hard_budget.rates));
        let rates = || {
            hard_budget
                .rates
                .iter()
                .filter(|rate| rate.from_tokens <= input_tokens)
        };
        let highest = |part: fn(&Rate) -> f64| rates().map(part).fold(0.0, f64::max) / 1e6;
        let for_input = input_tokens as f64 * highest(|rate| rate.input);
        let per_token = highest(|rate| rate.output);
        let left =
            budget - self.progress.cost_usd.unwrap_or(0.0) - hard_budget.reserved - for_input;
        let affordable = match per_token > 0.0 {
            true => (left / per_token) as u32,
            false => u32::MAX,
        };
        let wanted = self
            .setup
            .settings
            .max_output_tokens
            .or(hard_budget.reply_tokens)
            .unwrap_or(USUAL_REPLY_TOKENS);
        if left.is_nan() || left < 0.0 || affordable < wanted.min(FEWEST_REPLY_TOKENS) {
            return Err(Status::MaxCost);
        }
        let cap = wanted.min(affordable);
        hard_budget.is_binding = cap < wanted;
        hard_budget.worst_case = for_input + f64::from(cap) * per_token;
        let spare = match hard_budget.worst_case > 0.0 {
            true => ((left - f64::from(cap) * per_token) / hard_budget.worst_case) as u32,
            false => u32::MAX,
        };
        hard_budget.spare_attempts = Some(Arc::new(SpareAttempts::new(spare)));
        self.outgoing.settings = Some(self.setup.settings.clone().with_max_output_tokens(cap));
        Ok(())
    }
}
