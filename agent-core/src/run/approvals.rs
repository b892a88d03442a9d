//! The calls that wait for a person, and that person's decisions.

use super::Run;
use super::calls::CallState;
use super::sub_agent_state::SubAgentState;
use crate::message::CallId;
use crate::toolbox::{ApprovalRequest, Decision, Granted};

/// An approval or denial named a call that is not waiting for one.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the call {:?} is not waiting for approval; `waiting` lists those that are", .0.as_str())]
pub struct NotWaiting(CallId);

impl Run {
    /// The calls that wait for someone to [`approve`](Self::approve) or [`deny`](Self::deny) them, in order.
    /// Those of its sub-agents are among them.
    pub fn waiting(&self) -> Vec<ApprovalRequest> {
        self.waiting_requests().cloned().collect()
    }

    /// Lets a waiting call run, if by its turn it is still what was shown and no [`Policy`](crate::toolbox::Policy)
    /// denies it.
    pub fn approve(&mut self, id: &CallId) -> Result<(), NotWaiting> {
        self.decide(id, Decision::Approved { person: None })
    }

    /// Like [`approve`](Self::approve), and names the person in the audit log.
    pub fn approve_as(&mut self, id: &CallId, person: impl Into<String>) -> Result<(), NotWaiting> {
        let person = Some(person.into());
        self.decide(id, Decision::Approved { person })
    }

    /// Refuses a waiting call, for a reason that the model reads.
    pub fn deny(&mut self, id: &CallId, reason: impl Into<String>) -> Result<(), NotWaiting> {
        self.record_denial(id, None, reason.into())
    }

    /// Like [`deny`](Self::deny), and names the person in the audit log.
    pub fn deny_as(
        &mut self,
        id: &CallId,
        person: impl Into<String>,
        reason: impl Into<String>,
    ) -> Result<(), NotWaiting> {
        self.record_denial(id, Some(person.into()), reason.into())
    }

    fn record_denial(
        &mut self,
        id: &CallId,
        person: Option<String>,
        reason: String,
    ) -> Result<(), NotWaiting> {
        let reason = self.secrets.masked(reason);
        self.decide(id, Decision::Denied { reason, person })
    }

    pub(crate) fn decide(&mut self, id: &CallId, decision: Decision) -> Result<(), NotWaiting> {
        let request = self
            .waiting_requests()
            .find(|request| request.call.id == *id);
        let request = request.ok_or_else(|| NotWaiting(id.clone()))?.clone();
        if let Some(parent) = request.nested_under.first() {
            self.edit_sub_agent(parent, |sub_agent| sub_agent.decide(id, decision));
            return Ok(());
        }
        let state = match decision {
            Decision::Approved { person } => {
                CallState::Approved(Box::new(Granted { request, person }))
            }
            Decision::Denied { reason, person } => CallState::Denied { reason, person },
        };
        self.calls.set(id.clone(), Some(state));
        Ok(())
    }

    pub(super) fn waiting_requests(&self) -> impl Iterator<Item = &ApprovalRequest> {
        self.open_calls().flat_map(|call| {
            let nested = self
                .resumable(&call.id)
                .into_iter()
                .flat_map(SubAgentState::waiting);
            self.own_request(&call.id).into_iter().chain(nested)
        })
    }

    pub(super) fn own_request(&self, id: &CallId) -> Option<&ApprovalRequest> {
        match self.calls.get(id) {
            Some(CallState::Waiting(request)) => Some(request),
            _ => None,
        }
    }
}
