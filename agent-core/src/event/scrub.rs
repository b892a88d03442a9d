//! Redaction first and cutting second, so that a cut never leaves half a secret unrecognised.

use serde_json::Value;

use crate::message::fits;
use crate::text::{Keep, Limit, Redactor, truncate_with};

/// The most bytes in a tool's input or output, an error message or a raw payload, marker included.
pub const MAX_PAYLOAD_BYTES: usize = 4096;

const MARKER: &str = "\n…[truncated]";
const MAX_DISPLAY_CHARS: usize = 200;
/// JSON readers limit nesting, and in an envelope a payload sits a few levels further down.
const MAX_LEVELS: usize = 64;

/// The same as redacting all of `text` and capping that, without scanning what the cut would drop.
pub(super) fn payload(redactor: &Redactor, mut text: &str) -> String {
    const STEP: usize = MAX_PAYLOAD_BYTES + 256;
    if text.len() <= STEP {
        return cap(&redactor.redact(text));
    }
    let mut stream = redactor.stream();
    let mut clean = String::new();
    while clean.len() <= MAX_PAYLOAD_BYTES {
        if text.is_empty() {
            stream.finish(&mut clean);
            break;
        }
        let (piece, rest) = text.split_at(text.floor_char_boundary(STEP));
        stream.push(piece, &mut clean);
        text = rest;
    }
    cap(&clean)
}

pub(super) fn line(redactor: &Redactor, text: &str) -> String {
    first_line(&redactor.redact(text), MAX_DISPLAY_CHARS, "...")
}

/// A small value keeps its structure. A large one becomes the start of its text.
pub(super) fn cap_json(value: Value) -> Value {
    match shallow(value) {
        Value::String(text) if text.len() > MAX_PAYLOAD_BYTES => cap(&text).into(),
        value @ (Value::Array(_) | Value::Object(_)) => match serde_json::to_string(&value) {
            Ok(text) if text.len() > MAX_PAYLOAD_BYTES => cap(&text).into(),
            _ => value,
        },
        value => value,
    }
}

/// A value that nests too deeply becomes its text.
pub(super) fn shallow(value: Value) -> Value {
    if fits(&value, MAX_LEVELS) {
        value
    } else {
        value.to_string().into()
    }
}

/// The first line that holds anything, in at most `chars` characters, marker included.
pub(super) fn first_line(text: &str, chars: usize, marker: &str) -> String {
    let line = text.trim_start().lines().next().unwrap_or_default();
    let kept = if line.chars().nth(chars).is_some() {
        chars - marker.chars().count()
    } else {
        chars
    };
    truncate_with(line, Limit::Chars(kept), Keep::Head, marker)
        .text
        .into()
}

fn cap(text: &str) -> String {
    truncate_with(text, Limit::Bytes(MAX_PAYLOAD_BYTES), Keep::Head, MARKER)
        .text
        .into()
}
