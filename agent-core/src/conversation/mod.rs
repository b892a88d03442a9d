//! Many tasks with one history, kept in a [`Store`].
//!
//! ```
//! use std::sync::Arc;
//!
//! use agent_core::store::{LogId, MemoryStore};
//! use agent_core::{Agent, Conversation, testing::ScriptedProvider};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let agent = Agent::new(ScriptedProvider::new().say("Hello, Ada.").say("Ada."));
//! let chat = Conversation::open(agent, Arc::new(MemoryStore::new()), LogId::new("acme", "chat")).await?;
//!
//! assert!(chat.send("I am Ada.").await?.status.is_ok());
//! assert_eq!(chat.send("Who am I?").await?.text, "Ada.");
//!
//! chat.rewind(chat.tasks()[1].id).await?;
//! assert_eq!(chat.history().await?.len(), 2);
//! # Ok(()) }
//! ```

// These modules name the crate as a host would, so that a test can compile them outside it.
mod approvals;
mod error;
mod fork;
mod head;
mod inbox;
mod journal_view;
mod log;
mod record;
mod rewind;
mod runs;
mod shared;
mod task;
mod timeline;
mod work;

use std::fmt;
use std::sync::Arc;

use agent_core::checkpoint::Checkpoints;
use agent_core::message::Message;
use agent_core::run::{Cost, Journal, Run};
use agent_core::store::LogId;
use agent_core::tool::ToolState;
use agent_core::{Agent, Store};

pub use error::ConversationError;
use error::Result;
use journal_view::JournalView;
use log::Log;
use shared::{Setup, Shared};
pub use task::{Task, TaskId};
pub use work::TaskExecution;

/// Many tasks with one history, kept in a [`Store`] and reopened from there after a restart or a kill.
///
/// Clones are handles to the same conversation, so one can [steer](Self::steer), [queue](Self::queue),
/// [interrupt](Self::interrupt) and look while another runs a task. One task runs at a time, and meanwhile any other
/// change is refused as [`Busy`](ConversationError::Busy).
#[derive(Clone)]
pub struct Conversation(Arc<Shared>);

impl Conversation {
    /// Opens the conversation in this log, or a new one if there is no such log. It writes nothing.
    ///
    /// Of two that are open on one log, the first to write goes on, and the other gets
    /// [`OtherWriter`](ConversationError::OtherWriter) before it sends a request, makes a call or restores a file.
    pub async fn open(agent: Agent, store: Arc<dyn Store>, id: LogId) -> Result<Self> {
        let setup = Setup {
            agent,
            budget_usd: None,
            checkpoints: None,
        };
        Self::load(setup, store, id).await
    }

    async fn load(setup: Setup, store: Arc<dyn Store>, id: LogId) -> Result<Self> {
        let log = Log::load(store, id, setup.agent.redactor()).await?;
        Ok(Self(Arc::new(Shared::new(log, setup).await?)))
    }

    /// Saves the files around each task, so that a [rewind](Self::rewind) restores them.
    #[must_use]
    pub fn with_checkpoints(self, checkpoints: Arc<dyn Checkpoints>) -> Self {
        self.0.setup().checkpoints = Some(checkpoints);
        self
    }

    /// Like [`set_budget_usd`](Self::set_budget_usd).
    #[must_use]
    pub fn with_budget_usd(self, dollars: f64) -> Self {
        self.set_budget_usd(Some(dollars));
        self
    }

    /// Sets a [hard budget](agent_core::Limits::hard_cost_usd) for all that [`cost`](Self::cost) counts, from the next
    /// task on. It is not stored, so set it each time that the conversation is opened.
    pub fn set_budget_usd(&self, dollars: Option<f64>) {
        self.0.setup().budget_usd = dollars;
    }

    /// Changes the model, tools, prompt, limits or hooks, from the next task on.
    pub fn set_agent(&self, agent: Agent) {
        self.0.setup().agent = agent;
    }

    /// The agent.
    pub fn agent(&self) -> Agent {
        self.0.setup().agent.clone()
    }

    /// The log.
    pub fn id(&self) -> &LogId {
        &self.0.log.id
    }

    /// The UUID that each task's outcome, spans and audit records carry.
    pub fn session_id(&self) -> &str {
        &self.0.log.session_id
    }

    /// Ends the running task as cancelled, and any [`TaskExecution`] that was made before this call. What was done stays, the
    /// text of an interrupted reply included, and so do pending messages.
    pub fn interrupt(&self) {
        self.0.interrupt();
    }

    /// Whether a task or a compaction is running.
    pub fn is_running(&self) -> bool {
        self.0.is_running()
    }

    /// Whether [`resume`](Self::resume) is due: nothing runs or waits for approval, and a task is open or a message is
    /// pending.
    pub fn has_work(&self) -> bool {
        let timeline = &self.0.log.state().timeline;
        let has_message = !timeline.is_open() && !timeline.pending.is_empty();
        !self.is_running() && (timeline.needs_driver() || has_message)
    }

    /// The tasks, oldest first, without those that were rewound.
    pub fn tasks(&self) -> Vec<Task> {
        let mut tasks: Vec<_> = {
            let state = self.0.log.state();
            state.timeline.tasks().map(|run| run.task.clone()).collect()
        };
        self.mask(tasks.iter_mut().map(|task| &mut task.title));
        tasks
    }

    /// A secret may have been registered since these were stored.
    fn mask<'a>(&self, texts: impl Iterator<Item = &'a mut String>) {
        let agent = self.agent();
        let redactor = agent.redactor();
        for text in texts {
            *text = redactor.without_registered(text).into_owned();
        }
    }

    /// The history as the model gets it.
    ///
    /// While a task runs, this has only what is stored so far. The same goes for [`cost`](Self::cost) and the tools'
    /// state.
    pub async fn history(&self) -> Result<Vec<Message>> {
        let history = self.0.read(|run| run.history().to_vec());
        Ok(history.await?.unwrap_or_default())
    }

    /// One task's messages as they were first said, whatever compaction has made of them since.
    pub async fn transcript(&self, task: TaskId) -> Result<Vec<Message>> {
        let log = &self.0.log;
        let entries = log.state().timeline.task(task)?.entries.clone();
        let view = JournalView::new(log.clone(), entries);
        let agent = self.agent();
        let transcript = Journal::transcript(&view, &log.id, agent.redactor()).await;
        transcript.map_err(|error| log.failure(error))
    }

    /// A copy of what the tools keep from task to task.
    pub async fn tool_state(&self) -> Result<ToolState> {
        Ok(self.0.read(Run::tool_state).await?.unwrap_or_default())
    }

    /// What the conversation has cost, with its summaries, its sub-agents and the tasks that were rewound.
    pub async fn cost(&self) -> Result<Cost> {
        let open = || {
            let state = self.0.log.state();
            let last = state.timeline.last().filter(|last| last.is_open());
            last.map(|last| last.task.id)
        };
        let before = open();
        let latest = match before {
            Some(_) => self.0.read(Run::cost).await?,
            None => None,
        };
        // A task that has stopped meanwhile has its cost in the timeline.
        let latest = latest.filter(|_| open() == before);
        Ok(self.0.log.state().timeline.cost(latest))
    }
}

impl fmt::Debug for Conversation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Conversation")
            .field("id", self.id())
            .finish_non_exhaustive()
    }
}
