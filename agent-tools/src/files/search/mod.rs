//! `search_files`.

mod file;
mod findings;
mod lines;
mod tree;

use std::fs::File;
use std::sync::Arc;

use agent_core::tool::{ToolError, ToolExecutor, ToolOutput};
use agent_jail::fs::FileKind;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::file::{FileFilter, FileSearcher};
use self::findings::Findings;
use self::tree::search_tree;
use super::call::Call;
use super::error::{Result, refused};
use super::globs::Include;
use super::locate::{Located, saved_output};
use super::tool::{Reads, reading};
use super::walk::{Coverage, Walk};
use super::workspace::Workspace;

const MOST_CONTEXT_LINES: usize = 50;
const PATTERN_BYTES: usize = 32 << 10;
const REGEX_BYTES: usize = 10 << 20;

pub(super) fn tool(workspace: &Arc<Workspace>) -> Arc<dyn ToolExecutor> {
    let description =
        "Search file contents with a regular expression. Gives path:line:text for each match.";
    reading::<Arguments>(workspace, "search_files", description)
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Arguments {
    pattern: String,
    /// A folder or a file. Default: the working directory.
    path: Option<String>,
    /// A glob, such as *.rs
    include: Option<String>,
    context_lines: Option<usize>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    case_insensitive: bool,
    /// Also ignored, large and binary files.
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
    let context = arguments.context_lines.unwrap_or(0);
    if context > MOST_CONTEXT_LINES {
        let text = format!(
            "context_lines can be {MOST_CONTEXT_LINES} at most. Use read_file to see more."
        );
        return Err(ToolError::invalid_arguments(text));
    }
    let matcher = compile(&arguments)?;
    let searcher = |filter| FileSearcher::new(call, &matcher, context, filter);
    let search_one = |file: File, name: String| {
        let filter = FileFilter {
            max_bytes: usize::MAX,
            binary: true,
        };
        let mut findings = Findings::default();
        findings.search(&mut searcher(filter), Ok(file), || name);
        findings
    };
    let report = |findings: Findings| {
        call.check_cancelled()?;
        Ok(findings.report(limits, context > 0))
    };
    let path = arguments.path.as_deref().unwrap_or(".");
    if let Some(file) = saved_output(call, path)? {
        return report(search_one(file, path.into()));
    }
    let located = Located::new(call, path)?;
    let jail = &located.jail;
    let start = &located.entry;
    let include = Include::new(jail, start, arguments.include.as_deref())?;
    let mut output = report(if start.kind() == FileKind::Directory {
        let (coverage, max_bytes) = match arguments.all {
            true => (Coverage::All, limits.file_bytes),
            false => (Coverage::Git, limits.search_file_bytes),
        };
        let binary = arguments.all;
        let walk = Walk::new(call, &located, &include.start, coverage, usize::MAX)?;
        search_tree(call, &located, walk, &include, || {
            searcher(FileFilter { max_bytes, binary })
        })
    } else {
        search_one(start.open_file().map_err(refused)?, located.name_of(start))
    })?;
    output.text += &located.note;
    Ok(output)
}

fn compile(arguments: &Arguments) -> Result<RegexMatcher> {
    if arguments.pattern.len() > PATTERN_BYTES {
        let text =
            format!("A pattern can have {PATTERN_BYTES} bytes at most. Search for a part of it.");
        return Err(ToolError::new("invalid_pattern", text));
    }
    let mut builder = RegexMatcherBuilder::new();
    builder
        .case_insensitive(arguments.case_insensitive)
        .size_limit(REGEX_BYTES)
        .dfa_size_limit(REGEX_BYTES);
    // `crlf` lets `$` match before CRLF. The terminator that it also sets would slow every search down.
    builder
        .multi_line(true)
        .crlf(true)
        .line_terminator(Some(b'\n'));
    builder.build(&arguments.pattern).map_err(|error| {
        let advice =
            "A match lies within one line. Put \\ before punctuation to match it literally.";
        ToolError::new("invalid_pattern", format!("{error}\n{advice}"))
    })
}
