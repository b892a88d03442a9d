//! Keeps the bulk of a rollout's restatements from the JSON parser, which is slow even to skip them.
//!
//! A record is recognised by how Codex begins it. One that is written otherwise is simply parsed whole.

use std::borrow::Cow;

const SILENT: [&str; 2] = [r#""payload":{"type":"token_count""#, r#""item":{"type":"Reasoning""#];
/// Only the outcome of these is read, and they repeat the command's whole output.
const RESTATED: [&str; 2] = [r#""item":{"type":"CommandExecution""#, r#"{"type":"exec_command_end""#];
/// A record's own `payload` key comes before this byte.
const FRAME_BYTES: usize = 128;
/// Its types come before this one. No id or status is longer.
const HEAD_BYTES: usize = 256;

/// As much of `line` as can bear on an event, if any can.
pub(super) fn worth_parsing(line: &str) -> Option<Cow<'_, str>> {
    let head = &line[..line.floor_char_boundary(HEAD_BYTES)];
    let is_one_of = |marks: [&str; 2]| marks.iter().any(|mark| head.contains(mark));
    if !head.contains(r#""type":"event_msg""#) {
        Some(line.into())
    } else if is_one_of(RESTATED) {
        Some(without_long_strings(line).into())
    } else {
        (!is_one_of(SILENT) || !looks_whole(line)).then_some(line.into())
    }
}

/// A line that is torn, or joined to the next record, must reach the parser to be counted as bad.
fn looks_whole(line: &str) -> bool {
    line.get(FRAME_BYTES..).is_some_and(|rest| rest.ends_with("}}") && !rest.contains("payload"))
}

/// Empties the long strings. Searching for quotes alone passes over every other escape.
fn without_long_strings(json: &str) -> String {
    let is_escaped = |at: usize| json[..at].bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1;
    let mut quotes = memchr::memchr_iter(b'"', json.as_bytes()).filter(|at| !is_escaped(*at));
    let (mut kept, mut from) = (String::with_capacity(1024), 0);
    while let Some((open, close)) = quotes.next().zip(quotes.next()) {
        if close - open > HEAD_BYTES {
            kept += &json[from..=open];
            from = close;
        }
    }
    kept + &json[from..]
}
