//! Walks a tree through the jail's handles, depth first and in name order.
//!
//! The `ignore` crate's own walker opens paths by name, which a swapped link could lead outside.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::vec;

use agent_jail::fs::{Entry, FileKind, Jail, JailError};
use ignore::gitignore::Gitignore;

use super::call::{Result, refused};
use super::globs::ignore_rules;

/// A later file overrides an earlier one.
const IGNORE_FILES: [&str; 2] = [".gitignore", ".ignore"];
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
    IgnoreFile,
}

/// How many entries were left out, for each reason. A folder counts as one.
#[derive(Default)]
pub(super) struct Skipped([usize; Self::LABELS.len()]);

impl Skipped {
    const LABELS: [&str; 10] = [
        "ignored",
        "hidden",
        "too large",
        "binary",
        "symlinked",
        "special",
        "protected",
        "unreadable",
        "too deep",
        "unusable ignore file",
    ];

    pub fn add(&mut self, why: Skip) {
        self.0[why as usize] += 1;
    }

    pub fn merge(&mut self, other: &Self) {
        self.0
            .iter_mut()
            .zip(other.0)
            .for_each(|(count, more)| *count += more);
    }

    /// A line for the result, or nothing.
    pub fn note(&self) -> String {
        let counts = self
            .0
            .iter()
            .zip(Self::LABELS)
            .filter(|(count, _)| **count > 0);
        let counts: Vec<_> = counts
            .map(|(count, label)| format!("{count} {label}"))
            .collect();
        let can_lift = self.0[..=Skip::Binary as usize]
            .iter()
            .any(|&count| count > 0);
        let remedy = if can_lift {
            "; name their path or set all=true to include more"
        } else {
            ""
        };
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
    /// Each ignore file in force, after the number of bytes that its folder takes up in the paths below it.
    rules: Vec<(usize, Gitignore)>,
    all: bool,
    max_depth: usize,
    pub skipped: Skipped,
}

impl Walk {
    /// Starts below the folder `start`. With `all`, nothing counts as hidden or ignored.
    pub fn new(jail: &Jail, start: &Entry, all: bool, max_depth: usize) -> Result<Self> {
        let mut walk = Self {
            levels: Vec::new(),
            rules: Vec::new(),
            all,
            max_depth,
            skipped: Skipped::default(),
        };
        if !all {
            walk.inherit_rules(jail, start.path());
        }
        walk.enter(start).map_err(refused)?;
        Ok(walk)
    }

    /// Rules from above apply, unless they would hide the very folder that was asked for.
    fn inherit_rules(&mut self, jail: &Jail, start: &Path) {
        for dir in start
            .ancestors()
            .skip(1)
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
        {
            let files: Vec<_> = IGNORE_FILES
                .iter()
                .filter_map(|name| jail.entry(dir.join(name)).ok())
                .collect();
            self.add_rules(dir, files.iter());
        }
        let any_child = start.join("\u{1}");
        if any_child
            .ancestors()
            .any(|path| path.file_name().is_some() && self.is_ignored(path, true))
        {
            self.rules.clear();
        }
    }

    fn enter(&mut self, dir: &Entry) -> Result<(), JailError> {
        let listing = dir.read_dir()?;
        self.skipped.0[Skip::Denied as usize] += listing.denied;
        let inherited = self.rules.len();
        if !self.all {
            let is_ignore_file =
                |entry: &&Entry| IGNORE_FILES.iter().any(|name| entry.name() == *name);
            self.add_rules(dir.path(), listing.entries.iter().filter(is_ignore_file));
        }
        self.levels.push((listing.entries.into_iter(), inherited));
        Ok(())
    }

    fn add_rules<'a>(&mut self, dir: &Path, files: impl Iterator<Item = &'a Entry>) {
        for file in files {
            match ignore_rules(file) {
                Some(rules) => self.rules.push((dir.join("").as_os_str().len(), rules)),
                None => self.skipped.add(Skip::IgnoreFile),
            }
        }
    }

    fn is_ignored(&self, path: &Path, is_dir: bool) -> bool {
        let mut verdicts = self.rules.iter().rev().filter_map(|(folder_bytes, rules)| {
            Some(rules.matched(
                OsStr::from_bytes(path.as_os_str().as_bytes().get(*folder_bytes..)?),
                is_dir,
            ))
        });
        verdicts
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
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
            return Some(Visit {
                entry,
                depth,
                ignored,
            });
        }
    }
}
