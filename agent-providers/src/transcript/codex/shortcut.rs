//! Drops or shortens a rollout's duplicate records before parsing, as the JSON parser is slow even to skip them.
//!
//! A record is recognised by how Codex begins it. One that is written otherwise is simply parsed whole.

use std::borrow::Cow;

use crate::transcript::json::{SHORT_RECORD_BYTES, without_long_strings};

const IGNORED: [&str; 2] = [
    r#""payload":{"type":"token_count""#,
    r#""item":{"type":"Reasoning""#,
];
/// Only the outcome of these is read, and they repeat the command's whole output.
const DUPLICATES: [&str; 2] = [
    r#""item":{"type":"CommandExecution""#,
    r#"{"type":"exec_command_end""#,
];
/// A record's own `payload` key comes before this byte.
const FRAME_BYTES: usize = 128;
/// Its types come before this one.
const HEAD_BYTES: usize = 256;

/// As much of `line` as can bear on an event, if any can.
pub(super) fn worth_parsing(line: &str) -> Option<Cow<'_, str>> {
    let head = &line[..line.floor_char_boundary(HEAD_BYTES)];
    let is_one_of = |marks: [&str; 2]| marks.iter().any(|mark| head.contains(mark));
    if !head.contains(r#""type":"event_msg""#) {
        Some(line.into())
    } else if line.len() > SHORT_RECORD_BYTES && is_one_of(DUPLICATES) {
        Some(without_long_strings(line, 0).into())
    } else {
        (!is_one_of(IGNORED) || !looks_whole(line)).then_some(line.into())
    }
}

/// A line that is torn, or joined to the next record, must reach the parser to be counted as bad.
fn looks_whole(line: &str) -> bool {
    line.get(FRAME_BYTES..)
        .is_some_and(|rest| rest.ends_with("}}") && !rest.contains("payload"))
}
