//! The loop: does what each step of a run says, against a clock. It uses nothing but the crate's public API.

use std::pin::pin;
use std::sync::Arc;

use agent_core::agent::Reporter;
use agent_core::run::{Journal, Outcome, Run, Step};
use agent_core::toolbox::{PendingCall, ReviewedCall};
use agent_core::{CancellationToken, Provider, Toolbox};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep};
use tracing::Instrument;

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
        save(&mut self.journal, &mut self.run, &[]).await;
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
                    save(&mut self.journal, &mut self.run, &[]).await;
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
        let reviews: FuturesUnordered<_> = calls
            .into_iter()
            .map(|call| toolbox.admit(call, stop))
            .collect();
        let count = reviews.len();
        let mut reviews = reviews.ready_chunks(count);
        let mut answers = FuturesUnordered::new();
        let mut is_saved = false;
        loop {
            let mut starting = Vec::new();
            tokio::select! {
                biased;
                Some(reviews) = reviews.next() => {
                    reviews.iter().for_each(|review| reporter.reviewed(review));
                    starting.extend(reviews.into_iter().filter_map(|review| run.reviewed(review)));
                }
                Some(answer) = answers.next() => {
                    reporter.answered(&answer);
                    run.answered(answer);
                }
                // A review may take long, and a crash during it must not cost the reply.
                () = async {}, if !is_saved => {}
                else => return,
            }
            is_saved = true;
            if save(journal, run, &starting).await {
                let perform =
                    |call| toolbox.perform(call, stop, |id, text| reporter.progress(id, text));
                answers.extend(starting.into_iter().map(perform));
            }
        }
    }
}

/// Saves the run, or stops it: what cannot be recorded must not be done. `starting` are calls about to begin.
async fn save(journal: &mut Option<Journal>, run: &mut Run, starting: &[ReviewedCall]) -> bool {
    let Some(open) = journal else { return true };
    let Err(error) = open.save(run).await else {
        return true;
    };
    // With the journal left as it was, the run can be resumed once the disk has room.
    *journal = None;
    run.abandon(error.to_string(), starting);
    false
}
