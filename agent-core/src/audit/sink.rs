//! Where records go.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;

use super::AuditRecord;
use crate::message::ErrorCode;
use crate::time;

/// Receives one record for each call, failed and refused ones too.
#[async_trait]
pub trait AuditSink: Send + Sync {
    /// Keeps `record`. An error, a panic or a wait past the [`timeout`](Self::timeout) is a failure.
    ///
    /// A failure shows in [`Update::AuditFailure`](crate::Update::AuditFailure) and in
    /// [`Outcome::audit_failure`](crate::Outcome::audit_failure). The run goes on, unless audit is
    /// [required](crate::Toolbox::with_required_audit).
    async fn record(&self, record: &AuditRecord) -> io::Result<()>;

    /// How long a call waits for its record to be kept. Five seconds by default.
    fn timeout(&self) -> Duration {
        Duration::from_secs(5)
    }

    /// The file that holds the records, if one does. The coding preset refuses a file that its agent could change.
    fn file(&self) -> Option<&Path> {
        None
    }
}

#[async_trait]
impl<S: AuditSink + ?Sized> AuditSink for Arc<S> {
    async fn record(&self, record: &AuditRecord) -> io::Result<()> {
        (**self).record(record).await
    }

    fn timeout(&self) -> Duration {
        (**self).timeout()
    }

    fn file(&self) -> Option<&Path> {
        (**self).file()
    }
}

/// Keeps every record in memory. Clones share them.
#[derive(Debug, Clone, Default)]
pub struct MemorySink(Arc<Mutex<Vec<AuditRecord>>>);

impl MemorySink {
    /// An empty sink.
    pub fn new() -> Self {
        Self::default()
    }

    /// The records so far, oldest first.
    pub fn records(&self) -> Vec<AuditRecord> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }
}

#[async_trait]
impl AuditSink for MemorySink {
    async fn record(&self, record: &AuditRecord) -> io::Result<()> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(record.clone());
        Ok(())
    }
}

/// Logs each record as a `tracing` event at the info level, with the target `agent_core::audit`.
#[derive(Debug, Clone, Copy, Default)]
pub struct TracingSink;

#[async_trait]
impl AuditSink for TracingSink {
    async fn record(&self, record: &AuditRecord) -> io::Result<()> {
        tracing::info!(
            tool = ?record.tool,
            arguments = %record.arguments,
            duration_ms = record.duration_ms,
            error = record.error.as_ref().map(ErrorCode::as_str),
            truncated = record.truncated,
            result_bytes = record.result_bytes,
            exit_code = record.exit_code,
            http_status = record.http_status,
            time = record.time.map(time::format),
            session = record.session.as_ref().map(debug),
            run = record.run.as_ref().map(debug),
            call_id = record.call_id.as_ref().map(debug),
            parent_run = record.parent_run.as_ref().map(debug),
            parent_call_id = record.parent_call_id.as_ref().map(debug),
            tenant = record.tenant.as_ref().map(debug),
            workspace = record.workspace.as_ref().map(debug),
            user = record.user.as_ref().map(debug),
            decided_by = record.decided_by.as_ref().map(debug),
            is_start = record.is_start.then_some(true),
            arguments_cut = record.arguments_cut.as_ref().map(debug),
            command = record.command.as_ref().map(debug),
            "tool call"
        );
        Ok(())
    }
}
