//! Which commands have run in a workspace, to tell their changes from other people's.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use super::state::State;
use crate::footprints::{Footprint, Listener};
use crate::fs::Jail;

/// Hears of each command of the sandboxes that are built on a jail or on its clones.
///
/// Where a sandbox has a broker, it also hears which paths the command opens for writing, makes, moves or removes.
/// Any other command may have changed anything, and so may one that started while no log was kept.
#[derive(Debug)]
pub struct CommandLog {
    jail: Jail,
    listener: Arc<Listener>,
}

impl CommandLog {
    /// Starts with the commands that are running.
    pub fn new(jail: &Jail) -> Self {
        Self {
            jail: jail.clone(),
            listener: jail.footprints().listen(),
        }
    }

    /// The commands that have run at any moment since `time`. Earlier ones are forgotten.
    pub fn since(&self, time: Instant) -> Commands {
        let footprints = self.listener.since(time);
        let any_is_new = footprints.iter().any(|it| it.started_since(time));
        Commands {
            footprints,
            are_the_work: any_is_new && !self.jail.footprints().has_own_write_since(time),
        }
    }
}

/// Some commands, from [`CommandLog::since`]. Each path is from the root.
#[derive(Debug)]
pub struct Commands {
    footprints: Vec<Arc<Footprint>>,
    are_the_work: bool,
}

impl Commands {
    /// Whether they were the work of that time: one of them started, and nothing was written through the jail.
    pub fn are_the_work(&self) -> bool {
        self.are_the_work
    }

    /// Whether any could have brought `path` to `state`, which is `None` if nothing is there.
    pub fn may_have_changed(&self, path: &Path, state: Option<State>) -> bool {
        let changed = state.map(|state| state.stamp.changed_at());
        self.footprints.iter().any(|it| it.explains(path, changed))
    }

    /// Only those that ran in the background, or left a process running.
    #[must_use]
    pub fn jobs(&self) -> Self {
        let jobs = self.footprints.iter().filter(|it| it.is_job());
        Self {
            footprints: jobs.cloned().collect(),
            are_the_work: false,
        }
    }
}
