//! `edit_file` and `multi_edit`.

mod hint;
mod replace;
mod report;
mod respell;
mod view;

use std::path::Path;
use std::sync::Arc;

use agent_core::text::MASK;
use agent_core::tool::{ToolError, ToolExecutor, ToolOutput};
use agent_jail::fs::Slot;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::replace::{Miss, Replaced, replace};
use self::respell::respelled;
use super::call::{Call, Result, count, refused, too_large};
use super::change::{self, Change, Extent};
use super::echo;
use super::encoding::{BOM, Document};
use super::lock::Locks;
use super::names::{Spelled, shown};
use super::tool::{Changes, changing};
use super::workspace::Workspace;

pub(super) fn single_tool(workspace: &Arc<Workspace>) -> Arc<dyn ToolExecutor> {
    let description =
        "Replace text in a file. old_text must match exactly once, unless replace_all is set.";
    changing::<Edit>(workspace, "edit_file", description)
}

pub(super) fn batch_tool(workspace: &Arc<Workspace>) -> Arc<dyn ToolExecutor> {
    let description =
        "Apply several edit_file edits in order, across files. All succeed or none does.";
    changing::<Batch>(workspace, "multi_edit", description)
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Edit {
    path: String,
    /// As in the file, without line numbers.
    old_text: String,
    new_text: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    replace_all: bool,
    /// Only a refusal tells of this, or a model would always set it.
    #[schemars(skip)]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    verbatim: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Batch {
    edits: Vec<Edit>,
}

impl Changes for Edit {
    fn paths_mut(&mut self) -> Vec<&mut String> {
        vec![&mut self.path]
    }

    fn plan(self, call: &Call) -> Result<Vec<Change>> {
        Ok(draft_all(call, &[self])?.0)
    }

    fn run(self, call: &Call, locks: &Locks) -> Result<ToolOutput> {
        run(call, &[self], locks)
    }
}

impl Changes for Batch {
    fn paths_mut(&mut self) -> Vec<&mut String> {
        self.edits.iter_mut().map(|edit| &mut edit.path).collect()
    }

    fn plan(self, call: &Call) -> Result<Vec<Change>> {
        Ok(draft_all(call, &self.edits)?.0)
    }

    fn run(self, call: &Call, locks: &Locks) -> Result<ToolOutput> {
        run(call, &self.edits, locks)
    }
}

/// A file with the edits so far applied in memory.
struct Draft {
    slot: Slot,
    before: Vec<u8>,
    document: Document,
    replacements: usize,
    notes: String,
}

/// The change to each file, and what to say of each once it is made.
fn draft_all(call: &Call, edits: &[Edit]) -> Result<(Vec<Change>, Vec<String>)> {
    let most = call.workspace.limits.batch_edits.max(1);
    if !(1..=most).contains(&edits.len()) {
        return Err(ToolError::invalid_arguments(format!(
            "Give from 1 to {most} edits, not {}.",
            edits.len()
        )));
    }
    let mut drafts = Vec::new();
    for (index, edit) in edits.iter().enumerate() {
        call.still_wanted()?;
        draft_for(call, &edit.path, &mut drafts)
            .and_then(|draft| draft.apply(call, edit))
            .map_err(|mut error| {
                if edits.len() > 1 {
                    let place = format!(
                        "Edit {} of {} failed, so no file was changed: ",
                        index + 1,
                        edits.len()
                    );
                    error.output.text.insert_str(0, &place);
                }
                error
            })?;
        check_total_size(&drafts, call.workspace.limits.file_bytes)?;
    }
    let (changes, summaries): (Vec<_>, _) = drafts.into_iter().map(Draft::finish).unzip();
    let verbatim = edits.iter().any(|edit| edit.verbatim);
    for change in &changes {
        echo::refuse_stand_ins(call, change, verbatim)?;
    }
    Ok((changes, summaries))
}

fn run(call: &Call, edits: &[Edit], locks: &Locks) -> Result<ToolOutput> {
    let (changes, summaries) = draft_all(call, edits)?;
    // The slow part comes first, while a cancellation still changes nothing.
    let diffs = report::diffs(call, &changes)?;
    let notes = change::apply(call, &changes, Extent::Matched, locks)?;
    let summaries = summaries.into_iter().zip(notes);
    let summaries = summaries.map(|(summary, note)| summary + &note).collect();
    Ok(report::join(summaries, &diffs))
}

/// A batch is held in memory whole.
fn check_total_size(drafts: &[Draft], limit: usize) -> Result<()> {
    let total: usize = drafts
        .iter()
        .map(|draft| draft.before.len().max(draft.document.body.len()))
        .sum();
    if drafts.len() > 1 && total > limit {
        let text = format!(
            "Nothing was changed: together the files go over {limit} bytes. Use several calls."
        );
        return Err(ToolError::new("too_large", text));
    }
    Ok(())
}

/// Finds or starts the draft of a file, however its path is spelled.
fn draft_for<'a>(call: &Call, path: &str, drafts: &'a mut Vec<Draft>) -> Result<&'a mut Draft> {
    let Workspace { jail, limits, .. } = &*call.workspace;
    let spelled = Spelled::new(jail, path)?;
    let slot = jail.slot(&spelled.path).map_err(refused)?;
    let index = drafts
        .iter()
        .position(|draft| draft.slot.path() == slot.path())
        .unwrap_or(drafts.len());
    if index == drafts.len() {
        let missing = || {
            ToolError::new(
                "not_found",
                format!("{path:?} does not exist. write_file creates files."),
            )
        };
        let before =
            change::load(call, &slot, limits.edit_bytes, Extent::Matched)?.ok_or_else(missing)?;
        let document = Document::open(slot.path(), &before)?;
        drafts.push(Draft {
            slot,
            before,
            document,
            replacements: 0,
            notes: spelled.note,
        });
    }
    Ok(&mut drafts[index])
}

impl Draft {
    fn apply(&mut self, call: &Call, edit: &Edit) -> Result<()> {
        let (path, body) = (self.slot.path(), &self.document.body);
        if edit.old_text.is_empty() {
            let text =
                "old_text is empty. Give the text to replace, or use write_file for a whole file.";
            return Err(ToolError::invalid_arguments(text));
        }
        if edit.old_text == edit.new_text {
            return Err(no_change());
        }
        if !edit.new_text.is_ascii() && str::from_utf8(body).is_err() {
            return Err(not_utf8(path, "only ASCII can be put in it"));
        }
        let (mut replaced, note) = replace_somehow(call, body, edit)
            .map_err(|miss| explain(call, path, body, edit, miss))?;
        if self.document.has_bom() && edit.new_text.starts_with(BOM) {
            // The file keeps its own mark, and must not get a second.
            let unmarked = replaced.body.strip_prefix(BOM.to_string().as_bytes());
            replaced.body = unmarked.map(Vec::from).unwrap_or(replaced.body);
        }
        if replaced.body == *body {
            let mut error = no_change();
            if edit.old_text.starts_with(BOM) {
                error.output.text += " An edit keeps the byte order mark, and write_file drops it.";
            }
            return Err(error);
        }
        self.notes += note;
        if let Some(line) = replaced.fuzzy_line {
            self.notes += &format!(
                "\n[fuzzy match at line {line}: quotes, dashes or blanks differed from old_text]"
            );
        }
        self.replacements += replaced.count;
        self.document.body = replaced.body;
        Ok(())
    }

    fn finish(self) -> (Change, String) {
        let Self {
            slot,
            before,
            document,
            replacements,
            notes,
        } = self;
        let summary = format!(
            "Edited {}: {}{notes}",
            shown(slot.path()),
            count(replacements, "replacement")
        );
        (
            Change {
                slot,
                before: Some(before),
                after: Some(document.into_bytes()),
            },
            summary,
        )
    }
}

/// Tries the edit as it was given, and then as the file spells it. The text is a line for the result.
fn replace_somehow(
    call: &Call,
    body: &[u8],
    edit: &Edit,
) -> Result<(Replaced, &'static str), Miss> {
    let (old, new) = (&edit.old_text, &edit.new_text);
    let limit = call.workspace.limits.edit_bytes;
    let attempt = |old: &str, new: &str| replace(body, old, new, edit.replace_all, limit);
    match attempt(old, new) {
        Err(Miss::Absent) => {
            let text = String::from_utf8_lossy(body);
            let (texts, note) =
                respelled(call.cx.redactor(), &text, old, new).ok_or(Miss::Absent)?;
            Ok((attempt(&texts.old, &texts.new)?, note))
        }
        outcome => Ok((outcome?, "")),
    }
}

fn no_change() -> ToolError {
    ToolError::new(
        "no_change",
        "The edit would change nothing. Make new_text differ from the text it replaces.",
    )
}

fn not_utf8(path: &Path, so: &str) -> ToolError {
    let text = format!(
        "{path:?} is not UTF-8, so {so}. Edit around such text, or convert the file first."
    );
    ToolError::new("unsupported_encoding", text)
}

fn explain(call: &Call, path: &Path, body: &[u8], edit: &Edit, miss: Miss) -> ToolError {
    let (redactor, text) = (call.cx.redactor(), String::from_utf8_lossy(body));
    let holds_a_secret = || !redactor.secrets_in(&text).is_empty();
    match miss {
        Miss::TooLarge => too_large(path, call.workspace.limits.edit_bytes),
        Miss::Absent if edit.old_text.contains(MASK) && holds_a_secret() => {
            let advice =
                "An edit that spans masks must match once, and keep each of them in its place.";
            echo::stand_in_error(path, MASK, advice)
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
