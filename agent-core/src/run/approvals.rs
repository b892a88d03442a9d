//! The calls that wait for a person, and that person's decisions.

use super::Run;
use super::calls::CallState;
use crate::message::CallId;
use crate::toolbox::{ApprovalRequest, Granted};

/// An approval or denial named a call that is not waiting for one.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the call {:?} is not waiting for approval; `Run::waiting` lists those that are", .0.as_str())]
pub struct NotWaiting(CallId);

impl Run {
    /// The calls that wait for someone to [`approve`](Self::approve) or [`deny`](Self::deny) them, in order.
    pub fn waiting(&self) -> Vec<ApprovalRequest> {
        self.waiting_requests().cloned().collect()
    }

    /// Lets a waiting call run, if by its turn it is still what was shown and no [`Policy`](crate::toolbox::Policy)
    /// denies it.
    pub fn approve(&mut self, id: &CallId) -> Result<(), NotWaiting> {
        self.grant(id, None)
    }

    /// Like [`approve`](Self::approve), and names the person in the audit log.
    pub fn approve_as(&mut self, id: &CallId, person: impl Into<String>) -> Result<(), NotWaiting> {
        self.grant(id, Some(person.into()))
    }

    /// Refuses a waiting call, for a reason that the model reads.
    pub fn deny(&mut self, id: &CallId, reason: impl Into<String>) -> Result<(), NotWaiting> {
        self.withhold(id, None, reason.into())
    }

    /// Like [`deny`](Self::deny), and names the person in the audit log.
    pub fn deny_as(
        &mut self,
        id: &CallId,
        person: impl Into<String>,
        reason: impl Into<String>,
    ) -> Result<(), NotWaiting> {
        self.withhold(id, Some(person.into()), reason.into())
    }

    fn grant(&mut self, id: &CallId, person: Option<String>) -> Result<(), NotWaiting> {
        let request = self.waiting_request(id)?.clone();
        let granted = Box::new(Granted { request, person });
        self.calls
            .set(id.clone(), Some(CallState::Approved(granted)));
        Ok(())
    }

    fn withhold(
        &mut self,
        id: &CallId,
        person: Option<String>,
        reason: String,
    ) -> Result<(), NotWaiting> {
        self.waiting_request(id)?;
        let reason = self.secrets.masked(reason);
        self.calls
            .set(id.clone(), Some(CallState::Denied { reason, person }));
        Ok(())
    }

    pub(super) fn waiting_requests(&self) -> impl Iterator<Item = &ApprovalRequest> {
        self.open_calls()
            .filter_map(|call| self.waiting_request(&call.id).ok())
    }

    fn waiting_request(&self, id: &CallId) -> Result<&ApprovalRequest, NotWaiting> {
        match self.calls.get(id) {
            Some(CallState::Waiting(request)) => Ok(request),
            _ => Err(NotWaiting(id.clone())),
        }
    }
}
