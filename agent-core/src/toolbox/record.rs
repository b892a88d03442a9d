//! Gets each call's audit record to the sinks, however the call ends.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};
use tracing::instrument::{Instrument, WithSubscriber};

use crate::audit::{AuditRecord, AuditSink};
use crate::message::{ErrorCode, ToolCall};
use crate::panic::caught;
use crate::text::Redactor;
use crate::tool::ToolOutput;

const SINK_PATIENCE: Duration = Duration::from_secs(5);

/// The record of a call in progress. If it is dropped open, the call is recorded as cancelled.
pub(super) struct OpenRecord<'a> {
    sinks: &'a [Arc<dyn AuditSink>],
    record: Option<AuditRecord>,
    started: Instant,
}

impl<'a> OpenRecord<'a> {
    pub(super) fn new(
        sinks: &'a [Arc<dyn AuditSink>],
        call: &ToolCall,
        redactor: &Redactor,
    ) -> Self {
        let record = (!sinks.is_empty()).then(|| AuditRecord::interrupted(call, redactor));
        Self {
            sinks,
            record,
            started: Instant::now(),
        }
    }

    /// The call has not happened yet, and will be recorded when it does.
    pub(super) fn withdraw(mut self) {
        self.record = None;
    }

    pub(super) async fn close(mut self, error: Option<&ErrorCode>, output: &ToolOutput) {
        if let Some(record) = &mut self.record {
            record.error = error.cloned();
            record.truncated = output.truncated;
            record.result_bytes = output.text.len() as u64;
            record.exit_code = output.exit_code;
            record.http_status = output.http_status;
        }
        if let Some(delivery) = self.send() {
            // It fails only when the runtime shuts down.
            let _ = delivery.await;
        }
    }

    /// Delivery is a task of its own, so that dropping the call cannot cut it short.
    fn send(&mut self) -> Option<JoinHandle<()>> {
        let mut record = self.record.take()?;
        record.duration_ms = self
            .started
            .elapsed()
            .as_millis()
            .try_into()
            .unwrap_or(u64::MAX);
        let delivery = Delivery {
            sinks: self.sinks.iter().cloned().collect(),
            record,
        }
        .make()
        .in_current_span()
        .with_current_subscriber();
        Some(Handle::try_current().ok()?.spawn(delivery))
    }
}

impl Drop for OpenRecord<'_> {
    fn drop(&mut self) {
        self.send();
    }
}

/// A record, and the sinks that have yet to get it.
struct Delivery {
    sinks: VecDeque<Arc<dyn AuditSink>>,
    record: AuditRecord,
}

impl Delivery {
    async fn make(mut self) {
        while let Some(sink) = self.sinks.front() {
            match timeout(
                SINK_PATIENCE,
                caught(async { sink.record(&self.record).await }),
            )
            .await
            {
                Ok(Ok(Ok(()))) => {}
                Ok(Ok(Err(error))) => self.warn(&error.to_string()),
                Ok(Err(panic)) => self.warn(&format!("it panicked: {panic}")),
                Err(_) => self.warn(&format!("it did not answer within {SINK_PATIENCE:?}")),
            }
            self.sinks.pop_front();
        }
    }

    fn warn(&self, cause: &str) {
        tracing::warn!(tool = ?self.record.tool, ?cause, "an audit sink lost a record");
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        if !self.sinks.is_empty() {
            self.warn("there is no tokio runtime with timers, or it is shutting down");
        }
    }
}
