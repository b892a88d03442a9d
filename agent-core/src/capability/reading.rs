//! What a provider's tool calls show it to have read.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde_json::Value;

use crate::event::{Event, EventKind, ToolKind};

/// Lines are compared by their start, because tools and events cut long ones.
const LINE_START_BYTES: usize = 64;
/// A shorter line, such as `}` or `1`, could turn up in any output.
const TELLING_BYTES: usize = 8;

/// The calls that succeeded.
pub(super) struct Readings<'a>(Vec<Reading<'a>>);

struct Reading<'a> {
    kind: ToolKind,
    input: &'a Value,
    input_text: String,
    output: &'a str,
}

impl<'a> Readings<'a> {
    pub(super) fn of(events: &'a [Event]) -> Self {
        let (mut open, mut done) = (HashMap::new(), Vec::new());
        for event in events {
            match event.kind() {
                EventKind::ToolCall { call_id, tool_kind, input, .. } => {
                    open.insert(call_id, (*tool_kind, input));
                }
                EventKind::ToolResult { call_id, ok, output, .. } => {
                    if let Some((kind, input)) = open.remove(call_id).filter(|_| *ok) {
                        done.push(Reading { kind, input, input_text: input.to_string(), output });
                    }
                }
                _ => {}
            }
        }
        Self(done)
    }

    pub(super) fn fetched(&self, url: &str) -> bool {
        let page = |url: &str| url.split('#').next().unwrap_or(url).trim_end_matches('/').to_owned();
        self.0.iter().any(|reading| {
            // To `web_fetch` an error page is a result like any other, under a header that gives its status.
            let status = reading.output.lines().take(2).find_map(|line| line.strip_prefix("Status: "));
            reading.kind == ToolKind::Web
                && reading.input["url"].as_str().is_some_and(|asked| page(asked) == page(url))
                && status.is_none_or(|status| status.starts_with('2'))
        })
    }

    /// Whether some call named the file and showed a line of its `content`, after a line number or the like.
    pub(super) fn showed(&self, path: &Path, content: &str) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let content = content.trim_start_matches('\u{feff}');
        let mut lines: HashSet<&str> = content.lines().map(start).filter(|line| !line.is_empty()).collect();
        let telling = lines.iter().map(|line| line.len()).max().unwrap_or(0).min(TELLING_BYTES);
        lines.retain(|line| line.len() >= telling);
        let is_ours = |line: &str| line.char_indices().any(|(at, _)| lines.contains(start(&line[at..])));
        self.0
            .iter()
            .filter(|reading| reading.input_text.contains(&*name) || reading.output.contains(&*name))
            .any(|reading| reading.output.lines().any(is_ours))
    }
}

fn start(line: &str) -> &str {
    let line = line.trim_start();
    line[..line.floor_char_boundary(LINE_START_BYTES)].trim_end()
}
