//! Handing out a turn's calls, and taking their answers.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{Run, Step, history};
use crate::message::{CallId, ErrorCode, Message, ToolCall, ToolResult};
use crate::tool::{ToolError, ToolSpec};
use crate::toolbox::{Answer, ApprovalRequest, Gate, PendingCall};

/// Each may hold a thread, a socket or a large file.
const MAX_CALLS_AT_ONCE: usize = 16;

/// Where a call stands that has no result yet. One that has not been touched has no state.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CallState {
    Started,
    Waiting(String),
    Approved,
    Denied(String),
}

/// An approval or denial named a call that is not waiting for one.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the call {:?} is not waiting for approval; `Run::waiting` lists those that are", .0.as_str())]
pub struct NotWaiting(CallId);

impl Run {
    /// The calls that wait for someone to [`approve`](Self::approve) or [`deny`](Self::deny) them.
    pub fn waiting(&self) -> Vec<ApprovalRequest> {
        let request = |call: &ToolCall| match self.progress.calls.get(&call.id) {
            Some(CallState::Waiting(reason)) => Some(ApprovalRequest {
                call: call.clone(),
                reason: reason.clone(),
            }),
            _ => None,
        };
        self.open_calls().filter_map(request).collect()
    }

    /// Lets a waiting call run, without asking the policy again.
    pub fn approve(&mut self, id: &CallId) -> Result<(), NotWaiting> {
        self.decide(id, CallState::Approved)
    }

    /// Refuses a waiting call, for a reason that the model reads.
    pub fn deny(&mut self, id: &CallId, reason: impl Into<String>) -> Result<(), NotWaiting> {
        self.decide(id, CallState::Denied(reason.into()))
    }

    fn decide(&mut self, id: &CallId, decision: CallState) -> Result<(), NotWaiting> {
        match self.progress.calls.get_mut(id) {
            Some(state @ CallState::Waiting(_)) => *state = decision,
            _ => return Err(NotWaiting(id.clone())),
        }
        Ok(())
    }

    /// Takes the answer to a call from [`Step::Call`]. A second answer, or one to no open call, is ignored.
    pub fn answered(&mut self, answer: Answer) {
        match answer {
            Answer::Done(result) => self.take_result(result),
            Answer::Suspended(ApprovalRequest { call, reason }) => {
                if let Some(state @ CallState::Started) = self.progress.calls.get_mut(&call.id) {
                    *state = CallState::Waiting(reason);
                }
            }
        }
    }

    fn take_result(&mut self, result: ToolResult) {
        let Some((index, turn)) = history::last_turn(&self.history) else {
            return;
        };
        let Some(open_before) = self
            .open_calls()
            .position(|call| call.id == *result.call_id())
        else {
            return;
        };
        let before = turn
            .calls
            .iter()
            .take_while(|call| call.id != *result.call_id())
            .count();
        let place = (index + 1 + before - open_before).min(self.history.len());
        self.progress.calls.remove(result.call_id());
        self.history
            .splice(place..place, vec![Message::Tool(result)]);
        if self.open_calls().next().is_none() {
            self.watch_for_repeats(index);
        }
    }

    /// The calls of the last turn that have no result, in order.
    fn open_calls(&self) -> impl Iterator<Item = &ToolCall> {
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

    /// The next batch: every call that must be refused, or else one call, or several that only read.
    pub(super) fn next_calls(&mut self, tools: &[ToolSpec]) -> Option<Step<'static>> {
        let refuse = |call: &ToolCall| {
            Some(PendingCall {
                gate: Gate::Refused(self.refusal(call)?),
                call: call.clone(),
            })
        };
        let refused: Vec<_> = self.open_calls().filter_map(refuse).collect();
        if !refused.is_empty() {
            return Some(Step::Call(refused));
        }

        let reads = |call: &ToolCall| {
            tools
                .iter()
                .any(|tool| tool.read_only && tool.name == call.name)
        };
        let size = if reads(self.open_calls().next()?) {
            MAX_CALLS_AT_ONCE
        } else {
            1
        };
        let release = |call: &ToolCall| {
            let gate = match self.progress.calls.get(&call.id) {
                None => Gate::Unreviewed,
                Some(CallState::Approved) => Gate::Approved,
                Some(_) => return None,
            };
            (size == 1 || reads(call)).then(|| PendingCall {
                call: call.clone(),
                gate,
            })
        };
        let batch: Vec<_> = self.open_calls().take(size).map_while(release).collect();
        self.progress.calls.extend(
            batch
                .iter()
                .map(|pending| (pending.call.id.clone(), CallState::Started)),
        );
        Some(if batch.is_empty() {
            Step::Done
        } else {
            Step::Call(batch)
        })
    }

    fn refusal(&self, call: &ToolCall) -> Option<ToolError> {
        Some(
            match (self.progress.calls.get(&call.id), &self.progress.status) {
                (Some(CallState::Started), _) => ToolError::new(
                    ErrorCode::UNKNOWN_OUTCOME,
                    "The host stopped during this call, so its outcome is unknown. Check before repeating it.",
                ),
                (Some(CallState::Denied(reason)), _) => ToolError::new(ErrorCode::DENIED, reason),
                (_, Some(status)) => ToolError::new(
                    ErrorCode::NOT_RUN,
                    format!("This call did not run: {status}."),
                ),
                (_, None) => return None,
            },
        )
    }

    /// Closes the history of a run that has stopped.
    pub(super) fn refuse_open_calls(&mut self) {
        let refuse = |call| {
            self.refusal(call)
                .map(|error| ToolResult::failure(call, error.code, error.output.text))
        };
        for result in self.open_calls().filter_map(refuse).collect::<Vec<_>>() {
            self.take_result(result);
        }
    }

    /// Stops a run whose journal failed. The calls of `unstarted` were handed out, but never began.
    pub(crate) fn abandon(&mut self, cause: String, unstarted: &[PendingCall]) {
        for pending in unstarted
            .iter()
            .filter(|pending| pending.refusal().is_none())
        {
            self.progress.calls.remove(&pending.call.id);
        }
        self.progress.status = Some(super::Status::JournalError(cause));
    }
}
