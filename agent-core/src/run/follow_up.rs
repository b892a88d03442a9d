//! A run that goes on from another: the next task, or a summary of all so far.

use super::{Run, Status};
use crate::tool::{IS_LASTING, REMEMBERED, ToolState};

impl Run {
    /// Makes a new run the one after `earlier`, whose history and tools' state it takes. Its turns, time and cost start
    /// at zero. A call that `earlier` left open gets a result that says so.
    ///
    /// The [`Journal`](super::Journal) of `earlier` takes it as that run's next state, and stores only what is new.
    #[must_use]
    pub fn following(mut self, mut earlier: Run) -> Self {
        earlier.stop(Status::Cancelled);
        earlier.refuse_open_calls();
        earlier.apply_staged_state();
        let progress = &mut self.progress;
        progress.task += earlier.history.len();
        progress.stamp = earlier.progress.stamp;
        progress.context = earlier.progress.context.for_next_run();
        progress.reuses_call_ids = earlier.progress.reuses_call_ids;
        progress.has_forgotten_turns = earlier.progress.has_forgotten_turns;
        for message in std::mem::replace(&mut self.history, earlier.history).into_messages() {
            self.history.push(message);
        }
        self.calls = earlier.calls;
        self.tool_state = earlier.tool_state;
        self.sub_agent_entries = earlier.sub_agent_entries;
        self.setup.scope = earlier.setup.scope.or(self.setup.scope);
        self.remasked()
    }

    /// Makes a new run one that only replaces its earlier history with the user's words and a summary of the rest. Its
    /// task says what the summary should keep, and may be empty.
    ///
    /// If the model gives no summary, the run ends as [`Status::Unfinished`] and the history stays as it is.
    #[must_use]
    pub fn into_compaction(mut self) -> Self {
        if let Some(task) = self.unstarted_task().cloned() {
            self.remove_task();
            self.progress.is_compaction = true;
            self.guide_summary(&task.text);
        }
        self
    }

    /// Tells the tools that their state [is lasting](ToolState::is_lasting), in this run and those that follow it.
    #[must_use]
    pub fn with_lasting_state(mut self) -> Self {
        self.tool_state
            .set(format!("{REMEMBERED}{IS_LASTING}"), Some(true.into()));
        self
    }

    /// A copy of what the tools keep with the run. Changes to it go nowhere.
    pub fn tool_state(&self) -> ToolState {
        ToolState::with_changes(
            self.tool_state.snapshot(),
            self.progress.staged_state.clone(),
        )
    }
}
