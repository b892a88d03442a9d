//! `read_file`.

mod binary;
mod page;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use agent_core::tool::{ToolError, ToolExecutor, ToolOutput};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::page::Page;
use super::call::Call;
use super::encoding::RedactedText;
use super::error::{Result, refused, unreadable};
use super::line_index::LineIndex;
use super::locate::{Located, saved_output};
use super::placeholders;
use super::plural::count;
use super::seen::{Parts, Position, Seen};
use super::tool::{Reads, reading};
use super::workspace::Workspace;

pub(super) fn tool(workspace: &Arc<Workspace>) -> Arc<dyn ToolExecutor> {
    let description = "Read a text file of any size, or view an image. Each line comes after its number and a tab.";
    reading::<Arguments>(workspace, "read_file", description)
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Arguments {
    path: String,
    /// From 1. -50 gives the last 50 lines.
    start_line: Option<isize>,
    /// Inclusive.
    end_line: Option<isize>,
    /// To resume inside a very long line.
    start_column: Option<usize>,
}

impl Reads for Arguments {
    fn path_mut(&mut self) -> &mut String {
        &mut self.path
    }

    fn run(self, call: &Call) -> Result<ToolOutput> {
        if let Some(file) = saved_output(call, &self.path)? {
            return Ok(self.read(call, &file)?.0);
        }
        let _guard = call.workspace.read_lock();
        let located = Located::new(call, &self.path)?;
        let file = located.entry.open_file().map_err(refused)?;
        let (mut output, seen) = self.read(call, &file)?;
        call.check_cancelled()?;
        let memory = &call.workspace.seen;
        let path = located.entry.path();
        match seen {
            _ if !located.is_in_workspace() => {}
            Some(seen) => memory.remember(&call.cx, path, seen),
            None => memory.forget(&call.cx, path),
        }
        output.text += &located.note;
        Ok(output)
    }
}

impl Arguments {
    /// The result, and what it shows of a file that could be changed.
    fn read(&self, call: &Call, file: &File) -> Result<(ToolOutput, Option<Seen>)> {
        let Some(index) = call.line_index(file, &self.path)? else {
            let output = binary::read(file, &self.path).map_err(unreadable(&self.path))?;
            return Ok((output, None));
        };
        let seen = |parts| index.fingerprint.map(|content| Seen::new(&content, parts));
        let (start, last_line) = self.window(index.lines)?;
        if index.lines == 0 {
            return Ok(("[the file is empty]".into(), seen(Parts::whole())));
        }
        if start.line > index.lines {
            let lines = count(index.lines, "line");
            let text = format!(
                "[line {} is past the end: the file has {lines}]",
                start.line
            );
            return Ok((text.into(), seen(Parts::default())));
        }
        let (page, text) = self.fill(call, file, &index, start, last_line)?;
        let mut notices = page.notices(index.lines);
        if index.lines == 1 && page.text.contains('\r') {
            notices += "\n[lines end in a bare CR, so they count as one; spell out the CR to edit across them]";
        }
        if text.is_lossy() && page.text.contains(char::REPLACEMENT_CHARACTER) {
            notices += "\n[not valid UTF-8: undecodable bytes are shown as \u{FFFD}, and edit_file keeps them]";
        }
        let path = Path::new(&self.path);
        let notices = placeholders::record_page(call, path, &page.text, text.has_masked(), notices);
        let shown = Parts::from_iter([page.part(index.lines)]);
        let is_truncated = page.is_full();
        let output = ToolOutput::new(page.text + &notices).with_truncated(is_truncated);
        Ok((output, seen(shown)))
    }

    /// Where the window starts, and its last line, in a file that has `lines`.
    fn window(&self, lines: usize) -> Result<(Position, usize)> {
        let line = |number: isize| {
            let from_the_end = || (lines + 1).saturating_add_signed(number);
            usize::try_from(number)
                .unwrap_or_else(|_| from_the_end())
                .max(1)
        };
        let start = Position {
            line: self.start_line.map_or(1, line),
            column: self.start_column.unwrap_or(1).max(1),
        };
        match self.end_line.map_or(usize::MAX, line) {
            last if last < start.line => Err(ToolError::invalid_arguments(format!(
                "The window ends at line {last}, before its start at line {}. Leave out end_line to read to the end.",
                start.line
            ))),
            last => Ok((start, last)),
        }
    }

    fn fill<'a>(
        &self,
        call: &Call,
        file: &'a File,
        index: &LineIndex,
        start: Position,
        last_line: usize,
    ) -> Result<(Page, RedactedText<'a>)> {
        let seek = index.seek_point(start);
        let mut page = Page::new(start, last_line, seek.at, &call.workspace.limits);
        let bytes = seek.offset..index.size;
        let mut text = RedactedText::new(file, bytes, index.encoding, call.cx.redactor());
        while !page.is_past_window() {
            call.check_cancelled()?;
            let offset = text.offset();
            if page.is_full()
                && last_line >= index.lines
                && let Some(chars) = index.chars_from(offset)
            {
                page.count_unread(chars);
                text.stop();
            }
            let Some(piece) = text.next_piece().map_err(unreadable(&self.path))? else {
                break;
            };
            if offset < seek.context_end {
                continue;
            }
            if !page.is_full() && page.at.line >= start.line {
                index.set_bookmark(offset, page.at);
            }
            page.push(&piece);
        }
        Ok((page, text))
    }
}
