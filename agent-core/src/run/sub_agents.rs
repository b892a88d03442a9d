//! Storing, resuming, billing and masking the sub-agents of a run.
//!
//! The sub-agent's journal lies inside the run, one entry to a key. So whatever stores the run stores its sub-agents,
//! and what is stored grows in step with their histories.

use std::sync::Arc;

use super::calls::CallState;
use super::entry::RunLoader;
use super::secrets::Secrets;
use super::sub_agent_state::SubAgentState;
use super::{Run, Status};
use crate::message::{CallId, ErrorCode, ToolResult};
use crate::toolbox::{CallData, PausedCall, SubAgentInput};
use crate::usage::Tally;

fn key(id: &CallId, position: usize) -> String {
    format!("{position}:{id}")
}

impl Run {
    fn sub_agent(&self, id: &CallId) -> Option<&SubAgentState> {
        match self.calls.get(id)? {
            CallState::Started(started) => started.sub_agent.as_ref(),
            _ => None,
        }
    }

    /// The call's sub-agent, if it can go on from what the run holds.
    pub(super) fn resumable(&self, id: &CallId) -> Option<&SubAgentState> {
        self.sub_agent(id)
            .filter(|sub_agent| sub_agent.is_resumable)
    }

    /// Whether `call` resumes a sub-agent from its latest state. A late copy of an earlier call does not.
    pub(super) fn is_resumed_by(&self, call: &CallData) -> bool {
        let Some(input) = &call.sub_agent_input else {
            return false;
        };
        let state = self.resumable(&call.call.id);
        input.is_resumed && state.is_some_and(|state| state.entries == input.entries.len())
    }

    pub(super) fn edit_sub_agent(&mut self, id: &CallId, edit: impl FnOnce(&mut SubAgentState)) {
        if let Some(CallState::Started(mut started)) = self.calls.get(id).cloned()
            && let Some(sub_agent) = &mut started.sub_agent
        {
            edit(sub_agent);
            self.calls
                .set(id.clone(), Some(CallState::Started(started)));
        }
    }

    pub(super) fn mark_resumable(&mut self, id: &CallId) {
        self.edit_sub_agent(id, |sub_agent| sub_agent.is_resumable = true);
    }

    /// The input with which the call's sub-agent is resumed or cancelled.
    pub(super) fn resumption(&self, id: &CallId) -> Option<Box<SubAgentInput>> {
        Some(Box::new(SubAgentInput {
            share: self.share(1, 0),
            is_resumed: true,
            decisions: self.resumable(id)?.decisions.clone(),
            entries: self.entries_of(id),
            saver: None,
        }))
    }

    fn entries_of(&self, id: &CallId) -> Vec<Arc<str>> {
        let entries = (0..).map_while(|position| self.sub_agent_entries.get(&key(id, position)));
        entries.cloned().collect()
    }

    /// Adds to a sub-agent's journal and to the bill, and returns whether `position` was the journal's end.
    pub(super) fn take_entries(
        &mut self,
        id: &CallId,
        position: usize,
        entries: Vec<Arc<str>>,
        tally: Tally,
    ) -> bool {
        let Some(sub_agent) = self.sub_agent(id).filter(|it| it.entries == position) else {
            return false;
        };
        self.bill_sub_agent(&tally, &sub_agent.billed.clone());
        self.edit_sub_agent(id, |sub_agent| {
            sub_agent.entries += entries.len();
            sub_agent.billed = tally;
            // Its own run has these now.
            sub_agent.waiting.clear();
            sub_agent.decisions.clear();
        });
        for (position, entry) in (position..).zip(entries) {
            self.sub_agent_entries.set(key(id, position), Some(entry));
        }
        true
    }

    pub(super) fn take_pause(&mut self, mut call: PausedCall) {
        if !self.take_entries(&call.call_id, call.position, call.entries, call.tally) {
            return;
        }
        call.waiting
            .iter_mut()
            .for_each(|request| self.accept_request(request));
        self.edit_sub_agent(&call.call_id, |sub_agent| {
            sub_agent.is_resumable = true;
            sub_agent.waiting = call.waiting;
        });
    }

    /// Bills the sub-agent of the call that `result` answers, if it has one, and forgets it.
    pub(super) fn close_sub_agent(&mut self, result: &ToolResult, tally: Option<Tally>) {
        let id = result.call_id();
        let Some(sub_agent) = self.sub_agent(id).cloned() else {
            return;
        };
        let is_lost = result.error() == Some(&ErrorCode::UNKNOWN_OUTCOME);
        self.progress.is_cost_incomplete |= tally.as_ref().unwrap_or(&sub_agent.billed).is_asking;
        if let Some(tally) = tally.or_else(|| is_lost.then(|| sub_agent.worst_case())) {
            self.bill_sub_agent(&tally, &sub_agent.billed);
            if let Some(cause) = tally
                .audit_failure
                .filter(|_| result.error() == Some(&ErrorCode::AUDIT_FAILED))
            {
                self.stop(Status::AuditError(cause));
            }
        }
        for position in 0..sub_agent.entries {
            self.sub_agent_entries.set(key(id, position), None);
        }
    }

    /// Masks a secret that was registered after a sub-agent came across it.
    pub(super) fn mask_sub_agents(&mut self) {
        let redactor = &self.secrets.redactor;
        self.calls.edit_each(|state| match state {
            CallState::Started(started) => started
                .sub_agent
                .as_mut()
                .is_some_and(|it| it.mask(redactor)),
            _ => false,
        });
        for id in self.calls.snapshot().keys() {
            let entries = self.entries_of(id);
            let Some(whole) = self.masked_as_one(&entries) else {
                continue;
            };
            // The sub-agent may be at work, so the number of entries must stay.
            for position in 0..entries.len() {
                let entry = if position + 1 == entries.len() {
                    &whole
                } else {
                    ""
                };
                self.sub_agent_entries
                    .set(key(id, position), Some(entry.into()));
            }
        }
    }

    /// If any of `entries` holds a secret, one masked entry that replaces them all.
    fn masked_as_one(&self, entries: &[Arc<str>]) -> Option<String> {
        let holds_one = |entry: &Arc<str>| {
            serde_json::from_str(entry).is_ok_and(|it| self.secrets.are_in_json(&it))
        };
        if !entries.iter().any(holds_one) {
            return None;
        }
        let mut run = RunLoader::of(entries).ok()?.finish()?;
        run.secrets = Secrets::of(&self.secrets.redactor);
        run.mask_secrets();
        run.next_entry(None).ok()
    }
}
