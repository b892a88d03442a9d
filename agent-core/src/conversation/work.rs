//! A task or a compaction that is ready to go.

use std::fmt;
use std::pin::{Pin, pin};

use agent_core::message::UserMessage;
use agent_core::run::Run;
use agent_core::{CancellationToken, Outcome, Update};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::Conversation;
use super::error::{ConversationError, Result};
use super::inbox::admit;

/// A task or a compaction that is ready to go. Await it for the [`Outcome`], whose history is the whole conversation's,
/// and whose turns and cost are this task's. It holds no run: [`Conversation::resume`] goes on with that.
///
/// Dropping the future stops the task as a crash would, and [`Conversation::resume`] goes on with it.
#[must_use = "nothing runs until this is awaited"]
pub struct TaskExecution<'a> {
    conversation: Conversation,
    command: Command,
    listeners: Vec<Box<dyn FnMut(Update) + Send + 'a>>,
    interrupt: CancellationToken,
    cancel: CancellationToken,
}

enum Command {
    Send {
        message: UserMessage,
        /// Where it stands among the pending messages. The work may be awaited after more have come.
        position: u64,
    },
    Resume,
    Compact(String),
}

impl Conversation {
    /// Runs `message` as the next task, once the result is awaited. Its text may have 32 MiB.
    ///
    /// A task that is still open, after a kill or to wait for approval, is first given up: what it did stays, and the
    /// model is told which calls did not run.
    pub fn send<'a>(&self, message: impl Into<UserMessage>) -> TaskExecution<'a> {
        let message = message.into();
        let position = self.0.log.state().end_of_pending();
        self.work(Command::Send { message, position })
    }

    /// Goes on with the task that is open. With none, it starts the oldest [pending](Self::pending) message, and
    /// failing that goes on with a last task that a limit or an outage [stopped](agent_core::Status::is_resumable).
    ///
    /// The task takes the settings and limits of the agent as it is now.
    pub fn resume<'a>(&self) -> TaskExecution<'a> {
        self.work(Command::Resume)
    }

    /// Replaces the history with the user's words and a summary of the rest. `guidance` says in up to 4 kB what that
    /// should keep, and may be empty. A task that is still open is first given up.
    ///
    /// The log loses nothing, so a rewind or a fork can go back behind it. Unless the outcome is `ok`, the history
    /// stays as it was.
    pub fn compact<'a>(&self, guidance: impl Into<String>) -> TaskExecution<'a> {
        self.work(Command::Compact(guidance.into()))
    }

    fn work<'a>(&self, command: Command) -> TaskExecution<'a> {
        TaskExecution {
            conversation: self.clone(),
            command,
            listeners: Vec::new(),
            interrupt: self.0.next_interrupt(),
            cancel: CancellationToken::new(),
        }
    }
}

impl<'a> TaskExecution<'a> {
    /// Calls `listener` with each update as it happens. It runs on the task's own future, so it must not block.
    pub fn on_update(mut self, listener: impl FnMut(Update) + Send + 'a) -> Self {
        self.listeners.push(Box::new(listener));
        self
    }

    /// Has `token` [interrupt](Conversation::interrupt) this work.
    pub fn cancel_on(mut self, token: CancellationToken) -> Self {
        self.cancel = token;
        self
    }

    /// Runs, asking for an answer of type `T`, as [`Execution::output`](agent_core::agent::Execution::output) does.
    /// There is one exactly when the outcome is `ok`. Later tasks are not held to the type.
    ///
    /// To get the answer of a task that was suspended or killed, call this on [`Conversation::resume`] too.
    pub async fn output<T: DeserializeOwned + JsonSchema + Send>(
        self,
    ) -> Result<(Option<T>, Outcome)> {
        let mut output = None;
        let check_answer = |run: &mut Run| output = run.check_output();
        let outcome = self.run(Run::with_output::<T>, check_answer).await?;
        Ok((output.filter(|_| outcome.status.is_ok()), outcome))
    }

    async fn run(
        self,
        configure: fn(Run) -> Run,
        check_answer: impl FnMut(&mut Run) + Send,
    ) -> Result<Outcome> {
        let cancel = self.cancel.clone();
        let interrupt = self.interrupt.clone();
        let mut work = pin!(self.perform(configure, check_answer));
        tokio::select! {
            biased;
            () = cancel.cancelled() => interrupt.cancel(),
            outcome = &mut work => return outcome,
        }
        work.await
    }

    async fn perform(
        mut self,
        configure: fn(Run) -> Run,
        check_answer: impl FnMut(&mut Run) + Send,
    ) -> Result<Outcome> {
        let (_running, claim) = self.conversation.0.claim_for_task().await?;
        match self.command {
            Command::Send { message, position } => {
                let message = tokio::select! {
                    biased;
                    admitted = admit(&claim.setup.agent, claim.log, message) => admitted?,
                    () = self.interrupt.cancelled() => return Err(ConversationError::Interrupted),
                };
                claim.begin_task(message, position, configure).await?;
            }
            Command::Resume => claim.find_work(configure).await?,
            Command::Compact(guidance) => claim.begin_compaction(guidance).await?,
        }
        let listen = |update: Update| {
            if let Some((last, others)) = self.listeners.split_last_mut() {
                for listener in others {
                    listener(update.clone());
                }
                last(update);
            }
        };
        claim.drive(self.interrupt, listen, check_answer).await
    }
}

impl<'a> IntoFuture for TaskExecution<'a> {
    type Output = Result<Outcome>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run(std::convert::identity, Run::check_output_schema))
    }
}

impl fmt::Debug for TaskExecution<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskExecution")
            .field("conversation", &self.conversation)
            .finish_non_exhaustive()
    }
}
