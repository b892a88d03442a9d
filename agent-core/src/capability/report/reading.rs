//! What a provider's tool calls show it to have read.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::fetch;
use crate::capability::Site;
use crate::event::{Event, EventKind, ToolKind};

/// Lines are compared by their start, because tools and events cut long ones.
const LINE_START_BYTES: usize = 64;
/// A shorter line, such as `}` or `1`, could turn up in any output.
const MIN_DISTINCTIVE_BYTES: usize = 8;

/// The calls that succeeded.
pub(super) struct Readings<'a>(Vec<Reading<'a>>);

struct Reading<'a> {
    kind: ToolKind,
    input: &'a Value,
    input_text: String,
    /// Set for a tool that reads a file: the real path that it was given, or an empty one if that does not resolve.
    file: Option<PathBuf>,
    output: &'a str,
}

impl<'a> Readings<'a> {
    pub(super) async fn of(events: &'a [Event], site: &dyn Site) -> Self {
        let mut open = HashMap::new();
        let mut done = Vec::new();
        for event in events {
            match event.kind() {
                EventKind::ToolCall {
                    call_id,
                    tool_kind,
                    input,
                    ..
                } => {
                    open.insert(call_id, (*tool_kind, input));
                }
                EventKind::ToolResult {
                    call_id,
                    ok,
                    output,
                    ..
                } => {
                    if let Some((kind, input)) = open.remove(call_id).filter(|_| *ok) {
                        let file = match input["path"].as_str().or(input["file_path"].as_str()) {
                            Some(path) if kind == ToolKind::FileRead => {
                                Some(site.resolve(path.as_ref()).await.unwrap_or_default())
                            }
                            _ => None,
                        };
                        let input_text = input.to_string().replace("\\n", " ");
                        done.push(Reading {
                            kind,
                            input,
                            input_text,
                            file,
                            output,
                        });
                    }
                }
                _ => {}
            }
        }
        Self(done)
    }

    /// Whether some web tool fetched the page at `url`.
    pub(super) fn fetched(&self, url: &str) -> bool {
        self.0
            .iter()
            .filter(|reading| reading.kind == ToolKind::Web)
            .any(|reading| fetch::got_page(reading.input, reading.output, url))
    }

    /// Whether some call named the file and showed a line of its `content`, after a line number or the like.
    pub(super) fn showed(&self, cited: &str, real: &Path, content: &str) -> bool {
        let names = |text: &str| mentions(text, cited) || mentions(text, &real.to_string_lossy());
        let content = content.trim_start_matches('\u{feff}');
        let mut lines: HashSet<&str> = content
            .lines()
            .map(start)
            .filter(|line| !line.is_empty())
            .collect();
        let min_length = lines
            .iter()
            .map(|line| line.len())
            .max()
            .unwrap_or(0)
            .min(MIN_DISTINCTIVE_BYTES);
        lines.retain(|line| line.len() >= min_length);
        let is_ours = |line: &str| {
            line.char_indices()
                .any(|(at, _)| lines.contains(start(&line[at..])))
        };
        self.0
            .iter()
            .filter(|reading| match &reading.file {
                Some(file) => file == real,
                None => names(&reading.input_text) || names(reading.output),
            })
            .any(|reading| reading.output.lines().any(is_ours))
    }
}

/// Whether `text` holds `path`, in full or relative to one of its folders. The same name under another folder does not
/// count, since files of the same name often have a line in common.
fn mentions(text: &str, path: &str) -> bool {
    let in_name = |letter: char| letter.is_alphanumeric() || "._-[]$~".contains(letter);
    let in_path = |letter: char| letter == '/' || in_name(letter);
    let ends_with = |whole: &str, end: &str| {
        whole
            .strip_suffix(end)
            .is_some_and(|rest| !rest.ends_with(in_name))
    };
    text.match_indices(path.rsplit('/').next().unwrap_or(path))
        .any(|(at, name)| {
            let end = at + name.len();
            !text[end..].starts_with(in_path) && {
                let written = &text[text[..at].trim_end_matches(in_path).len()..end];
                ends_with(path, written.rsplit("./").next().unwrap_or(written))
                    || written.starts_with(['/', '$', '~']) && ends_with(written, path)
            }
        })
}

fn start(line: &str) -> &str {
    let line = line.trim_start();
    line[..line.floor_char_boundary(LINE_START_BYTES)].trim_end()
}
