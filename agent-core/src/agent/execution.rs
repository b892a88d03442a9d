//! A run that is ready to go, and one that goes on in the background.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::Instrument;

use super::drive::{Driver, Pace};
use super::{Reporter, Update};
use crate::hook::Hooks;
use crate::message::UserMessage;
use crate::provider::Provider;
use crate::run::{Journal, Outcome, Run};
use crate::toolbox::Toolbox;

/// A run that is ready to go. Await it for the [`Outcome`].
///
/// Dropping the future stops the run as a crash would, with no outcome. To keep the history, cancel instead.
#[must_use = "nothing runs until this is awaited or spawned"]
pub struct Execution<'a>(Driver<'a>);

impl<'a> Execution<'a> {
    pub(super) fn new(
        provider: Arc<dyn Provider>,
        toolbox: Toolbox,
        hooks: Hooks,
        run: Run,
    ) -> Self {
        let reporter = Reporter::new(toolbox.redactor());
        Self(Driver {
            provider,
            toolbox,
            hooks,
            run,
            reporter,
            steering: None,
            journal: None,
            cancel: CancellationToken::new(),
        })
    }

    /// Calls `listener` with each update as it happens. It runs on the run's own task, so it must not block.
    pub fn on_update(mut self, listener: impl FnMut(Update) + Send + 'a) -> Self {
        self.0.reporter = self.0.reporter.with_listener(listener);
        self
    }

    /// Ends the run as cancelled when `token` fires, interrupting a request or a call in flight.
    pub fn cancel_on(mut self, token: CancellationToken) -> Self {
        self.0.cancel = token;
        self
    }

    /// Saves the run to `journal` as it starts and ends, once each call is approved and again when it has ended.
    ///
    /// A cancelled run has ended for good. To stop one so that it can be resumed, drop its future.
    pub fn with_journal(mut self, journal: Journal) -> Self {
        self.0.journal = Some(journal);
        self
    }

    /// Calls `take` for the user's next message whenever the run [can be steered](Run::can_be_steered): before each
    /// turn, and once more when the model has answered. It must not block. Its messages do not pass the hooks.
    pub fn steer_from(mut self, take: impl Fn() -> Option<UserMessage> + Send + Sync + 'a) -> Self {
        self.0.steering = Some(Box::new(take));
        self
    }

    /// Runs, and hands back the run and its journal too, for a run that is to [follow](Run::following). A journal that
    /// failed is not among them.
    ///
    /// `check_answer` sees the run whenever it is done, and may reopen it, as [`Run::check_output_schema`] does.
    pub async fn hand_back(
        mut self,
        check_answer: impl FnMut(&mut Run) + Send,
    ) -> (Outcome, Run, Option<Journal>) {
        let make_outcome = self.0.advance(Pace::ToTheEnd, check_answer).await;
        let outcome = make_outcome.unwrap_or(Run::into_outcome)(self.0.run.clone());
        self.0.reporter.ended(&outcome);
        (outcome, self.0.run, self.0.journal)
    }

    /// Like [`hand_back`](Self::hand_back), but stops after one request or one batch of calls, for a host that
    /// schedules each step itself. There is an outcome if the run has ended or is suspended. Until then, go on with
    /// [`next_step`](Self::next_step), in any process.
    pub async fn first_step(self) -> (Option<Outcome>, Run, Option<Journal>) {
        self.step(Pace::FirstStep).await
    }

    /// Like [`first_step`](Self::first_step), but it reports no start and [reopens](Run::reopen) no run.
    pub async fn next_step(self) -> (Option<Outcome>, Run, Option<Journal>) {
        self.step(Pace::NextStep).await
    }

    async fn step(mut self, pace: Pace) -> (Option<Outcome>, Run, Option<Journal>) {
        let make_outcome = self.0.advance(pace, Run::check_output_schema).await;
        let outcome = make_outcome.map(|make_outcome| make_outcome(self.0.run.clone()));
        if let Some(outcome) = &outcome {
            self.0.reporter.ended(outcome);
        }
        (outcome, self.0.run, self.0.journal)
    }

    /// Runs, asking for an answer of type `T`. There is one exactly when the outcome is `ok`.
    ///
    /// An answer that does not deserialize, or breaks a rule of the type's schema, goes back to the model with the
    /// fault, up to [`max_output_retries`](crate::run::Limits::max_output_retries) times.
    pub async fn output<T: DeserializeOwned + JsonSchema + Send>(mut self) -> (Option<T>, Outcome) {
        self.0.run = self.0.run.with_output::<T>();
        let mut output = None;
        let outcome = self.0.drive(|run| output = run.check_output()).await;
        (output.filter(|_| outcome.status.is_ok()), outcome)
    }
}

impl Execution<'static> {
    /// Starts the run as a task of its own, whose updates are read one by one.
    pub fn spawn(self) -> Running {
        let (sender, updates) = mpsc::unbounded_channel();
        let cancel = self.0.cancel.child_token();
        // Sending fails only once nobody listens.
        let execution = self
            .cancel_on(cancel.clone())
            .on_update(move |update| drop(sender.send(update)));
        let task = tokio::spawn(execution.into_future().in_current_span());
        Running {
            updates,
            task,
            cancel: cancel.drop_guard(),
        }
    }
}

impl<'a> IntoFuture for Execution<'a> {
    type Output = Outcome;
    type IntoFuture = Pin<Box<dyn Future<Output = Outcome> + Send + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.0.drive(Run::check_output_schema))
    }
}

impl fmt::Debug for Execution<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Execution")
            .field("session_id", &self.0.run.session_id())
            .finish_non_exhaustive()
    }
}

/// A run going on in the background. Dropping this cancels it.
///
/// Updates queue up until they are read, so a slow reader never holds the run back.
///
/// ```
/// use agent_core::{Agent, Update, testing::ScriptedProvider};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let mut running = Agent::new(ScriptedProvider::new().say("One word at a time.")).run("Speak.").spawn();
/// while let Some(update) = running.next().await {
///     if let Update::Text(text) = update {
///         print!("{text}");
///     }
/// }
/// assert!(running.outcome().await.status.is_ok());
/// # }
/// ```
#[derive(Debug)]
#[must_use = "dropping this cancels the run"]
pub struct Running {
    updates: mpsc::UnboundedReceiver<Update>,
    task: JoinHandle<Outcome>,
    cancel: DropGuard,
}

impl Running {
    /// The next update, or `None` once the run has ended and all are read. It is safe to use in `select!`.
    pub async fn next(&mut self) -> Option<Update> {
        std::future::poll_fn(|context| self.poll_next(context)).await
    }

    /// [`next`](Self::next) in the form that makes a `Stream`, as with `futures::stream::poll_fn`.
    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<Update>> {
        self.updates.poll_recv(context)
    }

    /// Asks the run to end. Its last updates and its outcome still come.
    pub fn cancel(&self) {
        self.cancel.token().cancel();
    }

    /// Waits for the run to end, and drops any updates not yet read.
    ///
    /// # Panics
    ///
    /// If a listener given to [`Execution::on_update`] panicked, or the run's runtime was shut down.
    pub async fn outcome(self) -> Outcome {
        drop(self.updates);
        self.task
            .await
            .expect("the run's task ended without an outcome")
    }
}
