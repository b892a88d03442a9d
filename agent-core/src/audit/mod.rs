//! One record of each tool call, which holds no tool output.

mod chain;
mod file;
mod summary;

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

pub use chain::{ChainError, ChainHead, verify_chain};
pub use file::JsonLinesSink;

use crate::message::{ErrorCode, ToolCall};
use crate::text::Redactor;

/// Receives one record for each call, failed and refused ones too.
#[async_trait]
pub trait AuditSink: Send + Sync {
    /// Keeps `record`. An error, a panic or a wait of over five seconds is logged as a warning, and the run goes on.
    async fn record(&self, record: &AuditRecord) -> io::Result<()>;
}

#[async_trait]
impl<S: AuditSink + ?Sized> AuditSink for Arc<S> {
    async fn record(&self, record: &AuditRecord) -> io::Result<()> {
        (**self).record(record).await
    }
}

/// What is known of one call. No field can hold the tool's output.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AuditRecord {
    /// The tool's name, as the model wrote it.
    pub tool: String,
    /// A summary of the arguments: secrets are masked, then strings are cut at 200 characters and nesting at 5.
    pub arguments: serde_json::Value,
    /// How long the call took, in milliseconds.
    pub duration_ms: u64,
    /// The failure's code, or `None` for a success.
    pub error: Option<ErrorCode>,
    /// Whether part of the result was left out.
    pub truncated: bool,
    /// The size of the result that the model got.
    pub result_bytes: u64,
    /// The exit code of a program that the tool ran.
    pub exit_code: Option<i32>,
    /// The status of an HTTP response that the tool read.
    pub http_status: Option<u16>,
}

impl AuditRecord {
    /// The record of a call that has not ended, as it should read if it never does.
    pub(crate) fn interrupted(call: &ToolCall, redactor: &Redactor) -> Self {
        Self {
            tool: summary::text(&call.name, redactor),
            arguments: summary::arguments(&call.arguments, redactor),
            duration_ms: 0,
            error: Some(ErrorCode::CANCELLED),
            truncated: false,
            result_bytes: 0,
            exit_code: None,
            http_status: None,
        }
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
            "tool call"
        );
        Ok(())
    }
}
