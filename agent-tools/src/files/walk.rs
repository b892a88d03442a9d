//! Walks a tree through the jail's handles, depth first and in name order.
//!
//! The `ignore` crate's own walker opens paths by name, which a swapped link could lead outside.

use std::vec;

use agent_core::tool::{Effect, ToolContext};
use agent_jail::fs::{Entry, FileKind, Jail, JailError};

use super::call::Call;
use super::error::{Result, refused};
use super::ignores::{Ignores, Verdict};
use super::locate::Located;
use super::reviewed::name_of;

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
    LongLine,
}

/// How many entries were left out, for each reason. A folder counts as one.
#[derive(Default)]
pub(super) struct Skipped([usize; Self::LABELS.len()]);

impl Skipped {
    const LABELS: [&str; 11] = [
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
        "with too long a line",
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

/// What a walk visits.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Coverage {
    /// No name that starts with a dot.
    Visible,
    /// Hidden names too, as git has them.
    Git,
    /// Nothing counts as hidden or ignored.
    All,
}

pub(super) struct Walk {
    jail: Jail,
    /// The call's context, if a policy may have restricted it.
    reviewed: Option<ToolContext>,
    /// What is left of each open folder, and the rules there.
    levels: Vec<(vec::IntoIter<Entry>, Ignores)>,
    coverage: Coverage,
    max_depth: usize,
    pub skipped: Skipped,
}

impl Walk {
    /// Starts below the folder `start`, which is `located` or lies beneath it.
    pub fn new(
        call: &Call,
        located: &Located,
        start: &Entry,
        coverage: Coverage,
        max_depth: usize,
    ) -> Result<Self> {
        let jail = &located.jail;
        let is_reviewed = located.is_in_workspace() && call.cx.reviewed().is_some();
        let mut walk = Self {
            jail: jail.clone(),
            reviewed: is_reviewed.then(|| call.cx.clone()),
            levels: Vec::new(),
            coverage,
            max_depth,
            skipped: Skipped::default(),
        };
        let unusable = &mut walk.skipped.0[Skip::IgnoreFile as usize];
        let ignores = match coverage {
            Coverage::All => Ignores::default(),
            _ => Ignores::above(jail, start, unusable),
        };
        walk.enter(start, ignores).map_err(refused)?;
        Ok(walk)
    }

    fn enter(&mut self, dir: &Entry, mut ignores: Ignores) -> Result<(), JailError> {
        let listing = dir.read_dir()?;
        self.skipped.0[Skip::Denied as usize] += listing.denied;
        if self.coverage != Coverage::All {
            let unusable = &mut self.skipped.0[Skip::IgnoreFile as usize];
            let may_hold_git = listing.denied > 0 || listing.entries.iter().any(is_git);
            if may_hold_git && !self.levels.is_empty() {
                ignores.enter_repository(&self.jail, dir, unusable);
            }
            ignores.enter(dir.path(), &listing.entries, unusable);
        }
        self.levels.push((listing.entries.into_iter(), ignores));
        Ok(())
    }
}

fn is_git(entry: &Entry) -> bool {
    entry.name() == ".git"
}

impl Iterator for Walk {
    type Item = Visit;

    fn next(&mut self) -> Option<Visit> {
        loop {
            let depth = self.levels.len();
            let (entries, ignores) = self.levels.last_mut()?;
            let Some(entry) = entries.next() else {
                self.levels.pop();
                continue;
            };
            let is_hidden = match self.coverage {
                Coverage::Visible => entry.name().as_encoded_bytes().starts_with(b"."),
                Coverage::Git => is_git(&entry),
                Coverage::All => false,
            };
            if is_hidden {
                self.skipped.add(Skip::Hidden);
                continue;
            }
            if let Some(cx) = &self.reviewed
                && !cx.permits(&Effect::Read(name_of(entry.path())))
            {
                self.skipped.add(Skip::Denied);
                continue;
            }
            let is_dir = entry.kind() == FileKind::Directory;
            let verdict = ignores.judge(entry.path(), is_dir);
            let ignored = matches!(verdict, Verdict::Ignored);
            if is_dir && !ignored && depth < self.max_depth {
                let ignores = match verdict {
                    Verdict::Tracked => ignores.clone().only_tracked(),
                    _ => ignores.clone(),
                };
                if depth == MAX_DEPTH {
                    self.skipped.add(Skip::Deep);
                } else if self.enter(&entry, ignores).is_err() {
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
