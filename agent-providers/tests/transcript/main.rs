//! The mappers, the relay and the tailer.
#![cfg(feature = "transcripts")]

mod claude;
mod codex;
mod gemini;
mod hooks;
mod reading;
mod recorded;
mod tailer;

use agent_core::text::Redactor;
use agent_providers::transcript::{Format, Mapped, Mapper};
use serde_json::{Value, json};

fn mapper(format: Format) -> Mapper {
    Mapper::new(format, Redactor::new())
}

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

fn map(format: Format, records: &[Value]) -> Vec<Mapped> {
    let mut mapper = mapper(format);
    let mapped = mapper.push(lines(records).as_bytes());
    assert_eq!(mapper.counts().bad, 0);
    mapped
}

/// Each event as it prints.
fn story(format: Format, records: &[Value]) -> Vec<String> {
    map(format, records)
        .iter()
        .map(|mapped| mapped.event.to_string())
        .collect()
}

fn payloads(format: Format, records: &[Value]) -> Vec<Value> {
    map(format, records)
        .iter()
        .map(|mapped| json!(mapped.event)["payload"].take())
        .collect()
}

/// `record` with the fields of `more`.
fn with(mut record: Value, more: Value) -> Value {
    record
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    record
}

/// A user record of Claude Code.
fn user(content: impl Into<Value>) -> Value {
    json!({ "type": "user", "message": { "role": "user", "content": content.into() } })
}

/// An assistant record of Claude Code.
fn assistant(block: Value, stop_reason: Option<&str>) -> Value {
    let message = json!({ "role": "assistant", "model": "m1", "content": [block], "stop_reason": stop_reason });
    json!({ "type": "assistant", "message": message })
}

fn tool_use(id: &str, name: &str, input: Value) -> Value {
    assistant(
        json!({ "type": "tool_use", "id": id, "name": name, "input": input }),
        Some("tool_use"),
    )
}

fn tool_result(id: &str, content: impl Into<Value>, is_error: bool) -> Value {
    user(
        json!([{ "type": "tool_result", "tool_use_id": id, "content": content.into(), "is_error": is_error }]),
    )
}
