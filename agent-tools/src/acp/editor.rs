//! The editor, as one session speaks to it.

use agent_client_protocol::Client;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    ContentChunk, Notice, NoticeSeverity, PermissionOption, Plan, PlanEntry, PlanEntryPriority,
    PlanEntryStatus, RequestPermissionOutcome, RequestPermissionRequest, SessionId,
    SessionNotification, SessionUpdate, ToolCallUpdate,
};
use agent_core::text::{Redactor, printable};

use super::backlog::Backlog;
use super::error::Result;
use crate::coding::{Todo, TodoList, TodoStatus};

/// The other end of a connection.
#[derive(Clone)]
pub(super) struct Peer {
    pub connection: ConnectionTo<Client>,
    pub backlog: Backlog,
    pub takes_notices: bool,
}

#[derive(Clone)]
pub(super) struct Editor {
    pub peer: Peer,
    pub session: SessionId,
    pub redactor: Redactor,
}

impl Editor {
    pub fn update(&self, update: SessionUpdate) {
        let notification = SessionNotification::new(self.session.clone(), update);
        // This fails only once the editor is gone, which ends the session anyway.
        _ = self.peer.connection.send_notification(notification);
    }

    /// More of the agent's message. It must be redacted already.
    pub fn say(&self, text: impl Into<String>) {
        self.update(SessionUpdate::AgentMessageChunk(chunk(text)));
    }

    /// More of the agent's reasoning. It must be redacted already.
    pub fn think(&self, text: impl Into<String>) {
        self.update(SessionUpdate::AgentThoughtChunk(chunk(text)));
    }

    /// Reports a problem that does not end the prompt.
    pub fn warn(&self, warning: &str) {
        let warning = self.sanitize(warning);
        match self.peer.takes_notices {
            true => self.update(SessionUpdate::Notice(Notice::new(
                NoticeSeverity::Warning,
                warning,
            ))),
            false => self.say(format!("\n\nWarning: {warning}\n\n")),
        }
    }

    pub fn show_plan(&self, list: &TodoList) {
        let entry = |todo: &Todo| {
            let status = match todo.status {
                TodoStatus::Pending => PlanEntryStatus::Pending,
                TodoStatus::InProgress => PlanEntryStatus::InProgress,
                TodoStatus::Completed => PlanEntryStatus::Completed,
            };
            PlanEntry::new(
                self.sanitize(&todo.content),
                PlanEntryPriority::Medium,
                status,
            )
        };
        let entries = list.items.iter().map(entry).collect();
        self.update(SessionUpdate::Plan(Plan::new(entries)));
    }

    pub async fn ask(
        &self,
        call: ToolCallUpdate,
        options: Vec<PermissionOption>,
    ) -> Result<RequestPermissionOutcome> {
        let request = RequestPermissionRequest::new(self.session.clone(), call, options);
        let response = self.peer.connection.send_request(request).block_task();
        Ok(response.await?.outcome)
    }

    /// `text` without secrets, and with no character that could hide or reorder another.
    pub fn sanitize(&self, text: &str) -> String {
        printable(&self.redactor.redact(text)).into_owned()
    }
}

pub(super) fn chunk(text: impl Into<String>) -> ContentChunk {
    ContentChunk::new(text.into().into())
}

/// `text` in a Markdown code block that nothing in it can end.
pub(super) fn fenced(text: &str) -> String {
    let runs = text.split(|character| character != '`');
    let longest = runs.map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    let text = text.strip_suffix('\n').unwrap_or(text);
    format!("{fence}\n{text}\n{fence}")
}
