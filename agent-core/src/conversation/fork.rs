//! A second conversation that starts as the first did.

use agent_core::store::{BlobId, LogId};

use super::error::{ConversationError, Result};
use super::log::Log;
use super::record::{Change, InheritedRun, StoredRun};
use super::{Conversation, TaskId};
use crate::stored::unblock;

impl Conversation {
    /// Starts the conversation `name`, of the same tenant, with all up to and including `task`. It has this one's
    /// agent, budget and checkpoints, a session id of its own, and no cost yet. No file changes.
    ///
    /// What forks have in common is stored once, in blobs, so deleting this conversation does them no harm.
    pub async fn fork(&self, task: TaskId, name: impl Into<String>) -> Result<Self> {
        let id = LogId::new(self.id().tenant(), name);
        let claim = self.0.claim().await?;
        let runs: Vec<_> = {
            let state = claim.log.state();
            if state.timeline.task(task)?.is_open() {
                return Err(ConversationError::Unfinished(task));
            }
            let runs = state.timeline.current_runs().into_iter();
            runs.filter(|run| run.task.id <= task).cloned().collect()
        };
        let mut setup = claim.setup.clone();
        let store = &claim.log.store;
        let fresh = Log::load(store.clone(), id.clone(), setup.agent.redactor()).await?;
        if !fresh.is_empty().await {
            return Err(ConversationError::Exists(id));
        }
        let mut blobs = Vec::new();
        for mut run in runs {
            // Without a copy of the checkpoints, their ids could come to name others.
            run.checkpoint.take_if(|_| setup.checkpoints.is_none());
            blobs.push(store_as_blob(claim.log, run).await?);
        }
        fresh.append(Change::Forked(blobs)).await?;
        if let Some(checkpoints) = &mut setup.checkpoints {
            match checkpoints.fork(&id).await {
                Ok(own) => *checkpoints = own,
                Err(error) => {
                    // This frees the name for another try. The first failure is the one to report.
                    let _ = store.delete(&id).await;
                    return Err(error.into());
                }
            }
        }
        Self::load(setup, store.clone(), id).await
    }
}

async fn store_as_blob(log: &Log, run: StoredRun) -> Result<BlobId> {
    let inherited = InheritedRun {
        conversation: Default::default(),
        run,
    };
    let content = unblock(move || Ok(serde_json::to_vec(&inherited)?)).await;
    let content = content.map_err(|error| log.failure(error))?;
    let blob = log.store.put_blob(log.id.tenant(), &content).await;
    blob.map_err(|error| log.failure(error))
}
