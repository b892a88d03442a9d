use agent_core::message::JsonObject;
use agent_core::provider::{Delta, ProviderError};
use serde::Deserialize;
use serde_json::Value;

use crate::model::wire::assembly::{Piece, json_text};
use crate::model::wire::decoder::{Decoder, Progress, read};
use crate::model::wire::layout::{append, string};
use crate::model::wire::{Call, Turn};

#[derive(Deserialize)]
struct Chunk<'a> {
    model: Option<&'a str>,
    choices: Option<Vec<Choice<'a>>>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    index: Option<u64>,
    delta: Option<ReplyMessage<'a>>,
    message: Option<ReplyMessage<'a>>,
    finish_reason: Option<&'a str>,
    native_finish_reason: Option<&'a str>,
}

#[derive(Deserialize)]
struct ReplyMessage<'a> {
    content: Option<Content<'a>>,
    refusal: Option<&'a str>,
    reasoning_content: Option<&'a str>,
    reasoning: Option<&'a str>,
    reasoning_details: Option<Vec<JsonObject>>,
    extra_content: Option<Value>,
    tool_calls: Option<Vec<ReceivedCall<'a>>>,
    function_call: Option<Invocation<'a>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "content that is a string or a list of parts")]
enum Content<'a> {
    Text(&'a str),
    Parts(Vec<Part<'a>>),
}

#[derive(Deserialize)]
struct Part<'a> {
    text: Option<&'a str>,
    thinking: Option<Content<'a>>,
    signature: Option<&'a str>,
}

/// A call, or in a stream a piece of one.
#[derive(Default, Deserialize)]
struct ReceivedCall<'a> {
    index: Option<i64>,
    id: Option<&'a str>,
    function: Option<Invocation<'a>>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Invocation<'a> {
    name: Option<&'a str>,
    #[serde(default)]
    arguments: Value,
}

#[derive(Default)]
pub(in crate::model::wire) struct Reader {
    /// The reply came as a `message`, and not as deltas.
    whole: bool,
    has_deltas: bool,
    is_gemini: bool,
    details: Vec<JsonObject>,
    kept: JsonObject,
}

impl Reader {
    pub fn new(call: &Call<'_>) -> Self {
        Self {
            is_gemini: call.endpoint.dialect.signs_calls || call.name.has("gemini-"),
            ..Self::default()
        }
    }

    /// Some streams also carry a `message` with the whole reply so far. This adds what the deltas left out of it.
    fn catch_up(&mut self, mut message: ReplyMessage<'_>, is_last: bool, turn: &mut Turn<'_>) {
        message.content = match message.content {
            Some(Content::Text(text)) => text.strip_prefix(&turn.text).map(Content::Text),
            parts => parts.filter(|_| turn.text.is_empty()),
        };
        if !turn.reasoning.is_empty() {
            message.reasoning = None;
            message.reasoning_content = None;
            message.reasoning_details = None;
        }
        if turn.calls.len() > 0 || !is_last {
            message.tool_calls = None;
            message.function_call = None;
        }
        self.whole |= is_last;
        self.add_message(message, turn);
    }

    fn add_message(&mut self, message: ReplyMessage<'_>, turn: &mut Turn<'_>) {
        // Some servers send the same words in both fields.
        let fields = [
            ("reasoning_content", message.reasoning_content),
            ("reasoning", message.reasoning),
        ];
        if let Some((field, text)) = fields
            .into_iter()
            .find_map(|(field, text)| Some((field, non_empty(text)?)))
        {
            self.think(field, text, turn);
        }
        if let Some(content) = message.content {
            self.content(content, false, turn);
        }
        if let Some(refusal) = non_empty(message.refusal) {
            turn.ending.refuse();
            turn.add_text(refusal);
        }
        message
            .reasoning_details
            .into_iter()
            .flatten()
            .for_each(|detail| self.detail(detail));
        if let Some(extra) = message.extra_content {
            self.kept.insert("extra_content".into(), extra);
        }
        let legacy = message
            .function_call
            .filter(|_| message.tool_calls.is_none());
        let legacy = legacy.map(|function| ReceivedCall {
            function: Some(function),
            ..ReceivedCall::default()
        });
        message
            .tool_calls
            .into_iter()
            .flatten()
            .chain(legacy)
            .for_each(|call| self.call(call, turn));
    }

    fn think(&mut self, field: &str, text: &str, turn: &mut Turn<'_>) {
        if turn.reasoning.is_empty() {
            self.kept.insert("reasoning_field".into(), field.into());
        }
        turn.add_reasoning(text);
    }

    fn content(&mut self, content: Content<'_>, is_thinking: bool, turn: &mut Turn<'_>) {
        match content {
            Content::Text(text) if is_thinking => self.think("content", text, turn),
            Content::Text(text) => turn.add_text(text),
            Content::Parts(parts) => {
                for part in parts {
                    if let Some(signature) = non_empty(part.signature) {
                        self.kept.insert("signature".into(), signature.into());
                    }
                    if let Some(thinking) = part.thinking {
                        self.content(thinking, true, turn);
                    }
                    if let Some(text) = part.text {
                        self.content(Content::Text(text), is_thinking, turn);
                    }
                }
            }
        }
    }

    /// A stream sends one of OpenRouter's details as pieces of text, and then its signature.
    fn detail(&mut self, detail: JsonObject) {
        let goes_on = |last: &&mut JsonObject| {
            let same = |name| last.get(name) == detail.get(name);
            let is_text = matches!(
                string(&detail, "type"),
                "reasoning.text" | "reasoning.summary"
            );
            !self.whole
                && is_text
                && same("type")
                && same("index")
                && string(last, "signature").is_empty()
        };
        let Some(last) = self.details.last_mut().filter(goes_on) else {
            return self.details.push(detail);
        };
        for (name, value) in detail {
            match (name.as_str(), value) {
                (_, Value::Null) => {}
                ("text" | "summary", Value::String(more)) => append(last, &name, &more),
                (_, value) => {
                    last.insert(name, value);
                }
            }
        }
    }

    fn call(&self, call: ReceivedCall<'_>, turn: &mut Turn<'_>) {
        let function = call.function.unwrap_or_default();
        let piece = Piece {
            index: call.index,
            id: call.id.unwrap_or_default(),
            name: function.name.unwrap_or_default(),
            arguments: &json_text(&function.arguments),
            extra: call.extra_content,
        };
        turn.emit(Delta::Arguments(piece.arguments));
        if !self.whole {
            turn.calls.add_piece(piece);
        } else if [piece.id, piece.name, piece.arguments] != [""; 3] {
            turn.calls.add_whole(piece);
        }
    }
}

impl Decoder for Reader {
    fn frame(&mut self, frame: Value, turn: &mut Turn<'_>) -> Result<Progress, ProviderError> {
        let chunk: Chunk = read(&frame)?;
        turn.set_model(chunk.model);
        for choice in chunk
            .choices
            .into_iter()
            .flatten()
            .filter(|choice| choice.index.unwrap_or(0) == 0)
        {
            let reason = non_empty(choice.finish_reason);
            if let Some(delta) = choice.delta {
                self.has_deltas = true;
                self.add_message(delta, turn);
            }
            match choice.message {
                Some(message) if !self.has_deltas => {
                    self.whole = true;
                    self.add_message(message, turn);
                }
                Some(message) => self.catch_up(message, reason.is_some(), turn),
                None => {}
            }
            // A gateway calls any reason that it does not know `stop`, and passes the model's own on beside it.
            for reason in reason.into_iter().chain(choice.native_finish_reason) {
                turn.ending.add_reason(reason);
            }
        }
        turn.bill.read_openai(&frame, self.is_gemini);
        // Usage, or an error, can still follow the finish reason.
        Ok(Progress::More)
    }

    fn finish(&mut self, done: bool, turn: &mut Turn<'_>) -> bool {
        let details = self.details.drain(..).map(Value::Object).collect();
        let lists = [
            ("reasoning_details", details),
            ("calls", turn.calls.end_pieces()),
        ];
        let lists = lists
            .into_iter()
            .filter(|(_, list)| !list.iter().all(Value::is_null));
        self.kept
            .extend(lists.map(|(name, list)| (name.into(), list.into())));
        turn.opaque = (!self.kept.is_empty()).then(|| std::mem::take(&mut self.kept).into());
        done || self.whole || turn.ending.is_stated()
    }
}

fn non_empty(text: Option<&str>) -> Option<&str> {
    text.filter(|text| !text.is_empty())
}
