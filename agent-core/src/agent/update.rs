//! What a host sees of a run while it goes.

use std::time::SystemTime;

use serde::Serialize;

use crate::event::{Event, Phase};
use crate::message::{ToolCall, UserMessage};
use crate::provider::{Delta, Reply};
use crate::run::Status;
use crate::text::{RedactStream, Redactor};
use crate::toolbox::{Answer, ApprovalRequest};

/// Live news of a run, all of it redacted.
///
/// Every step has an event. Text and reasoning come early in pieces too, for a host that shows them as they are
/// written, even from a provider that does not stream. It serializes as `{"type": "text", "data": "Hel"}`.
///
/// An event cuts long arguments and output, so show whoever approves a call
/// [`Run::waiting`](crate::run::Run::waiting), which has it whole.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", content = "data", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Update {
    /// More of the answer being written.
    Text(String),
    /// More of the reasoning being written.
    Reasoning(String),
    /// The request failed or was interrupted: forget the text and reasoning that came since the last event.
    Discard,
    /// A prompt, a whole message, a call, a result or a boundary.
    Event(Event),
}

type Listener<'a> = Box<dyn FnMut(Update) + Send + 'a>;

/// Turns what the driver does into updates. With no listener it does no work.
pub(super) struct Reporter<'a> {
    redactor: Redactor,
    listeners: Vec<Listener<'a>>,
    text: Option<RedactStream>,
    reasoning: Option<RedactStream>,
}

impl<'a> Reporter<'a> {
    pub(super) fn new(redactor: Redactor) -> Self {
        Self {
            redactor,
            listeners: Vec::new(),
            text: None,
            reasoning: None,
        }
    }

    pub(super) fn add_listener(&mut self, listener: impl FnMut(Update) + Send + 'a) {
        self.listeners.push(Box::new(listener));
    }

    pub(super) fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    pub(super) fn started(&mut self, task: Option<&UserMessage>) {
        if let Some(task) = task {
            self.event(|redactor| Event::prompt(redactor, &task.text));
        }
        self.event(|_| Event::lifecycle(Phase::TurnStart));
    }

    pub(super) fn compacting(&mut self) {
        self.event(|_| Event::lifecycle(Phase::Compact));
    }

    pub(super) fn delta(&mut self, delta: Delta<'_>) {
        let (stream, piece, update): (_, _, fn(String) -> Update) = match delta {
            _ if self.listeners.is_empty() => return,
            Delta::Text(piece) => (&mut self.text, piece, Update::Text),
            Delta::Reasoning(piece) => (&mut self.reasoning, piece, Update::Reasoning),
            Delta::Arguments(_) => return,
            Delta::Discard => {
                if self.text.take().or(self.reasoning.take()).is_some() {
                    self.send(Update::Discard);
                }
                return;
            }
        };
        let mut safe = String::new();
        stream
            .get_or_insert_with(|| self.redactor.stream())
            .push(piece, &mut safe);
        self.send_piece(update, safe);
    }

    /// Sends what the redactor was holding back in case it began a secret.
    fn flush(&mut self) {
        let rest = |stream: Option<RedactStream>| {
            let mut safe = String::new();
            stream
                .into_iter()
                .for_each(|stream| stream.finish(&mut safe));
            safe
        };
        let (reasoning, text) = (rest(self.reasoning.take()), rest(self.text.take()));
        self.send_piece(Update::Reasoning, reasoning);
        self.send_piece(Update::Text, text);
    }

    pub(super) fn replied(&mut self, reply: &Reply) {
        let (reasoning, text) = (&reply.message.reasoning, &reply.message.text);
        if self.reasoning.is_none() {
            self.delta(Delta::Reasoning(reasoning));
        }
        if self.text.is_none() {
            self.delta(Delta::Text(text));
        }
        self.flush();
        if !reasoning.is_empty() {
            self.event(|redactor| Event::thinking(redactor, reasoning).with_model(&reply.model));
        }
        if !text.is_empty() {
            self.event(|redactor| Event::message(redactor, text).with_model(&reply.model));
        }
    }

    pub(super) fn calling(&mut self, call: &ToolCall) {
        self.event(|redactor| {
            Event::tool_call(
                redactor,
                call.id.as_str(),
                &call.name,
                call.arguments.to_value(),
            )
        });
    }

    pub(super) fn answered(&mut self, answer: &Answer) {
        self.event(|redactor| match answer {
            Answer::Done(result) => {
                // To whoever watches, a command that failed is a failure, as in other agents' transcripts.
                let ok =
                    result.error().is_none() && result.exit_code().is_none_or(|code| code == 0);
                Event::tool_result(
                    redactor,
                    result.call_id().as_str(),
                    ok,
                    result.exit_code(),
                    &result.model_text(),
                )
            }
            Answer::Suspended(ApprovalRequest { call, reason }) => {
                let display = format!("{} {}", call.name, call.arguments.to_value());
                Event::approval_request(
                    redactor,
                    Some(call.id.as_str()),
                    &call.name,
                    &display,
                    Some(reason),
                )
            }
        });
    }

    pub(super) fn ended(&mut self, status: &Status) {
        match status {
            // The approval request stays the last word, so that the session shows as waiting.
            Status::Suspended => return,
            Status::Ok | Status::Cancelled => {}
            failure => self.event(|redactor| Event::error(redactor, &failure.to_string(), true)),
        }
        self.event(|_| Event::lifecycle(Phase::TurnEnd));
    }

    fn event(&mut self, make: impl FnOnce(&Redactor) -> Event) {
        if !self.listeners.is_empty() {
            self.send(Update::Event(
                make(&self.redactor).with_time(SystemTime::now()),
            ));
        }
    }

    fn send_piece(&mut self, update: fn(String) -> Update, piece: String) {
        if !piece.is_empty() {
            self.send(update(piece));
        }
    }

    fn send(&mut self, update: Update) {
        self.listeners
            .iter_mut()
            .for_each(|listener| listener(update.clone()));
    }
}
