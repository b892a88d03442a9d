//! Asking the model, and taking its reply.

use std::collections::HashSet;

use super::calls::CallState;
use super::offer::{Revisions, revisions};
use super::window::RequestPlan;
use super::{Run, Status, Step, history};
use crate::message::{AssistantMessage, CallId, Message};
use crate::provider::{ErrorKind, Finish, ProviderError, Purpose, Reply, Request, Settings};
use crate::stored::sha256_of_parts;
use crate::tool::ToolSpec;

const MAX_CALLS_IN_A_TURN: usize = 512;
/// A stored run that nested much deeper could not be read again.
const MAX_NESTING: usize = 100;
const MAX_INVALID_CALLS_IN_A_ROW: u32 = 2;
const MAX_EMPTY_REPLIES_IN_A_ROW: u32 = 2;
const AFTER_EMPTY_REPLY: &str =
    "Your last reply was empty. Go on with the task, or give your answer if it is done.";
const AFTER_INTERRUPTION: &str =
    "Your last reply was interrupted. Go on, and give your answer whole.";
const BEFORE_LAST_TURN: &str = "This is your last turn, and you can call no more tools. Give your answer now, and say \
    what is left undone.";

/// Where the open request differs from the run's own history and settings. It is never stored.
#[derive(Debug, Clone, Default)]
pub(super) struct Outgoing {
    pub messages: Option<Vec<Message>>,
    /// Where the task stands among those messages.
    pub task: Option<usize>,
    pub settings: Option<Settings>,
    withholds_tools: bool,
    shown: Revisions,
    /// False in a run that was loaded, which knows that a request was open but cannot make the same one again.
    is_open: bool,
}

impl Outgoing {
    fn offered<'a>(&self, tools: &'a [ToolSpec]) -> &'a [ToolSpec] {
        if self.withholds_tools { &[] } else { tools }
    }
}

impl Run {
    pub(super) fn ask<'a>(&'a mut self, tools: &'a [ToolSpec]) -> Step<'a> {
        if std::mem::take(&mut self.progress.was_interrupted) {
            self.add_note(AFTER_INTERRUPTION.into());
        }
        self.outgoing.withholds_tools = self.must_answer_now() && !tools.is_empty();
        if self.outgoing.withholds_tools {
            self.add_note(BEFORE_LAST_TURN.into());
        }
        let plan = match self.fit(self.outgoing.offered(tools)) {
            Ok(plan) => plan,
            Err(status) => {
                self.stop(status);
                return Step::Done;
            }
        };
        self.progress.asked = Some(plan);
        self.progress.turns += 1;
        self.outgoing.is_open = true;
        if plan.summarises.is_none() {
            self.progress.is_compaction_announced = false;
            self.progress.summary_guidance.clear();
        }
        self.open_request(tools).map_or(Step::Done, Step::Ask)
    }

    /// The request of the last [`Step::Ask`] again, unless the run has its reply or has ended.
    ///
    /// A run that is stored in between, and loaded after a crash, counts that request as of unknown cost.
    pub fn open_request<'a>(&'a mut self, tools: &'a [ToolSpec]) -> Option<Request<'a>> {
        let is_open = self.outgoing.is_open && !self.has_ended();
        let plan = self.progress.asked.filter(|_| is_open)?;
        let tools = self.outgoing.offered(tools);
        self.outgoing.shown = revisions(tools);
        let hard_budget = self.progress.hard_budget.as_ref();
        let common = Request {
            settings: self
                .outgoing
                .settings
                .as_ref()
                .unwrap_or(&self.setup.settings),
            time_left: Some(self.time_left()),
            earlier: self.outgoing.task.unwrap_or(self.progress.task),
            spare_attempts: hard_budget
                .and_then(|hard_budget| hard_budget.spare_attempts.as_deref()),
            memo: Some(self.history.memo()),
            ..Request::new(self.outgoing.messages.as_deref().unwrap_or(&self.history))
        };
        Some(match plan.summarises {
            Some(_) => Request {
                purpose: Purpose::Summary,
                ..common
            },
            None => Request {
                system: self.setup.system.as_deref(),
                tools: self.secrets.masked_tools(tools),
                output_schema: self.setup.output_schema.as_ref(),
                ..common
            },
        })
    }

    fn fit(&mut self, tools: &[ToolSpec]) -> Result<RequestPlan, Status> {
        let plan = self.fit_context(tools).map_err(Status::ProviderError)?;
        self.fit_budget(plan)?;
        Ok(plan)
    }

    pub(super) fn must_answer_now(&self) -> bool {
        let limits = &self.setup.limits;
        !self.progress.is_compaction
            && limits.answer_on_last_turn
            && limits.max_turns.saturating_sub(self.progress.turns) == 1
    }

    /// Takes what the provider made of the last [`Step::Ask`]. With no request open, this does nothing.
    pub fn replied(&mut self, reply: Result<Reply, ProviderError>) {
        let Some(plan) = self.progress.asked.take() else {
            return;
        };
        let shown = std::mem::take(&mut self.outgoing).shown;
        self.history.keep_only_json();
        let mut reply = match reply {
            Ok(reply) => reply,
            Err(error) => return self.failed(plan, error),
        };
        self.bill_failed_attempts(reply.waste.take(), true);
        if reply.finish == Finish::Interrupted {
            self.bill_unknown();
            if plan.summarises.is_none() {
                self.take_turn(
                    AssistantMessage::new(reply.message.text, Vec::new()),
                    &reply.finish,
                );
            }
            return;
        }
        self.secrets.redactor.mask_registered(&mut reply.model);
        self.bill(&reply);
        self.progress.invalid_calls_in_a_row = 0;
        self.keep_trial();
        self.progress.context.accepted(plan, reply.usage);
        match plan.summarises {
            Some(end) => self.take_summary(plan, end, reply),
            None => self.take_turn(reply.message, &reply.finish),
        }
        self.pin_tool_revisions(shown);
    }

    /// Gives up on a request that is still open, as after a crash, and counts it as of unknown cost.
    ///
    /// The next step does so too. Call it first to [steer](Self::steer) the request that takes its place.
    pub fn forget_request(&mut self) {
        self.outgoing = Outgoing::default();
        if self.progress.asked.take().is_some() {
            self.bill_unknown();
        }
    }

    fn take_turn(&mut self, mut turn: AssistantMessage, finish: &Finish) {
        if let Some(message) = exceeded_limit(&turn) {
            return self.stop(Status::ProviderError(ProviderError::new(
                ErrorKind::Permanent,
                message,
            )));
        }
        let progress = &mut self.progress;
        count_in_a_row(
            &mut progress.empty_replies_in_a_row,
            *finish == Finish::Empty,
        );
        count_in_a_row(&mut progress.cut_offs_in_a_row, *finish == Finish::CutOff);
        self.make_ids_unique(&mut turn);
        let mut masked_calls = Vec::new();
        self.secrets.mask_turn(&mut turn, &mut masked_calls);
        match finish {
            Finish::Empty => return self.after_empty_reply(),
            Finish::CutOff => self.after_cut_off(&turn),
            Finish::Refused => self.stop(Status::Refused),
            Finish::Unfinished(reason) => {
                let cause = format!("the server stopped it with the reason `{reason}`");
                self.stop(Status::Unfinished(self.secrets.masked(cause)));
            }
            Finish::Complete | Finish::Other(_) if turn.calls.is_empty() => self.stop(Status::Ok),
            Finish::Interrupted => self.progress.was_interrupted = true,
            Finish::Complete | Finish::Other(_) | Finish::Paused => {}
        }
        self.history.push(Message::Assistant(turn));
        self.refuse_masked(masked_calls);
    }

    fn after_empty_reply(&mut self) {
        match self.progress.empty_replies_in_a_row {
            ..=MAX_EMPTY_REPLIES_IN_A_ROW => self.add_note(AFTER_EMPTY_REPLY.into()),
            count => self.stop(Status::Unfinished(format!(
                "{count} replies in a row were empty"
            ))),
        }
    }

    fn after_cut_off(&mut self, turn: &AssistantMessage) {
        if self
            .progress
            .hard_budget
            .as_ref()
            .is_some_and(|hard_budget| hard_budget.is_binding)
        {
            self.stop(Status::MaxCost);
        } else if turn.calls.is_empty()
            || self.progress.cut_offs_in_a_row > self.setup.limits.max_cut_off_retries
        {
            self.stop(Status::CutOff);
        } else {
            for call in &turn.calls {
                self.calls.set(call.id.clone(), Some(CallState::CutOff));
            }
        }
    }

    pub(super) fn add_note(&mut self, advice: String) {
        self.history.push(Message::note(advice));
    }

    /// Local servers reuse ids, within a turn and from one turn to the next.
    fn make_ids_unique(&mut self, turn: &mut AssistantMessage) {
        // A turn has few calls, so searching for each costs less than hashing every earlier id.
        let is_earlier = |id: &CallId| history::results(&self.history).any(|it| it.call_id() == id);
        let mut taken = HashSet::new();
        let mut ids_made = 0_u32;
        for call in &mut turn.calls {
            let is_taken = taken.contains(&call.id) || is_earlier(&call.id);
            self.progress.reuses_call_ids |= is_taken;
            let may_have_been = self.progress.reuses_call_ids && self.progress.has_forgotten_turns;
            let id = call.id.as_str();
            let mut is_unfit =
                is_taken || may_have_been || id.is_empty() || self.secrets.are_in(id);
            while is_unfit {
                ids_made += 1;
                call.id = self.made_up_id(ids_made);
                is_unfit = taken.contains(&call.id) || is_earlier(&call.id);
            }
            taken.insert(call.id.clone());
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

    fn failed(&mut self, plan: RequestPlan, mut error: ProviderError) {
        self.secrets.mask_error(&mut error);
        self.bill_failed_attempts(error.waste.take(), false);
        let Some(error) = self.unless_due_to_images(plan, error) else {
            return;
        };
        let estimate = &mut self.progress.context;
        let trial = estimate.trial.take();
        match (error.kind, trial) {
            (ErrorKind::Permanent | ErrorKind::ContextOverflow, Some(trial)) => {
                self.stop(Status::ProviderError(trial.error));
            }
            (ErrorKind::ContextOverflow, None) => estimate.refused(plan, error),
            (ErrorKind::InvalidToolCall, _)
                if self.progress.invalid_calls_in_a_row < MAX_INVALID_CALLS_IN_A_ROW =>
            {
                self.progress.invalid_calls_in_a_row += 1;
                match plan.summarises {
                    Some(_) => self.progress.lacks_summary = true,
                    None => self.add_note(format!(
                        "Your last tool call was invalid and did not run. Try again. ({})",
                        error.message
                    )),
                }
            }
            _ => {
                let has_turn_left = self.progress.turns < self.setup.limits.max_turns;
                if !(has_turn_left && estimate.plan_smaller_retry(plan, &error)) {
                    self.stop(Status::ProviderError(error));
                }
            }
        }
    }
}

fn count_in_a_row(count: &mut u32, happened: bool) {
    *count = if happened { count.saturating_add(1) } else { 0 };
}

/// The limit that a turn is over, if any.
fn exceeded_limit(turn: &AssistantMessage) -> Option<String> {
    let calls = turn.calls.len();
    if calls > MAX_CALLS_IN_A_TURN {
        return Some(format!(
            "the reply holds {calls} calls, over the limit of {MAX_CALLS_IN_A_TURN}"
        ));
    }
    (!turn.nests_within(MAX_NESTING))
        .then(|| format!("the reply nests over the limit of {MAX_NESTING} levels"))
}
