//! A step as an activity: heartbeats, cancellation, and failures that tell Temporal nothing of the run.

use std::future::{pending, poll_fn};
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use agent_core::Update;
use agent_core::event::Event;
use agent_core::text::Redactor;
use futures_util::FutureExt;
use temporalio_macros::activities;
use temporalio_sdk::ApplicationFailure;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use tokio::time::{Instant, sleep};

use super::attempt::Attempt;
use super::inbox::has_cancellation;
use super::payload::{StepInput, StepOutput};
use super::step::StepRunner;
use super::step_error::StepError;

/// A cancellation arrives with the answer to a heartbeat, so they are more frequent than liveness needs.
const HEARTBEATS_PER_TIMEOUT: u32 = 10;
/// An error that is not transient is retried too, since another worker or a newer one may not have it.
const MAX_ATTEMPTS: u32 = 5;

pub struct Activities {
    pub(super) runner: Arc<StepRunner>,
    pub(super) redactor: Redactor,
}

#[activities]
impl Activities {
    #[activity(name = "agent_step")]
    pub async fn step(
        self: Arc<Self>,
        cx: ActivityContext,
        input: StepInput,
    ) -> Result<StepOutput, ActivityError> {
        let attempt = Attempt::new(input, cx.info().attempt, cx.info().started_time);
        let step = Box::pin(self.step_with_heartbeats(&cx, &attempt));
        // The SDK would send a panic's message to the server.
        let result = AssertUnwindSafe(step).catch_unwind().await;
        match result.unwrap_or(Err(StepError::Panic)) {
            Ok(output) => Ok(output),
            Err(error) => Err(self.report(&attempt, error).await),
        }
    }
}

impl Activities {
    /// Takes the step, and drops it as soon as it may be another attempt's.
    async fn step_with_heartbeats(
        &self,
        cx: &ActivityContext,
        attempt: &Attempt,
    ) -> Result<StepOutput, StepError> {
        let timeout = cx.info().heartbeat_timeout.unwrap_or(Duration::MAX);
        let interval = timeout / HEARTBEATS_PER_TIMEOUT;
        // The last heartbeat may not have been sent, and then the server counts from the one before.
        let lease = timeout - interval;
        let mut step = pin!(self.runner.step(attempt));
        let mut superseded = pin!(self.superseded(cx, attempt));
        loop {
            tokio::select! {
                // In this order, so that a worker that wakes from a freeze takes its step no further.
                biased;
                () = expired(lease) => return Err(StepError::Superseded),
                () = &mut superseded => return Err(StepError::Superseded),
                // It fails only if its details do not serialize.
                () = sleep(interval) => drop(cx.record_heartbeat(()).await),
                output = &mut step => return output,
            }
        }
    }

    /// The SDK cancels an activity both when a host asks and when it has timed out. A host's request is in the inbox too,
    /// and ends the run. For any other cause, this returns.
    async fn superseded(&self, cx: &ActivityContext, attempt: &Attempt) {
        cx.cancelled().await;
        let inbox = self.runner.stored(&attempt.input.log).inbox();
        if let Some(&from) = attempt.cancellable_from.get()
            && has_cancellation(&inbox, from).await.unwrap_or(false)
        {
            attempt.cancel.cancel();
            pending().await
        }
    }

    /// Puts the cause in the worker's log and the run's updates, and returns what Temporal may know.
    async fn report(&self, attempt: &Attempt, error: StepError) -> ActivityError {
        let StepInput { log, previous, .. } = &attempt.input;
        let cause = error.summary_and_cause();
        tracing::warn!(%log, attempt = attempt.number, cause = %self.redactor.redact(&cause), "a step failed");
        let is_final = !error.is_transient() && attempt.number >= MAX_ATTEMPTS;
        if !error.is_transient() {
            let update = Update::Event(Event::error(&self.redactor, &cause, is_final));
            let updates = self.runner.stored(log).updates();
            // The store may be what is wrong.
            let _ = updates.append(previous.updates, &[update]).await;
        }
        ActivityError::application(match is_final {
            true => ApplicationFailure::non_retryable(error.summary()),
            false => ApplicationFailure::new(error.summary()),
        })
    }
}

/// Is ready once `lease` has passed. It reads the clock at every poll, since after a freeze a timer may fire later than
/// whatever the step was waiting for.
fn expired(lease: Duration) -> impl Future<Output = ()> {
    let renewed = Instant::now();
    poll_fn(move |_| match renewed.elapsed() > lease {
        true => Poll::Ready(()),
        false => Poll::Pending,
    })
}
