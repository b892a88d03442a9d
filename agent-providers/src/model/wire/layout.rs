//! The order of a turn's blocks, with whatever they hold beyond its text and calls.
//!
//! It is stored in histories as a list of `{"text": BYTES}`, `{"call": POSITION}` and `{}`, each with the
//! block's other `fields`. Text and arguments stay in the message, so they are held once.

use agent_core::message::{AssistantMessage, JsonObject, ToolCall};
use serde_json::{Value, json};

pub(super) enum Part<'a> {
    Text(&'a str, Option<&'a JsonObject>),
    Call(&'a ToolCall, Option<&'a JsonObject>),
    Other(&'a JsonObject),
}

pub(super) fn text(bytes: usize, fields: JsonObject) -> Value {
    json!({"text": bytes, "fields": fields})
}

pub(super) fn call(position: usize, fields: JsonObject) -> Value {
    json!({"call": position, "fields": fields})
}

pub(super) fn other(fields: JsonObject) -> Value {
    json!({"fields": fields})
}

/// The parts of `turn` as `layout` lists them. Without a layout that still fits, its text and then its calls.
pub(super) fn parts<'a>(turn: &'a AssistantMessage, layout: Option<&'a Value>) -> Vec<Part<'a>> {
    layout
        .and_then(|layout| laid_out(turn, layout))
        .unwrap_or_else(|| {
            let text = (!turn.text.is_empty()).then_some(Part::Text(&turn.text, None));
            text.into_iter()
                .chain(turn.calls.iter().map(|call| Part::Call(call, None)))
                .collect()
        })
}

fn laid_out<'a>(turn: &'a AssistantMessage, layout: &'a Value) -> Option<Vec<Part<'a>>> {
    let mut text = turn.text.as_str();
    let mut calls = turn.calls.iter();
    let parts = layout.as_array()?.iter().map(|part| {
        let fields = part["fields"].as_object();
        if let Some(bytes) = part["text"].as_u64() {
            let (head, rest) = text.split_at_checked(bytes.try_into().ok()?)?;
            text = rest;
            Some(Part::Text(head, fields))
        } else if part.get("call").is_some() {
            Some(Part::Call(calls.next()?, fields))
        } else {
            fields.map(Part::Other)
        }
    });
    let parts = parts.collect::<Option<_>>()?;
    (text.is_empty() && calls.next().is_none()).then_some(parts)
}

pub(super) fn is_thinking(block: &JsonObject) -> bool {
    string(block, "type").ends_with("thinking")
}

/// The string under `name`, or nothing.
pub(super) fn string<'a>(fields: &'a JsonObject, name: &str) -> &'a str {
    fields.get(name).and_then(Value::as_str).unwrap_or_default()
}

/// Appends to the string under `name`.
pub(super) fn append(fields: &mut JsonObject, name: &str, more: &str) {
    match fields.get_mut(name) {
        Some(Value::String(text)) => text.push_str(more),
        _ => {
            fields.insert(name.into(), more.into());
        }
    }
}
