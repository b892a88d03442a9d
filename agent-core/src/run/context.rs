//! Keeps the history inside the model's window.
//!
//! Three remedies are tried in turn: old results shrink, old turns are summarised, and the newest results
//! shrink. Each aims well under the limit, because every rewrite costs the server's prompt cache. No tokenizer
//! is shipped: sizes are bytes, converted at the rate that the server's last count implies.

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Run, Status, history};
use crate::message::{Arguments, Message};
use crate::provider::{ErrorKind, Finish, ProviderError, Reply, Usage};
use crate::text::{Keep, Limit, truncate, truncate_with};
use crate::tool::ToolSpec;

const SHRUNK_RESULT_BYTES: usize = 400;
const SHRUNK: &str =
    "\n[truncated: cut to fit the context window; call again, for less, if you need it]\n";
const BYTES_AROUND_A_MESSAGE: usize = 16;
const BYTES_AN_IMAGE_COUNTS_AS: usize = 4000;
const MAX_REFUSALS_IN_A_ROW: u32 = 8;
const SUMMARISE: &str = "Below is the earlier part of your work as an agent. Summarise it so that you can carry on \
    without it: what was asked, found and changed (with paths and names), what failed, and what is left. Be brief.";
const SUMMARY_HEADING: &str = "[Your own summary of earlier work, which was removed to save space]";

/// The request that is open.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Question {
    /// The end of the span being summarised, or `None` for an ordinary turn.
    pub(super) summarises: Option<usize>,
    message_bytes: usize,
    other_bytes: usize,
}

/// What has been learned of how much the model can take.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Gauge {
    pub(super) model_window: Option<u64>,
    bytes_per_token: Option<f64>,
    /// The fewest bytes of messages that the server has refused.
    refused_bytes: Option<usize>,
    refusals_in_a_row: u32,
    last_refusal: Option<ProviderError>,
}

impl Gauge {
    pub(super) fn accepted(&mut self, question: Question, usage: Option<Usage>) {
        (self.refusals_in_a_row, self.last_refusal) = (0, None);
        if let (None, Some(tokens @ 1..)) =
            (question.summarises, usage.map(|usage| usage.input_tokens))
        {
            let bytes = question.message_bytes.saturating_add(question.other_bytes);
            self.bytes_per_token = Some((bytes as f64 / tokens as f64).clamp(1.0, 5.0));
        }
    }

    pub(super) fn refused(&mut self, question: Question, error: ProviderError) {
        self.refused_bytes = Some(
            question
                .message_bytes
                .min(self.refused_bytes.unwrap_or(usize::MAX)),
        );
        self.refusals_in_a_row += 1;
        self.last_refusal = Some(error);
    }
}

impl Run {
    /// Compacts the history if it needs it, and says what to ask. It fails when the server has refused a request
    /// and no smaller one can be made.
    pub(super) fn fit_context(&mut self, tools: &[ToolSpec]) -> Result<Question, ProviderError> {
        let spec_size = |tool: &ToolSpec| {
            tool.name.len() + tool.description.len() + json_size(&tool.parameters)
        };
        let other_bytes = self.setup.system.as_deref().map_or(0, str::len)
            + tools.iter().map(spec_size).sum::<usize>();
        let room = self.room(other_bytes);
        let mut question = Question {
            summarises: None,
            message_bytes: size(&self.history),
            other_bytes,
        };
        if question.message_bytes > room {
            question.summarises = self.compact(room);
            question.message_bytes = match question.summarises {
                Some(_) => size(self.summary_prompt.as_slice()),
                None => size(&self.history),
            };
        }
        let gauge = &self.progress.context;
        let no_smaller = gauge
            .refused_bytes
            .is_some_and(|refused| question.message_bytes >= refused);
        match &gauge.last_refusal {
            Some(error) if no_smaller || gauge.refusals_in_a_row >= MAX_REFUSALS_IN_A_ROW => {
                Err(error.clone())
            }
            _ => Ok(question),
        }
    }

    /// How many bytes of messages a request may hold.
    fn room(&self, other_bytes: usize) -> usize {
        let gauge = &self.progress.context;
        let by_window = self
            .setup
            .limits
            .context_window
            .or(gauge.model_window)
            .map(|window| {
                let for_reply = self
                    .setup
                    .settings
                    .max_output_tokens
                    .map_or(window / 8, u64::from)
                    .min(window / 2);
                // A tenth is held back for the error in the estimate.
                let bytes =
                    (window - for_reply) as f64 * 0.9 * gauge.bytes_per_token.unwrap_or(3.0);
                (bytes as usize).saturating_sub(other_bytes)
            });
        let by_refusal = gauge.refused_bytes.map(|refused| refused / 4 * 3);
        by_window
            .into_iter()
            .chain(by_refusal)
            .min()
            .unwrap_or(usize::MAX)
    }

    /// Shrinks results, or else prepares a request for a summary and returns the end of its span.
    fn compact(&mut self, room: usize) -> Option<usize> {
        let newest = history::last_turn(&self.history).map_or(0, |(index, _)| index);
        let mut total = size(&self.history);
        self.history.rewrite_results(0..newest, |text| {
            let cut = (total > room / 2).then(|| shrunk(text, SHRUNK_RESULT_BYTES))??;
            total -= text.len() - cut.len();
            Some(cut)
        });
        if total > room / 4 * 3
            && let Some(end) = self.span_to_summarise(room, newest)
        {
            let transcript = transcript(&self.history[..end]);
            // This request has no system prompt and no tools, so it has their room too.
            let transcript = truncate(
                &transcript,
                Limit::Bytes(self.room(0) / 4 * 3),
                Keep::Middle,
            )
            .text;
            self.summary_prompt = Some(Message::user(format!("{SUMMARISE}\n\n{transcript}")));
            return Some(end);
        }
        if total > room {
            let results = || history::results(&self.history[newest..]);
            let rest = total - results().map(|result| result.text().len()).sum::<usize>();
            let share = room.saturating_sub(rest) / results().count().max(1);
            let range = newest..self.history.len();
            self.history
                .rewrite_results(range, |text| shrunk(text, share.max(SHRUNK_RESULT_BYTES)));
        }
        None
    }

    /// The oldest turns, up to a tail that fits a quarter of the room. It never parts a call from its result.
    fn span_to_summarise(&self, room: usize, newest: usize) -> Option<usize> {
        let task = self.progress.task;
        let mut end = newest.max(task).min(self.history.len());
        let mut tail = size(&self.history[end..]);
        for (index, message) in self.history[..end].iter().enumerate().rev() {
            tail += message_size(message);
            if tail <= room / 4 && !matches!(message, Message::Tool(_)) {
                end = index;
            }
        }
        // The task stays, and a span little larger than a summary is not worth a turn.
        let removable = self.history[..end]
            .iter()
            .enumerate()
            .filter(|(index, _)| *index != task);
        let removable: usize = removable.map(|(_, message)| message_size(message)).sum();
        (removable > 2 * max_summary_bytes(room)).then_some(end)
    }

    pub(super) fn take_summary(&mut self, question: Question, end: usize, reply: Reply) {
        if reply.finish == Finish::Refused || reply.message.text.trim().is_empty() {
            let message =
                "the history must be summarised to fit the window, and the model gave no summary";
            return self.stop(Status::ProviderError(ProviderError::new(
                ErrorKind::ContextOverflow,
                message,
            )));
        }
        let (task, end) = (self.progress.task, end.min(self.history.len()));
        let limit = Limit::Bytes(max_summary_bytes(self.room(question.other_bytes)));
        let summary = format!(
            "{SUMMARY_HEADING}\n{}",
            self.secrets.masked(reply.message.text)
        );
        let summary = Message::user(truncate(&summary, limit, Keep::Head).text);
        let (kept, task) = match self.history[..end].get(task) {
            Some(task) => (vec![task.clone(), summary], 0),
            None => (vec![summary], task.saturating_sub(end) + 1),
        };
        self.history.splice(0..end, kept);
        self.progress.task = task;
        self.progress.has_forgotten_turns = true;
    }
}

/// `text` cut down to `bytes`, if it is longer.
fn shrunk(text: &str, bytes: usize) -> Option<String> {
    let cut = truncate_with(text, Limit::Bytes(bytes), Keep::Middle, SHRUNK);
    cut.truncated.then(|| cut.text.into_owned())
}

fn max_summary_bytes(room: usize) -> usize {
    (room / 8).max(SHRUNK_RESULT_BYTES)
}

fn transcript(messages: &[Message]) -> String {
    let mut text = String::new();
    for message in messages {
        // Writing to a string cannot fail.
        let _ = match message {
            Message::User(user) => writeln!(text, "User: {}", user.text),
            Message::Tool(result) => {
                writeln!(text, "Result of {}: {}", result.name(), result.model_text())
            }
            Message::Assistant(turn) => {
                writeln!(text, "You: {}", turn.text).and(turn.calls.iter().try_for_each(|call| {
                    let arguments = call.arguments.to_value().to_string();
                    let arguments =
                        truncate(&arguments, Limit::Bytes(SHRUNK_RESULT_BYTES), Keep::Head).text;
                    writeln!(text, "You called {} {arguments}", call.name)
                }))
            }
        };
    }
    text
}

fn size(messages: &[Message]) -> usize {
    messages.iter().map(message_size).sum()
}

fn message_size(message: &Message) -> usize {
    let arguments_size = |arguments: &Arguments| {
        arguments
            .as_object()
            .into_iter()
            .flatten()
            .map(field_size)
            .sum::<usize>()
    };
    BYTES_AROUND_A_MESSAGE
        + match message {
            Message::User(user) => user.text.len() + user.images.len() * BYTES_AN_IMAGE_COUNTS_AS,
            Message::Tool(result) => result.text().len(),
            Message::Assistant(turn) => {
                let calls = turn
                    .calls
                    .iter()
                    .map(|call| call.name.len() + arguments_size(&call.arguments));
                turn.text.len() + turn.reasoning.len() + calls.sum::<usize>()
            }
        }
}

fn field_size((name, value): (&String, &Value)) -> usize {
    name.len() + json_size(value)
}

/// About the length of `value` as JSON, without writing it.
fn json_size(value: &Value) -> usize {
    4 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(json_size).sum(),
        Value::Object(fields) => fields.iter().map(field_size).sum(),
        _ => 0,
    }
}
