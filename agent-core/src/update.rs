//! What a host sees of a run while it goes.

use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::message::CallId;

/// Live news of a run, all of it redacted.
///
/// Every step has an event. Text and reasoning come early in pieces too, for a host that shows them as they are
/// written, even from a provider that does not stream. It serializes as `{"type": "text", "data": "Hel"}`.
///
/// An event cuts long arguments and output, so show whoever approves a call
/// [`Run::waiting`](crate::run::Run::waiting), which has it whole.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "data", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Update {
    /// More of the answer being written.
    Text(String),
    /// More of the reasoning being written.
    Reasoning(String),
    /// The request failed or was interrupted: forget the text and reasoning that came since the last event.
    Discard,
    /// A prompt, a whole message, a call, a result or a boundary.
    Event(Event),
    /// More of what a running call reports, such as a command's output. A call reports at most 1 MiB.
    Progress {
        /// The call.
        call_id: CallId,
        /// The next piece.
        text: String,
    },
    /// An audit sink did not take a call's record. An error event says so too.
    AuditFailure {
        /// The call.
        call_id: CallId,
        /// Why.
        cause: String,
    },
    /// News of a sub-agent. Its text is no part of the run's answer.
    Nested {
        /// The call that started the sub-agent.
        call_id: CallId,
        /// What the sub-agent's own run reported, which may be nested in turn.
        update: Box<Update>,
    },
}
