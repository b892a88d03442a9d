//! `stat_file`.

use std::io::Read;
use std::sync::Arc;

use agent_core::tool::{ToolExecutor, ToolOutput};
use agent_jail::fs::{Entry, FileKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call::{Call, Result, refused, unreadable};
use super::encoding::{self, Content};
use super::names::{Spelled, shown};
use super::tool::{Reads, reading};
use super::workspace::Workspace;

pub(super) fn tool(workspace: &Arc<Workspace>) -> Arc<dyn ToolExecutor> {
    let description =
        "Get a path's type, size, line count and modification time, without its content.";
    reading::<Arguments>(workspace, "stat_file", description)
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Arguments {
    #[serde(alias = "file_path")]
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
    let Workspace { jail, limits, .. } = &*call.workspace;
    let spelled = Spelled::new(jail, &arguments.path)?;
    let entry = spelled.entry(call)?;
    let metadata = entry.metadata().map_err(refused)?;
    let mut facts = vec![
        format!("path: {}", shown(entry.path())),
        format!("type: {}", entry.kind()),
    ];
    if entry.kind() == FileKind::File {
        let lines = if metadata.size > limits.file_bytes as u64 {
            "not counted (too large)".into()
        } else {
            lines(&entry, metadata.size)
                .unwrap_or_else(|error| format!("not counted ({})", error.code))
        };
        facts.extend([
            format!("size: {} bytes", metadata.size),
            format!("lines: {lines}"),
        ]);
    }
    facts.extend(
        jiff::Timestamp::try_from(metadata.modified).map(|time| format!("modified: {time}")),
    );
    Ok((facts.join("\n") + &spelled.note).into())
}

fn lines(entry: &Entry, size: u64) -> Result<String> {
    let (mut breaks, mut unended) = (0, false);
    let content = encoding::stream(entry.open_file().map_err(refused)?.take(size), |_, text| {
        breaks += memchr::memchr_iter(b'\n', text.as_bytes()).count();
        unended = text
            .bytes()
            .next_back()
            .map_or(unended, |last| last != b'\n');
    });
    Ok(match content.map_err(unreadable(entry.path()))? {
        Content::Binary => "not counted (binary)".into(),
        _ => (breaks + usize::from(unended)).to_string(),
    })
}
