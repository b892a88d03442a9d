//! Tells the model why an edit failed, and what to do about it.

use std::path::Path;

use agent_core::text::MASK;
use agent_core::tool::ToolError;

use super::arguments::Edit;
use super::hint;
use super::replace::Miss;
use crate::files::call::Call;
use crate::files::error::too_large;
use crate::files::placeholders;

pub(super) fn no_change() -> ToolError {
    ToolError::new(
        "no_change",
        "The edit would change nothing. Make new_text differ from the text it replaces.",
    )
}

pub(super) fn not_utf8(path: &Path, so: &str) -> ToolError {
    let text = format!(
        "{path:?} is not UTF-8, so {so}. Edit around such text, or convert the file first."
    );
    ToolError::new("unsupported_encoding", text)
}

pub(super) fn explain(call: &Call, path: &Path, body: &[u8], edit: &Edit, miss: Miss) -> ToolError {
    let redactor = call.cx.redactor();
    let text = String::from_utf8_lossy(body);
    let holds_a_secret = || !redactor.secrets_in(&text).is_empty();
    match miss {
        Miss::TooLarge => too_large(path, call.workspace.limits.edit_bytes),
        Miss::Absent if edit.old_text.contains(MASK) && holds_a_secret() => {
            let advice =
                "An edit that spans masks must match once, and keep each of them in its place.";
            placeholders::placeholder_error(path, MASK, advice)
        }
        Miss::InsideCharacter => not_utf8(path, "the match may begin inside a character"),
        Miss::Absent
            if edit.old_text.contains(char::REPLACEMENT_CHARACTER)
                && str::from_utf8(body).is_err() =>
        {
            not_utf8(path, "\u{FFFD} only stands for its other bytes")
        }
        Miss::Absent => {
            let hint = hint::nearest(call, &redactor.redact(&text), &edit.old_text);
            ToolError::new(
                "no_match",
                format!("old_text was not found in {path:?}. {hint}"),
            )
        }
        Miss::Several {
            count,
            lines,
            fuzzy,
        } => {
            let more = if count > lines.len() { " and more" } else { "" };
            let lines = lines
                .iter()
                .map(usize::to_string)
                .collect::<Vec<_>>()
                .join(", ");
            let (how, remedy) = match fuzzy {
                true => (
                    " if quotes, dashes and blanks are ignored",
                    "copy the text exactly",
                ),
                false => ("", "set replace_all"),
            };
            let text = format!(
                "old_text matches {count} times in {path:?}{how}, at lines {lines}{more}. Add surrounding text \
                 to pick one, or {remedy}."
            );
            ToolError::new("ambiguous_match", text)
        }
    }
}
