//! Folds envelopes into what a dashboard shows.

use std::borrow::Borrow;
use std::collections::{BTreeMap, VecDeque};
use std::time::SystemTime;

use serde::{Serialize, Serializer};

use super::envelope::Numbered;
use super::{Envelope, EventKind, Phase, Role, State, ToolKind};
use crate::time;

/// How many replaced runs are remembered, so that their stragglers stay ignored.
const MAX_PAST_RUNS: usize = 64;

/// One session at a glance. It serializes in camelCase, as other receivers' views do.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SessionView {
    /// The harness, such as `claude`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    /// The producer's run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wrapper_session_id: Option<String>,
    /// The agent's own name for the session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub harness_session_id: Option<String>,
    /// The agent's working directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// The state.
    pub status: State,
    /// One line on what the agent is doing.
    pub current_task: String,
    /// The highest sequence number applied. `None` serializes as -1.
    #[serde(serialize_with = "seq_or_minus_one")]
    pub last_seq: Option<u64>,
    /// The id of that event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_event_id: Option<String>,
    /// The time of that event.
    #[serde(
        skip_serializing_if = "Option::is_none",
        serialize_with = "time::optional::serialize"
    )]
    pub last_activity_ts: Option<SystemTime>,
    /// The latest tool calls, oldest first.
    pub tools: VecDeque<ToolEntry>,
    /// The latest prompts, replies, calls, results and errors, oldest first.
    pub feed: VecDeque<FeedEntry>,
    #[serde(skip)]
    max_tools: usize,
    #[serde(skip)]
    max_feed: usize,
    #[serde(skip)]
    run: Option<String>,
    #[serde(skip)]
    past_runs: VecDeque<String>,
}

/// A tool call, paired with its result once that arrives.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolEntry {
    /// The call's id.
    pub call_id: String,
    /// The tool's name.
    pub tool_name: String,
    /// The sort of work that it does.
    pub tool_kind: ToolKind,
    /// One line on the call.
    pub display: String,
    /// The call's sequence number.
    pub started_seq: u64,
    /// Whether the result has arrived.
    pub done: bool,
    /// Whether it succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ok: Option<bool>,
    /// The opposite of `ok`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_error: Option<bool>,
    /// The size of its whole output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_bytes: Option<u64>,
}

/// One line of a session's story.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FeedEntry {
    /// The event's sequence number.
    pub seq: u64,
    /// Its time.
    #[serde(serialize_with = "time::serialize")]
    pub ts: SystemTime,
    /// Whom it comes from.
    pub role: Role,
    /// Its [kind's name](EventKind::name).
    pub kind: &'static str,
    /// Its text or display line; for a result, `ok` or `error`.
    pub text: String,
}

impl Default for SessionView {
    fn default() -> Self {
        Self::with_limits(50, 200)
    }
}

impl SessionView {
    /// An idle view that keeps 50 tool calls and 200 feed entries.
    pub fn new() -> Self {
        Self::default()
    }

    /// An idle view that keeps this many tool calls and feed entries.
    pub fn with_limits(max_tools: usize, max_feed: usize) -> Self {
        Self {
            provider: None,
            wrapper_session_id: None,
            harness_session_id: None,
            cwd: None,
            status: State::Idle,
            current_task: "idle".into(),
            last_seq: None,
            last_event_id: None,
            last_activity_ts: None,
            tools: VecDeque::new(),
            feed: VecDeque::new(),
            max_tools,
            max_feed,
            run: None,
            past_runs: VecDeque::new(),
        }
    }

    /// Folds a batch of mixed sessions, in any order, into a view for each [`Envelope::session_key`].
    pub fn fold_by_session(
        batch: impl IntoIterator<Item: Borrow<Envelope>>,
    ) -> BTreeMap<String, Self> {
        let view = |run: Vec<_>| {
            let mut view = Self::new();
            view.apply_run(&run);
            view
        };
        sorted_runs(batch)
            .into_iter()
            .map(|(key, run)| (key, view(run)))
            .collect()
    }

    /// Applies a batch of one session, in any order. If it spans a restart of the producer, the run that
    /// was active last is applied last.
    pub fn apply_batch(&mut self, batch: impl IntoIterator<Item: Borrow<Envelope>>) {
        let mut runs: Vec<_> = sorted_runs(batch).into_iter().collect();
        runs.sort_by_cached_key(|(key, run)| {
            let latest = run
                .iter()
                .filter_map(|envelope| envelope.borrow().event()?.time)
                .max();
            (self.run.as_ref() != Some(key), latest)
        });
        for (_, run) in runs {
            self.apply_run(&run);
        }
    }

    fn apply_run(&mut self, run: &[impl Borrow<Envelope>]) {
        for envelope in run {
            self.apply(envelope.borrow());
        }
    }

    /// Applies one envelope, and says whether it counted.
    ///
    /// It does not count if it is v1, belongs to another session, or has a sequence number no higher than
    /// the last. A new run of the same harness session is a restarted producer: the view follows it at once.
    pub fn apply(&mut self, envelope: &Envelope) -> bool {
        let Some(numbered @ Numbered { id, seq, event }) = envelope.numbered() else {
            return false;
        };
        if !self.follow(envelope) || Some(*seq) <= self.last_seq {
            return false;
        }
        let known = |text: &String| (!text.is_empty()).then(|| text.clone());
        self.provider = known(&envelope.harness.provider);
        self.wrapper_session_id = known(&envelope.scope.wrapper_session_id);
        self.harness_session_id = known(&envelope.scope.harness_session_id);
        self.cwd = known(&envelope.scope.cwd);
        self.last_seq = Some(*seq);
        self.last_event_id = Some(id.clone());
        self.last_activity_ts = event.time;
        if let Some(text) = self.update(numbered).filter(|text| !text.is_empty()) {
            let ts = event.time.unwrap_or(SystemTime::UNIX_EPOCH);
            let entry = FeedEntry {
                seq: *seq,
                ts,
                role: event.role(),
                kind: event.kind.name(),
                text: text.into(),
            };
            push_capped(&mut self.feed, entry, self.max_feed);
        }
        true
    }

    /// Whether the envelope's run is the one shown, after changing to it if the producer restarted.
    fn follow(&mut self, envelope: &Envelope) -> bool {
        let key = envelope.session_key();
        if self.run.as_deref() == Some(key) {
            return true;
        }
        let same_session =
            self.harness_session_id.as_ref() == Some(&envelope.scope.harness_session_id);
        if self.run.is_some() && (!same_session || self.past_runs.iter().any(|past| past == key)) {
            return false;
        }
        if let Some(past) = self.run.replace(key.into()) {
            push_capped(&mut self.past_runs, past, MAX_PAST_RUNS);
        }
        self.last_seq = None;
        true
    }

    /// Updates the status and the tool log, and returns the text for the feed.
    fn update<'a>(&mut self, numbered: &'a Numbered) -> Option<&'a str> {
        if !numbered.event.is_for_the_session() {
            return None;
        }
        match &numbered.event.kind {
            EventKind::UserPrompt { text, .. }
            | EventKind::AgentMessage { text }
            | EventKind::AgentThinking { text } => Some(text),
            EventKind::ToolCall {
                call_id,
                tool_name,
                tool_kind,
                display,
                ..
            } => {
                let entry = ToolEntry {
                    call_id: call_id.clone(),
                    tool_name: tool_name.clone(),
                    tool_kind: *tool_kind,
                    display: display.clone(),
                    started_seq: numbered.seq,
                    done: false,
                    ok: None,
                    is_error: None,
                    output_bytes: None,
                };
                push_capped(&mut self.tools, entry, self.max_tools);
                self.status = State::RunningTool;
                self.current_task = format!("{tool_name}: {display}");
                Some(display)
            }
            EventKind::ToolResult {
                call_id,
                ok,
                output_bytes,
                ..
            } => {
                for tool in self
                    .tools
                    .iter_mut()
                    .filter(|tool| !tool.done && tool.call_id == *call_id)
                {
                    tool.done = true;
                    tool.ok = Some(*ok);
                    tool.is_error = Some(!ok);
                    tool.output_bytes = Some(*output_bytes);
                }
                Some(if *ok { "ok" } else { "error" })
            }
            EventKind::ApprovalRequest { display, .. } => {
                self.status = State::WaitingApproval;
                self.current_task = format!("approval: {display}");
                Some(display)
            }
            EventKind::Error { message, fatal } => {
                if *fatal {
                    self.status = State::Errored;
                }
                Some(message)
            }
            EventKind::Status(status) => {
                self.status = status.state;
                self.current_task = status.detail.clone();
                None
            }
            EventKind::Lifecycle {
                phase: Phase::SessionEnd,
            } => {
                self.status = State::Stopped;
                self.current_task = "stopped".into();
                None
            }
            EventKind::Lifecycle { .. } | EventKind::Unknown { .. } => None,
        }
    }
}

/// The v2 envelopes of each run, in order.
fn sorted_runs<E: Borrow<Envelope>>(
    batch: impl IntoIterator<Item = E>,
) -> BTreeMap<String, Vec<E>> {
    let mut runs = BTreeMap::<String, Vec<E>>::new();
    for envelope in batch
        .into_iter()
        .filter(|envelope| envelope.borrow().seq().is_some())
    {
        runs.entry(envelope.borrow().session_key().into())
            .or_default()
            .push(envelope);
    }
    runs.values_mut()
        .for_each(|run| run.sort_by_key(|envelope| envelope.borrow().seq()));
    runs
}

fn push_capped<T>(entries: &mut VecDeque<T>, entry: T, max: usize) {
    entries.push_back(entry);
    entries.drain(..entries.len().saturating_sub(max));
}

fn seq_or_minus_one<S: Serializer>(seq: &Option<u64>, serializer: S) -> Result<S::Ok, S::Error> {
    match seq {
        Some(seq) => serializer.serialize_u64(*seq),
        None => serializer.serialize_i8(-1),
    }
}
