//! Which commands have run in a workspace, to tell their changes from other people's.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use super::state::State;
use crate::fs::Jail;
use crate::write_sets::{Listener, WriteSet};

/// Records each command of the sandboxes that are built on a jail or on its clones.
///
/// Where a sandbox has a broker, it also records which paths the command opens for writing, makes, moves or removes.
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
            listener: jail.write_sets().listen(),
        }
    }

    /// The commands that have run at any moment since `time`. Earlier ones are forgotten.
    pub fn since(&self, time: Instant) -> Commands {
        let write_sets = self.listener.since(time);
        let any_is_new = write_sets.iter().any(|it| it.started_since(time));
        Commands {
            write_sets,
            were_the_only_activity: any_is_new && !self.jail.write_sets().has_own_write_since(time),
        }
    }
}

/// Some commands, from [`CommandLog::since`]. Each path is from the root.
#[derive(Debug)]
pub struct Commands {
    write_sets: Vec<Arc<WriteSet>>,
    were_the_only_activity: bool,
}

impl Commands {
    /// Whether the agent did nothing else in that time: one of them started in it, and nothing was written through the
    /// jail.
    pub fn were_the_only_activity(&self) -> bool {
        self.were_the_only_activity
    }

    /// Whether any could have brought `path` to `state`, which is `None` if nothing is there.
    pub fn may_have_changed(&self, path: &Path, state: Option<State>) -> bool {
        let changed = state.map(|state| state.stamp.changed_at());
        self.write_sets.iter().any(|it| it.explains(path, changed))
    }

    /// Only those that ran in the background, or left a process running.
    #[must_use]
    pub fn jobs(&self) -> Self {
        let jobs = self.write_sets.iter().filter(|it| it.is_job());
        Self {
            write_sets: jobs.cloned().collect(),
            were_the_only_activity: false,
        }
    }
}
