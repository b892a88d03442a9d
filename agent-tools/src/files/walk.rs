//! Walks a tree through the jail's handles, depth first and in name order.
//!
//! The `ignore` crate's own walker opens paths by name, which a swapped link could lead outside.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::vec;

use agent_core::tool::ToolError;
use agent_jail::fs::{Entry, FileKind, Jail, JailError};
use globset::{GlobBuilder, GlobMatcher};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::call::{Result, refused};
use super::encoding::lossy_text;

/// A later file overrides an earlier one.
const IGNORE_FILES: [&str; 2] = [".gitignore", ".ignore"];
const IGNORE_FILE_BYTES: u64 = 1 << 20;
/// Each level holds a descriptor.
const MAX_DEPTH: usize = 128;

/// Why something was left out.
#[derive(Clone, Copy)]
pub(super) enum Skip {
    Ignored,
    Hidden,
    Large,
    Binary,
    Link,
    Special,
    Denied,
    Unreadable,
    Deep,
}

/// How many entries were left out, for each reason. A folder counts as one.
#[derive(Default)]
pub(super) struct Skipped([usize; Self::LABELS.len()]);

impl Skipped {
    const LABELS: [&str; 9] = [
        "ignored",
        "hidden",
        "too large",
        "binary",
        "symlinked",
        "special",
        "protected",
        "unreadable",
        "too deep",
    ];

    pub fn add(&mut self, why: Skip) {
        self.0[why as usize] += 1;
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(count, more)| *count += more);
    }

    /// A line for the result, or nothing.
    pub fn note(&self) -> String {
        let counts = self.0.iter().zip(Self::LABELS).filter(|(count, _)| **count > 0);
        let counts: Vec<_> = counts.map(|(count, label)| format!("{count} {label}")).collect();
        let can_lift = self.0[..=Skip::Large as usize].iter().any(|&count| count > 0);
        let remedy = if can_lift { "; name their path or set all=true to include more" } else { "" };
        if counts.is_empty() {
            String::new()
        } else {
            format!("\n[skipped entries: {}{remedy}]", counts.join(", "))
        }
    }
}

/// One entry on the way.
pub(super) struct Visit {
    pub entry: Entry,
    /// From 1, for a child of the start.
    pub depth: usize,
    /// An ignore file names it. If it is a folder, it is not entered.
    pub ignored: bool,
}

pub(super) struct Walk {
    /// What is left of each open folder, and how many `rules` applied above it.
    levels: Vec<(vec::IntoIter<Entry>, usize)>,
    /// Each ignore file in force, after the folder that holds it.
    rules: Vec<(PathBuf, Gitignore)>,
    all: bool,
    max_depth: usize,
    pub skipped: Skipped,
}

impl Walk {
    /// Starts below the folder `start`. With `all`, nothing counts as hidden or ignored.
    pub fn new(jail: &Jail, start: &Entry, all: bool, max_depth: usize) -> Result<Self> {
        let mut walk =
            Self { levels: Vec::new(), rules: Vec::new(), all, max_depth, skipped: Skipped::default() };
        if !all {
            walk.inherit_rules(jail, start.path());
        }
        walk.enter(start).map_err(refused)?;
        Ok(walk)
    }

    /// Rules from above apply, unless they would hide the very folder that was asked for.
    fn inherit_rules(&mut self, jail: &Jail, start: &Path) {
        for dir in start.ancestors().skip(1).collect::<Vec<_>>().into_iter().rev() {
            let files: Vec<_> =
                IGNORE_FILES.iter().filter_map(|name| jail.entry(dir.join(name)).ok()).collect();
            self.add_rules(dir, files.iter());
        }
        let any_child = start.join("\u{1}");
        if any_child.ancestors().any(|path| path.file_name().is_some() && self.is_ignored(path, true)) {
            self.rules.clear();
        }
    }

    fn enter(&mut self, dir: &Entry) -> Result<(), JailError> {
        let listing = dir.read_dir()?;
        self.skipped.0[Skip::Denied as usize] += listing.denied;
        let inherited = self.rules.len();
        if !self.all {
            let is_ignore_file = |entry: &&Entry| IGNORE_FILES.iter().any(|name| entry.name() == *name);
            self.add_rules(dir.path(), listing.entries.iter().filter(is_ignore_file));
        }
        self.levels.push((listing.entries.into_iter(), inherited));
        Ok(())
    }

    /// A file or a line that cannot be used ignores nothing, so it can only make a walk show more.
    fn add_rules<'a>(&mut self, dir: &Path, files: impl Iterator<Item = &'a Entry>) {
        for file in files.filter_map(|entry| entry.open_file().ok()) {
            let (mut bytes, mut builder) = (Vec::new(), GitignoreBuilder::new("."));
            _ = file.take(IGNORE_FILE_BYTES).read_to_end(&mut bytes);
            lossy_text(&bytes).lines().for_each(|line| _ = builder.add_line(None, line));
            self.rules.extend(builder.build().map(|rules| (dir.into(), rules)));
        }
    }

    fn is_ignored(&self, path: &Path, is_dir: bool) -> bool {
        let mut verdicts = self.rules.iter().rev().filter_map(|(dir, rules)| {
            let below = path.strip_prefix(dir).ok().filter(|below| !below.as_os_str().is_empty())?;
            Some(rules.matched(below, is_dir))
        });
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

impl Iterator for Walk {
    type Item = Visit;

    fn next(&mut self) -> Option<Visit> {
        loop {
            let depth = self.levels.len();
            let (entries, inherited) = self.levels.last_mut()?;
            let Some(entry) = entries.next() else {
                self.rules.truncate(*inherited);
                self.levels.pop();
                continue;
            };
            if !self.all && entry.name().as_encoded_bytes().starts_with(b".") {
                self.skipped.add(Skip::Hidden);
                continue;
            }
            let is_dir = entry.kind() == FileKind::Directory;
            let ignored = self.is_ignored(entry.path(), is_dir);
            if is_dir && !ignored && depth < self.max_depth {
                if depth == MAX_DEPTH {
                    self.skipped.add(Skip::Deep);
                } else if self.enter(&entry).is_err() {
                    self.skipped.add(Skip::Unreadable);
                }
            }
            return Some(Visit { entry, depth, ignored });
        }
    }
}

/// An `include` argument. A glob without a slash is for names; one with a slash is for paths.
pub(super) struct Include {
    glob: Option<GlobMatcher>,
    negated: bool,
    root: PathBuf,
    start: PathBuf,
}

impl Include {
    pub fn new(jail: &Jail, start: &Entry, glob: Option<&str>) -> Result<Self> {
        let text = glob.unwrap_or_default();
        let pattern = text.strip_prefix('!').unwrap_or(text);
        let negated = pattern != text;
        let pattern = pattern.trim_start_matches("./");
        let glob = (!pattern.is_empty()).then(|| GlobBuilder::new(pattern).literal_separator(true).build());
        let glob = glob
            .transpose()
            .map_err(|error| ToolError::new("invalid_pattern", format!("include: {error}")))?;
        let glob = glob.map(|glob| glob.compile_matcher());
        Ok(Self { glob, negated, root: jail.root().into(), start: start.path().into() })
    }

    pub fn admits(&self, entry: &Entry) -> bool {
        let Some(glob) = &self.glob else { return true };
        let (pattern, path) = (glob.glob().glob(), entry.path());
        let matches = match pattern.find('/') {
            None => glob.is_match(entry.name()),
            Some(0) => glob.is_match(self.root.join(path)),
            Some(_) => {
                glob.is_match(path) || path.strip_prefix(&self.start).is_ok_and(|path| glob.is_match(path))
            }
        };
        matches != self.negated
    }
}
