//! What an event can say.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ToolKind;

/// What happened, with its payload. Match with `..`, since variants may gain fields.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum EventKind {
    /// The owner gave the agent something to do.
    #[non_exhaustive]
    UserPrompt {
        /// The prompt, redacted and whole.
        text: String,
        /// How the prompt got there.
        source: PromptSource,
    },
    /// The agent replied.
    #[non_exhaustive]
    AgentMessage {
        /// The reply, redacted and whole.
        text: String,
    },
    /// The agent reasoned.
    #[non_exhaustive]
    AgentThinking {
        /// The reasoning, redacted and whole. Empty when the vendor hides it.
        text: String,
    },
    /// The agent called a tool.
    #[non_exhaustive]
    ToolCall {
        /// Pairs the call with its result.
        call_id: String,
        /// The tool's name.
        tool_name: String,
        /// The sort of work that the tool does.
        tool_kind: ToolKind,
        /// One line for a person, such as the command or the path.
        display: String,
        /// The redacted arguments: null if there were none, a cut string if they were too large.
        input: Value,
    },
    /// A tool call finished.
    #[non_exhaustive]
    ToolResult {
        /// Pairs the result with its call.
        call_id: String,
        /// Whether the call succeeded.
        ok: bool,
        /// The exit code, if a process ran.
        exit_code: Option<i32>,
        /// The output, redacted and capped.
        output: String,
        /// The size of the output before redaction and cutting.
        output_bytes: u64,
    },
    /// The agent waits for its owner's decision.
    #[non_exhaustive]
    ApprovalRequest {
        /// The call that waits, if known.
        call_id: Option<String>,
        /// The tool's name, or empty if unknown.
        tool_name: String,
        /// One line that says what is asked.
        display: String,
        /// Why approval is needed.
        reason: Option<String>,
    },
    /// What the agent is doing now.
    Status(Status),
    /// A session or a turn began or ended, or the history was compacted.
    #[non_exhaustive]
    Lifecycle {
        /// Which of them.
        phase: Phase,
    },
    /// Something went wrong outside a tool call.
    #[non_exhaustive]
    Error {
        /// The cause, redacted and capped.
        message: String,
        /// Whether it ended the work.
        fatal: bool,
    },
    /// Something that this release has no kind for.
    #[non_exhaustive]
    Unknown {
        /// The payload as it came.
        raw: Value,
    },
}

impl EventKind {
    /// The name on the wire, such as `tool_call`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::UserPrompt { .. } => "user_prompt",
            Self::AgentMessage { .. } => "agent_message",
            Self::AgentThinking { .. } => "agent_thinking",
            Self::ToolCall { .. } => "tool_call",
            Self::ToolResult { .. } => "tool_result",
            Self::ApprovalRequest { .. } => "approval_request",
            Self::Status(_) => "status",
            Self::Lifecycle { .. } => "lifecycle",
            Self::Error { .. } => "error",
            Self::Unknown { .. } => "unknown",
        }
    }
}

/// Whom an event comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The person or program that the agent works for.
    Owner,
    /// The agent and its tools.
    Agent,
}

/// How a prompt reached the agent.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PromptSource {
    /// The owner gave it.
    #[default]
    Human,
    /// A supervising program put it into the session.
    #[serde(rename = "openhuman_inject")]
    Injected,
    /// A source that this release does not know.
    #[serde(other)]
    Other,
}

/// A boundary in a session.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Phase {
    /// The session opened.
    SessionStart,
    /// The session closed.
    SessionEnd,
    /// The agent began to work on a prompt.
    TurnStart,
    /// The agent finished, failed or was interrupted.
    TurnEnd,
    /// The history is being summarised to make room.
    Compact,
}

/// The coarse answer to "what is it doing?".
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// Thinking, replying or compacting.
    Running,
    /// At least one tool call is open.
    RunningTool,
    /// Blocked on its owner.
    WaitingApproval,
    /// Between turns, or silent for a while.
    #[default]
    Idle,
    /// The session ended.
    Stopped,
    /// A fatal error ended the turn.
    Errored,
}

/// A [`State`] with a line of detail.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// The state.
    pub state: State,
    /// One line for a person, such as `running Bash: ls`.
    #[serde(default)]
    pub detail: String,
    /// The call that is running or waiting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub active_call_id: Option<String>,
}
