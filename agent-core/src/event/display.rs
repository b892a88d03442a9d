//! Events as single lines for a terminal or a log.

use std::fmt::{self, Display, Formatter, Write};

use serde::Serialize;

use super::{Event, EventKind, Phase, State, Status, scrub};

/// One line with control characters escaped, so that a tool's output cannot drive the terminal.
impl Display for Event {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.kind {
            EventKind::UserPrompt { text, .. } => write!(f, "prompt{}", Detail(text)),
            EventKind::AgentMessage { text } => write!(f, "message{}", Detail(text)),
            EventKind::AgentThinking { text } => write!(f, "thinking{}", Detail(text)),
            EventKind::ToolCall {
                tool_name, display, ..
            } => {
                let display = if display == tool_name { "" } else { display };
                write!(f, "call {}{}", Line(tool_name), Detail(display))
            }
            EventKind::ToolResult {
                ok,
                exit_code,
                output,
                ..
            } => {
                f.write_str(if *ok { "result ok" } else { "result failed" })?;
                if let Some(code) = exit_code.filter(|code| *code != 0) {
                    write!(f, " (exit {code})")?;
                }
                Detail(output).fmt(f)
            }
            EventKind::ApprovalRequest { display, .. } => {
                write!(f, "approval needed{}", Detail(display))
            }
            EventKind::Status(status) => write!(f, "status {status}"),
            EventKind::Lifecycle { phase } => phase.fmt(f),
            EventKind::Error {
                message,
                fatal: true,
            } => write!(f, "fatal error{}", Detail(message)),
            EventKind::Error {
                message,
                fatal: false,
            } => write!(f, "error{}", Detail(message)),
            EventKind::Unknown { raw } => write!(f, "unknown{}", Detail(&raw.to_string())),
        }
    }
}

impl Display for Status {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.state, Detail(&self.detail))
    }
}

/// The name on the wire, such as `running_tool`.
impl Display for State {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The name on the wire, such as `turn_end`.
impl Display for Phase {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A colon and a [`Line`], or nothing for a blank text.
struct Detail<'a>(&'a str);

impl Display for Detail<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.0.trim().is_empty() {
            Ok(())
        } else {
            write!(f, ": {}", Line(self.0))
        }
    }
}

struct Line<'a>(&'a str);

impl Display for Line<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let line = scrub::first_line(self.0, 160, "…");
        for c in line.chars() {
            match c {
                '\t' => f.write_char(' ')?,
                c if c.is_control() => write!(f, "{}", c.escape_default())?,
                c => f.write_char(c)?,
            }
        }
        let has_more = self.0.trim().contains('\n') && !line.ends_with('…');
        f.write_str(if has_more { " …" } else { "" })
    }
}
