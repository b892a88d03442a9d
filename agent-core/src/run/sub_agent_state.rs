//! What a run keeps of a sub-agent until its call has a result.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::tracked::Tracked;
use crate::message::CallId;
use crate::text::Redactor;
use crate::toolbox::{ApprovalRequest, BudgetShare, Decision};
use crate::usage::Tally;

/// The journals of the sub-agents of the open calls, by position and call id.
pub(super) type SubAgentEntries = Tracked<String, Arc<str>>;

/// Where a sub-agent stands, as its parent's run knows it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct SubAgentState {
    /// Its journal entries cover all that it has done. If they did not, resuming from them could run a call twice.
    pub is_resumable: bool,
    /// How many entries its journal has.
    pub entries: usize,
    /// How much of its usage the parent has counted already.
    pub billed: Tally,
    /// Its share of a hard budget when it last started.
    pub at_risk_usd: f64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<ApprovalRequest>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub decisions: Vec<(CallId, Decision)>,
}

impl SubAgentState {
    pub(super) fn start(&mut self, share: &BudgetShare) {
        self.is_resumable = false;
        // JSON has no infinity, and an endless budget needs nothing held back.
        let share = share.hard_cost_usd.filter(|share| share.is_finite());
        self.at_risk_usd = share.unwrap_or(0.0);
    }

    pub(super) fn waiting(&self) -> &[ApprovalRequest] {
        &self.waiting
    }

    pub(super) fn decide(&mut self, id: &CallId, decision: Decision) {
        self.waiting.retain(|request| request.call.id != *id);
        self.decisions.push((id.clone(), decision));
    }

    pub(super) fn can_go_on(&self) -> bool {
        self.waiting.is_empty() || !self.decisions.is_empty()
    }

    /// Returns whether it changed.
    pub(super) fn mask(&mut self, redactor: &Redactor) -> bool {
        let reasons = self
            .decisions
            .iter_mut()
            .filter_map(|(_, decision)| match decision {
                Decision::Denied { reason, .. } => Some(reason),
                Decision::Approved { .. } => None,
            });
        let mut is_changed = redactor.mask_registered_in_each(reasons);
        for request in &mut self.waiting {
            is_changed |= request.mask(redactor);
        }
        is_changed
    }

    /// What it may have used, if it is never heard from again.
    pub(super) fn worst_case(&self) -> Tally {
        Tally {
            is_cost_incomplete: true,
            reserved_usd: self.billed.reserved_usd + self.at_risk_usd,
            sub_agents: self.billed.sub_agents.max(1),
            ..self.billed.clone()
        }
    }
}
