//! `write_file`.

use std::path::Path;
use std::sync::Arc;

use agent_core::tool::{ToolError, ToolExecutor, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;

use super::call::{self, Call, Effect, Result, count, refused, too_large};
use super::change::{self, Change};
use super::encoding::{Document, is_binary};
use super::names::{Spelled, shown};
use super::workspace::Workspace;

const BOM: char = '\u{FEFF}';

pub(super) fn tool(workspace: &Arc<Workspace>) -> Arc<dyn ToolExecutor> {
    let description = "Create a file, or replace all of its content. Creates missing folders.";
    call::tool(workspace, "write_file", description, Effect::Changes, run)
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    #[serde(alias = "file_path")]
    path: String,
    content: String,
}

fn run(call: &Call, Arguments { path, content }: Arguments) -> Result<ToolOutput> {
    let Workspace { jail, limits, .. } = &*call.workspace;
    if content.len() > limits.file_bytes {
        return Err(too_large(path, limits.file_bytes));
    }
    let _turn = call.workspace.changing();
    let spelled = Spelled::new(jail, &path)?;
    let slot = jail.slot(&spelled.path).map_err(refused)?;
    let before = change::load(call, &slot, limits.file_bytes)?;
    let summary = format!(
        "Wrote {} to {}",
        count(content.len(), "byte"),
        shown(slot.path())
    );
    let (after, form_note) = encode(slot.path(), before.as_deref().unwrap_or_default(), content)?;
    let notes = change::apply(
        call,
        &[Change {
            slot,
            before,
            after,
        }],
    )?
    .concat();
    Ok([summary.as_str(), form_note, &notes, &spelled.note]
        .concat()
        .into())
}

/// The bytes to save, and a note on whatever of the old file's form `read_file` does not show.
fn encode(path: &Path, old: &[u8], content: String) -> Result<(Vec<u8>, &'static str)> {
    if is_binary(old) {
        return Ok((content.into(), ""));
    }
    if let Ok(mut document) = Document::open(path, old)
        && document.is_utf16()
    {
        document.body = content.trim_start_matches(BOM).into();
        return Ok((
            document.into_bytes(),
            "\n[saved as UTF-16, like the old file]",
        ));
    }
    let note = match str::from_utf8(old) {
        Err(_) if content.contains(char::REPLACEMENT_CHARACTER) => {
            let text = format!(
                "{path:?} is not UTF-8, and \u{FFFD} would replace its bytes. Use edit_file."
            );
            return Err(ToolError::new("unsupported_encoding", text));
        }
        Err(_) => "\n[the old file was not UTF-8; the new one is]",
        Ok(old) if old.contains("\r\n") && content.contains('\n') && !content.contains("\r\n") => {
            "\n[the old file had CRLF line endings, and the new one has LF; edit_file keeps them]"
        }
        Ok(old) if old.starts_with(BOM) && !content.starts_with(BOM) => {
            "\n[the old file had a byte order mark, and the new one has none; edit_file keeps it]"
        }
        Ok(_) => "",
    };
    Ok((content.into(), note))
}
