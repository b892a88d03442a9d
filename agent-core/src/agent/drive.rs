//! The loop: does what each step of a run says, against a clock.

use std::pin::pin;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::update::Reporter;
use crate::panic::caught;
use crate::provider::{
    Delta, ErrorKind, ModelInfo, Provider, ProviderError, Purpose, Reply, Request,
};
use crate::run::{Journal, Outcome, Run, Step};
use crate::spans;
use crate::toolbox::{PendingCall, Toolbox};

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
        let model = self.provider.info(self.run.settings());
        let span = spans::invoke_agent(&model, self.run.session_id());
        self.run.check_model(&model);
        self.reporter.started(self.run.unstarted_task());

        // One token stops whatever is in flight, whether for the host or for the deadline.
        let stop = self.cancel.child_token();
        {
            let (started, deadline) = (Instant::now(), sleep(self.run.time_left()));
            let mut steps = pin!(
                self.steps(&model, started, &stop, judge)
                    .instrument(span.clone())
            );
            tokio::select! {
                () = &mut steps => {}
                () = deadline => {
                    stop.cancel();
                    steps.await;
                }
            }
        }

        let outcome = self.run.into_outcome();
        spans::record_usage(&span, &outcome.usage);
        spans::record_error(
            &span,
            (!outcome.status.is_ok()).then(|| outcome.status.name()),
        );
        self.reporter.ended(&outcome.status);
        outcome
    }

    async fn steps(
        &mut self,
        model: &ModelInfo,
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
            match self.run.step(
                self.toolbox.specs(),
                earlier.saturating_add(started.elapsed()),
            ) {
                // A reply is saved by the step that follows: as its calls start, or as the run ends.
                Step::Ask(request) => {
                    let asking = ask(&*self.provider, model, request, &mut self.reporter);
                    match stop.run_until_cancelled(asking).await {
                        Some(reply) => self.run.replied(reply),
                        None => self.reporter.delta(Delta::Discard),
                    }
                }
                Step::Call(calls) => {
                    if save(&mut self.journal, &mut self.run, &calls).await {
                        self.call(calls, stop).await;
                    }
                }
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

    async fn call(&mut self, calls: Vec<PendingCall>, stop: &CancellationToken) {
        calls
            .iter()
            .for_each(|pending| self.reporter.calling(pending.call()));
        let mut answers: FuturesUnordered<_> = calls
            .into_iter()
            .map(|call| self.toolbox.answer(call, stop))
            .collect();
        while let Some(answer) = answers.next().await {
            self.reporter.answered(&answer);
            self.run.answered(answer);
            save(&mut self.journal, &mut self.run, &[]).await;
        }
    }
}

async fn ask(
    provider: &dyn Provider,
    model: &ModelInfo,
    request: Request<'_>,
    reporter: &mut Reporter<'_>,
) -> Result<Reply, ProviderError> {
    let span = spans::chat(model, request.settings);
    let is_for_the_user = request.purpose == Purpose::Turn;
    if !is_for_the_user {
        reporter.compacting();
    }
    let mut on_delta = |delta: Delta<'_>| {
        if is_for_the_user {
            reporter.delta(delta);
        }
    };
    let answer = caught(async { provider.complete(request, &mut on_delta).await })
        .instrument(span.clone())
        .await;
    let answer = answer
        .unwrap_or_else(|panic| {
            Err(ProviderError::new(
                ErrorKind::Permanent,
                format!("a panic: {panic}"),
            ))
        })
        .map_err(|error| ProviderError {
            message: reporter.redactor().redact(&error.message).into(),
            ..error
        });
    match &answer {
        Ok(reply) => {
            spans::record_reply(&span, reply);
            if is_for_the_user {
                reporter.replied(reply);
            }
        }
        Err(error) => {
            spans::record_error(&span, Some(&error.kind.to_string()));
            reporter.delta(Delta::Discard);
        }
    }
    answer
}

/// Saves the run, or stops it: what cannot be recorded must not be done. `unstarted` are calls about to begin.
async fn save(journal: &mut Option<Journal>, run: &mut Run, unstarted: &[PendingCall]) -> bool {
    let Some(open) = journal else { return true };
    let Err(error) = open.save(run).await else {
        return true;
    };
    // With the journal left as it was, the run can be resumed once the disk has room.
    *journal = None;
    run.abandon(error.to_string(), unstarted);
    false
}
