//! `list_dir`.

use std::collections::BinaryHeap;
use std::sync::Arc;

use agent_core::tool::{ToolError, ToolExecutor, ToolOutput};
use agent_jail::fs::FileKind;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call::Call;
use super::error::Result;
use super::globs::Include;
use super::locate::Located;
use super::plural::count;
use super::tool::{Reads, reading};
use super::walk::{Coverage, Skip, Visit, Walk};
use super::workspace::Workspace;

const DEFAULT_DEPTH: usize = 2;

pub(super) fn tool(workspace: &Arc<Workspace>) -> Arc<dyn ToolExecutor> {
    let description = "List a folder recursively, or find files by name with include.";
    reading::<Arguments>(workspace, "list_dir", description)
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Arguments {
    /// Default: the working directory.
    path: Option<String>,
    /// Default: 2, or unlimited with include.
    depth: Option<usize>,
    /// A glob, such as *.rs
    include: Option<String>,
    /// Also hidden entries and ignored folders.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    all: bool,
}

impl Reads for Arguments {
    fn path_mut(&mut self) -> &mut String {
        self.path.get_or_insert_with(|| ".".into())
    }

    fn run(self, call: &Call) -> Result<ToolOutput> {
        run(call, self)
    }
}

fn run(call: &Call, arguments: Arguments) -> Result<ToolOutput> {
    let limits = &call.workspace.limits;
    let path = arguments.path.as_deref().unwrap_or(".");
    let located = Located::new(call, path)?;
    let jail = &located.jail;
    let start = &located.entry;
    if start.kind() != FileKind::Directory {
        let text = format!(
            "{path:?} is a {}, not a directory. Use stat_file or read_file.",
            start.kind()
        );
        return Err(ToolError::new("not_a_directory", text));
    }
    let glob = arguments.include.as_deref().filter(|glob| !glob.is_empty());
    let include = Include::new(jail, start, glob)?;
    let max_depth = arguments
        .depth
        .unwrap_or(if glob.is_some() {
            usize::MAX
        } else {
            DEFAULT_DEPTH
        })
        .max(1);
    let coverage = match (arguments.all, include.names_hidden) {
        (true, _) => Coverage::All,
        (false, true) => Coverage::Git,
        (false, false) => Coverage::Visible,
    };
    let named_levels = include.start.path().iter().count() - start.path().iter().count();
    let levels = max_depth.saturating_sub(named_levels).max(1);
    let mut walk = Walk::new(call, &located, &include.start, coverage, levels)?;

    // The deepest entries make way first, so that one big folder cannot crowd out its neighbours.
    let mut kept = BinaryHeap::new();
    let mut total = 0;
    let mut unopened = 0;
    while let Some(visit) = walk.next() {
        call.check_cancelled()?;
        match visit.entry.kind() {
            FileKind::Directory if visit.ignored => walk.skipped.add(Skip::Ignored),
            FileKind::Directory if visit.depth == levels => unopened += 1,
            _ => {}
        }
        if include.admits(&visit.entry) {
            total += 1;
            kept.push((visit.depth, total, describe(&located, &visit)));
            if kept.len() > limits.list_entries {
                kept.pop();
            }
        }
    }
    let mut kept = kept.into_vec();
    kept.sort_by_key(|(_, order, _)| *order);
    let lines: Vec<_> = kept.into_iter().map(|(_, _, line)| line).collect();

    let mut text = if total == 0 {
        "[no entries]".into()
    } else {
        lines.join("\n")
    };
    if total > lines.len() {
        text += &format!(
            "\n[showing {} of {total} entries; narrow path, depth or include]",
            lines.len()
        );
    }
    if unopened > 0 {
        text += &format!(
            "\n[{} at depth {max_depth} not opened; raise depth]",
            count(unopened, "folder")
        );
    }
    Ok(ToolOutput::new(text + &walk.skipped.note() + &located.note)
        .with_truncated(total > lines.len()))
}

fn describe(located: &Located, Visit { entry, ignored, .. }: &Visit) -> String {
    let path = located.name_of(entry);
    match entry.kind() {
        FileKind::File => path,
        FileKind::Directory if *ignored => path + "/ (ignored)",
        FileKind::Directory => path + "/",
        other => format!("{path} ({other})"),
    }
}
