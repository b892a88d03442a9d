//! `search_files`.

mod file;
mod lines;

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::{Arc, Mutex};
use std::thread;

use agent_core::tool::{ToolError, ToolExecutor, ToolOutput};
use agent_jail::fs::{Entry, FileKind};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::file::{FileSearcher, Hit, Reach};
use super::FileLimits;
use super::call::{Call, Result, count, refused};
use super::globs::Include;
use super::locate::{Located, saved_output};
use super::sync::lock;
use super::tool::{Reads, reading};
use super::walk::{Coverage, Skip, Skipped, Walk};
use super::workspace::Workspace;

/// Files that a thread takes at once. Each may hold its folder's descriptor.
const BATCH_FILES: usize = 16;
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
    let searcher = |reach| FileSearcher::new(call, &matcher, context, reach);
    let search_one = |file: File, name: String| {
        let reach = Reach {
            max_bytes: usize::MAX,
            binary: true,
        };
        let mut findings = Findings::default();
        findings.search(&mut searcher(reach), Ok(file), || name);
        findings
    };
    let report = |findings: Findings| {
        call.still_wanted()?;
        Ok(findings.report(limits, context > 0))
    };
    let path = arguments.path.as_deref().unwrap_or(".");
    if let Some(file) = saved_output(call, path)? {
        return report(search_one(file, path.into()));
    }
    let located = Located::new(call, path)?;
    let (jail, start) = (&located.jail, &located.entry);
    let include = Include::new(jail, start, arguments.include.as_deref())?;
    let mut output = report(if start.kind() == FileKind::Directory {
        let (coverage, max_bytes) = match arguments.all {
            true => (Coverage::All, limits.file_bytes),
            false => (Coverage::Git, limits.search_file_bytes),
        };
        let binary = arguments.all;
        let walk = Walk::new(call, &located, &include.start, coverage, usize::MAX)?;
        search_tree(call, &located, walk, &include, || {
            searcher(Reach { max_bytes, binary })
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

/// Threads take numbered batches from one walk, which merge in order: every run gives the same result.
fn search_tree<'a>(
    call: &Call,
    located: &Located,
    walk: Walk,
    include: &Include,
    searcher: impl Fn() -> FileSearcher<'a> + Sync,
) -> Findings {
    let limits = &call.workspace.limits;
    let source = Mutex::new((walk, 0));
    let sink = Mutex::new(Merger::default());
    let work = || {
        let mut searcher = searcher();
        while call.still_wanted().is_ok() && !lock(&sink).has_enough(limits) {
            let (files, mut findings, number) = {
                let (walk, batches) = &mut *lock(&source);
                let files = next_batch(call, walk, include);
                *batches += 1;
                (
                    files,
                    Findings {
                        skipped: std::mem::take(&mut walk.skipped),
                        ..Findings::default()
                    },
                    *batches - 1,
                )
            };
            for entry in &files {
                if !findings.overflows(limits) && call.still_wanted().is_ok() {
                    findings.search(&mut searcher, file::open(entry), || located.name_of(entry));
                }
            }
            lock(&sink).add(number, findings, limits);
            if files.len() < BATCH_FILES {
                return;
            }
        }
    };
    let threads = thread::available_parallelism()
        .map_or(1, usize::from)
        .min(limits.search_threads);
    thread::scope(|scope| {
        for _ in 1..threads {
            // Without a helper the search is only slower.
            _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    std::mem::take(&mut lock(&sink).merged)
}

fn next_batch(call: &Call, walk: &mut Walk, include: &Include) -> Vec<Entry> {
    let mut files = Vec::with_capacity(BATCH_FILES);
    while files.len() < BATCH_FILES
        && call.still_wanted().is_ok()
        && let Some(visit) = walk.next()
    {
        match visit.entry.kind() {
            FileKind::Directory if visit.ignored => walk.skipped.add(Skip::Ignored),
            FileKind::Directory => {}
            FileKind::Symlink => walk.skipped.add(Skip::Link),
            _ if !include.admits(&visit.entry) => {}
            _ if visit.ignored => walk.skipped.add(Skip::Ignored),
            FileKind::File => files.push(visit.entry),
            _ => walk.skipped.add(Skip::Special),
        }
    }
    files
}

#[derive(Default)]
struct Merger {
    merged: Findings,
    next: usize,
    /// Batches that finished ahead of their turn.
    early: BTreeMap<usize, Findings>,
    early_hits: usize,
}

impl Merger {
    fn add(&mut self, number: usize, findings: Findings, limits: &FileLimits) {
        self.early_hits += findings.hits.len();
        self.early.insert(number, findings);
        while !self.merged.overflows(limits)
            && let Some(findings) = self.early.remove(&self.next)
        {
            self.next += 1;
            self.early_hits -= findings.hits.len();
            self.merged.hits.extend(findings.hits);
            self.merged.files += findings.files;
            self.merged.skipped.merge(&findings.skipped);
        }
    }

    fn has_enough(&self, limits: &FileLimits) -> bool {
        self.merged.hits.len() + self.early_hits > limits.search_matches
    }
}

#[derive(Default)]
struct Findings {
    hits: Vec<Hit>,
    files: usize,
    skipped: Skipped,
}

impl Findings {
    fn search(
        &mut self,
        searcher: &mut FileSearcher,
        file: Result<File, Skip>,
        name: impl FnOnce() -> String,
    ) {
        match file.and_then(|file| searcher.search(&file, name, &mut self.hits)) {
            Ok(()) => self.files += 1,
            Err(why) => self.skipped.add(why),
        }
    }

    fn overflows(&self, limits: &FileLimits) -> bool {
        self.hits.len() > limits.search_matches
    }

    fn report(self, limits: &FileLimits, with_context: bool) -> ToolOutput {
        if self.hits.is_empty() {
            return format!(
                "No matches in {}.{}",
                count(self.files, "file"),
                self.skipped.note()
            )
            .into();
        }
        let (mut text, mut shown) = (String::new(), 0);
        for hit in self.hits.iter().take(limits.search_matches) {
            if shown > 0 && text.len() + hit.lines.len() > limits.search_output_bytes {
                break;
            }
            text += if with_context && hit.starts_group && shown > 0 {
                "--\n"
            } else {
                ""
            };
            text += &hit.lines;
            shown += 1;
        }
        text.pop();
        let truncated = shown < self.hits.len();
        if truncated {
            text += &format!(
                "\n[stopped after {}; narrow pattern, path or include]",
                count(shown, "matching line")
            );
        }
        let clipped = self.hits[..shown].iter().any(|hit| hit.clipped);
        if clipped {
            text += "\n[long lines are cut at …; read_file shows them whole]";
        }
        let mut mask_notes = self.hits[..shown].iter().map(|hit| &*hit.mask_note);
        text += mask_notes.find(|note| !note.is_empty()).unwrap_or_default();
        ToolOutput::new(text + &self.skipped.note()).with_truncated(truncated || clipped)
    }
}
