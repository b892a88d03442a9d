//! The loop as a state machine that does no I/O, reads no clock and can be stored at any point.
//!
//! [`Agent`](crate::Agent) drives one for most hosts. A host with a loop of its own keeps every guarantee if it makes
//! the three set-up calls below, and then does what each [`Step`] says:
//!
//! ```
//! use agent_core::run::{Run, Status, Step};
//! use agent_core::{CancellationToken, Provider, Toolbox, testing::ScriptedProvider};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), agent_core::WrongScope> {
//! let provider = ScriptedProvider::new().say("Hello.");
//! let toolbox = Toolbox::new();
//! let clock = std::time::Instant::now();
//! let cancel = CancellationToken::new();
//! let mut run = Run::new("Say hello.");
//! provider.register_secrets(toolbox.redactor());
//! run.bind(&toolbox)?;
//! run.check_model(&provider.info(run.settings()));
//! loop {
//!     let tools = run.offered_specs(&toolbox);
//!     match run.step(&tools, clock.elapsed()) {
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
//! # Ok(()) }
//! ```

mod answers;
mod approvals;
mod budget;
mod calls;
mod compaction;
mod context;
mod cost;
mod delta;
mod entry;
mod follow_up;
mod history;
mod hooks;
mod images;
mod journal;
mod limits;
mod offer;
mod outcome;
mod output;
mod remembered;
mod repeats;
mod saves;
mod secrets;
mod setup;
mod shares;
mod shown;
mod size;
mod steering;
mod stored;
mod sub_agent_state;
mod sub_agents;
mod tracked;
mod turn;
mod window;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use approvals::NotWaiting;
use calls::{CallState, Start};
pub use cost::Cost;
pub use journal::Journal;
pub use limits::Limits;
pub use outcome::{AuditFailure, Outcome, Status};
pub(crate) use output::json_in;
pub use saves::SubAgentSaves;
use secrets::Secrets;
use setup::Setup;
use tracked::Tracked;

use crate::message::{CallId, Message, UserMessage};
use crate::provider::{Request, Usage};
use crate::store::LogState;
use crate::stored::version::RunVersion;
use crate::tool::{StateMap, ToolSpec};
use crate::toolbox::PendingCall;

/// One task, from its first request to its [`Outcome`].
///
/// It is deterministic: the same [id](Self::with_id) and the same inputs give the same state, byte for byte.
///
/// Serialized, it holds the whole conversation: store it as you would the files that the agent read. Each
/// copy can make the calls that are still open, so drive only one, or let a [`Journal`] see to that.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(from = "stored::Stored")]
pub struct Run {
    version: RunVersion,
    setup: Setup,
    history: history::History,
    progress: Progress,
    calls: Tracked<CallId, CallState>,
    tool_state: Tracked<String, serde_json::Value>,
    sub_agent_entries: sub_agent_state::SubAgentEntries,
    #[serde(skip)]
    outgoing: turn::Outgoing,
    #[serde(skip)]
    secrets: Secrets,
}

/// All that changes as a run goes, other than its history, calls and tools' state. It stays small, as every journal
/// entry repeats it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    /// The hash of the journal entry that this state goes on from, or 0 before the first.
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
    /// A request gave no reply and may have been billed for, so `cost_usd` may be too low.
    #[serde(skip_serializing_if = "is_default")]
    is_cost_incomplete: bool,
    #[serde(rename = "ceiling", skip_serializing_if = "Option::is_none")]
    hard_budget: Option<budget::HardBudget>,
    models: Vec<String>,
    /// Where the task stands in the history.
    task: usize,
    asked: Option<window::RequestPlan>,
    #[serde(rename = "calls", skip_serializing)]
    calls_in_version_1: stored::CallsInVersion1,
    context: window::WindowEstimate,
    repeats: repeats::Repeats,
    invalid_calls_in_a_row: u32,
    #[serde(skip_serializing_if = "is_default")]
    empty_replies_in_a_row: u32,
    #[serde(skip_serializing_if = "is_default")]
    cut_offs_in_a_row: u32,
    /// The last reply was broken off, so the history ends in the middle of a turn of the model's.
    #[serde(skip_serializing_if = "is_default")]
    was_interrupted: bool,
    /// The last request for a summary gave none.
    #[serde(skip_serializing_if = "is_default")]
    lacks_summary: bool,
    /// The run only summarises its history.
    #[serde(skip_serializing_if = "is_default")]
    is_compaction: bool,
    /// Hooks have heard of the compaction that is under way.
    #[serde(skip_serializing_if = "is_default")]
    is_compaction_announced: bool,
    /// What the user or a hook wants the next summary to keep.
    #[serde(skip_serializing_if = "String::is_empty")]
    summary_guidance: String,
    #[serde(skip_serializing_if = "is_default")]
    is_task_reviewed: bool,
    /// How often a hook has sent the model back to work.
    #[serde(skip_serializing_if = "is_default")]
    send_backs: u32,
    output_mismatches: u32,
    /// The server has sent one call id twice.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    reuses_call_ids: bool,
    /// A summary has taken the place of old turns, so their call ids are no longer known.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_forgotten_turns: bool,
    /// The changes to the tools' state since the last step.
    #[serde(skip_serializing_if = "StateMap::is_empty")]
    staged_state: StateMap,
    /// The tools that the last turn calls, as the model was shown them.
    #[serde(skip_serializing_if = "is_default")]
    called_revisions: offer::Revisions,
    #[serde(skip_serializing_if = "Option::is_none")]
    audit_failure: Option<AuditFailure>,
    /// How many sub-agents it has started, with those that they started.
    #[serde(skip_serializing_if = "is_default")]
    sub_agents: u32,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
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
    /// A run of `task` with default [`Limits`], and a random UUID as its id and its session's.
    pub fn new(task: impl Into<UserMessage>) -> Self {
        let id = uuid::Uuid::new_v4().to_string();
        Self {
            version: RunVersion::default(),
            setup: Setup {
                session_id: id.clone(),
                id,
                ..Setup::default()
            },
            history: history::History::new(vec![Message::User(task.into())]),
            progress: Progress::default(),
            calls: Tracked::default(),
            tool_state: Tracked::default(),
            sub_agent_entries: Tracked::default(),
            outgoing: turn::Outgoing::default(),
            secrets: Secrets::default(),
        }
    }

    /// The conversation so far. Calls of the last turn may still lack results.
    pub fn history(&self) -> &[Message] {
        &self.history
    }

    /// The time spent so far, as last told to [`step`](Self::step).
    pub fn elapsed(&self) -> Duration {
        self.progress.elapsed
    }

    /// Takes the total time spent between two steps, so that a run which is stored there has it.
    pub fn note_elapsed(&mut self, elapsed: Duration) {
        self.progress.elapsed = self.progress.elapsed.max(elapsed);
    }

    /// Whether the run has ended, which a suspended one has not. Some ends can be [taken back](Self::reopen).
    pub fn has_ended(&self) -> bool {
        self.progress.status.is_some()
    }

    /// Decides what comes next, given the tools on [offer](Self::offered_specs) and the total time spent on the run.
    ///
    /// The deadline is checked here, so before every request and every batch of calls. A call that was handed out
    /// and not answered, as after a crash, comes back refused with `unknown_outcome`: it never runs twice.
    pub fn step<'a>(&'a mut self, tools: &'a [ToolSpec], elapsed: Duration) -> Step<'a> {
        self.advance(tools, elapsed, Start::WhenHandedOut)
    }

    /// Like [`step`](Self::step), but a call does not count as started until [`reviewed`](Self::reviewed) takes its
    /// review. So after a crash during review it is reviewed again, and is not of unknown outcome.
    pub fn step_for_review<'a>(&'a mut self, tools: &'a [ToolSpec], elapsed: Duration) -> Step<'a> {
        self.advance(tools, elapsed, Start::AfterReview)
    }

    fn advance<'a>(
        &'a mut self,
        tools: &'a [ToolSpec],
        elapsed: Duration,
        start: Start,
    ) -> Step<'a> {
        self.apply_staged_state();
        self.forget_lost_marks();
        self.mask_secrets();
        self.note_elapsed(elapsed);
        self.forget_request();
        if self.time_left().is_zero() {
            self.stop(Status::Timeout);
        }
        if let Some(step) = self.next_calls(tools, start) {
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

    /// Lets a run go on that an outage or a limit [stopped](Status::is_resumable). Raise the limit first, or it stops
    /// again at its next step. [`Agent`](crate::Agent) calls this itself.
    pub fn reopen(&mut self) {
        let stop = self.progress.status.take_if(|status| status.is_resumable());
        // The answer stands, and only its hooks are to be asked again.
        if matches!(stop, Some(Status::HookError(_))) && self.progress.turns > 0 {
            self.stop(Status::Ok);
        }
    }

    /// The first reason to stop is the one that counts.
    fn stop(&mut self, status: Status) {
        self.progress.status.get_or_insert(status);
        self.history.clear_memo();
    }

    fn log_state(&self) -> LogState {
        if self.has_ended() {
            LogState::Ended
        } else if self.waiting_requests().next().is_some() {
            LogState::Waiting
        } else {
            LogState::Running
        }
    }

    /// How long the run may still take, as of its last step.
    pub fn time_left(&self) -> Duration {
        self.setup
            .limits
            .timeout
            .saturating_sub(self.progress.elapsed)
    }

    /// The task, unless a step has been taken.
    pub fn unstarted_task(&self) -> Option<&UserMessage> {
        match self.history.get(self.progress.task) {
            Some(Message::User(task)) if self.progress.turns == 0 => Some(task),
            _ => None,
        }
    }
}
