//! Asking the model, and taking its reply.

use std::borrow::Cow;
use std::collections::HashSet;

use super::context::Question;
use super::{Run, Status, Step, history};
use crate::message::{AssistantMessage, CallId, Message};
use crate::provider::{ErrorKind, Finish, ProviderError, Purpose, Reply, Request};
use crate::stored::sha256_of_parts;
use crate::tool::ToolSpec;

const MAX_CALLS_IN_A_TURN: usize = 512;
/// A stored run that nested much deeper could not be read again.
const MAX_NESTING: usize = 100;
const MAX_INVALID_CALLS_IN_A_ROW: u32 = 2;

impl Run {
    pub(super) fn ask<'a>(&'a mut self, tools: &'a [ToolSpec]) -> Step<'a> {
        let question = match self.fit_context(tools) {
            Ok(question) => question,
            Err(overflow) => {
                self.stop(Status::ProviderError(overflow));
                return Step::Done;
            }
        };
        self.progress.asked = Some(question);
        self.progress.turns += 1;
        let common = Request {
            settings: &self.setup.settings,
            time_left: Some(self.time_left()),
            ..Request::new(&[])
        };
        Step::Ask(match question.summarises {
            Some(_) => Request {
                messages: self.summary_prompt.as_slice(),
                purpose: Purpose::Summary,
                ..common
            },
            None => Request {
                system: self.setup.system.as_deref(),
                messages: &self.history,
                tools: self.secrets.masked_tools(tools),
                output_schema: self.setup.output_schema.as_ref(),
                ..common
            },
        })
    }

    /// Takes what the provider made of the last [`Step::Ask`]. With no request open, this does nothing.
    pub fn replied(&mut self, reply: Result<Reply, ProviderError>) {
        let Some(question) = self.progress.asked.take() else {
            return;
        };
        self.summary_prompt = None;
        let mut reply = match reply {
            Ok(reply) => reply,
            Err(error) => return self.failed(question, error),
        };
        self.secrets.redactor.mask_registered(&mut reply.model);
        self.bill(&reply);
        self.progress.invalid_calls_in_a_row = 0;
        self.progress.context.accepted(question, reply.usage);
        match question.summarises {
            Some(end) => self.take_summary(question, end, reply),
            None => self.take_turn(reply.message, &reply.finish),
        }
    }

    fn bill(&mut self, reply: &Reply) {
        let progress = &mut self.progress;
        match reply.usage {
            Some(usage) => progress.usage += usage,
            None => progress.unmetered = true,
        }
        // A server may name its own cost, and a negative one must not refill the budget.
        match reply
            .cost_usd
            .filter(|cost| (0.0..=f64::from(u32::MAX)).contains(cost))
        {
            Some(cost) => *progress.cost_usd.get_or_insert(0.0) += cost,
            None => progress.unpriced = true,
        }
        if !progress.models.contains(&reply.model) {
            progress.models.push(reply.model.clone());
        }
    }

    fn take_turn(&mut self, mut turn: AssistantMessage, finish: &Finish) {
        if let Some(message) = excess(&turn) {
            return self.stop(Status::ProviderError(ProviderError::new(
                ErrorKind::Permanent,
                message,
            )));
        }
        self.make_ids_unique(&mut turn);
        let mut masked_calls = Vec::new();
        self.secrets.mask_turn(&mut turn, &mut masked_calls);
        match finish {
            Finish::CutOff => self.stop(Status::CutOff),
            Finish::Refused => self.stop(Status::Refused),
            Finish::Complete | Finish::Other(_) if turn.calls.is_empty() => self.stop(Status::Ok),
            Finish::Complete | Finish::Other(_) | Finish::Paused => {}
        }
        self.history.push(Message::Assistant(turn));
        self.refuse_masked(masked_calls);
    }

    /// Local servers reuse ids, within a turn and from one turn to the next.
    fn make_ids_unique(&mut self, turn: &mut AssistantMessage) {
        let mut taken: HashSet<_> = history::results(&self.history)
            .map(|result| Cow::Borrowed(result.call_id()))
            .collect();
        let mut ids_made = 0_u32;
        for call in &mut turn.calls {
            let is_taken = taken.contains(&call.id);
            self.progress.reuses_call_ids |= is_taken;
            let may_have_been = self.progress.reuses_call_ids && self.progress.has_forgotten_turns;
            let id = call.id.as_str();
            let mut is_unfit =
                is_taken || may_have_been || id.is_empty() || self.secrets.are_in(id);
            while is_unfit {
                ids_made += 1;
                call.id = self.made_up_id(ids_made);
                is_unfit = taken.contains(&call.id);
            }
            taken.insert(Cow::Owned(call.id.clone()));
        }
    }

    /// Nine letters and digits, the one form that every server accepts, which follow from the run's id and turn.
    fn made_up_id(&self, number: u32) -> CallId {
        let parts = [
            self.setup.id.as_bytes(),
            &self.progress.turns.to_be_bytes(),
            &number.to_be_bytes(),
        ];
        sha256_of_parts(parts)[..9].into()
    }

    fn failed(&mut self, question: Question, mut error: ProviderError) {
        self.secrets.mask_error(&mut error);
        match error.kind {
            ErrorKind::ContextOverflow => self.progress.context.refused(question, error),
            ErrorKind::InvalidToolCall
                if self.progress.invalid_calls_in_a_row < MAX_INVALID_CALLS_IN_A_ROW =>
            {
                self.progress.invalid_calls_in_a_row += 1;
                let advice = format!(
                    "Your last tool call was invalid and did not run. Try again. ({})",
                    error.message
                );
                self.history.push(Message::user(advice));
            }
            _ => self.stop(Status::ProviderError(error)),
        }
    }
}

/// The limit that a turn is over, if any.
fn excess(turn: &AssistantMessage) -> Option<String> {
    let calls = turn.calls.len();
    if calls > MAX_CALLS_IN_A_TURN {
        return Some(format!(
            "the reply holds {calls} calls, over the limit of {MAX_CALLS_IN_A_TURN}"
        ));
    }
    (!turn.nests_within(MAX_NESTING))
        .then(|| format!("the reply nests over the limit of {MAX_NESTING} levels"))
}
