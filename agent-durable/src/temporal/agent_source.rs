//! Where a worker gets its agents.

use std::error::Error;

use agent_core::run::Run;
use agent_core::store::LogId;
use agent_core::{Agent, async_trait};

/// Gives a [`Worker`](super::Worker) the agent for each run. An [`Agent`] is one that serves them all.
#[async_trait]
pub trait AgentSource: Send + Sync {
    /// The agent with this run's provider, tools and hooks. The run has its own system prompt, settings and limits.
    ///
    /// It is asked whenever a worker takes up a run that it does not have in memory. An error is shown in the run's
    /// updates, and stops the workflow if it comes on a step's fifth attempt or later.
    async fn agent_for(
        &self,
        log: &LogId,
        run: &Run,
    ) -> Result<Agent, Box<dyn Error + Send + Sync>>;
}

#[async_trait]
impl AgentSource for Agent {
    async fn agent_for(&self, _: &LogId, _: &Run) -> Result<Agent, Box<dyn Error + Send + Sync>> {
        Ok(self.clone())
    }
}
