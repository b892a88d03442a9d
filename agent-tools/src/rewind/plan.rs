//! Decides what a restore does, from the timeline alone.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::path::{Path, PathBuf};

use agent_core::checkpoint::{
    Action, CheckpointError, CheckpointId, FileChange, LeftOut, Reason, Restoration,
};
use agent_jail::changes::Author;
use agent_jail::fs::ExactPath;

use super::coverage::is_repository;
use super::node::{Gap, Node, are_alike};
use super::origins::Origins;
use super::timeline::{Change, Timeline};

const ONLY_COPY: &str =
    "it was moved here from a place that cannot be restored, and may be the only copy";

#[derive(Default)]
pub(super) struct Plan {
    pub moves: BTreeMap<PathBuf, Move>,
    pub kept: BTreeSet<PathBuf>,
    pub left_out: BTreeMap<PathBuf, Reason>,
    /// What the agent has made unreadable. It could be restored if it were unlocked.
    pub locked: Vec<PathBuf>,
}

/// Takes one path from what it is to what it was.
pub(super) struct Move {
    pub now: Option<Node>,
    pub then: Option<Node>,
    /// What it has been in between.
    between: Vec<Node>,
    is_uncertain: bool,
}

impl Move {
    /// Takes back the agent's changes, the latest first, until somebody else's is met. Says whether one was.
    fn undoing(now: Option<&Node>, changes: &[&Change]) -> (Self, bool) {
        let mut then = now;
        let mut between = Vec::new();
        let mut is_uncertain = false;
        let is_others = |change: &Change| change.author == Author::Other;
        let mut runs = changes.chunk_by(|a, b| is_others(a) == is_others(b)).rev();
        let meets_other = runs.any(|run| {
            let before = run[0].before.as_ref();
            if is_others(run[0]) {
                return !are_alike(before, then);
            }
            between.extend(then.cloned());
            between.extend(run[1..].iter().filter_map(|change| change.before.clone()));
            then = before;
            is_uncertain |= run.iter().any(|change| change.author != Author::Agent);
            false
        });
        let undoing = Self {
            now: now.cloned(),
            then: then.cloned(),
            between,
            is_uncertain,
        };
        (undoing, meets_other)
    }

    pub fn was_folder(&self) -> bool {
        self.then.as_ref().is_some_and(Node::is_folder)
    }

    pub fn is_folder(&self) -> bool {
        self.now.as_ref().is_some_and(Node::is_folder)
    }

    fn gap(&self) -> Option<Gap> {
        let is_special = self.then == Some(Node::Special);
        let gap = self.now.iter().chain(&self.then).find_map(Node::gap);
        gap.or(is_special.then_some(Gap::Unreadable))
    }

    fn does_nothing(&self) -> bool {
        are_alike(self.now.as_ref(), self.then.as_ref())
    }
}

impl Plan {
    pub fn new(timeline: &Timeline, to: CheckpointId) -> Result<Self, CheckpointError> {
        let files = &timeline.files;
        let mut histories = BTreeMap::<&Path, Vec<&Change>>::new();
        for change in timeline.since(to)? {
            histories.entry(&change.path).or_default().push(change);
        }
        let mut plan = Self::default();
        let mut wanted = BTreeMap::new();
        let mut origins = Origins::default();
        for (path, changes) in histories {
            let (undoing, meets_other) = Move::undoing(files.get(path), &changes);
            let is_as_it_was = are_alike(undoing.then.as_ref(), changes[0].before.as_ref());
            if meets_other && !is_as_it_was {
                plan.kept.insert(path.to_owned());
            }
            origins.learn(&changes, undoing.then.as_ref());
            match undoing.does_nothing() {
                true => origins.stays(undoing.then),
                false => _ = wanted.insert(path.to_owned(), undoing),
            }
        }
        plan.leave_out_gaps(wanted, files);
        loop {
            plan.keep_nonempty_folders(files);
            plan.skip_orphans(files);
            if !plan.keep_only_copies(&origins) {
                return Ok(plan);
            }
        }
    }

    /// A rename is taken back whole or not at all. Says whether any was left, which may hold up other moves.
    fn keep_only_copies(&mut self, origins: &Origins) -> bool {
        let survivors = origins.survivors(self.moves.values().flat_map(|it| &it.then));
        let is_only_copy = |undoing: &Move| {
            let is_lost = |node| survivors.would_lose(node, undoing.then.as_ref());
            undoing.now.is_some() && undoing.between.iter().any(is_lost)
        };
        let spared = self.moves.iter().filter(|(_, it)| is_only_copy(it));
        let spared = BTreeSet::from_iter(spared.map(|(path, _)| path.clone()));
        let is_spared = |path: &Path| path.ancestors().any(|it| spared.contains(it));
        self.moves.retain(|path, _| !is_spared(path));
        for path in spared
            .iter()
            .filter(|it| !it.parent().is_some_and(is_spared))
        {
            self.left_out
                .insert(path.clone(), Reason::Failed(ONLY_COPY.into()));
        }
        !spared.is_empty()
    }

    /// Nothing is moved to or from what was not saved, nor beneath it, where absence means nothing.
    fn leave_out_gaps(&mut self, wanted: BTreeMap<PathBuf, Move>, files: &BTreeMap<PathBuf, Node>) {
        let gap_at = |path: &Path| match wanted.get(path) {
            Some(undoing) => undoing.gap(),
            None => files.get(path).and_then(Node::gap),
        };
        let mut beyond_reach = BTreeSet::new();
        for (path, undoing) in &wanted {
            let gaps = path.ancestors().filter_map(|it| Some((it, gap_at(it)?)));
            let Some((outermost, gap)) = gaps.last() else {
                continue;
            };
            self.left_out.insert(outermost.to_owned(), gap.into());
            beyond_reach.insert(path.clone());
            let is_locked = undoing.now.as_ref().and_then(Node::gap) == Some(Gap::Unreadable);
            if is_locked && undoing.then.as_ref().and_then(Node::gap).is_none() {
                self.locked.push(path.clone());
            }
        }
        let ignored = files
            .iter()
            .filter(|(_, node)| node.gap() == Some(Gap::Ignored));
        self.left_out
            .extend(ignored.map(|(path, _)| (path.clone(), Reason::Ignored)));
        self.moves = wanted;
        self.moves.retain(|path, _| !beyond_reach.contains(path));
    }

    fn keep_nonempty_folders(&mut self, files: &BTreeMap<PathBuf, Node>) {
        let to_remove = self
            .moves
            .iter()
            .filter(|(_, it)| it.is_folder() && !it.was_folder());
        for folder in Vec::from_iter(to_remove.rev().map(|(path, _)| path.clone())) {
            let after = files.range::<Path, _>((Excluded(&*folder), Unbounded));
            let mut held = after
                .map(|(path, _)| path)
                .take_while(|path| path.starts_with(&folder));
            if held.any(|path| self.moves.get(path).is_none_or(|it| it.then.is_some())) {
                self.moves.remove(&folder);
                self.left_out.insert(folder, Reason::NotEmpty);
            }
        }
    }

    /// Leaves out what has no folder to return to, as somebody else has removed or replaced that.
    fn skip_orphans(&mut self, files: &BTreeMap<PathBuf, Node>) {
        let returning = self.moves.iter().filter(|(_, it)| it.then.is_some());
        for path in Vec::from_iter(returning.map(|(path, _)| path.clone())) {
            let has_parent = path
                .parent()
                .is_none_or(|parent| match self.moves.get(parent) {
                    Some(undoing) => undoing.was_folder(),
                    None => files.get(parent).is_some_and(Node::is_folder),
                });
            if !has_parent {
                self.moves.remove(&path);
                self.kept.insert(path);
            }
        }
    }

    /// Whether carrying this out, perhaps in part, could have left `node` at `path`.
    pub fn explains(&self, path: &Path, node: Option<&Node>) -> bool {
        let is_folder = node.is_some_and(Node::is_folder);
        if let Some(undoing) = self.moves.get(path) {
            return node.is_none() || is_folder || are_alike(node, undoing.then.as_ref());
        }
        let mut after = self.moves.range::<Path, _>((Excluded(path), Unbounded));
        let is_on_the_way = after.next().is_some_and(|(next, _)| next.starts_with(path));
        is_folder && is_on_the_way || ExactPath::is_temporary(path)
    }

    pub fn report(self) -> Restoration {
        let shown = |path: PathBuf| {
            if path.parent().is_none() {
                ".".into()
            } else {
                path
            }
        };
        let mut report = Restoration::default();
        for (path, undoing) in self.moves {
            let action = match (&undoing.now, &undoing.then) {
                (None, _) => Action::Create,
                (_, None) => Action::Remove,
                _ => Action::Modify,
            };
            let mut change = FileChange::new(shown(path), action);
            change.is_uncertain = undoing.is_uncertain;
            report.changes.push(change);
        }
        // What the user does with their repository is no news to them.
        let kept = self
            .kept
            .into_iter()
            .filter(|path| !path.iter().any(is_repository));
        report.kept = kept.map(shown).collect();
        for (path, reason) in self.left_out {
            report.left_out.push(LeftOut::new(shown(path), reason));
        }
        report
    }
}
