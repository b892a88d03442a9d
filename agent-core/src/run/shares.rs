//! Dividing what a run has left among the sub-agents that start together.

use super::{Limits, Run};
use crate::tool::{ToolError, ToolSpec};
use crate::toolbox::{BudgetShare, PendingCall, ReviewState};

/// Each level stores the journal of the next as text, which doubles its escapes.
const MAX_DEPTH: u32 = 5;

impl Run {
    /// Gives each sub-agent in a batch an equal share, and refuses those that would pass a limit.
    ///
    /// The shares are fixed, so they hold wherever the calls run, and in whatever order.
    pub(super) fn assign_shares(&self, batch: &mut [PendingCall], tools: &[ToolSpec]) {
        let is_sub_agent = |name: &str| {
            tools
                .iter()
                .any(|tool| tool.is_sub_agent && tool.name == name)
        };
        let limits = &self.setup.limits;
        let mut room = limits
            .max_sub_agents
            .saturating_sub(self.progress.sub_agents);
        let mut admitted = Vec::new();
        for PendingCall { pending } in batch
            .iter_mut()
            .filter(|call| is_sub_agent(&call.call().name))
        {
            if !pending.has_begun() {
                if let Some(refusal) = limits.refusal(room) {
                    pending.review_state = ReviewState::Refused(refusal);
                    continue;
                }
                room -= 1;
            }
            admitted.push(pending.sub_agent_input.get_or_insert_default());
        }
        let among = admitted.len() as u32;
        for input in admitted {
            input.share = self.share(among, room);
        }
    }

    /// An equal share for one of `among` sub-agents, which may start `sub_agents` more between them.
    pub(super) fn share(&self, among: u32, sub_agents: u32) -> BudgetShare {
        let limits = &self.setup.limits;
        // If a reply had no price, the whole budget may be spent.
        let spent = match self.progress.unpriced {
            true => f64::INFINITY,
            false => self.progress.cost_usd.unwrap_or(0.0),
        };
        let tokens = self.budget().tokens;
        let tokens = tokens.map(|left| if self.progress.unmetered { 0 } else { left });
        let part = |left: f64| left.max(0.0) / f64::from(among);
        BudgetShare {
            tokens: tokens.map(|left| left / u64::from(among)),
            cost_usd: limits.max_cost_usd.map(|most| part(most - spent)),
            hard_cost_usd: limits
                .hard_cost_usd
                .map(|most| part(most - spent - self.cost().reserved_usd)),
            sub_agents: sub_agents / among,
            depth: limits.max_sub_agent_depth.min(MAX_DEPTH).saturating_sub(1),
        }
    }

    /// Holds a sub-agent's run to its `own` limits, and to `share` on top of what it has used already.
    pub(crate) fn within(self, own: &Limits, share: &BudgetShare) -> Self {
        let progress = &self.progress;
        let spent = progress.cost_usd.unwrap_or(0.0);
        let lower = |own: Option<f64>, allowed: Option<f64>| {
            own.into_iter().chain(allowed).reduce(f64::min)
        };
        let tokens = share
            .tokens
            .map(|more| more.saturating_add(progress.usage.total_tokens()));
        let hard_cost_usd = share
            .hard_cost_usd
            .map(|more| more + spent + self.cost().reserved_usd);
        let limits = Limits {
            max_tokens: own.max_tokens.into_iter().chain(tokens).min(),
            max_cost_usd: lower(own.max_cost_usd, share.cost_usd.map(|more| more + spent)),
            hard_cost_usd: lower(own.hard_cost_usd, hard_cost_usd),
            max_sub_agents: share.sub_agents.saturating_add(progress.sub_agents),
            max_sub_agent_depth: share.depth,
            ..own.clone()
        };
        self.with_limits(limits)
    }
}

impl Limits {
    /// Why no sub-agent may start when there is `room` for that many more.
    fn refusal(&self, room: u32) -> Option<ToolError> {
        if self.max_sub_agent_depth == 0 {
            return Some(BudgetShare::too_deep());
        }
        (room == 0).then(|| BudgetShare::too_many(self.max_sub_agents))
    }
}
