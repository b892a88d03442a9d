//! Gets each call's audit record to the sinks, however the call ends.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};
use tracing::instrument::{Instrument, WithSubscriber};

use super::Toolbox;
use super::call::{CallData, ReviewState};
use crate::audit::{AuditRecord, AuditSink};
use crate::message::{ErrorCode, ToolCall};
use crate::panic::catch_panic;
use crate::text::{Keep, Limit, Redactor, truncate};
use crate::tool::{ToolError, ToolOutput};

const MAX_CAUSE_CHARS: usize = 500;
const NO_RUNTIME: &str = "there is no tokio runtime with timers, or it is shutting down";

/// The record of a call in progress, which is sent as it stands if it is dropped.
pub(super) struct OpenRecord<'a> {
    toolbox: &'a Toolbox,
    /// `None` if there are no sinks, or once it is sent.
    record: Option<Box<AuditRecord>>,
    started: Instant,
}

impl<'a> OpenRecord<'a> {
    pub(super) fn new(toolbox: &'a Toolbox, call: &CallData) -> Self {
        let record = (!toolbox.sinks.is_empty()).then(|| {
            let preparation = call.preparation.as_deref();
            let parent = toolbox.parent.as_deref();
            let parent_call_id = parent.map(|parent| &parent.call_id);
            let mut record = AuditRecord::interrupted(
                &call.call,
                parent_call_id,
                preparation,
                &toolbox.redactor,
            );
            record.parent_run = parent.and_then(|parent| parent.run_id.clone());
            record.session = call
                .origin
                .session_id
                .clone()
                .or_else(|| toolbox.session_id.clone());
            record.run = call.origin.run_id.clone();
            record.tenant = toolbox
                .scope
                .as_ref()
                .map(|scope| scope.tenant().to_owned());
            record.workspace = toolbox
                .scope
                .as_ref()
                .map(|scope| scope.workspace().to_owned());
            record.user = toolbox.user.clone();
            record.decided_by = call.decided_by.clone();
            Box::new(record)
        });
        Self {
            toolbox,
            record,
            started: Instant::now(),
        }
    }

    /// Tells the sinks that the call is about to run, and returns why one did not take that.
    pub(super) async fn send_start(&self) -> Option<String> {
        let Some(record) = &self.record else {
            return Some(
                "an audit record is required, and the toolbox has no sink; add one".into(),
            );
        };
        let mut record = record.clone();
        record.is_start = true;
        record.error = Some(ErrorCode::UNKNOWN_OUTCOME);
        failure_of(self.deliver(record)).await
    }

    /// Notes how the call really went, whatever a policy then makes of its result.
    pub(super) fn note_result(&mut self, result: &Result<ToolOutput, ToolError>) {
        let (Ok(output) | Err(ToolError { output, .. })) = result;
        if let Some(record) = &mut self.record {
            record.error = result.as_ref().err().map(|error| error.code.clone());
            record.exit_code = output.exit_code;
            record.http_status = output.http_status;
        }
    }

    /// Sends the record of a call whose result the model reads as `shown`, and returns why a sink did not take it.
    pub(super) async fn close(mut self, shown: &ToolOutput) -> Option<String> {
        let mut record = self.take()?;
        record.truncated = shown.truncated;
        record.result_bytes = shown.text.len() as u64;
        failure_of(self.deliver(record)).await
    }

    /// Sends nothing, as the call will come again.
    pub(super) fn postpone(mut self) {
        self.record = None;
    }

    fn take(&mut self) -> Option<Box<AuditRecord>> {
        let mut record = self.record.take()?;
        record.duration_ms = self
            .started
            .elapsed()
            .as_millis()
            .try_into()
            .unwrap_or(u64::MAX);
        Some(record)
    }

    /// Delivery is a task of its own, so that dropping the call cannot cut it short.
    fn deliver(&self, record: Box<AuditRecord>) -> Option<JoinHandle<Option<String>>> {
        let delivery = Delivery {
            sinks: self.toolbox.sinks.iter().cloned().collect(),
            redactor: self.toolbox.redactor.clone(),
            record,
        };
        let delivery = delivery.make().in_current_span().with_current_subscriber();
        Some(Handle::try_current().ok()?.spawn(delivery))
    }
}

impl Drop for OpenRecord<'_> {
    fn drop(&mut self) {
        if let Some(record) = self.take() {
            self.deliver(record);
        }
    }
}

/// Records a call as cancelled if it is dropped during review. One that belongs to a run will come again instead.
pub(super) struct UnfinishedReview<'a> {
    toolbox: &'a Toolbox,
    /// `None` if no record is owed.
    call: Option<ToolCall>,
}

impl<'a> UnfinishedReview<'a> {
    pub(super) fn of(toolbox: &'a Toolbox, call: &CallData) -> Self {
        let is_owed = !toolbox.sinks.is_empty() && call.origin.run_id.is_none();
        Self {
            toolbox,
            call: is_owed.then(|| call.call.clone()),
        }
    }

    pub(super) fn dismiss(mut self) {
        self.call = None;
    }
}

impl Drop for UnfinishedReview<'_> {
    fn drop(&mut self) {
        if let Some(call) = self.call.take() {
            drop(OpenRecord::new(
                self.toolbox,
                &CallData::new(call, ReviewState::Unreviewed),
            ));
        }
    }
}

async fn failure_of(delivery: Option<JoinHandle<Option<String>>>) -> Option<String> {
    match delivery {
        Some(delivery) => delivery.await.unwrap_or_else(|_| Some(NO_RUNTIME.into())),
        None => Some(NO_RUNTIME.into()),
    }
}

/// A record, and the sinks that have yet to get it.
struct Delivery {
    sinks: VecDeque<Arc<dyn AuditSink>>,
    redactor: Redactor,
    record: Box<AuditRecord>,
}

impl Delivery {
    /// Returns the first failure.
    async fn make(mut self) -> Option<String> {
        let mut first_failure = None;
        while let Some(sink) = self.sinks.front() {
            let attempt = catch_panic(async { sink.record(&self.record).await });
            let limit = sink.timeout();
            let failure = match timeout(limit, attempt).await {
                Ok(Ok(Ok(()))) => None,
                Ok(Ok(Err(error))) => Some(error.to_string()),
                Ok(Err(panic)) => Some(format!("it panicked: {panic}")),
                Err(_) => Some(format!("it did not answer within {limit:?}")),
            };
            if let Some(cause) = failure {
                let cause = self.redactor.redact(&cause);
                let cause = truncate(&cause, Limit::Chars(MAX_CAUSE_CHARS), Keep::Middle).text;
                self.warn(&cause);
                first_failure.get_or_insert(cause.into_owned());
            }
            self.sinks.pop_front();
        }
        first_failure
    }

    fn warn(&self, cause: &str) {
        tracing::warn!(tool = ?self.record.tool, ?cause, "an audit sink lost a record");
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        if !self.sinks.is_empty() {
            self.warn(NO_RUNTIME);
        }
    }
}
