//! A step as an activity: heartbeats, cancellation, and failures that tell Temporal nothing of the run.

use std::future::{pending, poll_fn};
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use agent_core::event::Event;
use agent_core::text::Redactor;
use agent_core::{CancellationToken, Store, Update};
use futures_util::FutureExt;
use temporalio_macros::activities;
use temporalio_sdk::ApplicationFailure;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use tokio::time::{Instant, sleep};

use super::fault::Fault;
use super::inbox::Inbox;
use super::payload::{Order, Report};
use super::side_log::SideLog;
use super::step::{Attempt, Stepper};

/// A cancellation arrives with the answer to a heartbeat, so they are more frequent than liveness needs.
const BEATS_IN_A_TIMEOUT: u32 = 10;
/// Another worker, or a newer one, may not have the same fault.
const ATTEMPTS_AT_A_LASTING_FAULT: u32 = 5;

pub struct Steps {
    pub(super) stepper: Stepper,
    pub(super) store: Arc<dyn Store>,
    pub(super) redactor: Redactor,
}

#[activities]
impl Steps {
    #[activity(name = "agent_step")]
    pub async fn step(
        self: Arc<Self>,
        cx: ActivityContext,
        order: Order,
    ) -> Result<Report, ActivityError> {
        let attempt = Attempt {
            order,
            started: cx.info().started_time,
            is_retry: cx.info().attempt > 1,
            cancel: CancellationToken::new(),
        };
        // The SDK would send a panic's message to the server.
        let work = AssertUnwindSafe(Box::pin(self.attend(&cx, &attempt))).catch_unwind();
        match work.await.unwrap_or(Err(Fault::Panic)) {
            Ok(report) => Ok(report),
            Err(fault) => Err(self.fail(&attempt.order, cx.info().attempt, fault).await),
        }
    }
}

impl Steps {
    /// Takes the step for as long as it is this attempt's.
    async fn attend(&self, cx: &ActivityContext, attempt: &Attempt) -> Result<Report, Fault> {
        let timeout = cx.info().heartbeat_timeout.unwrap_or(Duration::MAX);
        let mut step = pin!(self.stepper.step(attempt));
        let mut recalled = pin!(self.recalled(cx, attempt));
        loop {
            // This is checked at every wake before the step is, so a worker that was frozen does nothing more.
            let last_beat = Instant::now();
            let lapsed = poll_fn(|_| match last_beat.elapsed() > timeout {
                true => Poll::Ready(()),
                false => Poll::Pending,
            });
            tokio::select! {
                biased;
                () = lapsed => return Err(Fault::Superseded),
                () = &mut recalled => return Err(Fault::Superseded),
                // Nothing is in it that could fail to serialize.
                () = sleep(timeout / BEATS_IN_A_TIMEOUT) => drop(cx.record_heartbeat(()).await),
                report = &mut step => return report,
            }
        }
    }

    /// The SDK cancels an activity both for the host and when it has timed out. Only the first may end the run, and this
    /// returns on the second.
    async fn recalled(&self, cx: &ActivityContext, attempt: &Attempt) {
        cx.cancelled().await;
        let inbox = SideLog::inbox(&self.store, &attempt.order.log);
        if Inbox::has_cancellation(&inbox).await.unwrap_or(false) {
            attempt.cancel.cancel();
            pending().await
        }
    }

    async fn fail(&self, order: &Order, attempt: u32, fault: Fault) -> ActivityError {
        let cause = fault.describe();
        tracing::warn!(log = %order.log, attempt, cause = %self.redactor.redact(&cause), "a step failed");
        let is_final = fault.is_lasting() && attempt >= ATTEMPTS_AT_A_LASTING_FAULT;
        if fault.is_lasting() {
            let update = Update::Event(Event::error(&self.redactor, &cause, is_final));
            // The store may be what is wrong, and the worker's log has the cause too.
            let updates = SideLog::updates(&self.store, &order.log);
            let _ = updates.append(order.last.updates, &[update]).await;
        }
        ActivityError::application(match is_final {
            true => ApplicationFailure::non_retryable(fault.summary()),
            false => ApplicationFailure::new(fault.summary()),
        })
    }
}
