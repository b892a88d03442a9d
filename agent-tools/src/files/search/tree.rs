//! Searches a folder on several threads.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread;

use agent_jail::fs::{Entry, FileKind};

use super::file::{self, FileSearcher};
use super::findings::Findings;
use crate::files::FileLimits;
use crate::files::call::Call;
use crate::files::globs::Include;
use crate::files::locate::Located;
use crate::files::walk::{Skip, Walk};
use crate::lock::lock;

/// Files that a thread takes at once. Each may hold its folder's descriptor.
const BATCH_FILES: usize = 16;

/// Threads take numbered batches from one walk. The batches are merged in order, so every run gives the same result.
pub(super) fn search_tree<'a>(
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
        while call.check_cancelled().is_ok() && !lock(&sink).has_enough(limits) {
            let mut findings = Findings::default();
            let (number, files) = {
                let (walk, batches) = &mut *lock(&source);
                let number = *batches;
                *batches += 1;
                let files = next_batch(call, walk, include);
                findings.skipped = std::mem::take(&mut walk.skipped);
                (number, files)
            };
            for entry in &files {
                if !findings.overflows(limits) && call.check_cancelled().is_ok() {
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
        && call.check_cancelled().is_ok()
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
