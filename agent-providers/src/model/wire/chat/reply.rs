use std::collections::HashMap;

use agent_core::message::JsonObject;
use agent_core::provider::{ErrorKind, Finish, ProviderError};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::model::wire::layout::{append, string};
use crate::model::wire::turn::{self, DraftCall, json_text};
use crate::model::wire::{Call, Decoder, Progress, Turn, read};

#[derive(Deserialize)]
struct Chunk<'a> {
    model: Option<&'a str>,
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Counts>,
    x_groq: Option<Groq>,
}

#[derive(Deserialize)]
struct Groq {
    usage: Option<Counts>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    index: Option<u64>,
    delta: Option<Said<'a>>,
    message: Option<Said<'a>>,
    finish_reason: Option<&'a str>,
    native_finish_reason: Option<&'a str>,
}

#[derive(Deserialize)]
struct Said<'a> {
    content: Option<Content<'a>>,
    refusal: Option<&'a str>,
    reasoning_content: Option<&'a str>,
    reasoning: Option<&'a str>,
    reasoning_details: Option<Vec<JsonObject>>,
    extra_content: Option<Value>,
    tool_calls: Option<Vec<Piece<'a>>>,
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
}

/// A call, or in a stream a piece of one.
#[derive(Default, Deserialize)]
struct Piece<'a> {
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

#[derive(Deserialize)]
struct Counts {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_cache_hit_tokens: Option<u64>,
    prompt_tokens_details: Option<turn::Details>,
    completion_tokens_details: Option<turn::Details>,
    cost: Option<Value>,
}

#[derive(Default)]
pub(in crate::model::wire) struct Reader {
    thinking_uncounted: bool,
    by_index: HashMap<i64, usize>,
    by_id: HashMap<String, usize>,
    finish_reason: Option<String>,
    cut_upstream: bool,
    refused: bool,
    whole: bool,
    details: Vec<JsonObject>,
    call_extras: Vec<Value>,
    kept: JsonObject,
}

impl Reader {
    pub fn new(call: &Call<'_>) -> Self {
        let thinking_uncounted =
            call.endpoint.dialect.signs_calls || call.model.starts_with("gemini-");
        Self {
            thinking_uncounted,
            ..Self::default()
        }
    }

    fn hear(&mut self, said: Said<'_>, turn: &mut Turn<'_>) {
        // Some servers send the same words in both fields.
        let fields = [
            ("reasoning_content", said.reasoning_content),
            ("reasoning", said.reasoning),
        ];
        if let Some((field, text)) = fields
            .into_iter()
            .find_map(|(field, text)| Some((field, filled(text)?)))
        {
            self.think(field, text, turn);
        }
        if let Some(content) = said.content {
            self.content(content, false, turn);
        }
        if let Some(refusal) = filled(said.refusal) {
            self.refused = true;
            turn.add_text(refusal);
        }
        said.reasoning_details
            .into_iter()
            .flatten()
            .for_each(|detail| self.detail(detail));
        self.kept.extend(
            said.extra_content
                .map(|extra| ("extra_content".into(), extra)),
        );
        let legacy = said.function_call.filter(|_| said.tool_calls.is_none());
        let legacy = legacy.map(|function| Piece {
            function: Some(function),
            ..Piece::default()
        });
        said.tool_calls
            .into_iter()
            .flatten()
            .chain(legacy)
            .for_each(|piece| self.piece(piece, turn));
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
                    part.thinking
                        .into_iter()
                        .for_each(|thinking| self.content(thinking, true, turn));
                    part.text
                        .into_iter()
                        .for_each(|text| self.content(Content::Text(text), is_thinking, turn));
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
                (_, value) => drop(last.insert(name, value)),
            }
        }
    }

    fn piece(&mut self, piece: Piece<'_>, turn: &mut Turn<'_>) {
        let function = piece.function.unwrap_or_default();
        let (id, name) = (filled(piece.id), filled(function.name));
        let held = match (piece.index, id) {
            _ if self.whole => None,
            (Some(index), _) => self.by_index.get(&index).copied(),
            (None, Some(id)) => self.by_id.get(id).copied(),
            (None, None) => turn.calls.len().checked_sub(1).filter(|_| name.is_none()),
        };
        let held = held.filter(|&position| {
            let held = &turn.calls[position];
            let other_id = id.is_some_and(|id| !held.id.is_empty() && held.id != id);
            !(other_id || (name.is_some() && starts_anew(held, &function.arguments)))
        });
        let is_empty = id.is_none() && name.is_none() && json_text(&function.arguments).is_empty();
        if held.is_none() && is_empty && piece.extra_content.is_none() {
            return;
        }
        let position = held.unwrap_or_else(|| turn.open_call(None, None));
        self.by_index
            .extend(piece.index.map(|index| (index, position)));
        if let Some(id) = id {
            turn.calls[position].id = id.into();
            self.by_id.insert(id.into(), position);
        }
        if let Some(name) = name {
            turn.calls[position].name = name.into();
        }
        turn.add_arguments(position, &function.arguments);
        if let Some(extra) = piece.extra_content {
            self.call_extras.resize(turn.calls.len(), Value::Null);
            self.call_extras[position] = extra;
        }
    }

    fn count(&self, counts: Counts, turn: &mut Turn<'_>) {
        turn.stated_cost = counts
            .cost
            .and_then(|cost| cost.as_f64())
            .filter(|&cost| cost >= 0.0)
            .or(turn.stated_cost);
        let Some(usage) = turn::usage(counts.prompt_tokens, counts.completion_tokens) else {
            return;
        };
        let mut usage = turn::detailed(
            usage,
            counts.prompt_tokens_details,
            counts.completion_tokens_details,
        );
        usage.cached_input_tokens = usage
            .cached_input_tokens
            .max(counts.prompt_cache_hit_tokens.unwrap_or(0));
        if self.thinking_uncounted {
            let thinking = counts
                .total_tokens
                .unwrap_or(0)
                .saturating_sub(usage.total_tokens());
            usage.output_tokens += thinking;
            usage.reasoning_tokens = usage.reasoning_tokens.max(thinking);
        }
        turn.usage = Some(usage);
    }
}

impl Decoder for Reader {
    fn frame(&mut self, frame: Value, turn: &mut Turn<'_>) -> Result<Progress, ProviderError> {
        let chunk: Chunk = read(&frame)?;
        turn.name_model(chunk.model);
        for choice in chunk
            .choices
            .into_iter()
            .flatten()
            .filter(|choice| choice.index.unwrap_or(0) == 0)
        {
            self.whole |= choice.delta.is_none() && choice.message.is_some();
            choice
                .delta
                .or(choice.message)
                .into_iter()
                .for_each(|said| self.hear(said, turn));
            self.finish_reason = filled(choice.finish_reason)
                .map(str::to_owned)
                .or(self.finish_reason.take());
            self.cut_upstream |= choice.native_finish_reason.is_some_and(is_cut_off);
        }
        if let Some(counts) = chunk.usage.or(chunk.x_groq.and_then(|groq| groq.usage)) {
            self.count(counts, turn);
        }
        // Usage, or an error, can still follow the finish reason.
        Ok(Progress::More)
    }

    fn finish(&mut self, done: bool, turn: &mut Turn<'_>) -> Result<bool, ProviderError> {
        turn.finish = match self.finish_reason.as_deref() {
            Some(reason @ ("error" | "insufficient_system_resource")) => {
                let message =
                    format!("the server gave up on the reply, with the reason `{reason}`");
                return Err(ProviderError::new(ErrorKind::Retryable, message));
            }
            reason if self.refused || reason.is_some_and(|r| r.starts_with("content_filter")) => {
                Finish::Refused
            }
            reason if self.cut_upstream || reason.is_some_and(is_cut_off) => Finish::CutOff,
            None | Some("stop" | "tool_calls" | "function_call") => Finish::Complete,
            Some(other) => Finish::Other(other.into()),
        };
        let details = self.details.drain(..).map(Value::Object).collect();
        let lists = [
            ("reasoning_details", details),
            ("calls", std::mem::take(&mut self.call_extras)),
        ];
        let lists = lists.into_iter().filter(|(_, list)| !list.is_empty());
        self.kept
            .extend(lists.map(|(name, list)| (name.into(), list.into())));
        turn.opaque = (!self.kept.is_empty()).then(|| std::mem::take(&mut self.kept).into());
        Ok(done || self.whole || self.finish_reason.is_some())
    }
}

fn filled(text: Option<&str>) -> Option<&str> {
    text.filter(|text| !text.is_empty())
}

fn is_cut_off(reason: &str) -> bool {
    ["length", "model_length", "max_tokens", "max_output_tokens"]
        .iter()
        .any(|cut| reason.eq_ignore_ascii_case(cut))
}

/// Tells apart calls that share an index and have no ids of their own: an object begins after a whole one.
fn starts_anew(held: &DraftCall, arguments: &Value) -> bool {
    json_text(arguments).starts_with('{')
        && held.arguments.ends_with('}')
        && serde_json::from_str::<IgnoredAny>(&held.arguments).is_ok()
}
