//! One page of numbered lines.

use std::ops::Range;

use crate::files::FileLimits;
use crate::files::plural::count;
use crate::files::seen::Position;

/// Keeps what fits of a window on a text that arrives in pieces.
pub(super) struct Page {
    start: Position,
    last_line: usize,
    max_lines: usize,
    max_chars: usize,
    pub at: Position,
    pub text: String,
    shown_chars: usize,
    window_chars: usize,
    unread_chars: usize,
    line_start: LineStart,
    /// Where the next page begins, once this one is full.
    resume: Option<Position>,
}

/// The state of a page when its latest line began, to go back to if that line does not fit.
#[derive(Default)]
struct LineStart {
    line: usize,
    text_bytes: usize,
    shown_chars: usize,
}

impl Page {
    /// The text that will be pushed begins `at` or before `start`.
    pub fn new(start: Position, last_line: usize, at: Position, limits: &FileLimits) -> Self {
        Self {
            start,
            last_line,
            max_lines: limits.read_lines.max(1),
            max_chars: limits.read_chars.max(1),
            at,
            text: String::new(),
            shown_chars: 0,
            window_chars: 0,
            unread_chars: 0,
            line_start: LineStart::default(),
            resume: None,
        }
    }

    pub fn is_full(&self) -> bool {
        self.resume.is_some()
    }

    pub fn is_past_window(&self) -> bool {
        self.at.line > self.last_line
    }

    pub fn push(&mut self, text: &str) {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', text.as_bytes()) {
            let line = &text[start..end];
            self.push_within_line(line.strip_suffix('\r').unwrap_or(line));
            self.end_line();
            start = end + 1;
        }
        let rest = &text[start..];
        if !rest.is_empty() {
            self.push_within_line(rest);
            self.at.column += count_chars(rest);
        }
    }

    fn is_in_window(&self) -> bool {
        (self.start.line..=self.last_line).contains(&self.at.line)
    }

    fn push_within_line(&mut self, piece: &str) {
        if !self.is_in_window() {
            return;
        }
        let Position { line, column } = self.at;
        let piece = match line == self.start.line {
            true => split_chars(piece, self.start.column.saturating_sub(column)).1,
            false => piece,
        };
        let chars = count_chars(piece);
        self.window_chars += chars;
        if self.resume.is_some() {
            return;
        }
        if self.line_start.line != line {
            if line - self.start.line == self.max_lines || self.shown_chars >= self.max_chars {
                self.resume = Some(Position { line, column: 1 });
                return;
            }
            self.line_start = LineStart {
                line,
                text_bytes: self.text.len(),
                shown_chars: self.shown_chars,
            };
            if line != self.start.line {
                self.text.push('\n');
            }
            self.text += itoa::Buffer::new().format(line);
            self.text.push('\t');
        }
        let room = self.max_chars - self.shown_chars;
        let (fits, rest) = split_chars(piece, room);
        self.text += fits;
        self.shown_chars += chars.min(room);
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
            self.text.truncate(self.line_start.text_bytes);
            self.shown_chars = self.line_start.shown_chars;
            Position { line, column: 1 }
        });
    }

    fn end_line(&mut self) {
        let in_window = self.is_in_window();
        self.window_chars += usize::from(in_window);
        self.shown_chars += usize::from(in_window && self.resume.is_none());
        self.at = Position {
            line: self.at.line + 1,
            column: 1,
        };
    }

    /// Counts characters of the window that will not be pushed.
    pub fn count_unread(&mut self, chars: usize) {
        self.unread_chars = chars;
    }

    /// What the page shows of a file that has `lines`.
    pub fn part(&self, lines: usize) -> Range<Position> {
        let window_end = match self.last_line < lines {
            true => Position::start_of(self.last_line + 1),
            false => Position::END,
        };
        self.start..self.resume.unwrap_or(window_end)
    }

    /// The lines that say what was left out, and how to get it.
    pub fn notices(&self, lines: usize) -> String {
        let Some(Position { line, column }) = self.resume else {
            return String::new();
        };
        let column = match column {
            1 => String::new(),
            _ => format!(" and start_column={column}"),
        };
        format!(
            "\n[truncated: {} of {} characters]\n[the file has {}; continue with start_line={line}{column}]",
            self.shown_chars,
            self.window_chars + self.unread_chars,
            count(lines, "line")
        )
    }
}

fn count_chars(text: &str) -> usize {
    match text.is_ascii() {
        true => text.len(),
        false => text.chars().count(),
    }
}

fn split_chars(text: &str, chars: usize) -> (&str, &str) {
    if text.len() <= chars {
        return (text, "");
    }
    text.split_at(
        text.char_indices()
            .nth(chars)
            .map_or(text.len(), |(at, _)| at),
    )
}
