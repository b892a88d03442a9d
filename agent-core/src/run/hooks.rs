//! What the host's hooks can do to a run.

use super::{Run, Status, history};
use crate::message::{Message, UserMessage};
use crate::text::{Keep, Limit, truncate};

const MAX_GUIDANCE_BYTES: usize = 4000;
const MAX_OBJECTION_BYTES: usize = 16_000;

impl Run {
    /// Notes that the task has been through [`Hooks::review`](crate::hook::Hooks::review), so that no hook sees it
    /// twice.
    #[must_use]
    pub fn with_reviewed_task(mut self) -> Self {
        self.progress.is_task_reviewed = true;
        self
    }

    /// The task as the user gave it, unless hooks have seen it or it has begun.
    pub(crate) fn task_to_review(&self) -> Option<UserMessage> {
        let task = self.unstarted_task();
        let mut task = task
            .filter(|_| !self.progress.is_task_reviewed && !self.has_ended())?
            .clone();
        if let Some(own) = task.text.strip_suffix(&self.output_request()) {
            task.text.truncate(own.len());
        }
        Some(task)
    }

    pub(crate) fn take_reviewed_task(&mut self, mut task: UserMessage) {
        task.text += &self.secrets.masked(self.output_request());
        self.history
            .replace(self.progress.task, Message::User(task));
        self.progress.is_task_reviewed = true;
    }

    /// The task leaves the history, so that it reaches no model by way of a later run.
    pub(crate) fn reject_task(&mut self, reason: String) {
        self.remove_task();
        self.stop(Status::Rejected(reason));
    }

    pub(super) fn remove_task(&mut self) {
        let task = self.progress.task;
        self.history.splice(task..task + 1, Vec::new());
    }

    pub(crate) fn hook_failed(&mut self, cause: String) {
        self.progress.status = Some(Status::HookError(self.secrets.masked(cause)));
    }

    /// Adds to what the next summary is asked to keep.
    pub(crate) fn guide_summary(&mut self, guidance: &str) {
        let guidance = self.secrets.masked(guidance.trim().to_owned());
        if !guidance.is_empty() {
            let guidance = truncate(&guidance, Limit::Bytes(MAX_GUIDANCE_BYTES), Keep::Head).text;
            self.progress.summary_guidance.extend([" ", &guidance]);
        }
    }

    /// The answer that the run has ended with, if any.
    pub(crate) fn answer(&self) -> Option<&str> {
        let (index, turn) = history::last_turn(&self.history)?;
        let is_answer = self.progress.status == Some(Status::Ok) && index > self.progress.task;
        is_answer.then_some(&turn.text)
    }

    /// Reopens the run with a hook's objection to its answer, unless that has been done `most` times.
    pub(crate) fn send_back(&mut self, objection: String, most: u32) {
        let objection = self.secrets.masked(objection);
        let objection = truncate(&objection, Limit::Bytes(MAX_OBJECTION_BYTES), Keep::Middle).text;
        if self.progress.send_backs >= most {
            let cause = format!("a hook still objects to it: {objection}");
            self.progress.status = Some(Status::Unfinished(cause));
        } else {
            self.progress.send_backs += 1;
            self.progress.status = None;
            self.add_note(format!("You are not done yet. {objection}"));
        }
    }

    /// Reopens a run that was stopped before its hooks had judged the answer.
    pub(crate) fn withdraw_answer(&mut self) {
        self.progress.status = None;
        self.progress.was_interrupted = true;
    }
}
