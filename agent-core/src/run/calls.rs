//! Handing out a turn's calls.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::sub_agent_state::SubAgentState;
use super::{Run, Step, history};
use crate::audit::Decider;
use crate::message::{Arguments, CallId, ErrorCode, JsonObject, ToolCall, ToolResult};
use crate::tool::{Origin, ToolError, ToolSpec};
use crate::toolbox::{ApprovalRequest, Asker, CallData, Granted, PendingCall, ReviewState};

/// Each running call may hold a thread, a socket or a large file.
const MAX_CALLS_AT_ONCE: usize = 16;

/// Where a call stands that has no result yet. One that has not been touched has no state.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CallState {
    Started(Box<Started>),
    Waiting(Box<ApprovalRequest>),
    Approved(Box<Granted>),
    Denied {
        reason: String,
        person: Option<String>,
    },
    /// It was reviewed ahead of its turn and needed no person then.
    Deferred,
    /// A registered secret in it was masked.
    HeldSecret,
    /// Its turn hit the limit on output.
    CutOff,
}

/// What the audit log will need, should the call never end.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Started {
    pub decided_by: Option<Decider>,
    /// The arguments, if a policy changed them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rewritten: Option<JsonObject>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sub_agent: Option<SubAgentState>,
}

impl CallState {
    pub(super) fn request_mut(&mut self) -> Option<&mut ApprovalRequest> {
        match self {
            Self::Waiting(request) => Some(request),
            Self::Approved(granted) => Some(&mut granted.request),
            Self::Started(_)
            | Self::Denied { .. }
            | Self::Deferred
            | Self::HeldSecret
            | Self::CutOff => None,
        }
    }
}

/// When a call counts as started.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    WhenHandedOut,
    AfterReview,
}

impl Run {
    /// The calls of the last turn that have no result, in order.
    pub(super) fn open_calls(&self) -> impl Iterator<Item = &ToolCall> {
        history::last_turn(&self.history)
            .into_iter()
            .flat_map(|(index, turn)| {
                let answered: HashSet<_> = history::results(&self.history[index..])
                    .map(ToolResult::call_id)
                    .collect();
                turn.calls
                    .iter()
                    .filter(move |call| !answered.contains(&call.id))
            })
    }

    pub(super) fn is_open(&self, id: &CallId) -> bool {
        self.open_calls().any(|call| call.id == *id)
    }

    /// The next batch, if any call is open.
    pub(super) fn next_calls(&mut self, tools: &[ToolSpec], start: Start) -> Option<Step<'static>> {
        let open: Vec<_> = self.open_calls().collect();
        if open.is_empty() {
            return None;
        }
        let refused: Vec<_> = open.iter().filter_map(|call| self.refused(call)).collect();
        if !refused.is_empty() {
            return Some(Step::Call(refused));
        }
        let mut due = self.due(&open, tools);
        self.assign_shares(&mut due, tools);
        if due.is_empty() {
            let ahead = self.to_review_ahead(&open);
            if !ahead.is_empty() {
                return Some(Step::Call(ahead));
            }
            self.history.clear_memo();
            return Some(Step::Done);
        }
        if start == Start::WhenHandedOut {
            for call in due.iter().filter(|call| call.refusal().is_none()) {
                self.mark_started(&call.pending);
            }
        }
        Some(Step::Call(due))
    }

    /// The calls whose turn has come: one, or several that only read.
    fn due(&self, open: &[&ToolCall], tools: &[ToolSpec]) -> Vec<PendingCall> {
        let reads = |call: &ToolCall| {
            tools
                .iter()
                .any(|tool| tool.read_only && tool.name == call.name)
        };
        let reading = open
            .iter()
            .take(MAX_CALLS_AT_ONCE)
            .take_while(|call| reads(call))
            .count();
        let release = |call: &&ToolCall| match self.calls.get(&call.id) {
            None | Some(CallState::Deferred) => Some(self.pending(call, ReviewState::Unreviewed)),
            Some(CallState::Approved(granted)) => {
                Some(self.pending(call, ReviewState::Approved(granted.clone())))
            }
            Some(_) => self
                .resumable(&call.id)
                .filter(|sub_agent| sub_agent.can_go_on())
                .map(|_| self.pending(call, ReviewState::Unreviewed)),
        };
        open.iter()
            .take(reading.max(1))
            .map_while(release)
            .collect()
    }

    /// While a policy's question waits, the later calls are reviewed too, so that a person gets all questions at once.
    fn to_review_ahead(&self, open: &[&ToolCall]) -> Vec<PendingCall> {
        if !open
            .iter()
            .filter_map(|call| self.own_request(&call.id))
            .any(|request| request.terms.asked_by == Asker::Policy)
        {
            return Vec::new();
        }
        let not_yet = || ToolError::new(ErrorCode::NOT_RUN, "An earlier call waits for approval.");
        let unreviewed = open
            .iter()
            .filter(|call| !self.calls.contains_key(&call.id));
        unreviewed
            .take(MAX_CALLS_AT_ONCE)
            .map(|call| self.pending(call, ReviewState::Ahead(not_yet())))
            .collect()
    }

    fn refused(&self, call: &ToolCall) -> Option<PendingCall> {
        let error = self.refusal(call)?;
        let mut refused = self.pending(call, ReviewState::Refused(error));
        if let Some(CallState::Denied { person, .. }) = self.calls.get(&call.id) {
            refused.pending.decided_by = Some(Decider::Person {
                name: person.clone(),
            });
        }
        Some(refused)
    }

    pub(super) fn refusal(&self, call: &ToolCall) -> Option<ToolError> {
        if self.resumable(&call.id).is_some() {
            let status = self.progress.status.as_ref()?;
            let text = format!(
                "The sub-agent did not finish: {status}. What it had done stands, so check before repeating it."
            );
            return Some(ToolError::new(ErrorCode::CANCELLED, text));
        }
        Some(match (self.calls.get(&call.id), &self.progress.status) {
            (Some(CallState::Started(_)), _) => ToolError::new(
                ErrorCode::UNKNOWN_OUTCOME,
                "The host stopped during this call, so its outcome is unknown. Check before repeating it.",
            ),
            (Some(CallState::Denied { reason, .. }), _) => {
                ToolError::new(ErrorCode::DENIED, reason)
            }
            (Some(CallState::HeldSecret), _) => ToolError::new(
                ErrorCode::DENIED,
                "This call held one of the host's secrets, so it did not run. Do without that value.",
            ),
            (Some(CallState::CutOff), _) => ToolError::new(
                ErrorCode::NOT_RUN,
                "Your reply was cut off by the limit on output, so none of its calls ran. Send them again in smaller \
                 parts: fewer calls at a time, and a long text in several calls.",
            ),
            (_, Some(status)) => ToolError::new(
                ErrorCode::NOT_RUN,
                format!("This call did not run: {status}."),
            ),
            (_, None) => return None,
        })
    }

    fn pending(&self, call: &ToolCall, review_state: ReviewState) -> PendingCall {
        let mut pending = CallData::new(call.clone(), review_state);
        pending.origin = Origin {
            run_id: Some(self.setup.id.clone()),
            session_id: Some(self.setup.session_id.clone()),
            scope: self.setup.scope.clone(),
            deadline: None,
            budget: self.budget(),
        };
        pending.revision = self.progress.called_revisions.get(&call.name).cloned();
        pending.time_left = Some(self.time_left());
        pending.state = self.tool_state.snapshot();
        if let Some(CallState::Started(started)) = self.calls.get(&call.id) {
            pending.decided_by = started.decided_by.clone();
            if let Some(arguments) = &started.rewritten {
                pending.call.arguments = Arguments::Object(arguments.clone());
            }
        }
        pending.sub_agent_input = self.resumption(&call.id);
        PendingCall { pending }
    }
}
