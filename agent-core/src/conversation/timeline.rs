//! What a conversation's records add up to. There is no I/O here.

use std::collections::BTreeMap;

use agent_core::Status;
use agent_core::checkpoint::CheckpointId;
use agent_core::run::Cost;
use agent_core::store::LogState;

use super::error::{ConversationError, Result};
use super::record::{Change, Entry, Pending, Point, RunKind, RunStart, StoredRun};
use super::{Task, TaskId};

/// A tree of runs. The path from the root to `last` is the conversation, so a rewind only moves `last`.
#[derive(Default)]
pub(super) struct Timeline {
    runs: BTreeMap<TaskId, StoredRun>,
    last: Option<TaskId>,
    /// The latest run that came with a fork. Another conversation paid for those.
    last_inherited: Option<TaskId>,
    /// A call of the last run waits for a person.
    is_waiting: bool,
    /// By the positions of their records.
    pub pending: BTreeMap<u64, Pending>,
    /// Where each rewind since the last entry came from.
    pub rewound_from: Vec<Point>,
    /// The checkpoint that the files have yet to be brought to.
    pub unrestored: Option<CheckpointId>,
}

impl Timeline {
    /// Appends a run that came with a fork. Returns `None` if it does not follow the last one.
    pub fn inherit(&mut self, run: StoredRun) -> Option<()> {
        let id = run.task.id;
        if run.parent != self.last || Some(id) <= self.last {
            return None;
        }
        self.runs.insert(id, run);
        self.last = Some(id);
        self.last_inherited = Some(id);
        Some(())
    }

    /// Returns `None` if the change builds on something that is not there.
    pub fn apply(&mut self, position: u64, change: Change) -> Option<()> {
        match change {
            Change::Forked(_) | Change::Restoring => {}
            Change::Sent(pending) => drop(self.pending.insert(position, pending)),
            Change::Withdrawn(positions) => self.remove_pending(&positions),
            Change::Saved {
                begins,
                takes,
                state,
                entry,
            } => {
                if let Some(start) = begins {
                    self.begin(start)?;
                }
                self.remove_pending(&takes);
                // The runs that were rewound build on a state that is no longer the last.
                self.rewound_from.clear();
                self.is_waiting = state == LogState::Waiting;
                let run = self.last_mut()?;
                run.entries.push(entry);
                if state == LogState::Running {
                    run.task.status = None;
                }
            }
            Change::Checkpoint(id) => self.last_mut()?.checkpoint = Some(id),
            Change::Stopped { status, cost } => {
                let task = &mut self.last_mut()?.task;
                task.status = Some(status);
                task.cost = cost;
            }
            Change::Rewound { to, from } => {
                self.rewound_from.push(from);
                self.move_to(to)?;
            }
            Change::Unrewound => {
                let from = self.rewound_from.pop()?;
                self.move_to(from)?;
            }
            Change::Restored => self.unrestored = None,
        }
        Some(())
    }

    fn begin(&mut self, RunStart { kind, title }: RunStart) -> Option<()> {
        let latest = self.runs.keys().next_back();
        let id = TaskId(latest.map_or(0, |id| id.0).checked_add(1)?);
        let task = Task {
            id,
            title,
            status: (kind == RunKind::Preamble).then_some(Status::Ok),
            cost: Cost::default(),
        };
        let run = StoredRun {
            task,
            kind,
            parent: self.last.replace(id),
            checkpoint: None,
            entries: Vec::new(),
        };
        self.runs.insert(id, run);
        Some(())
    }

    fn move_to(&mut self, point: Point) -> Option<()> {
        if let Some(id) = point.last {
            self.runs.get(&id)?;
        }
        self.last = point.last;
        self.is_waiting = false;
        self.unrestored = point.files;
        Some(())
    }

    fn remove_pending(&mut self, positions: &[u64]) {
        for position in positions {
            self.pending.remove(position);
        }
    }

    fn last_mut(&mut self) -> Option<&mut StoredRun> {
        self.runs.get_mut(&self.last?)
    }

    pub fn last(&self) -> Option<&StoredRun> {
        self.runs.get(&self.last?)
    }

    /// The runs that no rewind has taken back, oldest first.
    pub fn current_runs(&self) -> Vec<&StoredRun> {
        let parent = |run: &&StoredRun| self.runs.get(&run.parent?);
        let mut runs: Vec<_> = std::iter::successors(self.last(), parent).collect();
        runs.reverse();
        runs
    }

    /// The journal entries of those runs, in order.
    pub fn current_entries(&self) -> Vec<Entry> {
        let runs = self.current_runs().into_iter();
        runs.flat_map(|run| &run.entries).cloned().collect()
    }

    #[cfg(test)]
    pub fn entries_mut(&mut self, id: TaskId) -> &mut [Entry] {
        &mut self.runs.get_mut(&id).unwrap().entries
    }

    /// The current runs that are tasks.
    pub fn tasks(&self) -> impl DoubleEndedIterator<Item = &StoredRun> {
        let runs = self.current_runs().into_iter();
        runs.filter(|run| run.kind == RunKind::Task)
    }

    pub fn task(&self, id: TaskId) -> Result<&StoredRun> {
        let task = self.tasks().find(|run| run.task.id == id);
        task.ok_or(ConversationError::UnknownTask(id))
    }

    /// Whether the last run is running, was killed, or waits for a person.
    pub fn is_open(&self) -> bool {
        self.last().is_some_and(StoredRun::is_open)
    }

    /// Whether the last run is open, and needs nothing but to be driven.
    pub fn needs_driver(&self) -> bool {
        self.is_open() && !self.is_waiting
    }

    /// Whether the last run stopped on a limit or an outage.
    pub fn can_go_on(&self) -> bool {
        let status = self.last().and_then(|run| run.task.status.as_ref());
        status.is_some_and(Status::is_resumable) && self.last > self.last_inherited
    }

    /// The cost of all runs, rewound ones included. For the last, `latest` counts if it is given.
    pub fn cost(&self, latest: Option<Cost>) -> Cost {
        let mut total = Cost::default();
        for (&id, run) in &self.runs {
            if Some(id) > self.last_inherited {
                let latest = latest.filter(|_| Some(id) == self.last);
                total += latest.unwrap_or(run.task.cost);
            }
        }
        total
    }

    /// What a listing should say of the log once it has `change`.
    pub fn state_after(&self, change: &Change) -> LogState {
        let is_waiting = match change {
            Change::Saved { state, .. } => *state == LogState::Waiting,
            _ => self.is_waiting,
        };
        let is_open = match change {
            Change::Saved {
                state: LogState::Running,
                ..
            } => true,
            Change::Stopped { .. } => false,
            _ => self.is_open(),
        };
        let has_pending = match change {
            Change::Sent(_) => true,
            Change::Withdrawn(positions) => positions.len() < self.pending.len(),
            _ => !self.pending.is_empty(),
        };
        let unrestored = match change {
            Change::Rewound { to, .. } => to.files,
            Change::Unrewound => self.rewound_from.last().and_then(|from| from.files),
            Change::Restored => None,
            _ => self.unrestored,
        };
        if is_waiting {
            LogState::Waiting
        } else if is_open || has_pending || unrestored.is_some() {
            LogState::Running
        } else {
            LogState::Ended
        }
    }
}

impl StoredRun {
    pub fn is_open(&self) -> bool {
        matches!(self.task.status, None | Some(Status::Suspended))
    }
}
