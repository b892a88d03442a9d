//! All output. Every byte passes through [`printable`], so no model, file or server can drive the terminal.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agent_core::Update;
use agent_core::event::{Event, EventKind, Phase};
use agent_core::text::printable;

/// Sets a command's output apart from the program's own words.
const GUTTER: &str = "  | ";

#[derive(Clone, Copy, PartialEq)]
enum Stream {
    Results,
    Progress,
}

#[derive(Clone, Default)]
pub struct Screen(Arc<Mutex<Cursor>>);

#[derive(Default)]
struct Cursor {
    /// The stream and the margin of a line that has not ended.
    open_line: Option<(Stream, String)>,
}

impl Screen {
    /// Whole lines on standard output.
    pub fn result(&self, text: impl Display) {
        self.cursor().lines(Stream::Results, "", &text.to_string());
    }

    /// Whole lines on standard error.
    pub fn note(&self, text: impl Display) {
        self.cursor().lines(Stream::Progress, "", &text.to_string());
    }

    /// The same, for words that are not the program's own.
    pub fn quote(&self, text: &str) {
        self.cursor().lines(Stream::Progress, GUTTER, text);
    }

    /// The start of a line that the user will end.
    pub fn prompt(&self, text: &str) {
        let mut cursor = self.cursor();
        cursor.end_line();
        emit(Stream::Progress, text);
    }

    pub fn update(&self, update: Update) {
        self.nested(update, "");
    }

    /// A sub-agent's work is indented under its call, and its words are progress.
    fn nested(&self, update: Update, indent: &str) {
        match update {
            Update::Text(text) if indent.is_empty() => {
                self.cursor().piece(Stream::Results, "", &text)
            }
            Update::Discard if indent.is_empty() => self.note("[that reply broke off]"),
            Update::Progress { text, .. } => {
                let margin = format!("{indent}{GUTTER}");
                self.cursor().piece(Stream::Progress, &margin, &text);
            }
            Update::Event(event) => self.event(&event, indent),
            Update::Nested { update, .. } => self.nested(*update, &format!("{indent}    ")),
            _ => {}
        }
    }

    fn event(&self, event: &Event, indent: &str) {
        let mut cursor = self.cursor();
        match event.kind() {
            EventKind::AgentMessage { .. } if indent.is_empty() => cursor.end_line(),
            EventKind::AgentMessage { .. }
            | EventKind::ToolCall { .. }
            | EventKind::ToolResult { .. }
            | EventKind::Error { fatal: false, .. }
            | EventKind::Lifecycle {
                phase: Phase::Compact,
                ..
            } => {
                cursor.lines(Stream::Progress, indent, &event.to_string());
            }
            _ => {}
        }
    }

    fn cursor(&self) -> MutexGuard<'_, Cursor> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// For the libraries' warnings, each of which comes in one write.
impl Write for Screen {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.note(String::from_utf8_lossy(bytes).trim());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Cursor {
    fn lines(&mut self, stream: Stream, margin: &str, text: &str) {
        self.end_line();
        self.piece(stream, margin, text);
        self.end_line();
    }

    fn piece(&mut self, stream: Stream, margin: &str, text: &str) {
        let place = (stream, margin.to_owned());
        if self.open_line.as_ref() != Some(&place) {
            self.end_line();
        }
        // The line feed of a CRLF may come in the next piece.
        let text = text.strip_suffix('\r').unwrap_or(text);
        let mut shown = String::new();
        for line in text.split_inclusive('\n') {
            if self.open_line.is_none() {
                shown += margin;
            }
            shown += line;
            self.open_line = (!line.ends_with('\n')).then(|| place.clone());
        }
        emit(stream, &shown);
    }

    fn end_line(&mut self) {
        if let Some((stream, _)) = self.open_line.take() {
            emit(stream, "\n");
        }
    }
}

/// A reader that has gone away is no reason to abandon a task half done.
fn emit(stream: Stream, text: &str) {
    let text = printable(text).replace("\r\n", "\n");
    _ = match stream {
        Stream::Results => io::stdout()
            .write_all(text.as_bytes())
            .and_then(|()| io::stdout().flush()),
        Stream::Progress => io::stderr().write_all(text.as_bytes()),
    };
}
