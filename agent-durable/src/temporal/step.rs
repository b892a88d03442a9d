//! One step of a stored run: load it, give it its messages, ask or call, and save.

use std::sync::Arc;

use agent_core::agent::Reporter;
use agent_core::run::{Journal, Run};
use agent_core::store::{LogId, LogState};
use agent_core::{Agent, Status, Store, Update};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::agent_source::AgentSource;
use super::attempt::Attempt;
use super::cache::Cache;
use super::fence::Fence;
use super::inbox::Inbox;
use super::payload::{StepInput, StepOutput};
use super::step_error::StepError;
use super::stored_run::StoredRun;
use super::update_writer::write_updates;

pub(super) struct StepRunner {
    store: Arc<dyn Store>,
    agents: Arc<dyn AgentSource>,
    /// By workflow, so that a new run under an old name is never taken for the old one.
    cache: Cache<LoadedRun>,
}

struct LoadedRun {
    agent: Agent,
    /// The store as the journal sees it.
    fence: Arc<Fence>,
    journal: Journal,
    run: Run,
}

impl StepRunner {
    pub fn new(store: Arc<dyn Store>, agents: Arc<dyn AgentSource>, cached_runs: usize) -> Self {
        Self {
            store,
            agents,
            cache: Cache::new(cached_runs),
        }
    }

    pub fn stored(&self, log: &LogId) -> StoredRun {
        StoredRun::new(self.store.clone(), log.clone())
    }

    pub async fn step(&self, attempt: &Attempt) -> Result<StepOutput, StepError> {
        let input = &attempt.input;
        let loaded = match self.cache.take(&input.workflow) {
            Some(cached) => cached.catch_up(&input.log).await?,
            None => self.load(&input.log).await?,
        };
        if !loaded.is_in_scope(&input.log) {
            return Err(StepError::WrongScope);
        }

        let fence = loaded.fence.clone();
        let (sender, receiver) = unbounded_channel();
        let advance = async {
            tokio::select! {
                advanced = self.advance(loaded, attempt, sender) => advanced,
                error = fence.refusal() => Err(error),
            }
        };
        let updates = self.stored(&input.log).updates();
        let write = async { Ok(write_updates(updates, input.previous.updates, receiver).await) };
        let ((loaded, state), updates) = tokio::try_join!(biased; advance, write)?;

        if state != LogState::Ended {
            self.cache.put(input.workflow.clone(), loaded);
        }
        Ok(StepOutput { state, updates })
    }

    async fn load(&self, log: &LogId) -> Result<LoadedRun, StepError> {
        let fence = Arc::new(Fence::new(self.store.clone()));
        let (journal, run) = Journal::load(fence.clone(), log.clone()).await?;
        let run = run.ok_or_else(|| missing(log))?;
        let agent = self.agents.agent_for(log, &run).await;
        let agent = agent.map_err(|error| StepError::NoAgent(error.to_string()))?;
        Ok(LoadedRun {
            agent,
            fence,
            journal,
            run,
        })
    }

    async fn advance(
        &self,
        mut loaded: LoadedRun,
        attempt: &Attempt,
        updates: UnboundedSender<Update>,
    ) -> Result<(LoadedRun, LogState), StepError> {
        let StepInput {
            log,
            previous,
            is_cancelled,
            ..
        } = &attempt.input;
        let LoadedRun { agent, run, .. } = &mut loaded;
        let is_new_workflow = attempt.is_first_of_workflow(run);
        attempt.claim(run)?;
        // Sending fails only once the step is given up.
        let listener = |update| drop(updates.send(update));
        if attempt.is_retry() {
            listener(Update::Discard);
        }

        let was_idle = run.has_ended() || previous.state == LogState::Waiting;
        let reporter = Reporter::new(agent.redactor()).with_listener(listener);
        let mut inbox = Inbox::read(&self.stored(log).inbox(), run).await?;
        let has_work = inbox.deliver(run, agent, &reporter).await?;
        if *is_cancelled {
            run.cancel();
        }
        // A cancellation that has left the run open came after an earlier end, and counts no more.
        let cancellable_from = if run.has_ended() { 0 } else { inbox.end() };
        attempt.cancellable_from.get_or_init(|| cancellable_from);

        // A signal came as the run ended, and brought nothing. A retry cannot know that, as the attempt before it may
        // have taken the message.
        if previous.state == LogState::Ended && !has_work && !attempt.is_retry() {
            loaded.save().await?;
            return Ok((loaded, LogState::Ended));
        }

        let is_starting = is_new_workflow || (was_idle && has_work);
        let (mut loaded, status) = loaded.drive(attempt, is_starting, listener).await?;
        let has_steering = inbox.steering().next().is_some();
        let state = match status {
            None => LogState::Running,
            Some(Status::Suspended) => LogState::Waiting,
            Some(_) if has_steering && loaded.run.can_be_steered() => LogState::Running,
            Some(Status::Rejected(_) | Status::HookError(_) | Status::Cancelled) => {
                // The loop does not save a run that ends while the hooks have its task.
                loaded.save().await?;
                LogState::Ended
            }
            Some(_) => LogState::Ended,
        };
        Ok((loaded, state))
    }
}

impl LoadedRun {
    /// Reads what other workers have saved since this one did.
    async fn catch_up(self, log: &LogId) -> Result<Self, StepError> {
        let (journal, run) = self.journal.catch_up(self.run).await?;
        Ok(Self {
            journal,
            run: run.ok_or_else(|| missing(log))?,
            ..self
        })
    }

    /// The loop and the journal check this too, but only after the hooks or the provider have seen the run.
    fn is_in_scope(&self, log: &LogId) -> bool {
        match (self.run.scope(), self.agent.toolbox().scope()) {
            (Some(bound), own) => own == Some(bound),
            (None, Some(own)) => log.tenant().is_empty() || log.tenant() == own.tenant(),
            (None, None) => true,
        }
    }

    /// Makes one request or one batch of calls. There is a status if the run has ended or is suspended.
    async fn drive(
        self,
        attempt: &Attempt,
        is_starting: bool,
        listener: impl FnMut(Update) + Send,
    ) -> Result<(Self, Option<Status>), StepError> {
        let execution = self
            .agent
            .drive(self.run)
            .with_journal(self.journal)
            .cancel_on(attempt.cancel.clone())
            .on_update(listener);
        let (outcome, run, journal) = match is_starting {
            true => execution.first_step().await,
            false => execution.next_step().await,
        };
        let status = outcome.map(|outcome| outcome.status);
        let Some(journal) = journal else {
            let cause = status.map(|status| status.to_string());
            return Err(StepError::Unsaved(cause.unwrap_or_default()));
        };
        let loaded = Self {
            journal,
            run,
            ..self
        };
        Ok((loaded, status))
    }

    async fn save(&mut self) -> Result<(), StepError> {
        let saved = self.journal.save(&mut self.run).await;
        saved.map_err(|error| StepError::Unsaved(error.to_string()))
    }
}

fn missing(log: &LogId) -> StepError {
    StepError::Unreadable(format!("{log} is empty"))
}
