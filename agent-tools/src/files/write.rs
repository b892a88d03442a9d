//! `write_file`.

use std::path::Path;
use std::sync::Arc;

use agent_core::tool::{ToolError, ToolExecutor, ToolOutput};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call::Call;
use super::change::{self, Change, Extent};
use super::encoding::{BOM, Document, is_binary};
use super::error::{Result, refused, too_large};
use super::lock::Locks;
use super::names::{Spelled, shown};
use super::placeholders;
use super::plural::count;
use super::tool::{Changes, changing};
use super::workspace::Workspace;

pub(super) fn tool(workspace: &Arc<Workspace>) -> Arc<dyn ToolExecutor> {
    let description = "Create a file, or replace all of its content. Creates missing folders.";
    changing::<Arguments>(workspace, "write_file", description)
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Arguments {
    path: String,
    content: String,
    /// Left out of the schema, where a model would always set it. A refusal tells the model of it.
    #[schemars(skip)]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    verbatim: bool,
}

impl Changes for Arguments {
    const IS_IDEMPOTENT: bool = true;

    fn paths_mut(&mut self) -> Vec<&mut String> {
        vec![&mut self.path]
    }

    fn plan(self, call: &Call) -> Result<Vec<Change>> {
        Ok(vec![draft(call, self)?.0])
    }

    fn run(self, call: &Call, locks: &Locks) -> Result<ToolOutput> {
        let (change, summary) = draft(call, self)?;
        let notes = change::apply(call, &[change], Extent::Whole, locks)?;
        Ok((summary + &notes.concat()).into())
    }
}

/// The change, and what to say of it once it is made.
fn draft(call: &Call, arguments: Arguments) -> Result<(Change, String)> {
    let Arguments {
        path,
        content,
        verbatim,
    } = arguments;
    let Workspace { jail, limits, .. } = &*call.workspace;
    if content.len() > limits.file_bytes {
        return Err(too_large(path, limits.file_bytes));
    }
    let spelled = Spelled::new(jail, &path)?;
    let slot = jail.slot(&spelled.path).map_err(refused)?;
    let before = change::load(call, &slot, limits.file_bytes, Extent::Whole)?;
    let size = count(content.len(), "byte");
    let (after, form_note) = encode(slot.path(), before.as_deref().unwrap_or_default(), content)?;
    let after = Some(after);
    let change = Change {
        slot,
        before,
        after,
    };
    placeholders::refuse_placeholders(call, &change, verbatim)?;
    let unseen_note = placeholders::check_unseen_lines(call, &change, verbatim)?;
    let name = shown(change.slot.path());
    let summary = format!(
        "Wrote {size} to {name}{unseen_note}{form_note}{}",
        spelled.note
    );
    Ok((change, summary))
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
