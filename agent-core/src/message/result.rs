//! The result of a call, and the codes of its failures.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::result_text::ResultText;
use super::{CallId, Image, ToolCall};
use crate::usage::Tally;

/// The stable name of a kind of failure, in snake case. Tools add their own to those listed here.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ErrorCode(Cow<'static, str>);

impl ErrorCode {
    /// No tool has that name.
    pub const UNKNOWN_TOOL: Self = Self::new("unknown_tool");
    /// The arguments are malformed or do not fit the tool.
    pub const INVALID_ARGUMENTS: Self = Self::new("invalid_arguments");
    /// The tool panicked.
    pub const TOOL_EXCEPTION: Self = Self::new("tool_exception");
    /// The host's policy, or a person, said no.
    pub const DENIED: Self = Self::new("denied");
    /// The call was interrupted while it ran, and may have taken effect.
    pub const CANCELLED: Self = Self::new("cancelled");
    /// The run ended before the call began.
    pub const NOT_RUN: Self = Self::new("not_run");
    /// The host stopped while the call ran, and nobody knows how it ended.
    pub const UNKNOWN_OUTCOME: Self = Self::new("unknown_outcome");
    /// What the call would touch changed after its review, so it did not run.
    pub const STALE_APPROVAL: Self = Self::new("stale_approval");
    /// The tool changed or went away after the call was made or reviewed, so it did not run.
    pub const TOOL_CHANGED: Self = Self::new("tool_changed");
    /// The call did not run within the time that its approval was good for.
    pub const APPROVAL_EXPIRED: Self = Self::new("approval_expired");
    /// The call is bound to another tenant or workspace than the toolbox's.
    pub const WRONG_SCOPE: Self = Self::new("wrong_scope");
    /// A required audit record could not be written, so the call did not run.
    pub const AUDIT_FAILED: Self = Self::new("audit_failed");
    /// The call ran, but a policy failed on its result.
    pub const WITHHELD: Self = Self::new("withheld");
    /// The sub-agent would pass the limit on their depth or number, so it was not started.
    pub const SUB_AGENT_LIMIT: Self = Self::new("sub_agent_limit");
    /// The sub-agent ended without an answer.
    pub const SUB_AGENT_FAILED: Self = Self::new("sub_agent_failed");

    /// A code of a tool's own.
    pub const fn new(code: &'static str) -> Self {
        Self(Cow::Borrowed(code))
    }

    /// The code as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&'static str> for ErrorCode {
    fn from(code: &'static str) -> Self {
        Self::new(code)
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The answer to one [`ToolCall`]. Clones share their text and images.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ToolResult(Arc<Fields>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Fields {
    call_id: CallId,
    name: String,
    text: ResultText,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    images: Vec<Image>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    error: Option<ErrorCode>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    exit_code: Option<i32>,
    #[serde(rename = "aftermath", default, skip_serializing_if = "Option::is_none")]
    metadata: Option<Box<ResultMetadata>>,
}

/// What a result carries for its run, which removes it before the model sees the result.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ResultMetadata {
    pub audit_failure: Option<String>,
    /// The changes to the tools' state.
    pub state: BTreeMap<String, serde_json::Value>,
    /// The paths that the call is known to have changed.
    pub written: Vec<String>,
    /// What the call's sub-agent has used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tally: Option<Tally>,
}

impl ToolResult {
    /// A successful result.
    pub fn success(call: &ToolCall, text: impl Into<String>) -> Self {
        Self::new(call, text.into(), None, None, ResultMetadata::default())
    }

    /// A failed result.
    pub fn failure(call: &ToolCall, code: impl Into<ErrorCode>, text: impl Into<String>) -> Self {
        Self::new(
            call,
            text.into(),
            Some(code.into()),
            None,
            ResultMetadata::default(),
        )
    }

    pub(crate) fn new(
        call: &ToolCall,
        text: String,
        error: Option<ErrorCode>,
        exit_code: Option<i32>,
        metadata: ResultMetadata,
    ) -> Self {
        Self(Arc::new(Fields {
            call_id: call.id.clone(),
            name: call.name.clone(),
            text: text.into(),
            images: Vec::new(),
            error,
            exit_code,
            metadata: (metadata != ResultMetadata::default()).then(|| Box::new(metadata)),
        }))
    }

    /// The same result with these images, in place of any that it had.
    #[must_use]
    pub fn with_images(mut self, images: Vec<Image>) -> Self {
        Arc::make_mut(&mut self.0).images = images;
        self
    }

    pub(crate) fn with_text(&self, text: String) -> Self {
        self.with_name_and_text(self.0.name.clone(), text)
    }

    pub(crate) fn with_name_and_text(&self, name: String, text: String) -> Self {
        Self(Arc::new(Fields {
            call_id: self.0.call_id.clone(),
            name,
            text: text.into(),
            images: self.0.images.clone(),
            error: self.0.error.clone(),
            exit_code: self.0.exit_code,
            metadata: None,
        }))
    }

    pub(crate) fn take_metadata(&mut self) -> Option<Box<ResultMetadata>> {
        self.0.metadata.as_ref()?;
        Arc::make_mut(&mut self.0).metadata.take()
    }

    /// Why an audit sink did not take this call's record, if one did not. A run moves this into its outcome.
    pub fn audit_failure(&self) -> Option<&str> {
        self.0.metadata.as_ref()?.audit_failure.as_deref()
    }

    /// The id of the call that this answers.
    pub fn call_id(&self) -> &CallId {
        &self.0.call_id
    }

    /// The name of the tool called.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The tool's output, or the reason for its failure.
    pub fn text(&self) -> &str {
        self.0.text.as_str()
    }

    /// The text of a result that may be old. Unlike [`text`](Self::text), it leaves no second copy in the history.
    pub(crate) fn peek_text(&self) -> Cow<'_, str> {
        self.0.text.peek()
    }

    pub(crate) fn text_bytes(&self) -> usize {
        self.0.text.len()
    }

    /// The images that the model is shown after the text.
    pub fn images(&self) -> &[Image] {
        &self.0.images
    }

    /// The failure's code, or `None` for a success.
    pub fn error(&self) -> Option<&ErrorCode> {
        self.0.error.as_ref()
    }

    /// The exit code, if the tool ran a program to its end.
    pub fn exit_code(&self) -> Option<i32> {
        self.0.exit_code
    }

    /// What the model reads: the text, after `Error (CODE): ` for a failure, as most protocols have no flag for one.
    pub fn model_text(&self) -> Cow<'_, str> {
        match self.error() {
            Some(code) => format!("Error ({code}): {}", self.peek_text()).into(),
            None => self.peek_text(),
        }
    }

    /// [`model_text`](Self::model_text) as a JSON string, escaped once however many requests repeat it.
    pub fn model_json(&self) -> &RawValue {
        self.0.text.json(|| self.model_text())
    }

    /// Frees the plain text if a provider has asked for the JSON, unless a clone still shares it.
    pub(crate) fn keep_only_json(&mut self) {
        if self.0.text.has_spare_form()
            && let Some(fields) = Arc::get_mut(&mut self.0)
        {
            fields.text.keep_only_json();
        }
    }
}
