//! What a provider has reported so far.

use agent_core::event::{Event, EventKind, MAX_PAYLOAD_BYTES, Phase};
use agent_core::provider::Usage;
use agent_core::text::Redactor;

use super::Failure;

/// Room for over 10,000 of the largest calls with their results. Later ones are passed on and not kept.
const MAX_KEPT_BYTES: usize = 96 << 20;

#[derive(Debug, Default)]
pub(super) struct Log {
    pub answer: String,
    pub calls: Vec<Event>,
    pub usage: Usage,
    pub cost_usd: Option<f64>,
    /// The first thing asked for beyond the ceiling.
    pub overreach: Option<String>,
    /// The built-in loop's redactor, which knows the model's key and the host's secrets.
    pub tools_redactor: Redactor,
    kept_bytes: usize,
    fatal: Option<String>,
    finished: bool,
}

impl Log {
    pub fn record(&mut self, event: Event) {
        match event.kind() {
            EventKind::AgentMessage { text, .. } if !text.trim().is_empty() => {
                self.answer.clone_from(text)
            }
            EventKind::Error {
                message,
                fatal: true,
                ..
            } => {
                self.fatal.get_or_insert_with(|| message.clone());
            }
            EventKind::Lifecycle {
                phase: Phase::TurnStart,
                ..
            } => self.finished = false,
            EventKind::Lifecycle {
                phase: Phase::TurnEnd,
                ..
            } => self.finished = true,
            EventKind::ToolCall { call_id, .. } | EventKind::ToolResult { call_id, .. } => {
                self.kept_bytes = self
                    .kept_bytes
                    .saturating_add(call_id.len() + MAX_PAYLOAD_BYTES);
                if self.kept_bytes <= MAX_KEPT_BYTES {
                    self.calls.push(event);
                }
            }
            _ => {}
        }
    }

    /// Whether the work counts as finished, given what the adapter returned.
    ///
    /// A fatal error that the program reported says more than its exit status, so it comes first.
    pub fn verdict(&self, returned: Result<(), Failure>) -> Result<(), Failure> {
        match self.overreach.as_ref().or(self.fatal.as_ref()) {
            Some(reason) => Err(Failure::new(reason)),
            None if returned.is_ok() && !self.finished => Err(Failure::new(
                "the provider's output ended before its final event",
            )),
            None => returned,
        }
    }
}
