//! One step of a stored run: load it, give it its letters, ask or call, and save.

use std::sync::Arc;
use std::time::SystemTime;

use agent_core::agent::Reporter;
use agent_core::run::{Journal, Run};
use agent_core::store::{LogId, LogState};
use agent_core::{Agent, CancellationToken, Status, Store, Update, async_trait};
use serde::Serialize;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::cache::Cache;
use super::fault::Fault;
use super::feed;
use super::fence::Fence;
use super::inbox::Inbox;
use super::payload::{Order, Report};
use super::side_log::SideLog;

/// The run remembers the workflow that drives it, and when the attempt that last saved it had started.
const WORKFLOW: &str = "temporal.workflow";
const STARTED: &str = "temporal.started";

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
    ) -> Result<Agent, Box<dyn std::error::Error + Send + Sync>>;
}

#[async_trait]
impl AgentSource for Agent {
    async fn agent_for(
        &self,
        _: &LogId,
        _: &Run,
    ) -> Result<Agent, Box<dyn std::error::Error + Send + Sync>> {
        Ok(self.clone())
    }
}

/// One try at a step.
pub(super) struct Attempt {
    pub order: Order,
    /// By the server's clock, which is the same for all workers.
    pub started: Option<SystemTime>,
    pub is_retry: bool,
    pub cancel: CancellationToken,
}

pub(super) struct Stepper {
    store: Arc<dyn Store>,
    agents: Arc<dyn AgentSource>,
    cache: Cache<Loaded>,
}

struct Loaded {
    agent: Agent,
    fence: Arc<Fence>,
    journal: Journal,
    run: Run,
}

impl Stepper {
    pub fn new(store: Arc<dyn Store>, agents: Arc<dyn AgentSource>, cached_runs: usize) -> Self {
        Self {
            store,
            agents,
            cache: Cache::new(cached_runs),
        }
    }

    pub async fn step(&self, attempt: &Attempt) -> Result<Report, Fault> {
        let order = &attempt.order;
        let loaded = self.load(order).await?;
        let fence = loaded.fence.clone();
        let log = SideLog::updates(&self.store, &order.log);
        let (sender, receiver) = unbounded_channel();
        let advance = async {
            tokio::select! {
                advanced = self.advance(loaded, attempt, sender) => advanced,
                fault = fence.fault() => Err(fault),
            }
        };
        let feed = async { Ok(feed::write(&log, order.last.updates, receiver).await) };
        let ((loaded, state), updates) = tokio::try_join!(biased; advance, feed)?;
        if state != LogState::Ended {
            self.cache.put(order.workflow.clone(), loaded);
        }
        Ok(Report { state, updates })
    }

    async fn load(&self, order: &Order) -> Result<Loaded, Fault> {
        let missing = || Fault::Unreadable(format!("{} is empty", order.log));
        if let Some(cached) = self.cache.take(&order.workflow) {
            let (journal, run) = cached.journal.catch_up(cached.run).await?;
            let run = run.ok_or_else(missing)?;
            return Ok(Loaded {
                journal,
                run,
                ..cached
            });
        }
        let fence = Arc::new(Fence::new(self.store.clone()));
        let (journal, run) = Journal::load(fence.clone(), order.log.clone()).await?;
        let run = run.ok_or_else(missing)?;
        let agent = self.agents.agent_for(&order.log, &run).await;
        let agent = agent.map_err(|error| Fault::NoAgent(error.to_string()))?;
        if run.scope().is_some() && run.scope() != agent.toolbox().scope() {
            return Err(Fault::WrongScope);
        }
        Ok(Loaded {
            agent,
            fence,
            journal,
            run,
        })
    }

    async fn advance(
        &self,
        mut loaded: Loaded,
        attempt: &Attempt,
        updates: UnboundedSender<Update>,
    ) -> Result<(Loaded, LogState), Fault> {
        let Attempt { order, cancel, .. } = attempt;
        let Loaded { agent, run, .. } = &mut loaded;
        let is_resumed = claim(run, attempt)?;
        // Sending fails only once the step is given up.
        let listener = |update| drop(updates.send(update));
        if attempt.is_retry {
            listener(Update::Discard);
        }

        let reporter = Reporter::new(agent.redactor()).with_listener(listener);
        let mut inbox = Inbox::read(&SideLog::inbox(&self.store, &order.log), run).await?;
        let was_idle = run.has_ended() || order.last.state == LogState::Waiting;
        let has_news = inbox.deliver(run, agent, &reporter).await?;
        if order.is_cancelled {
            run.cancel();
        }
        // A signal came as the run ended. If an earlier attempt acted on it, this one sees the run to its end.
        if order.last.state == LogState::Ended && !has_news && !attempt.is_retry {
            save(&mut loaded).await?;
            return Ok((loaded, LogState::Ended));
        }

        let execution = loaded.agent.drive(loaded.run).with_journal(loaded.journal);
        let execution = execution.cancel_on(cancel.clone()).on_update(listener);
        let (outcome, run, journal) = match is_resumed || (was_idle && has_news) {
            true => execution.first_step().await,
            false => execution.next_step().await,
        };
        let status = outcome.map(|outcome| outcome.status);
        let Some(journal) = journal else {
            return Err(Fault::Unsaved(
                status.map(|it| it.to_string()).unwrap_or_default(),
            ));
        };
        let mut loaded = Loaded {
            journal,
            run,
            ..loaded
        };
        let state = match status {
            None => LogState::Running,
            Some(Status::Suspended) => LogState::Waiting,
            Some(_) if inbox.steering().next().is_some() && loaded.run.can_be_steered() => {
                LogState::Running
            }
            Some(Status::Rejected(_) | Status::HookError(_) | Status::Cancelled) => {
                // The loop does not save a run that ends while the hooks have its task.
                save(&mut loaded).await?;
                LogState::Ended
            }
            Some(_) => LogState::Ended,
        };
        Ok((loaded, state))
    }
}

/// Makes the run this attempt's, and returns whether its workflow is new to it.
///
/// The journal keeps out an attempt that loaded the run too early. This keeps out one that loads it too late, as on a
/// worker that was frozen with the task in hand: it would take a call that is in flight for lost.
fn claim(run: &mut Run, attempt: &Attempt) -> Result<bool, Fault> {
    if let Some(started) = attempt.started {
        if run
            .remembered(STARTED)
            .is_some_and(|last: SystemTime| last > started)
        {
            return Err(Fault::Superseded);
        }
        remember(run, STARTED, &started)?;
    }
    let workflow = &attempt.order.workflow;
    let is_new = run.remembered::<String>(WORKFLOW).as_ref() != Some(workflow);
    if is_new {
        remember(run, WORKFLOW, workflow)?;
        run.reopen();
    }
    Ok(is_new)
}

fn remember(run: &mut Run, key: &str, value: &impl Serialize) -> Result<(), Fault> {
    run.remember(key, value)
        .map_err(|error| Fault::Unsaved(error.output.text))
}

async fn save(Loaded { journal, run, .. }: &mut Loaded) -> Result<(), Fault> {
    journal
        .save(run)
        .await
        .map_err(|error| Fault::Unsaved(error.to_string()))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn attempt(second: u64) -> Attempt {
        Attempt {
            order: Order {
                log: LogId::new("acme", "run"),
                workflow: "workflow".into(),
                last: Report {
                    state: LogState::Running,
                    updates: 0,
                },
                is_cancelled: false,
            },
            started: Some(SystemTime::UNIX_EPOCH + Duration::from_secs(second)),
            is_retry: false,
            cancel: CancellationToken::new(),
        }
    }

    #[test]
    fn an_attempt_that_wakes_after_a_later_one_has_saved_is_refused() {
        let mut run = Run::new("Work.");
        assert!(matches!(claim(&mut run, &attempt(2)), Ok(true)));
        assert!(matches!(
            claim(&mut run, &attempt(1)),
            Err(Fault::Superseded)
        ));
        assert!(matches!(claim(&mut run, &attempt(3)), Ok(false)));
    }
}
