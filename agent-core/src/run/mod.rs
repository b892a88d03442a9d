//! The loop as a state machine that does no I/O, reads no clock and can be stored at any point.
//!
//! [`Agent`](crate::Agent) drives one for most hosts. A host with a loop of its own keeps every guarantee by
//! telling the toolbox and the run of the provider, and then doing what each [`Step`] says:
//!
//! ```
//! use agent_core::run::{Run, Status, Step};
//! use agent_core::{CancellationToken, Provider, Toolbox, testing::ScriptedProvider};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let (provider, toolbox) = (ScriptedProvider::new().say("Hello."), Toolbox::new());
//! let (clock, cancel) = (std::time::Instant::now(), CancellationToken::new());
//! let mut run = Run::new("Say hello.");
//! provider.register_secrets(toolbox.redactor());
//! run.check_model(&provider.info(run.settings()));
//! loop {
//!     match run.step(toolbox.specs(), clock.elapsed()) {
//!         Step::Ask(request) => {
//!             let reply = provider.complete(request, &mut |_| {}).await;
//!             run.replied(reply);
//!         }
//!         Step::Call(calls) => {
//!             for call in calls {
//!                 run.answered(toolbox.answer(call, &cancel).await);
//!             }
//!         }
//!         Step::Done => break,
//!     }
//! }
//! assert_eq!(run.into_outcome().status, Status::Ok);
//! # }
//! ```

mod calls;
mod context;
mod history;
mod journal;
mod limits;
mod outcome;
mod output;
mod repeats;
mod turn;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use calls::NotWaiting;
pub use journal::Journal;
pub use limits::Limits;
pub use outcome::{Outcome, Status};

use crate::message::{CallId, Message, UserMessage};
use crate::provider::{Request, Settings, Usage};
use crate::stored::Version;
use crate::tool::ToolSpec;
use crate::toolbox::PendingCall;

/// One task, from its first request to its [`Outcome`].
///
/// Serialized, it holds the whole conversation: store it as you would the files that the agent read. Each
/// copy can make the calls that are still open, so drive only one, or let a [`Journal`] see to that.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    version: Version,
    setup: Setup,
    history: history::History,
    progress: Progress,
    #[serde(skip)]
    summary_prompt: Option<Message>,
}

/// What a host chooses before the first step.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Setup {
    session_id: String,
    system: Option<String>,
    settings: Settings,
    limits: Limits,
    output_schema: Option<serde_json::Value>,
}

/// All that changes as a run goes, other than its history. It stays small, as every journal line repeats it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    /// Names the journal line that this state goes on from, and is 0 before the first.
    stamp: u32,
    status: Option<Status>,
    elapsed: Duration,
    turns: u32,
    usage: Usage,
    /// A reply came without usage, so `usage` is too low.
    unmetered: bool,
    cost_usd: Option<f64>,
    /// A reply came without a cost, so `cost_usd` is too low.
    unpriced: bool,
    models: Vec<String>,
    /// Where the task stands in the history.
    task: usize,
    asked: Option<context::Question>,
    calls: BTreeMap<CallId, calls::CallState>,
    context: context::Gauge,
    repeats: repeats::Repeats,
    invalid_calls_in_a_row: u32,
    output_mismatches: u32,
}

/// What a run wants done next. No kind will be added, since a host can skip none.
#[derive(Debug)]
pub enum Step<'a> {
    /// Send this to the model, and give [`Run::replied`] what comes back. It counts as one turn.
    Ask(Request<'a>),
    /// Answer these, at the same time if you like, and give [`Run::answered`] each answer before the next step.
    ///
    /// To survive a crash, store the run before you start them and after each answer.
    Call(Vec<PendingCall>),
    /// The run has ended or is suspended: take [`Run::into_outcome`].
    Done,
}

impl Run {
    /// A run of `task` with default [`Limits`] and a random UUID as its session id.
    pub fn new(task: impl Into<UserMessage>) -> Self {
        Self {
            version: Version,
            setup: Setup {
                session_id: uuid::Uuid::new_v4().to_string(),
                ..Setup::default()
            },
            history: history::History::new(vec![Message::User(task.into())]),
            progress: Progress::default(),
            summary_prompt: None,
        }
    }

    /// Puts an earlier conversation, such as [`Outcome::history`], before the task.
    ///
    /// A call in it with no result gets one that says so, and a result with no call is dropped, since servers
    /// refuse both.
    #[must_use]
    pub fn with_history(mut self, earlier: Vec<Message>) -> Self {
        let earlier = history::paired(earlier);
        self.progress.task += earlier.len();
        self.history.splice(0..0, earlier);
        self
    }

    /// Sets the session id, which spans carry and the outcome returns.
    #[must_use]
    pub fn with_session_id(mut self, id: impl Into<String>) -> Self {
        self.setup.session_id = id.into();
        self
    }

    /// Sets the system prompt.
    #[must_use]
    pub fn with_system(mut self, system: impl Into<String>) -> Self {
        self.setup.system = Some(system.into());
        self
    }

    /// Sets the model and its sampling.
    #[must_use]
    pub fn with_settings(mut self, settings: Settings) -> Self {
        self.setup.settings = settings;
        self
    }

    /// Asks this model in place of the provider's own, and keeps the other settings.
    #[must_use]
    pub fn with_model(mut self, model: impl Into<String>) -> Self {
        self.setup.settings.model = Some(model.into());
        self
    }

    /// Sets the limits.
    #[must_use]
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.setup.limits = limits;
        self
    }

    /// The session id.
    pub fn session_id(&self) -> &str {
        &self.setup.session_id
    }

    /// The model settings.
    pub fn settings(&self) -> &Settings {
        &self.setup.settings
    }

    /// The limits.
    pub fn limits(&self) -> &Limits {
        &self.setup.limits
    }

    /// The conversation so far. Calls of the last turn may still lack results.
    pub fn history(&self) -> &[Message] {
        &self.history
    }

    /// The time spent so far, as last told to [`step`](Self::step).
    pub fn elapsed(&self) -> Duration {
        self.progress.elapsed
    }

    /// Whether the run has ended for good, which a suspended one has not.
    pub fn has_ended(&self) -> bool {
        self.progress.status.is_some()
    }

    /// Decides what comes next, given the tools on offer and the total time spent on the run.
    ///
    /// The deadline is checked here, so before every request and every batch of calls. A call that was handed out
    /// and not answered, as after a crash, comes back refused with `unknown_outcome`: it never runs twice.
    pub fn step<'a>(&'a mut self, tools: &'a [ToolSpec], elapsed: Duration) -> Step<'a> {
        self.progress.elapsed = self.progress.elapsed.max(elapsed);
        self.progress.asked = None;
        if self.time_left().is_zero() {
            self.stop(Status::Timeout);
        }
        if let Some(step) = self.next_calls(tools) {
            return step;
        }
        if let Some(status) = self.spent_limit() {
            self.stop(status);
        }
        match self.progress.status {
            Some(_) => Step::Done,
            None => self.ask(tools),
        }
    }

    /// Ends the run as cancelled, unless it has ended already. Go on stepping, to answer its open calls.
    pub fn cancel(&mut self) {
        self.stop(Status::Cancelled);
    }

    /// The first reason to stop is the one that counts.
    fn stop(&mut self, status: Status) {
        self.progress.status.get_or_insert(status);
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.setup
            .limits
            .timeout
            .saturating_sub(self.progress.elapsed)
    }

    /// The task, unless a step has been taken.
    pub(crate) fn unstarted_task(&self) -> Option<&UserMessage> {
        match self.history.get(self.progress.task) {
            Some(Message::User(task)) if self.progress.turns == 0 => Some(task),
            _ => None,
        }
    }
}
