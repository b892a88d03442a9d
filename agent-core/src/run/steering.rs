//! Messages that the user adds while a run goes.

use super::{Run, Status};
use crate::message::{Message, UserMessage};

impl Run {
    /// Whether a message given to [`steer`](Self::steer) now would be the next thing that the model reads: no request
    /// or call is open, no limit is spent, and the run has not ended, unless with an answer.
    pub fn can_be_steered(&self) -> bool {
        matches!(self.progress.status, None | Some(Status::Ok))
            && !self.progress.is_compaction
            && self.is_free_to_ask()
    }

    /// Adds the user's message to the history, and reopens a run that has its answer. It hands the message back
    /// unless the run [can be steered](Self::can_be_steered).
    pub fn steer(&mut self, mut message: UserMessage) -> Result<(), UserMessage> {
        if !self.can_be_steered() {
            return Err(message);
        }
        message.text = self.secrets.masked(message.text);
        self.progress.status = None;
        self.progress.was_interrupted = false;
        self.progress.repeats = Default::default();
        self.history.push(Message::User(message));
        Ok(())
    }

    pub(super) fn is_free_to_ask(&self) -> bool {
        self.progress.asked.is_none()
            && self.open_calls().next().is_none()
            && self.spent_limit().is_none()
            && !self.time_left().is_zero()
    }
}
