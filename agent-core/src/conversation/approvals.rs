//! Approving and denying the calls that wait, and remembering what a person decided.

use agent_core::message::{CallId, UserMessage};
use agent_core::run::{NotWaiting, Run};
use agent_core::toolbox::ApprovalRequest;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Conversation;
use super::error::{ConversationError, Result};
use super::head::Head;
use super::record::{RunKind, RunStart};

impl Conversation {
    /// The calls that wait for approval, in order. Decide on each, and then [`resume`](Self::resume).
    pub async fn waiting(&self) -> Result<Vec<ApprovalRequest>> {
        Ok(self.0.read(Run::waiting).await?.unwrap_or_default())
    }

    /// Like [`Run::approve`]. The decision is stored when this returns.
    pub async fn approve(&self, id: &CallId) -> Result<()> {
        self.decide(|run| run.approve(id)).await
    }

    /// Like [`approve`](Self::approve), and names the person in the audit log.
    pub async fn approve_as(&self, id: &CallId, person: impl Into<String>) -> Result<()> {
        self.decide(|run| run.approve_as(id, person)).await
    }

    /// Like [`Run::deny`]. The decision is stored when this returns.
    pub async fn deny(&self, id: &CallId, reason: impl Into<String>) -> Result<()> {
        self.decide(|run| run.deny(id, reason)).await
    }

    /// Like [`deny`](Self::deny), and names the person in the audit log.
    pub async fn deny_as(
        &self,
        id: &CallId,
        person: impl Into<String>,
        reason: impl Into<String>,
    ) -> Result<()> {
        self.decide(|run| run.deny_as(id, person, reason)).await
    }

    /// Like [`Run::remember`], for this task and the later ones. A rewind to an earlier point forgets it.
    pub async fn remember(&self, key: &str, value: &impl Serialize) -> Result<()> {
        let claim = self.0.claim().await?;
        let Head { journal, run } = claim.take_head().await?;
        let begins = run.is_none().then(|| RunStart {
            kind: RunKind::Preamble,
            title: String::new(),
        });
        let mut run = run.unwrap_or_else(|| {
            let mut empty = claim.new_run(UserMessage::default()).into_compaction();
            empty.cancel();
            empty
        });
        let kept = run.remember(key, value);
        kept.map_err(|error| ConversationError::Invalid(error.to_string()))?;
        claim.save(journal, run, begins).await
    }

    /// The value that was [remembered](Self::remember) under `key`, if there is one and it is a `T`.
    pub async fn remembered<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        Ok(self.0.read(|run| run.remembered(key)).await?.flatten())
    }

    async fn decide(&self, decide: impl FnOnce(&mut Run) -> Result<(), NotWaiting>) -> Result<()> {
        let claim = self.0.claim().await?;
        let Head { journal, run } = claim.take_head().await?;
        let mut run = run.ok_or(ConversationError::NothingToDo(
            "no call that waits for approval",
        ))?;
        decide(&mut run)?;
        claim.save(journal, run, None).await
    }
}
