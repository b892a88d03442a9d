//! Going back, with the messages and the files together.

use agent_core::checkpoint::{CheckpointError, CheckpointId, Checkpoints, Restoration};
use agent_core::run::Run;

use super::error::{ConversationError, Result};
use super::head::Head;
use super::record::{Change, Point, RunKind};
use super::shared::Claim;
use super::{Conversation, TaskId};

impl Conversation {
    /// What [`rewind`](Self::rewind) would do to the files. It changes neither them nor the messages.
    pub async fn preview_rewind(&self, task: TaskId) -> Result<Restoration> {
        self.0.claim().await?.preview_rewind(task).await
    }

    /// Takes back `task` and all after it: the messages, the tools' state, and with
    /// [checkpoints](Self::with_checkpoints) what the agent did to the files. Their cost stays, and so do pending
    /// messages. A task that is still open is first given up.
    ///
    /// The rewind is stored before any file changes. If it is cut short, whatever is done next finishes it.
    pub async fn rewind(&self, task: TaskId) -> Result<Restoration> {
        let claim = self.0.claim().await?;
        // The preview fails if the files cannot be restored, before anything has changed.
        claim.preview_rewind(task).await?;
        claim.close_open_work().await?;
        let to = claim.point_before(task)?;
        let from = claim.current_point(claim.save_files().await?);
        claim.apply_rewind(Change::Rewound { to, from }).await
    }

    /// Like [`rewind`](Self::rewind), but leaves the files as they are.
    pub async fn rewind_messages(&self, task: TaskId) -> Result<()> {
        let claim = self.0.claim().await?;
        let mut to = claim.point_before(task)?;
        to.files = None;
        claim.finish_rewind().await?;
        claim.give_up().await?;
        let from = claim.current_point(None);
        claim
            .apply_rewind(Change::Rewound { to, from })
            .await
            .map(drop)
    }

    /// Takes back the latest rewind, finished or not, and then the one before it. Any further work makes them final.
    pub async fn undo_rewind(&self) -> Result<Restoration> {
        let claim = self.0.claim().await?;
        let from = claim.log.state().timeline.rewound_from.last().copied();
        let from = from.ok_or(ConversationError::NothingToDo("no rewind to take back"))?;
        claim.preview(from).await?;
        claim.apply_rewind(Change::Unrewound).await
    }

    /// Finishes a rewind that a kill or a failure cut short, if there is one. Other changes do this first by
    /// themselves.
    pub async fn finish_rewind(&self) -> Result<Option<Restoration>> {
        self.0.claim().await?.finish_rewind().await
    }

    /// Records what jobs have written since the last task. Call it before the host exits: the next one cannot tell
    /// such changes from the user's, and would leave them alone.
    pub async fn save_checkpoint(&self) -> Result<()> {
        let claim = self.0.claim().await?;
        claim.save_files().await.map(drop)
    }

    /// Frees the checkpoints of all but the last `keep` tasks. Only [`rewind_messages`](Self::rewind_messages) goes
    /// further back after that.
    pub async fn prune_checkpoints(&self, keep: usize) -> Result<()> {
        let claim = self.0.claim().await?;
        claim.finish_rewind().await?;
        let oldest = match keep {
            0 => claim.save_files().await?,
            _ => {
                let state = claim.log.state();
                let kept = state.timeline.tasks().rev().take(keep);
                kept.filter_map(|run| run.checkpoint).min()
            }
        };
        if let Some(oldest) = oldest
            && let Some(checkpoints) = &claim.setup.checkpoints
        {
            checkpoints.prune(oldest).await?;
        }
        Ok(())
    }
}

impl Claim<'_> {
    pub(super) async fn save_files(&self) -> Result<Option<CheckpointId>> {
        match &self.setup.checkpoints {
            Some(checkpoints) => Ok(Some(checkpoints.save().await?)),
            None => Ok(None),
        }
    }

    /// Gives the last task its checkpoint, if that is due.
    pub(super) async fn checkpoint_task_start(&self) -> Result<()> {
        if self.task_due_a_checkpoint().await?.is_some()
            && let Some(checkpoint) = self.save_files().await?
        {
            self.log.append(Change::Checkpoint(checkpoint)).await?;
        }
        Ok(())
    }

    /// The last task, if it has no checkpoint and has not started. After its start, the files may have changed.
    async fn task_due_a_checkpoint(&self) -> Result<Option<TaskId>> {
        let lacking = {
            let state = self.log.state();
            let last = state.timeline.last();
            let lacking =
                last.filter(|last| last.kind == RunKind::Task && last.checkpoint.is_none());
            lacking.map(|last| last.task.id)
        };
        if lacking.is_none() || self.setup.checkpoints.is_none() {
            return Ok(None);
        }
        let Head { journal, run } = self.take_head().await?;
        let is_unstarted = run.as_ref().and_then(Run::unstarted_task).is_some();
        self.put_back(journal, run);
        Ok(lacking.filter(|_| is_unstarted))
    }

    pub(super) async fn finish_rewind(&self) -> Result<Option<Restoration>> {
        let Some(to) = self.log.state().timeline.unrestored else {
            return Ok(None);
        };
        let checkpoints = self.checkpoints()?;
        self.log.append(Change::Restoring).await?;
        let restored = checkpoints.restore(to).await;
        // A missing checkpoint will not come back, so the rewind counts as finished and does not block the
        // conversation.
        if matches!(restored, Ok(_) | Err(CheckpointError::Unknown(_))) {
            self.log.append(Change::Restored).await?;
        }
        Ok(Some(restored?))
    }

    async fn apply_rewind(&self, change: Change) -> Result<Restoration> {
        self.forget_head();
        self.log.append(change).await?;
        let restoration = self.finish_rewind().await?;
        let Head { journal, run } = self.take_head().await?;
        self.put_back(journal, run);
        Ok(restoration.unwrap_or_default())
    }

    async fn preview(&self, to: Point) -> Result<Restoration> {
        match to.files {
            Some(files) => Ok(self.checkpoints()?.preview(files).await?),
            None => Ok(Restoration::default()),
        }
    }

    /// Fails if the conversation keeps checkpoints and the task has none, since its files would not match its messages.
    /// The last task needs none until it starts.
    async fn preview_rewind(&self, task: TaskId) -> Result<Restoration> {
        let to = self.point_before(task)?;
        let lacks_files = self.setup.checkpoints.is_some() && to.files.is_none();
        if lacks_files && self.task_due_a_checkpoint().await? != Some(task) {
            return Err(ConversationError::NoCheckpoint);
        }
        self.preview(to).await
    }

    fn checkpoints(&self) -> Result<&dyn Checkpoints> {
        let checkpoints = self.setup.checkpoints.as_deref();
        checkpoints.ok_or(ConversationError::NoCheckpoint)
    }

    fn point_before(&self, task: TaskId) -> Result<Point> {
        let state = self.log.state();
        let run = state.timeline.task(task)?;
        Ok(Point {
            last: run.parent,
            files: run.checkpoint,
        })
    }

    fn current_point(&self, files: Option<CheckpointId>) -> Point {
        let last = self.log.state().timeline.last().map(|last| last.task.id);
        Point { last, files }
    }
}
