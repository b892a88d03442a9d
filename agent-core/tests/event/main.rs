//! Events, the status machine, envelopes and the session view.

mod envelopes;
mod events;
mod properties;
mod status;
mod view;

use std::time::{Duration, SystemTime};

use agent_core::event::Event;
use agent_core::text::Redactor;
use serde_json::json;

/// This many seconds after 2026-03-01T09:15:30.250Z.
fn at(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(1_772_356_530_250) + Duration::from_secs(seconds)
}

fn prompt(text: &str) -> Event {
    Event::prompt(&Redactor::new(), text)
}

fn message(text: &str) -> Event {
    Event::message(&Redactor::new(), text)
}

fn call(id: &str, command: &str) -> Event {
    Event::tool_call(&Redactor::new(), id, "Bash", json!({ "command": command }))
}

fn result(id: &str, ok: bool) -> Event {
    Event::tool_result(&Redactor::new(), id, ok, None, "out")
}

fn error(text: &str, fatal: bool) -> Event {
    Event::error(&Redactor::new(), text, fatal)
}
