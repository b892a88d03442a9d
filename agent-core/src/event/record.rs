//! The event and its constructors.

use std::time::SystemTime;

use serde_json::Value;

use super::{EventKind, Phase, PromptSource, Role, Status, ToolKind, scrub, tool};
use crate::text::Redactor;

/// One thing that an agent or its owner did.
///
/// Every constructor that takes text also takes the [`Redactor`], and the payload cannot be changed
/// afterwards. Inputs, outputs, errors and raw payloads are then capped at
/// [`MAX_PAYLOAD_BYTES`](super::MAX_PAYLOAD_BYTES). An event prints as one line, and serializes as the
/// `event` object of an envelope without `id` and `seq`.
///
/// ```
/// use agent_core::event::{Event, EventKind};
/// use agent_core::text::Redactor;
///
/// let input = serde_json::json!({ "command": "cargo test" });
/// let event = Event::tool_call(&Redactor::default(), "c1", "run_shell", input);
/// assert!(matches!(event.kind(), EventKind::ToolCall { call_id, .. } if call_id == "c1"));
/// assert_eq!(event.to_string(), "call run_shell: cargo test");
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Event {
    pub(super) kind: EventKind,
    pub(super) time: Option<SystemTime>,
    pub(super) turn_id: Option<String>,
    pub(super) model: Option<String>,
    pub(super) parent_call_id: Option<String>,
}

impl Event {
    pub(super) fn new(kind: EventKind) -> Self {
        Self {
            kind,
            time: None,
            turn_id: None,
            model: None,
            parent_call_id: None,
        }
    }

    /// The owner's prompt.
    pub fn prompt(redactor: &Redactor, text: &str) -> Self {
        Self::new(EventKind::UserPrompt {
            text: redactor.redact(text).into(),
            source: PromptSource::Human,
        })
    }

    /// The agent's reply.
    pub fn message(redactor: &Redactor, text: &str) -> Self {
        Self::new(EventKind::AgentMessage {
            text: redactor.redact(text).into(),
        })
    }

    /// The agent's reasoning.
    pub fn thinking(redactor: &Redactor, text: &str) -> Self {
        Self::new(EventKind::AgentThinking {
            text: redactor.redact(text).into(),
        })
    }

    /// A tool call. Its kind follows from `name`, and its display line from `input`.
    pub fn tool_call(
        redactor: &Redactor,
        call_id: impl Into<String>,
        name: &str,
        mut input: Value,
    ) -> Self {
        redactor.redact_json(&mut input);
        let tool_name = scrub::line(redactor, name);
        Self::new(EventKind::ToolCall {
            call_id: call_id.into(),
            tool_kind: ToolKind::of(name),
            display: scrub::line(redactor, &tool::subject(&input).unwrap_or(name.into())),
            tool_name,
            input: scrub::cap_json(input),
        })
    }

    /// The result of the call with the same `call_id`.
    pub fn tool_result(
        redactor: &Redactor,
        call_id: impl Into<String>,
        ok: bool,
        exit_code: Option<i32>,
        output: &str,
    ) -> Self {
        Self::new(EventKind::ToolResult {
            call_id: call_id.into(),
            ok,
            exit_code,
            output: scrub::payload(redactor, output),
            output_bytes: output.len() as u64,
        })
    }

    /// A request for the owner's decision. `display` says what is asked, and is cut to one line.
    pub fn approval_request(
        redactor: &Redactor,
        call_id: Option<&str>,
        tool_name: &str,
        display: &str,
        reason: Option<&str>,
    ) -> Self {
        Self::new(EventKind::ApprovalRequest {
            call_id: call_id.map(str::to_owned),
            tool_name: scrub::line(redactor, tool_name),
            display: scrub::line(redactor, display),
            reason: reason.map(|reason| scrub::payload(redactor, reason)),
        })
    }

    /// The request to approve this tool call, or `None` if this is no tool call.
    pub fn to_approval_request(&self) -> Option<Self> {
        let EventKind::ToolCall {
            call_id,
            tool_name,
            display,
            ..
        } = &self.kind
        else {
            return None;
        };
        let kind = EventKind::ApprovalRequest {
            call_id: Some(call_id.clone()).filter(|id| !id.is_empty()),
            tool_name: tool_name.clone(),
            display: display.clone(),
            reason: None,
        };
        Some(Self {
            kind,
            time: self.time,
            turn_id: self.turn_id.clone(),
            model: self.model.clone(),
            parent_call_id: self.parent_call_id.clone(),
        })
    }

    /// A status that a [`StatusMachine`](super::StatusMachine) gave.
    pub fn status(status: Status) -> Self {
        Self::new(EventKind::Status(status))
    }

    /// A boundary in the session.
    pub fn lifecycle(phase: Phase) -> Self {
        Self::new(EventKind::Lifecycle { phase })
    }

    /// A failure outside a tool call. It is `fatal` if it ended the work, and not if a retry follows.
    pub fn error(redactor: &Redactor, message: &str, fatal: bool) -> Self {
        Self::new(EventKind::Error {
            message: scrub::payload(redactor, message),
            fatal,
        })
    }

    /// Something that no other kind describes.
    pub fn unknown(redactor: &Redactor, mut raw: Value) -> Self {
        redactor.redact_json(&mut raw);
        Self::new(EventKind::Unknown {
            raw: scrub::cap_json(raw),
        })
    }

    /// Sets when it happened. An event without a time counts as happening when it is received, and so
    /// does one dated 1970-01-01T00:00:00Z or earlier, which is what an unset clock reads.
    #[must_use]
    pub fn with_time(mut self, time: SystemTime) -> Self {
        self.time = Some(time).filter(|time| crate::time::is_valid(*time));
        self
    }

    /// Sets the turn that it belongs to. An empty id means none.
    #[must_use]
    pub fn with_turn_id(mut self, turn_id: impl Into<String>) -> Self {
        self.turn_id = Some(turn_id.into()).filter(|id| !id.is_empty());
        self
    }

    /// Sets the model that produced it. An empty name means none.
    #[must_use]
    pub fn with_model(mut self, model: impl Into<String>) -> Self {
        self.model = Some(model.into()).filter(|name| !name.is_empty());
        self
    }

    /// Sets the call whose sub-agent it comes from. An empty id means none.
    #[must_use]
    pub fn with_parent_call_id(mut self, call_id: impl Into<String>) -> Self {
        self.parent_call_id = Some(call_id.into()).filter(|id| !id.is_empty());
        self
    }

    /// Replaces a tool call's kind, where the caller knows more than the name tells. Other events stay as
    /// they are.
    #[must_use]
    pub fn with_tool_kind(mut self, kind: ToolKind) -> Self {
        if let EventKind::ToolCall { tool_kind, .. } = &mut self.kind {
            *tool_kind = kind;
        }
        self
    }

    /// Replaces a tool call's display line. Other events stay as they are.
    #[must_use]
    pub fn with_display(mut self, redactor: &Redactor, text: &str) -> Self {
        if let EventKind::ToolCall { display, .. } = &mut self.kind {
            *display = scrub::line(redactor, text);
        }
        self
    }

    /// What happened.
    pub fn kind(&self) -> &EventKind {
        &self.kind
    }

    /// What happened, by value.
    pub fn into_kind(self) -> EventKind {
        self.kind
    }

    /// The owner for a prompt, and the agent for all else.
    pub fn role(&self) -> Role {
        match self.kind {
            EventKind::UserPrompt { .. } => Role::Owner,
            _ => Role::Agent,
        }
    }

    /// When it happened, if known.
    pub fn time(&self) -> Option<SystemTime> {
        self.time
    }

    /// The turn that it belongs to, if known.
    pub fn turn_id(&self) -> Option<&str> {
        self.turn_id.as_deref()
    }

    /// The model that produced it, if known.
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// The call that it is nested under, if it comes from a sub-agent.
    pub fn parent_call_id(&self) -> Option<&str> {
        self.parent_call_id.as_deref()
    }

    /// Whether it tells of the session itself. Of what a sub-agent does, only a question for the owner does.
    pub(super) fn is_for_the_session(&self) -> bool {
        self.parent_call_id.is_none() || matches!(self.kind, EventKind::ApprovalRequest { .. })
    }
}
