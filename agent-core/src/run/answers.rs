//! Recording the reviews and results of a turn's calls.

use super::calls::{CallState, Started};
use super::{AuditFailure, Run, Status, history};
use crate::message::{CallId, ErrorCode, Message, ResultMetadata, ToolResult};
use crate::tool::Effect;
use crate::toolbox::{Answer, ApprovalRequest, CallData, Review, ReviewedCall};

impl Run {
    /// Takes the review of a call from [`step_for_review`](Self::step_for_review), and returns the call if it is to
    /// be [performed](crate::Toolbox::perform) now.
    ///
    /// An allowed call is marked as started here, so store the run before you perform it. It is returned only once,
    /// and not at all if the run has stopped meanwhile.
    #[must_use = "a call that is returned and never performed is of unknown outcome"]
    pub fn reviewed(&mut self, review: Review) -> Option<ReviewedCall> {
        match review {
            Review::Decided(call) => return self.start(call),
            Review::Suspended(request) if self.awaits_review(&request.call.id) => {
                self.wait_for(request)
            }
            Review::Suspended(_) => {}
            Review::Deferred(id) => self.defer(id),
        }
        None
    }

    /// Takes the answer to a call from [`Step::Call`](super::Step::Call). A second answer, or one to no open call,
    /// is ignored.
    pub fn answered(&mut self, answer: Answer) {
        match answer {
            Answer::Done(result) => self.take_result(result),
            Answer::Suspended(request) => {
                let id = &request.call.id;
                if self.is_open(id)
                    && matches!(self.calls.get(id), None | Some(CallState::Started(_)))
                    && self.resumable(id).is_none()
                {
                    self.wait_for(request);
                }
            }
            Answer::Deferred(id) => self.defer(id),
            Answer::Paused(call) => self.take_pause(call),
        }
    }

    /// Ends the run as [`Status::JournalError`], since what cannot be recorded must not be done.
    ///
    /// `unstarted` are the calls that [`reviewed`](Self::reviewed) returned and that will now not be performed.
    pub fn abandon(&mut self, cause: String, unstarted: &[ReviewedCall]) {
        for call in unstarted.iter().filter(|call| call.refusal().is_none()) {
            let id = &call.call().id;
            match call.reviewed.is_resumed() {
                true => self.mark_resumable(id),
                false => self.calls.set(id.clone(), None),
            }
        }
        self.progress.status = Some(Status::JournalError(self.secrets.masked(cause)));
        self.history.clear_memo();
    }

    fn awaits_review(&self, id: &CallId) -> bool {
        self.is_open(id)
            && matches!(
                self.calls.get(id),
                None | Some(CallState::Deferred | CallState::Approved(_))
            )
    }

    fn start(&mut self, call: ReviewedCall) -> Option<ReviewedCall> {
        let id = &call.call().id;
        if call.reviewed.origin.run_id.as_ref() != Some(&self.setup.id) {
            return None;
        }
        if call.refusal().is_some() {
            return self.is_open(id).then_some(call);
        }
        if self.has_ended() || !(self.awaits_review(id) || self.is_resumed_by(&call.reviewed)) {
            return None;
        }
        self.mark_started(&call.reviewed);
        Some(call)
    }

    pub(super) fn mark_started(&mut self, data: &CallData) {
        let id = &data.call.id;
        let mut started = match self.calls.get(id) {
            Some(CallState::Started(resumed)) => resumed.clone(),
            _ => Box::new(self.first_start(data)),
        };
        if let Some(input) = &data.sub_agent_input {
            started
                .sub_agent
                .get_or_insert_default()
                .start(&input.share);
        }
        self.calls
            .set(id.clone(), Some(CallState::Started(started)));
    }

    fn first_start(&self, data: &CallData) -> Started {
        let preparation = data.preparation.as_ref().filter(|_| data.is_rewritten);
        let mut rewritten = preparation.map(|preparation| preparation.arguments.clone());
        if let Some(arguments) = &mut rewritten {
            self.secrets.redactor.mask_registered_in_object(arguments);
        }
        Started {
            decided_by: data.decided_by.clone(),
            rewritten,
            sub_agent: None,
        }
    }

    fn wait_for(&mut self, mut request: ApprovalRequest) {
        self.accept_request(&mut request);
        self.calls.set(
            request.call.id.clone(),
            Some(CallState::Waiting(Box::new(request))),
        );
    }

    pub(super) fn accept_request(&mut self, request: &mut ApprovalRequest) {
        // A loop may never call `bind`, and a run that is stored to wait must still have its scope.
        if self.setup.scope.is_none() {
            self.setup.scope = request.terms.scope.clone();
        }
        request.mask(&self.secrets.redactor);
    }

    fn defer(&mut self, id: CallId) {
        if self.is_open(&id) && !self.calls.contains_key(&id) {
            self.calls.set(id, Some(CallState::Deferred));
        }
    }

    fn take_result(&mut self, mut result: ToolResult) {
        let Some((index, turn)) = history::last_turn(&self.history) else {
            return;
        };
        let Some(open_before) = self
            .open_calls()
            .position(|call| call.id == *result.call_id())
        else {
            return;
        };
        // Results stand in the order of their calls, whichever ends first.
        let calls_before = turn
            .calls
            .iter()
            .take_while(|call| call.id != *result.call_id())
            .count();
        let results_before = calls_before - open_before;
        let place = (index + 1 + results_before).min(self.history.len());
        let mut metadata = result.take_metadata();
        self.close_sub_agent(&result, metadata.as_mut().and_then(|it| it.tally.take()));
        if self.calls.contains_key(result.call_id()) {
            self.calls.set(result.call_id().clone(), None);
        }
        if let Some(metadata) = metadata {
            self.apply_metadata(*metadata, &result);
        }
        self.secrets.mask_result(&mut result);
        self.history
            .splice(place..place, vec![Message::Tool(result)]);
        if self.open_calls().next().is_none() {
            self.watch_for_repeats(index);
        }
    }

    fn apply_metadata(
        &mut self,
        ResultMetadata {
            audit_failure,
            state,
            written,
            ..
        }: ResultMetadata,
        result: &ToolResult,
    ) {
        if let Some(cause) = audit_failure {
            if result.error() == Some(&ErrorCode::AUDIT_FAILED) {
                self.stop(Status::AuditError(cause.clone()));
            }
            self.note_unaudited(1, &cause);
        }
        for (key, mut value) in state {
            self.secrets.redactor.mask_registered_in_json(&mut value);
            self.progress
                .staged_state
                .insert(self.secrets.masked(key), value);
        }
        self.note_files_written(&written);
    }

    pub(super) fn note_unaudited(&mut self, calls: u32, cause: &str) {
        let failure = self.progress.audit_failure.get_or_insert(AuditFailure {
            calls: 0,
            first_cause: cause.to_owned(),
        });
        failure.calls = failure.calls.saturating_add(calls);
    }

    /// Applies the changes that finished calls made to the tools' state. This is left until the next step, because
    /// running calls share the state, and changing it under them would copy all of it.
    pub(super) fn apply_staged_state(&mut self) {
        for (key, value) in std::mem::take(&mut self.progress.staged_state) {
            self.tool_state
                .set(key, Some(value).filter(|value| !value.is_null()));
        }
    }

    /// Marks the waiting and approved calls that would change a file in `written`. Two edits of one file may be
    /// approved together, and the first must not make the second look stale.
    fn note_files_written(&mut self, written: &[String]) {
        let is_written =
            |effect: &Effect| matches!(effect, Effect::Write(path) if written.contains(path));
        self.calls.edit_each(|state| match state.request_mut() {
            Some(request) if request.effects.iter().any(is_written) => {
                !std::mem::replace(&mut request.terms.is_overtaken, true)
            }
            _ => false,
        });
    }

    /// Gives each open call of a stopped run an error as its result.
    pub(super) fn refuse_open_calls(&mut self) {
        let refuse = |call| {
            self.refusal(call)
                .map(|error| ToolResult::failure(call, error.code, error.output.text))
        };
        for result in self.open_calls().filter_map(refuse).collect::<Vec<_>>() {
            self.take_result(result);
        }
    }
}
