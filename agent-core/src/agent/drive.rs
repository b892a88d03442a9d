//! The loop: does what each step of a run says, against a clock. It uses nothing but the crate's public API.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use agent_core::agent::Reporter;
use agent_core::run::{Journal, Outcome, Run, Step, SubAgentSaves};
use agent_core::toolbox::{Answer, PendingCall, Review, ReviewedCall};
use agent_core::{CancellationToken, Provider, Toolbox};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep};
use tracing::Instrument;

/// How long the journal has for a save once the run is stopped.
const GRACE_TO_SAVE: Duration = Duration::from_secs(10);

/// What has become of one call of a batch.
enum News {
    Reviewed(Review),
    Answered(Answer),
}

pub(super) struct Driver<'a> {
    pub(super) provider: Arc<dyn Provider>,
    pub(super) toolbox: Toolbox,
    pub(super) run: Run,
    pub(super) reporter: Reporter<'a>,
    pub(super) journal: Option<Journal>,
    pub(super) cancel: CancellationToken,
}

impl Driver<'_> {
    /// Drives the run to its outcome. Whenever it is done, `judge` may reopen it.
    pub(super) async fn drive(mut self, judge: impl FnMut(&mut Run) + Send) -> Outcome {
        self.provider.register_secrets(self.toolbox.redactor());
        let outcome = match self.run.bind(&self.toolbox) {
            Ok(()) => {
                self.run_to_deadline(judge).await;
                self.run.into_outcome()
            }
            Err(_) => Outcome::wrong_scope(self.run),
        };
        self.reporter.ended(&outcome);
        outcome
    }

    async fn run_to_deadline(&mut self, judge: impl FnMut(&mut Run)) {
        let model = self.provider.info(self.run.settings());
        self.run.reopen();
        self.run.check_model(&model);
        let span = self.reporter.started(&self.run, &model);

        // One token stops whatever is in flight, whether for the host or for the deadline.
        let stop = self.cancel.child_token();
        let started = Instant::now();
        let deadline = sleep(self.run.time_left());
        let mut steps = pin!(self.steps(started, &stop, judge).instrument(span));
        tokio::select! {
            () = &mut steps => {}
            () = deadline => {
                stop.cancel();
                steps.await;
            }
        }
    }

    async fn steps(
        &mut self,
        started: Instant,
        stop: &CancellationToken,
        mut judge: impl FnMut(&mut Run),
    ) {
        let earlier = self.run.elapsed();
        save(&mut self.journal, &mut self.run, &[], stop).await;
        loop {
            if self.cancel.is_cancelled() {
                self.run.cancel();
            }
            let elapsed = earlier.saturating_add(started.elapsed());
            match self.run.step_for_review(self.toolbox.specs(), elapsed) {
                // A reply is saved by the step that follows: with its calls, or as the run ends.
                Step::Ask(request) => {
                    if let Some(reply) = self.reporter.ask(&*self.provider, request, stop).await {
                        self.run.replied(reply);
                    }
                }
                Step::Call(calls) => self.call(calls, stop).await,
                Step::Done => {
                    let had_ended = self.run.has_ended();
                    judge(&mut self.run);
                    save(&mut self.journal, &mut self.run, &[], stop).await;
                    if self.run.has_ended() == had_ended {
                        return;
                    }
                }
            }
        }
    }

    /// Each call starts as soon as it is approved, and the journal has heard of that.
    async fn call(&mut self, calls: Vec<PendingCall>, stop: &CancellationToken) {
        let Self {
            toolbox,
            run,
            reporter,
            journal,
            ..
        } = self;
        let (toolbox, reporter) = (&*toolbox, &*reporter);
        calls.iter().for_each(|call| reporter.calling(call));
        let review = |call| toolbox.admit(call, stop).map(News::Reviewed).left_future();
        let perform = |call| {
            let answer = toolbox.perform(call, stop, |update| reporter.pass_on(update));
            answer.map(News::Answered).right_future()
        };
        let mut work: FuturesUnordered<_> = calls.into_iter().map(review).collect();
        let mut news = Vec::new();
        let mut sub_agents = SubAgentSaves::new();
        // The first round saves the reply even if no review is done yet, as one may take long.
        loop {
            news.extend(std::iter::from_fn(|| work.next().now_or_never().flatten()));
            let mut starting: Vec<_> = news
                .drain(..)
                .filter_map(|news| take_in(news, run, reporter))
                .collect();
            sub_agents.record(run, &mut starting);
            let is_saved = {
                // The other calls go on meanwhile: one may hold what the store is waiting for.
                let mut saving = pin!(save(journal, run, &starting, stop));
                loop {
                    tokio::select! {
                        biased;
                        is_saved = &mut saving => break is_saved,
                        Some(more) = work.next() => news.push(more),
                    }
                }
            };
            sub_agents.release(run);
            if is_saved {
                work.extend(starting.into_iter().map(perform));
            }
            if news.is_empty() {
                tokio::select! {
                    biased;
                    next = work.next() => match next {
                        Some(next) => news.push(next),
                        None => return,
                    },
                    () = sub_agents.arrival() => {}
                }
            }
        }
    }
}

/// Tells the reporter and the run, and returns the call if it is to start.
fn take_in(news: News, run: &mut Run, reporter: &Reporter<'_>) -> Option<ReviewedCall> {
    match news {
        News::Reviewed(review) => {
            reporter.reviewed(&review);
            run.reviewed(review)
        }
        News::Answered(answer) => {
            reporter.answered(&answer);
            run.answered(answer);
            None
        }
    }
}

/// Saves the run, or stops it: what cannot be recorded must not be done. `starting` are calls about to begin.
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
