//! The object that `--json` prints.

use agent_core::Outcome;
use agent_core::event::EventKind;
use agent_core::provider::Usage;
use serde::Serialize;

#[derive(Serialize)]
pub struct Summary {
    outcome: &'static str,
    text: String,
    turns: u32,
    usage: Usage,
    cost_usd: Option<f64>,
    tool_calls: Vec<Call>,
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    audit_error: Option<String>,
}

#[derive(Serialize)]
struct Call {
    name: String,
    arguments: serde_json::Value,
    ok: bool,
    #[serde(skip)]
    id: String,
}

impl Summary {
    /// The calls come from the events, because a long run's history is summarised and loses its early ones.
    pub fn new(outcome: Outcome, events: Vec<EventKind>) -> Self {
        let mut tool_calls = Vec::new();
        for event in events {
            match event {
                EventKind::ToolCall {
                    call_id,
                    tool_name,
                    input,
                    ..
                } => {
                    tool_calls.push(Call {
                        name: tool_name,
                        arguments: input,
                        ok: false,
                        id: call_id,
                    });
                }
                EventKind::ToolResult { call_id, ok, .. } => {
                    if let Some(call) = tool_calls.iter_mut().rfind(|call| call.id == call_id) {
                        call.ok = ok;
                    }
                }
                _ => {}
            }
        }
        let Outcome {
            status,
            text,
            turns,
            usage,
            cost_usd,
            audit_failure,
            ..
        } = outcome;
        let error = (!status.is_ok()).then(|| status.to_string());
        Self {
            outcome: status.name(),
            text,
            turns,
            usage,
            cost_usd,
            tool_calls,
            error,
            audit_error: audit_failure.map(|failure| failure.to_string()),
        }
    }
}
