//! Judges who made each change between two scans. The kernel names no writer, so this goes by what was going on.

use std::collections::HashSet;
use std::path::Path;

use agent_jail::changes::{Author, Commands};

use super::node::{Node, Time};
use super::plan::Plan;
use super::scanner::{Differences, Scanner};
use super::timeline::Edit;

/// What went on between two scans.
pub(super) enum Period {
    /// No call ran.
    Idle,
    /// This many calls ran throughout.
    Calls(usize),
    /// Calls ran for a part of it.
    Unwatched,
    /// A call's end was never recorded, as when the host was killed. It ran no longer than this.
    CutShort {
        until: Time,
    },
    Restore(Plan),
}

pub(super) fn attribute(
    differences: Differences,
    period: &Period,
    commands: &Commands,
    scanner: &Scanner,
) -> Vec<Edit> {
    let judge = Judge {
        period,
        // The sandbox's broker then knows which paths the command changed, which is more exact than timing.
        is_one_command: matches!(period, Period::Calls(1)) && commands.were_the_only_activity(),
        commands,
        jobs: commands.jobs(),
        scanner,
    };
    let mut edits = Vec::new();
    for (path, node) in differences {
        let author = judge.author(&path, node.as_ref());
        edits.push(Edit { path, node, author });
    }
    extend_beneath_gaps(&mut edits);
    for author in [Author::Unknown, Author::Agent] {
        extend_to_hard_links(&mut edits, author);
    }
    edits
}

struct Judge<'a> {
    period: &'a Period,
    is_one_command: bool,
    commands: &'a Commands,
    jobs: Commands,
    scanner: &'a Scanner,
}

impl Judge<'_> {
    fn author(&self, path: &Path, node: Option<&Node>) -> Author {
        let state = self.scanner.state(path);
        match self.period {
            Period::Calls(_)
                if self.is_one_command && !self.commands.may_have_changed(path, state) =>
            {
                Author::Other
            }
            Period::Calls(_) => Author::Agent,
            Period::Unwatched => Author::Unknown,
            Period::CutShort { until } if !self.has_changed_after(path, *until) => Author::Unknown,
            Period::Restore(plan) if plan.explains(path, node) => Author::Agent,
            _ if self.jobs.may_have_changed(path, state) => Author::Unknown,
            _ => Author::Other,
        }
    }

    /// A removal leaves no time behind, and taking it back replaces nothing.
    fn has_changed_after(&self, path: &Path, time: Time) -> bool {
        let metadata = self.scanner.inspector.metadata(path);
        metadata.is_ok_and(|it| Time::of_last_change(&it) > time)
    }
}

/// Making a folder unreadable hides all that it holds, so those removals get the same author as the folder's change.
fn extend_beneath_gaps(edits: &mut [Edit]) {
    let mut gap: Option<(&Path, Author)> = None;
    for Edit { path, node, author } in edits {
        match gap {
            Some((folder, theirs)) if node.is_none() && path.starts_with(folder) => {
                *author = theirs
            }
            _ if node.as_ref().and_then(Node::gap).is_some() => {
                gap = Some((path.as_path(), *author))
            }
            _ => {}
        }
    }
}

/// A write through one hard link changes them all, so they all get the same author.
fn extend_to_hard_links(edits: &mut [Edit], author: Author) {
    let inode = |edit: &Edit| edit.node.as_ref().and_then(Node::shared_inode);
    let theirs = edits.iter().filter(|edit| edit.author == author);
    let inodes = HashSet::<_>::from_iter(theirs.filter_map(inode));
    for edit in edits {
        if inode(edit).is_some_and(|inode| inodes.contains(&inode)) {
            edit.author = author;
        }
    }
}
