//! Reduces events to what the agent is doing now.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use super::{Event, EventKind, Phase, State, Status, scrub};

const MAX_DETAIL_CHARS: usize = 120;
/// Past this, the oldest call is taken to have lost its result.
const MAX_OPEN_CALLS: usize = 1024;

/// Works out a session's [`Status`] from its events. It reads no clock: the caller passes the time.
///
/// ```
/// use std::time::{Duration, SystemTime};
///
/// use agent_core::event::{Event, State, StatusMachine};
/// use agent_core::text::Redactor;
///
/// let mut machine = StatusMachine::new();
/// let now = SystemTime::now();
/// let prompt = Event::prompt(&Redactor::new(), "Fix the build.");
/// assert_eq!(machine.observe(&prompt, now).unwrap().state, State::Running);
/// assert_eq!(machine.observe(&prompt, now), None);
/// assert_eq!(machine.tick(now + Duration::from_secs(30)).unwrap().state, State::Idle);
/// ```
#[derive(Debug, Clone)]
pub struct StatusMachine {
    status: Status,
    open: VecDeque<OpenCall>,
    last_event: SystemTime,
    last_emitted: Option<SystemTime>,
    idle_after: Duration,
    heartbeat: Duration,
}

#[derive(Debug, Clone)]
struct OpenCall {
    id: String,
    running: Status,
    waiting: Option<Status>,
}

impl Default for StatusMachine {
    fn default() -> Self {
        Self {
            status: idle(),
            open: VecDeque::new(),
            last_event: SystemTime::UNIX_EPOCH,
            last_emitted: None,
            idle_after: Self::DEFAULT_IDLE_AFTER,
            heartbeat: Self::DEFAULT_HEARTBEAT,
        }
    }
}

impl StatusMachine {
    /// 30 seconds.
    pub const DEFAULT_IDLE_AFTER: Duration = Duration::from_secs(30);
    /// 15 seconds.
    pub const DEFAULT_HEARTBEAT: Duration = Duration::from_secs(15);

    /// An idle session.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how long a running session may be silent before it counts as idle.
    #[must_use]
    pub fn with_idle_after(mut self, silence: Duration) -> Self {
        self.idle_after = silence;
        self
    }

    /// Sets how long after the last status an unchanged one is repeated.
    #[must_use]
    pub fn with_heartbeat(mut self, interval: Duration) -> Self {
        self.heartbeat = interval;
        self
    }

    /// The present status.
    pub fn status(&self) -> &Status {
        &self.status
    }

    /// Takes an event received at `now`, and returns the status if that changed it.
    pub fn observe(&mut self, event: &Event, now: SystemTime) -> Option<Status> {
        // A producer's clock may be wrong, so the time of the last event neither moves back nor passes `now`.
        self.last_event = self.last_event.max(event.time.unwrap_or(now)).min(now);
        let next = self.after(event).filter(|next| *next != self.status)?;
        Some(self.emit(next, now))
    }

    /// Lets time pass. Returns the status if the session fell idle or a heartbeat is due.
    ///
    /// A session with an open call or approval never falls idle, however long that takes.
    pub fn tick(&mut self, now: SystemTime) -> Option<Status> {
        let silence = now.duration_since(self.last_event).unwrap_or_default();
        if self.status.state == State::Running && silence >= self.idle_after {
            return Some(self.emit(idle(), now));
        }
        let quiet = self
            .last_emitted
            .and_then(|then| now.duration_since(then).ok());
        quiet
            .is_none_or(|quiet| quiet >= self.heartbeat)
            .then(|| self.emit(self.status.clone(), now))
    }

    fn emit(&mut self, status: Status, now: SystemTime) -> Status {
        self.last_emitted = Some(now);
        self.status.clone_from(&status);
        status
    }

    fn after(&mut self, event: &Event) -> Option<Status> {
        if !event.is_for_the_session() {
            return None;
        }
        Some(match &event.kind {
            EventKind::ToolCall {
                call_id,
                tool_name,
                display,
                ..
            } => {
                self.open
                    .retain(|call| call.id.is_empty() || call.id != *call_id);
                if self.open.len() == MAX_OPEN_CALLS {
                    self.open.pop_front();
                }
                let running = status(
                    State::RunningTool,
                    &running_detail(tool_name, display),
                    call_id,
                );
                self.open.push_back(OpenCall {
                    id: call_id.clone(),
                    running,
                    waiting: None,
                });
                self.working("")
            }
            EventKind::ApprovalRequest {
                call_id,
                tool_name,
                display,
                ..
            } => {
                let waiting_call = event.parent_call_id().or(call_id.as_deref());
                self.await_approval(waiting_call, tool_name, display)
            }
            EventKind::ToolResult { call_id, .. } => {
                if let Some(at) = self.open.iter().position(|call| call.id == *call_id) {
                    self.open.remove(at);
                }
                self.working("processing")
            }
            EventKind::AgentThinking { .. } => self.working("thinking"),
            EventKind::AgentMessage { .. } => self.working("replying"),
            EventKind::Error {
                message,
                fatal: false,
            } => self.working(message),
            EventKind::Error {
                message,
                fatal: true,
            } => self.reset(status(State::Errored, message, "")),
            EventKind::UserPrompt { .. } => self.reset(status(State::Running, "working", "")),
            EventKind::Lifecycle { phase } => match phase {
                Phase::Compact => self.working("compacting"),
                Phase::TurnStart => self.reset(status(State::Running, "working", "")),
                // The failure is what a supervisor needs to see, until the next turn begins.
                Phase::TurnEnd if self.status.state == State::Errored => return None,
                Phase::SessionStart | Phase::TurnEnd => self.reset(idle()),
                Phase::SessionEnd => self.reset(status(State::Stopped, "stopped", "")),
            },
            EventKind::Status(given) => match given.state {
                State::RunningTool | State::WaitingApproval => given.clone(),
                _ => self.reset(given.clone()),
            },
            EventKind::Unknown { .. } => return None,
        })
    }

    /// A request that belongs to an open call lasts until that call ends, and any other until the next event.
    fn await_approval(&mut self, call_id: Option<&str>, tool_name: &str, display: &str) -> Status {
        let same_call = clip(&running_detail(tool_name, display));
        let call = self.open.iter_mut().rfind(|call| match call_id {
            Some(id) => call.id == id,
            None => call.running.detail == same_call,
        });
        let id = call
            .as_ref()
            .map(|call| call.id.as_str())
            .or(call_id)
            .unwrap_or_default();
        let waiting = status(
            State::WaitingApproval,
            &format!("awaiting approval: {display}"),
            id,
        );
        if let Some(call) = call {
            call.waiting = Some(waiting.clone());
        }
        waiting
    }

    /// The oldest approval that is still needed, else the newest open call, else `detail`.
    fn working(&self, detail: &str) -> Status {
        let waiting = self.open.iter().find_map(|call| call.waiting.as_ref());
        let busy = waiting.or(self.open.back().map(|call| &call.running));
        busy.cloned()
            .unwrap_or_else(|| status(State::Running, detail, ""))
    }

    /// Calls that never got a result do not outlive their turn.
    fn reset(&mut self, status: Status) -> Status {
        self.open.clear();
        status
    }
}

fn status(state: State, detail: &str, call_id: &str) -> Status {
    Status {
        state,
        detail: clip(detail),
        active_call_id: (!call_id.is_empty()).then(|| call_id.to_owned()),
    }
}

fn idle() -> Status {
    status(State::Idle, "idle", "")
}

fn running_detail(tool_name: &str, display: &str) -> String {
    format!("running {tool_name}: {display}")
}

fn clip(detail: &str) -> String {
    scrub::first_line(detail, MAX_DETAIL_CHARS, "…")
}
