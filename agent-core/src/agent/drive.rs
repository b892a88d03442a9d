//! The loop: does what each step of a run says, against a clock. It uses nothing but the crate's public API.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use agent_core::agent::Reporter;
use agent_core::hook::Hooks;
use agent_core::message::UserMessage;
use agent_core::provider::Purpose;
use agent_core::run::{Journal, Outcome, Run, Step, SubAgentSaves};
use agent_core::tool::ToolSpec;
use agent_core::toolbox::{Answer, PendingCall, Review, ReviewedCall};
use agent_core::{CancellationToken, Provider, Toolbox};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep};
use tracing::Instrument;

/// How long a save may still take after the run is stopped.
const GRACE_TO_SAVE: Duration = Duration::from_secs(10);

/// What has become of one call of a batch.
enum CallEvent {
    Reviewed(Review),
    Answered(Answer),
}

/// How far a run is taken at once.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pace {
    ToTheEnd,
    FirstStep,
    NextStep,
}

/// Makes the outcome of a run.
type MakeOutcome = fn(Run) -> Outcome;

type Steering<'a> = Box<dyn Fn() -> Option<UserMessage> + Send + Sync + 'a>;

pub(super) struct Driver<'a> {
    pub(super) provider: Arc<dyn Provider>,
    pub(super) toolbox: Toolbox,
    pub(super) hooks: Hooks,
    pub(super) steering: Option<Steering<'a>>,
    pub(super) run: Run,
    pub(super) reporter: Reporter<'a>,
    pub(super) journal: Option<Journal>,
    pub(super) cancel: CancellationToken,
}

impl Driver<'_> {
    /// Drives the run to its outcome. Whenever it is done, `check_answer` may reopen it.
    pub(super) async fn drive(mut self, check_answer: impl FnMut(&mut Run) + Send) -> Outcome {
        let make_outcome = self.advance(Pace::ToTheEnd, check_answer).await;
        let outcome = make_outcome.unwrap_or(Run::into_outcome)(self.run);
        self.reporter.ended(&outcome);
        outcome
    }

    /// Takes the run as far as `pace` says. Returns the function that makes its outcome, or `None` if it has steps
    /// left.
    pub(super) async fn advance(
        &mut self,
        pace: Pace,
        check_answer: impl FnMut(&mut Run) + Send,
    ) -> Option<MakeOutcome> {
        self.provider.register_secrets(self.toolbox.redactor());
        if self.run.bind(&self.toolbox).is_err() {
            return Some(Outcome::wrong_scope);
        }
        if pace != Pace::NextStep {
            self.run.reopen();
        }
        self.run.forget_request();
        let is_accepted = self.hooks.review_task(&mut self.run, &self.cancel).await;
        let is_done = !is_accepted || self.run_to_deadline(pace, check_answer).await;
        is_done.then_some(Run::into_outcome)
    }

    async fn run_to_deadline(&mut self, pace: Pace, check_answer: impl FnMut(&mut Run)) -> bool {
        let model = self.provider.info(self.run.settings());
        self.run.check_model(&model);
        let span = match pace {
            Pace::NextStep => self.reporter.continued(&self.run, &model),
            Pace::ToTheEnd | Pace::FirstStep => self.reporter.started(&self.run, &model),
        };

        // One token stops whatever is in flight, whether for the host or for the deadline.
        let stop = self.cancel.child_token();
        let started = Instant::now();
        let deadline = sleep(self.run.time_left());
        let mut steps = pin!(
            self.steps(pace, started, &stop, check_answer)
                .instrument(span)
        );
        tokio::select! {
            is_done = &mut steps => is_done,
            () = deadline => {
                stop.cancel();
                steps.await
            }
        }
    }

    /// Returns whether the run is done.
    async fn steps(
        &mut self,
        pace: Pace,
        started: Instant,
        stop: &CancellationToken,
        mut check_answer: impl FnMut(&mut Run),
    ) -> bool {
        let earlier = self.run.elapsed();
        let clock = || earlier.saturating_add(started.elapsed());
        if pace != Pace::NextStep {
            self.save(stop).await;
        }
        loop {
            self.steer(stop).await;
            let tools = self.run.offered_specs(&self.toolbox);
            for failure in self.hooks.before_step(&mut self.run, &tools, stop).await {
                self.reporter
                    .warn(&format!("a hook failed before compaction: {failure}"));
            }
            if self.cancel.is_cancelled() {
                self.run.cancel();
            }
            match self.run.step_for_review(&tools, clock()) {
                Step::Ask(_) => {
                    let is_summary = self.ask(&tools, stop).await;
                    self.run.note_elapsed(clock());
                    // Any other reply is saved by the step that follows: with its calls, or as the run ends.
                    if is_summary || self.pauses(pace, stop) {
                        self.save(stop).await;
                    }
                }
                Step::Call(calls) => self.call(calls, clock, stop).await,
                Step::Done => {
                    if self.is_finished(stop, &mut check_answer).await {
                        return true;
                    }
                }
            }
            if self.pauses(pace, stop) {
                return false;
            }
        }
    }

    /// A run that has stopped is taken to its outcome at any pace.
    fn pauses(&self, pace: Pace, stop: &CancellationToken) -> bool {
        pace != Pace::ToTheEnd && !self.run.has_ended() && !stop.is_cancelled()
    }

    /// Gives the run what the user has said meanwhile, and returns whether there was anything.
    async fn steer(&mut self, stop: &CancellationToken) -> bool {
        let mut is_steered = false;
        while let Some(take) = &self.steering
            && !stop.is_cancelled()
            && self.run.can_be_steered()
            && let Some(message) = take()
        {
            self.reporter.steered(&message);
            is_steered |= self.run.steer(message).is_ok();
        }
        if is_steered {
            self.save(stop).await;
        }
        is_steered
    }

    /// Returns whether it asked for a summary.
    async fn ask(&mut self, tools: &[ToolSpec], stop: &CancellationToken) -> bool {
        // Saved first, because the request is billed even if the host crashes while it is open.
        if self.run.limits().hard_cost_usd.is_some() {
            self.save(stop).await;
        }
        let Some(request) = self.run.open_request(tools) else {
            return false;
        };
        let is_summary = request.purpose == Purpose::Summary;
        if let Some(reply) = self.reporter.ask(&*self.provider, request, stop).await {
            self.run.replied(reply);
        }
        is_summary
    }

    /// Lets `check_answer`, the hooks and the user each reopen a run that is done.
    async fn is_finished(
        &mut self,
        stop: &CancellationToken,
        check_answer: &mut impl FnMut(&mut Run),
    ) -> bool {
        let had_ended = self.run.has_ended();
        check_answer(&mut self.run);
        self.save(stop).await;
        if !self.hooks.is_empty() && self.run.has_ended() {
            if let Some(objection) = self.hooks.review_answer(&mut self.run, stop).await {
                self.reporter
                    .warn(&format!("a hook objects to the answer: {objection}"));
            }
            self.save(stop).await;
        }
        self.run.has_ended() == had_ended && !self.steer(stop).await
    }

    async fn save(&mut self, stop: &CancellationToken) {
        save(&mut self.journal, &mut self.run, &[], stop).await;
    }

    /// Runs a batch of calls. Each starts as soon as its approval is in the journal.
    async fn call(
        &mut self,
        calls: Vec<PendingCall>,
        clock: impl Fn() -> Duration,
        stop: &CancellationToken,
    ) {
        let Self {
            toolbox,
            run,
            reporter,
            journal,
            ..
        } = self;
        let toolbox = &*toolbox;
        let reporter = &*reporter;
        calls.iter().for_each(|call| reporter.calling(call));
        // These are large, and boxed because the set holds one more of them than there are calls.
        let review = |call| {
            let review = Box::pin(toolbox.admit(call, stop));
            review.map(CallEvent::Reviewed).left_future()
        };
        let perform = |call| {
            let answer = Box::pin(toolbox.perform(call, stop, |update| reporter.pass_on(update)));
            answer.map(CallEvent::Answered).right_future()
        };
        let mut work: FuturesUnordered<_> = calls.into_iter().map(review).collect();
        let mut events = Vec::new();
        let mut sub_agents = SubAgentSaves::new();
        // The first round saves the reply even if no review is done yet, as one may take long.
        loop {
            events.extend(std::iter::from_fn(|| work.next().now_or_never().flatten()));
            let mut starting: Vec<_> = events
                .drain(..)
                .filter_map(|event| report_event(event, run, reporter))
                .collect();
            sub_agents.record(run, &mut starting);
            run.note_elapsed(clock());
            let is_saved = {
                // The other calls go on meanwhile: one may hold what the store is waiting for.
                let mut saving = pin!(save(journal, run, &starting, stop));
                loop {
                    tokio::select! {
                        biased;
                        is_saved = &mut saving => break is_saved,
                        Some(more) = work.next() => events.push(more),
                    }
                }
            };
            sub_agents.release(run);
            if is_saved {
                work.extend(starting.into_iter().map(perform));
            }
            if events.is_empty() {
                tokio::select! {
                    biased;
                    next = work.next() => match next {
                        Some(next) => events.push(next),
                        None => return,
                    },
                    () = sub_agents.arrival() => {}
                }
            }
        }
    }
}

/// Tells the reporter and the run, and returns the call if it is to start.
fn report_event(event: CallEvent, run: &mut Run, reporter: &Reporter<'_>) -> Option<ReviewedCall> {
    match event {
        CallEvent::Reviewed(review) => {
            reporter.reviewed(&review);
            run.reviewed(review)
        }
        CallEvent::Answered(answer) => {
            reporter.answered(&answer);
            run.answered(answer);
            None
        }
    }
}

/// Saves the run, and returns whether that worked. If not, the run stops, since it must do nothing that the journal
/// lacks. `starting` are the calls that are about to begin.
async fn save(
    journal: &mut Option<Journal>,
    run: &mut Run,
    starting: &[ReviewedCall],
    stop: &CancellationToken,
) -> bool {
    let Some(open) = journal else { return true };
    let out_of_grace = async {
        stop.cancelled().await;
        sleep(GRACE_TO_SAVE).await;
    };
    let cause = tokio::select! {
        biased;
        saved = open.save(run) => match saved {
            Ok(()) => return true,
            Err(error) => error.to_string(),
        },
        () = out_of_grace => format!("it had not answered {GRACE_TO_SAVE:?} after the run was stopped"),
    };
    // With the journal left as it was, the run can be resumed once the disk has room.
    *journal = None;
    run.abandon(cause, starting);
    false
}
