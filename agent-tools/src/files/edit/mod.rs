//! `edit_file` and `multi_edit`.

mod arguments;
mod explain;
mod hint;
mod replace;
mod report;
mod respell;
mod view;

use std::sync::Arc;

use agent_core::tool::{ToolError, ToolExecutor, ToolOutput};
use agent_jail::fs::Slot;

use self::arguments::{Batch, Edit};
use self::explain::{explain, no_change, not_utf8};
use self::replace::{Miss, Replaced, replace};
use self::respell::respelled;
use super::call::Call;
use super::change::{self, Change, Extent};
use super::encoding::{BOM, Document};
use super::error::{Result, refused};
use super::lock::Locks;
use super::names::{Spelled, shown};
use super::placeholders;
use super::plural::count;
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
        call.check_cancelled()?;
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
        placeholders::refuse_placeholders(call, change, verbatim)?;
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
        let path = self.slot.path();
        let body = &self.document.body;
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
        let (mut replaced, note) = replace_or_respell(call, body, edit)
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
fn replace_or_respell(
    call: &Call,
    body: &[u8],
    edit: &Edit,
) -> Result<(Replaced, &'static str), Miss> {
    let old = &edit.old_text;
    let new = &edit.new_text;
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
