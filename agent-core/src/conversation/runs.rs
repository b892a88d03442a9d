//! Beginning, driving and giving up the runs of a conversation.

use std::io;

use agent_core::agent::Execution;
use agent_core::event::Event;
use agent_core::hook::Hooks;
use agent_core::message::{Message, UserMessage};
use agent_core::run::{Cost, Journal, Run};
use agent_core::{Agent, CancellationToken, Outcome, Update};

use super::error::{ConversationError, Result};
use super::head::Head;
use super::record::{Change, RunKind, RunStart};
use super::shared::Claim;

const TITLE_CHARS: usize = 200;

impl Claim<'_> {
    /// Stores a new task. Steering messages from before `position` came too late for their own task, so they go ahead
    /// of `message`, in the order that they were said.
    pub(super) async fn begin_task(
        &self,
        message: UserMessage,
        position: u64,
        configure: fn(Run) -> Run,
    ) -> Result<()> {
        self.close_open_work().await?;
        let earlier = {
            let mut state = self.log.state();
            let late = std::iter::from_fn(|| state.take_steering(position));
            late.map(Message::User).collect()
        };
        self.begin(RunKind::Task, message, |run| {
            configure(run).with_history(earlier)
        })
        .await
    }

    pub(super) async fn begin_compaction(&self, guidance: String) -> Result<()> {
        if self.log.state().timeline.tasks().next().is_none() {
            return Err(ConversationError::NothingToDo("no history to compact"));
        }
        self.close_open_work().await?;
        self.begin(RunKind::Compaction, guidance.into(), Run::into_compaction)
            .await
    }

    /// Makes sure that the last run has work to do, by starting the oldest pending message if need be.
    pub(super) async fn find_work(&self, configure: fn(Run) -> Run) -> Result<()> {
        self.finish_rewind().await?;
        let message = {
            let mut state = self.log.state();
            if state.timeline.is_open() {
                return Ok(());
            }
            match state.take_oldest() {
                Some(message) => message,
                None if state.timeline.can_go_on() => return Ok(()),
                None => return Err(ConversationError::NothingToDo("no task to resume")),
            }
        };
        self.begin(RunKind::Task, message, configure).await
    }

    async fn begin(
        &self,
        kind: RunKind,
        message: UserMessage,
        configure: impl FnOnce(Run) -> Run,
    ) -> Result<()> {
        let Head {
            journal,
            run: earlier,
        } = self.take_head().await?;
        let title = match kind {
            RunKind::Task => self
                .setup
                .agent
                .redactor()
                .without_registered(&message.text)
                .chars()
                .take(TITLE_CHARS)
                .collect(),
            RunKind::Compaction | RunKind::Preamble => String::new(),
        };
        let mut run = configure(self.new_run(message));
        if let Some(earlier) = earlier {
            run = run.following(earlier);
        }
        self.save(journal, run, Some(RunStart { kind, title }))
            .await
    }

    pub(super) fn new_run(&self, message: UserMessage) -> Run {
        let run = self.setup.agent.new_run(message);
        run.with_session_id(&self.log.session_id)
            .with_reviewed_task()
            .with_lasting_state()
    }

    /// Finishes a rewind that was cut short, and gives up a run that is open.
    pub(super) async fn close_open_work(&self) -> Result<()> {
        self.finish_rewind().await?;
        self.checkpoint_task_start().await?;
        self.give_up().await
    }

    /// Ends the last run, if it is open.
    pub(super) async fn give_up(&self) -> Result<()> {
        if !self.log.state().timeline.is_open() {
            return Ok(());
        }
        // It is driven, so that its calls get their results and their audit records.
        let (journal, mut run) = self.take_run().await?;
        run.reopen();
        run.cancel();
        let agent = self.setup.agent.clone().with_hooks(Hooks::new());
        let given_up = self.drive_and_record(agent.drive(run).with_journal(journal), |_| {});
        given_up.await.map(drop)
    }

    /// Drives the last run as far as it goes.
    pub(super) async fn drive(
        &self,
        cancel: CancellationToken,
        mut listen: impl FnMut(Update) + Send,
        check_answer: impl FnMut(&mut Run) + Send,
    ) -> Result<Outcome> {
        self.checkpoint_task_start().await?;
        let (journal, run) = self.take_run().await?;
        let agent = self.watched_agent();
        let execution = agent
            .drive(self.with_current_setup(run))
            .with_journal(journal)
            .cancel_on(cancel)
            .steer_from(|| self.log.state().take_steering(u64::MAX))
            .on_update(&mut listen);
        let outcome = self.drive_and_record(execution, check_answer).await?;
        // The next checkpoint covers these changes too, so a failure here is only reported.
        if let Err(error) = self.save_files().await {
            let trouble = format!("the files could not be saved after the task: {error}");
            listen(Update::Event(Event::error(
                agent.redactor(),
                &trouble,
                false,
            )));
        }
        Ok(outcome)
    }

    async fn take_run(&self) -> Result<(Journal, Run)> {
        let Head { journal, run } = self.take_head().await?;
        let run = run.ok_or(ConversationError::NothingToDo("no task to resume"))?;
        Ok((journal, run))
    }

    /// The agent, with a toolbox that tells the checkpoints which changes are its own.
    fn watched_agent(&self) -> Agent {
        let agent = self.setup.agent.clone();
        let Some(checkpoints) = self.setup.checkpoints.clone() else {
            return agent;
        };
        let toolbox = agent.toolbox().clone().with_checkpoints(checkpoints);
        agent.with_toolbox(toolbox)
    }

    /// The run, with the agent's settings and limits, and with what the other runs have left of the budget.
    fn with_current_setup(&self, run: Run) -> Run {
        let agent = &self.setup.agent;
        let mut limits = agent.limits().clone();
        if let Some(budget) = self.setup.budget_usd {
            let others = self.log.state().timeline.cost(Some(Cost::default()));
            let left = (budget - others.usd - others.reserved_usd).max(0.0);
            if limits.hard_cost_usd.is_none_or(|own| own > left) {
                limits.hard_cost_usd = Some(left);
            }
        }
        run.with_settings(agent.settings().clone())
            .with_limits(limits)
    }

    async fn drive_and_record(
        &self,
        execution: Execution<'_>,
        check_answer: impl FnMut(&mut Run) + Send,
    ) -> Result<Outcome> {
        let (mut outcome, run, journal) = execution.hand_back(check_answer).await;
        let Some(journal) = journal else {
            return Err(self
                .log
                .failure(io::Error::other(outcome.status.to_string())));
        };
        // A copy of the run could make its calls a second time.
        outcome.suspended = None;
        outcome.stopped = None;
        let stopped = Change::Stopped {
            status: outcome.status.clone(),
            cost: run.cost(),
        };
        self.put_back(journal, Some(run));
        self.log.append(stopped).await?;
        Ok(outcome)
    }
}
