//! `read_file`.

use std::fmt::Write;
use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use agent_core::tool::{ToolError, ToolExecutor, ToolOutput};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::FileLimits;
use super::call::{Call, Result, count, refused, too_large, unreadable};
use super::encoding::{self, Content};
use super::names::Spelled;
use super::tool::{Reads, reading};
use super::workspace::{Fingerprint, Workspace};

pub(super) fn tool(workspace: &Arc<Workspace>) -> Arc<dyn ToolExecutor> {
    let description = "Read a text file. Each line comes after its number and a tab.";
    reading::<Arguments>(workspace, "read_file", description)
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Arguments {
    #[serde(alias = "file_path")]
    path: String,
    /// From 1.
    #[serde(alias = "offset")]
    start_line: Option<usize>,
    /// Inclusive.
    end_line: Option<usize>,
    /// To resume inside a very long line.
    start_column: Option<usize>,
    #[schemars(skip)]
    limit: Option<usize>,
}

impl Reads for Arguments {
    fn path_mut(&mut self) -> &mut String {
        &mut self.path
    }

    fn run(self, call: &Call) -> Result<ToolOutput> {
        run(call, self)
    }
}

fn run(call: &Call, arguments: Arguments) -> Result<ToolOutput> {
    let workspace = &call.workspace;
    let page = Page::new(&arguments, &workspace.limits)?;
    if let Some(spill) = call.cx.spills().open(&arguments.path) {
        return Ok(read(call, &arguments.path, spill, page)?.0);
    }
    let _turn = workspace.reading();
    let spelled = Spelled::new(&workspace.jail, &arguments.path)?;
    let entry = spelled.entry(call)?;
    let (mut output, content) = read(
        call,
        &arguments.path,
        entry.open_file().map_err(refused)?,
        page,
    )?;
    call.still_wanted()?;
    workspace.remember(entry.path(), content);
    output.text += &spelled.note;
    Ok(output)
}

/// The whole file streams by, since a secret that crosses the page's edge is only seen from outside it.
fn read(
    call: &Call,
    path: &str,
    file: File,
    mut page: Page,
) -> Result<(ToolOutput, Option<Fingerprint>)> {
    let (size, limit) = (
        file.metadata().map_err(unreadable(path))?.len(),
        call.workspace.limits.file_bytes,
    );
    if size > limit as u64 {
        return Err(too_large(path, limit));
    }
    let (mut hasher, mut redaction, mut clean) =
        (Sha256::new(), call.cx.redactor().stream(), String::new());
    let content = encoding::stream(file.take(limit as u64), |bytes, text| {
        hasher.update(bytes);
        redaction.push(text, &mut clean);
        // A final CR waits to see whether an LF follows.
        let ready = clean.strip_suffix('\r').unwrap_or(&clean).len();
        page.push(clean.drain(..ready).as_str());
    });
    let content = content.map_err(unreadable(path))?;
    if content == Content::Binary {
        return Ok((format!("[binary, {size} bytes]").into(), None));
    }
    redaction.finish(&mut clean);
    page.push(&clean);
    let mut output = page.finish();
    if content == Content::LossyText {
        output.text += "\n[not valid UTF-8: undecodable bytes are shown as \u{FFFD}, and edit_file keeps them]";
    }
    Ok((output, Some(hasher.finalize().into())))
}

/// A place in the text. Both count from 1, and columns in characters.
#[derive(Clone, Copy)]
struct Position {
    line: usize,
    column: usize,
}

/// Keeps what fits of a window on a text that arrives in pieces.
struct Page {
    start: Position,
    last_line: usize,
    max_lines: usize,
    max_chars: usize,
    at: Position,
    text: String,
    shown_chars: usize,
    window_chars: usize,
    /// The length of `text` and the characters shown when the latest line began, and that line.
    line_began: (usize, usize, usize),
    /// Where the next page begins, once this one is full.
    resume: Option<Position>,
}

impl Page {
    fn new(arguments: &Arguments, limits: &FileLimits) -> Result<Self> {
        let from_one = |number: Option<usize>| number.unwrap_or(1).max(1);
        let start = Position {
            line: from_one(arguments.start_line),
            column: from_one(arguments.start_column),
        };
        let by_limit = arguments
            .limit
            .map(|lines| (start.line - 1).saturating_add(lines));
        let last_line = arguments
            .end_line
            .into_iter()
            .chain(by_limit)
            .min()
            .unwrap_or(usize::MAX);
        if last_line < start.line {
            let text = format!(
                "The window ends at line {last_line}, before its start at line {}.",
                start.line
            );
            return Err(ToolError::invalid_arguments(
                text + " Leave out end_line to read to the end.",
            ));
        }
        Ok(Self {
            start,
            last_line,
            max_lines: limits.read_lines.max(1),
            max_chars: limits.read_chars.max(1),
            at: Position { line: 1, column: 1 },
            text: String::new(),
            shown_chars: 0,
            window_chars: 0,
            line_began: (0, 0, 0),
            resume: None,
        })
    }

    fn push(&mut self, text: &str) {
        for piece in text.split_inclusive('\n') {
            let line = piece
                .strip_suffix('\n')
                .map(|line| line.strip_suffix('\r').unwrap_or(line));
            let in_window = (self.start.line..=self.last_line).contains(&self.at.line);
            if in_window {
                self.push_within_line(line.unwrap_or(piece));
            }
            match line {
                Some(_) => self.end_line(in_window),
                None => self.at.column += piece.chars().count(),
            }
        }
    }

    fn push_within_line(&mut self, piece: &str) {
        let Position { line, column } = self.at;
        let skip = if line == self.start.line {
            self.start.column.saturating_sub(column)
        } else {
            0
        };
        let piece = split_chars(piece, skip).1;
        self.window_chars += piece.chars().count();
        if self.resume.is_some() {
            return;
        }
        if self.line_began.2 != line {
            if line - self.start.line == self.max_lines || self.shown_chars >= self.max_chars {
                self.resume = Some(Position { line, column: 1 });
                return;
            }
            self.line_began = (self.text.len(), self.shown_chars, line);
            _ = write!(
                self.text,
                "{}{line}\t",
                if line == self.start.line { "" } else { "\n" }
            );
        }
        let (fits, rest) = split_chars(piece, self.max_chars - self.shown_chars);
        self.text += fits;
        self.shown_chars += fits.chars().count();
        if rest.is_empty() {
            return;
        }
        // Only a line that fills a page by itself is split.
        self.resume = Some(if line == self.start.line {
            Position {
                line,
                column: self.start.column + self.shown_chars,
            }
        } else {
            self.text.truncate(self.line_began.0);
            self.shown_chars = self.line_began.1;
            Position { line, column: 1 }
        });
    }

    fn end_line(&mut self, in_window: bool) {
        self.window_chars += usize::from(in_window);
        self.shown_chars += usize::from(in_window && self.resume.is_none());
        self.at = Position {
            line: self.at.line + 1,
            column: 1,
        };
    }

    fn finish(mut self) -> ToolOutput {
        let lines = self.at.line - usize::from(self.at.column == 1);
        if lines == 0 {
            return "[the file is empty]".into();
        }
        if self.start.line > lines {
            return format!(
                "[line {} is past the end: the file has {}]",
                self.start.line,
                count(lines, "line")
            )
            .into();
        }
        if let Some(Position { line, column }) = self.resume {
            let column = if column > 1 {
                format!(" and start_column={column}")
            } else {
                String::new()
            };
            _ = write!(
                self.text,
                "\n[truncated: {} of {} characters]",
                self.shown_chars, self.window_chars
            );
            _ = write!(
                self.text,
                "\n[the file has {}; continue with start_line={line}{column}]",
                count(lines, "line")
            );
        }
        if self.at.line == 1 && self.text.contains('\r') {
            self.text += "\n[lines end in a bare CR, so they count as one; spell out the CR to edit across them]";
        }
        ToolOutput::new(self.text).with_truncated(self.resume.is_some())
    }
}

fn split_chars(text: &str, chars: usize) -> (&str, &str) {
    text.split_at(
        text.char_indices()
            .nth(chars)
            .map_or(text.len(), |(at, _)| at),
    )
}
