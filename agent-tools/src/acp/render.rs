//! How a call looks in an editor: its title, kind, locations and content.

use std::io::Read;

use agent_client_protocol::v1::schema::{
    Diff, ToolCall, ToolCallContent, ToolCallLocation, ToolKind,
};
use agent_core::event::{self, Event, EventKind};
use agent_core::text::{Redactor, printable};
use agent_core::tool::{Effect, Preview};
use agent_jail::fs::Jail;
use serde_json::Value;

use super::diff::{self, FileChange};
use super::editor::fenced;
use super::workspace::Workspace;
use crate::files::blocking;

/// Of a larger file, a diff shows only the lines around each change.
const MAX_WHOLE_FILE_BYTES: u64 = 512 << 10;

/// This crate's tools, with the start of their titles.
const KNOWN: [(&str, &str, ToolKind); 15] = [
    ("read_file", "Read ", ToolKind::Read),
    ("stat_file", "Inspect ", ToolKind::Read),
    ("list_dir", "List ", ToolKind::Read),
    ("search_files", "Search ", ToolKind::Search),
    ("write_file", "Write ", ToolKind::Edit),
    ("edit_file", "Edit ", ToolKind::Edit),
    ("multi_edit", "Edit ", ToolKind::Edit),
    ("delete_file", "Delete ", ToolKind::Delete),
    ("move_file", "Move ", ToolKind::Move),
    ("run_shell", "", ToolKind::Execute),
    ("run_command", "", ToolKind::Execute),
    ("web_fetch", "Fetch ", ToolKind::Fetch),
    ("write_todos", "Plan ", ToolKind::Think),
    ("explore", "Explore: ", ToolKind::Think),
    ("delegate", "Delegate: ", ToolKind::Think),
];

#[derive(Clone)]
pub(super) struct CallRenderer {
    pub workspace: Workspace,
    pub jail: Option<Jail>,
    pub redactor: Redactor,
}

impl CallRenderer {
    /// A call of which only the arguments are known. It has no id yet.
    pub fn of_arguments(&self, name: &str, arguments: Value) -> ToolCall {
        let subject = subject(name, &arguments);
        let mut event = Event::tool_call(&self.redactor, "", name, arguments);
        if let Some(subject) = subject {
            event = event.with_display(&self.redactor, &subject);
        }
        let EventKind::ToolCall {
            tool_name,
            tool_kind,
            display,
            input,
            ..
        } = event.into_kind()
        else {
            return ToolCall::new("", name);
        };
        let known = KNOWN.iter().find(|(known, ..)| *known == name);
        let title = match known {
            _ if display == tool_name => display,
            Some((_, start, _)) => format!("{start}{display}"),
            None => format!("{tool_name}: {display}"),
        };
        let paths = ["path", "source", "destination"].map(|key| input[key].as_str());
        let paths = paths.into_iter().flatten().filter(|_| known.is_some());
        ToolCall::new("", printable(&title))
            .name(tool_name)
            .kind(known.map_or(guessed_kind(tool_kind), |(.., kind)| *kind))
            .locations(self.locations(paths))
            .raw_input(input)
    }

    /// A call with what its tool says that it would do.
    pub async fn of_prepared(
        &self,
        name: &str,
        arguments: Value,
        effects: &[Effect],
        preview: Option<&Preview>,
    ) -> ToolCall {
        let paths = effects.iter().filter_map(|effect| match effect {
            Effect::Read(path) | Effect::Write(path) => Some(path.as_str()),
            _ => None,
        });
        let locations = self.locations(paths);
        let content = match preview {
            Some(Preview::Diff(diff)) => {
                let renderer = self.clone();
                let diff = diff.clone();
                blocking(move || renderer.diffs(&diff).unwrap_or_else(|| vec![code(&diff)])).await
            }
            other => Vec::from_iter(other.map(|preview| code(preview.as_str()))),
        };
        self.of_arguments(name, arguments)
            .locations(locations)
            .content(content)
    }

    fn locations<'a>(&self, paths: impl Iterator<Item = &'a str>) -> Vec<ToolCallLocation> {
        let paths = paths.filter_map(|path| self.workspace.absolute(&self.redactor.redact(path)));
        paths.map(ToolCallLocation::new).collect()
    }

    /// This blocks.
    fn diffs(&self, diff: &str) -> Option<Vec<ToolCallContent>> {
        let mut diffs = Vec::new();
        for file in diff::parse(diff)? {
            let path = self.workspace.absolute(file.path)?;
            if file.is_new {
                diffs.push(Diff::new(path, file.apply("")?));
            } else if let Some((old, new)) = self.whole_texts(&file) {
                diffs.push(Diff::new(path, new).old_text(old));
            } else {
                let hunks = file.hunks.into_iter();
                diffs.extend(hunks.map(|hunk| Diff::new(&path, hunk.new).old_text(hunk.old)));
            }
        }
        Some(diffs.into_iter().map(Into::into).collect())
    }

    /// The old text is masked as the preview was, and loses its byte order mark, so that the hunks fit it.
    fn whole_texts(&self, change: &FileChange<'_>) -> Option<(String, String)> {
        let file = self.jail.as_ref()?.open_file(change.path).ok()?;
        let mut old = String::new();
        let size = file
            .take(MAX_WHOLE_FILE_BYTES + 1)
            .read_to_string(&mut old)
            .ok()?;
        if size as u64 > MAX_WHOLE_FILE_BYTES {
            return None;
        }
        let old = old.strip_prefix('\u{feff}').unwrap_or(&old);
        let old = printable(&self.redactor.redact(old)).into_owned();
        let new = change.apply(&old)?;
        Some((old, new))
    }
}

/// Text that the editor shows as it is.
pub(super) fn code(text: &str) -> ToolCallContent {
    fenced(&printable(text)).into()
}

/// What a title says of the calls for which an event's line says too little.
fn subject(name: &str, arguments: &Value) -> Option<String> {
    let text = |key: &str| arguments[key].as_str();
    match name {
        "search_files" => text("pattern").map(String::from),
        "move_file" => Some(format!("{} to {}", text("source")?, text("destination")?)),
        "multi_edit" if text("path").is_none() => Some("files".into()),
        "list_dir" if text("path").is_none() => Some(".".into()),
        "write_todos" => Some("the steps".into()),
        _ => None,
    }
}

fn guessed_kind(kind: event::ToolKind) -> ToolKind {
    match kind {
        event::ToolKind::Shell => ToolKind::Execute,
        event::ToolKind::FileRead => ToolKind::Read,
        event::ToolKind::FileWrite | event::ToolKind::Edit => ToolKind::Edit,
        event::ToolKind::Search => ToolKind::Search,
        event::ToolKind::Web => ToolKind::Fetch,
        _ => ToolKind::Other,
    }
}
