//! The records of `~/.gemini/tmp/*/chats/session-*`.
//!
//! Gemini CLI writes a message again whenever it changes, so each piece is emitted the first time it is seen. When it
//! compacts or trims its history, it writes all that it keeps again under new ids, and those copies are passed over.

use agent_core::event::{Event, Phase};
use serde::Deserialize;
use serde_json::json;

use super::context::{Context, IMAGE, set_if_valid};
use super::dialect::Dialect;
use super::json::{Field, Json, join};

/// What Gemini CLI has the model answer to the summary that replaces old turns.
const AFTER_SUMMARY: &str = "Got it. Thanks for the additional context!";
const CONTEXT: &str = "<session_context>";

/// A header, a message, an update, or a whole session.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record<'a> {
    #[serde(borrow)]
    session_id: Field<'a>,
    messages: Field<'a, Record<'a>>,
    #[serde(rename = "$set")]
    set: Field<'a, Record<'a>>,
    #[serde(rename = "$rewindTo")]
    rewind_to: Field<'a>,
    id: Field<'a>,
    timestamp: Field<'a>,
    r#type: Field<'a>,
    model: Field<'a>,
    content: Field<'a, Part<'a>>,
    thoughts: Field<'a, Thought<'a>>,
    tool_calls: Field<'a, Call<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(borrow)]
    text: Field<'a>,
    thought: Field<'a>,
    inline_data: Field<'a>,
    function_response: Field<'a>,
}

#[derive(Deserialize)]
struct Thought<'a> {
    #[serde(borrow)]
    subject: Field<'a>,
    description: Field<'a>,
    timestamp: Field<'a>,
}

#[derive(Deserialize)]
struct Call<'a> {
    #[serde(borrow)]
    id: Field<'a>,
    name: Field<'a>,
    args: Json,
    status: Field<'a>,
    timestamp: Field<'a>,
    result: Field<'a, Response<'a>>,
}

/// Any level of `{functionResponse: {response: {output}}}`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    #[serde(borrow)]
    function_response: Field<'a, Response<'a>>,
    response: Field<'a, Response<'a>>,
    output: Field<'a>,
    error: Field<'a>,
    text: Field<'a>,
}

impl Record<'_> {
    fn text(&self) -> String {
        let is_hidden = |part: &Part<'_>| {
            part.thought.is(true) || part.text.str().starts_with("<hook_context>")
        };
        self.content
            .text(|part| if is_hidden(part) { "" } else { part.text.str() })
            .into()
    }
}

impl Response<'_> {
    fn as_text(&self) -> &str {
        match self.function_response.object().or(self.response.object()) {
            Some(inner) => inner.as_text(),
            None => self.output.or(self.error.or(self.text.str())),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Chat {
    /// The id and text of the last reply, which may yet grow.
    last_reply: (String, String),
    has_messages: bool,
    /// The history is being written again.
    is_rewriting: bool,
}

impl Dialect for Chat {
    fn map(&mut self, record: &str, cx: &mut Context) -> serde_json::Result<()> {
        self.record(serde_json::from_str(record)?, cx);
        Ok(())
    }
}

impl Chat {
    fn record(&mut self, mut record: Record<'_>, cx: &mut Context) {
        set_if_valid(&mut cx.session.id, record.session_id.str());
        cx.set_time(record.timestamp.str());
        if let Field::Text(id) = &record.rewind_to {
            cx.emit(
                "rewind",
                Event::unknown(&cx.redactor, json!({ "$rewindTo": id })),
            );
        }
        if !record.r#type.str().is_empty() {
            if record.id.str().is_empty() {
                record.id = Field::Text(format!("{}:{}", cx.line, cx.events.len()).into());
            }
            return self.message(record, cx);
        }
        for update in record.set.into_objects() {
            self.record(*update, cx);
        }
        let messages: Vec<_> = record.messages.into_objects().collect();
        if !messages.is_empty() {
            self.history(messages, cx);
        }
    }

    /// The whole list of messages, as it now stands.
    fn history(&mut self, messages: Vec<Box<Record<'_>>>, cx: &mut Context) {
        let is_rewritten = self.has_messages;
        let mut messages = messages.into_iter().peekable();
        while let Some(message) = messages.next() {
            let follows_summary =
                |next: &Record<'_>| next.r#type.str() == "gemini" && next.text() == AFTER_SUMMARY;
            let is_summary = message.r#type.str() == "user"
                && messages.next_if(|next| follows_summary(next)).is_some();
            if !is_summary {
                self.is_rewriting = is_rewritten;
                self.record(*message, cx);
            } else if cx.seen.is_new(("user", message.text())) {
                cx.seen.remember(("gemini", AFTER_SUMMARY));
                cx.lifecycle("compacted", Phase::Compact);
            }
        }
        self.is_rewriting = false;
    }

    /// Whether `text` is something said before that now comes under another id.
    fn is_copy(&mut self, kind: &str, text: &str, cx: &mut Context) -> bool {
        let is_new = cx.seen.is_new((kind, text));
        if kind == "user" && text.trim_start().starts_with(CONTEXT) {
            // Every history starts with this, so a second one starts a rewrite.
            self.is_rewriting = self.has_messages;
            return true;
        }
        self.has_messages = true;
        if is_new && kind == "user" && !text.is_empty() {
            // A new prompt ends the rewrite.
            self.is_rewriting = false;
        }
        self.is_rewriting && !is_new
    }

    fn message(&mut self, message: Record<'_>, cx: &mut Context) {
        let id = message.id.str();
        let text = message.text();
        if self.is_copy(message.r#type.str(), &text, cx) {
            cx.seen.remember(id);
        }
        if message.r#type.str() != "gemini" {
            if cx.seen.is_new(id) {
                notice(&message, &text, cx);
            }
            return;
        }
        set_if_valid(&mut cx.session.model, message.model.str());
        for (index, thought) in message.thoughts.objects().enumerate() {
            if cx.seen.is_new((id, "thought", index)) {
                cx.set_time(thought.timestamp.or(message.timestamp.str()));
                let text = join([thought.subject.str(), thought.description.str()]);
                cx.emit("gemini:thought", Event::thinking(&cx.redactor, &text));
            }
        }
        cx.set_time(message.timestamp.str());
        self.reply(id, &text, cx);
        for (index, call) in message.tool_calls.into_objects().enumerate() {
            cx.set_time(call.timestamp.or(message.timestamp.str()));
            tool_call(*call, (id, index), cx);
        }
    }

    fn reply(&mut self, id: &str, text: &str, cx: &mut Context) {
        let (last_id, last_text) = &self.last_reply;
        let is_first = !text.is_empty() && cx.seen.is_new(id);
        if is_first || (id == last_id && text != last_text) {
            // The new part is found after redaction, or a secret that straddles the two would be missed.
            let whole = cx.redactor.redact(text);
            let known = cx.redactor.redact(last_text);
            let new_part = whole
                .strip_prefix(&*known)
                .filter(|_| !is_first)
                .unwrap_or(&whole);
            cx.message("gemini:text", new_part);
            self.last_reply = (id.into(), text.into());
        }
    }
}

/// A message that is not the model's.
fn notice(message: &Record<'_>, text: &str, cx: &mut Context) {
    let has = |field: fn(&Part<'_>) -> bool| message.content.objects().any(field);
    match message.r#type.str() {
        "user" if has(|part| part.function_response.object().is_some()) && text.is_empty() => {}
        "user" if has(|part| part.inline_data.object().is_some()) && text.is_empty() => {
            cx.prompt("user:prompt", IMAGE)
        }
        "user" => cx.prompt("user:prompt", text),
        "error" => cx.error("error", text, false),
        "info" if text == "Request cancelled." => cx.lifecycle("info:cancelled", Phase::TurnEnd),
        _ => {}
    }
}

/// `place` is the message's id and the call's index in it.
fn tool_call(call: Call<'_>, place: (&str, usize), cx: &mut Context) {
    let Call {
        id,
        name,
        mut args,
        status,
        result,
        ..
    } = call;
    let id = if id.str().is_empty() {
        format!("{}:{}", place.0, place.1)
    } else {
        id.str().into()
    };
    let is_new = cx.seen.is_new((place.0, &id, "call"));
    let waits = status.str() == "awaiting_approval" && cx.seen.is_new((place.0, &id, "approval"));
    if is_new || waits {
        let event = Event::tool_call(&cx.redactor, &id, name.or("unknown"), args.take());
        if is_new {
            cx.call("gemini:tool_call", event, waits);
        } else if let Some(request) = event.to_approval_request() {
            cx.emit("gemini:tool_call", request);
        }
    }
    if matches!(status.str(), "success" | "error" | "cancelled")
        && cx.seen.is_new((place.0, &id, "result"))
    {
        let output = result.text(Response::as_text);
        let code = exit_code(&output).filter(|_| name.str() == "run_shell_command");
        let ok = status.str() == "success" && code.is_none_or(|code| code == 0);
        cx.emit(
            "gemini:tool_result",
            Event::tool_result(&cx.redactor, id, ok, code, &output),
        );
    }
}

/// A command that ran has the status `success`. How it ended is among the last lines of its output.
fn exit_code(output: &str) -> Option<i32> {
    output
        .lines()
        .rev()
        .take(5)
        .find_map(|line| line.strip_prefix("Exit Code: ")?.trim().parse().ok())
}
