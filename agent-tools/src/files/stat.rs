//! `stat_file`.

use std::sync::Arc;

use agent_core::tool::{ToolExecutor, ToolOutput};
use agent_jail::fs::FileKind;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call::Call;
use super::error::{Result, refused};
use super::locate::Located;
use super::tool::{Reads, reading};
use super::workspace::Workspace;

pub(super) fn tool(workspace: &Arc<Workspace>) -> Arc<dyn ToolExecutor> {
    let description =
        "Get a path's type, size, line count and modification time, without its content.";
    reading::<Arguments>(workspace, "stat_file", description)
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Arguments {
    path: String,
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
    let located = Located::new(call, &arguments.path)?;
    let entry = &located.entry;
    let metadata = entry.metadata().map_err(refused)?;
    let mut facts = vec![
        format!("path: {}", located.name_of(entry)),
        format!("type: {}", entry.kind()),
    ];
    if entry.kind() == FileKind::File {
        let file = entry.open_file().map_err(refused);
        let lines = match file.and_then(|file| call.line_index(&file, entry.path())) {
            Ok(Some(index)) => index.lines.to_string(),
            Ok(None) => "not counted (binary)".into(),
            Err(error) => format!("not counted ({})", error.code),
        };
        facts.extend([
            format!("size: {} bytes", metadata.size),
            format!("lines: {lines}"),
        ]);
    }
    facts.extend(
        jiff::Timestamp::try_from(metadata.modified).map(|time| format!("modified: {time}")),
    );
    Ok((facts.join("\n") + &located.note).into())
}
