//! A reply while it arrives.

use std::collections::HashSet;

use agent_core::message::{Arguments, AssistantMessage, CallId, Message, Opaque, ToolCall};
use agent_core::provider::{Delta, Finish, OnDelta, Reply, Usage};
use serde::Deserialize;
use serde_json::Value;

use super::Call;

pub(in crate::model) struct Turn<'a> {
    on_delta: OnDelta<'a>,
    pub(super) text: String,
    pub(super) reasoning: String,
    pub(super) calls: Vec<DraftCall>,
    pub(super) finish: Finish,
    /// What the server must see again.
    pub(super) opaque: Option<Value>,
    pub model: Option<String>,
    pub usage: Option<Usage>,
    pub hour_cache_writes: u64,
    pub stated_cost: Option<f64>,
}

#[derive(Default)]
pub(super) struct DraftCall {
    pub id: String,
    pub name: String,
    /// JSON text, parsed once it is whole.
    pub arguments: String,
}

impl<'a> Turn<'a> {
    pub fn new(on_delta: OnDelta<'a>) -> Self {
        Self {
            on_delta,
            text: String::new(),
            reasoning: String::new(),
            calls: Vec::new(),
            finish: Finish::Complete,
            opaque: None,
            model: None,
            usage: None,
            hour_cache_writes: 0,
            stated_cost: None,
        }
    }

    /// Reports a piece without keeping it.
    pub(super) fn show(&mut self, delta: Delta<'_>) {
        if !matches!(
            delta,
            Delta::Text("") | Delta::Reasoning("") | Delta::Arguments("")
        ) {
            (self.on_delta)(delta);
        }
    }

    pub(super) fn add_text(&mut self, more: &str) {
        self.text.push_str(more);
        self.show(Delta::Text(more));
    }

    pub(super) fn add_reasoning(&mut self, more: &str) {
        self.reasoning.push_str(more);
        self.show(Delta::Reasoning(more));
    }

    /// Starts a call, and returns its position.
    pub(super) fn open_call(&mut self, id: Option<&str>, name: Option<&str>) -> usize {
        let (id, name) = (
            id.unwrap_or_default().into(),
            name.unwrap_or_default().into(),
        );
        self.calls.push(DraftCall {
            id,
            name,
            arguments: String::new(),
        });
        self.calls.len() - 1
    }

    /// Adds a piece of JSON text, or a whole value, to the call at `position`.
    pub(super) fn add_arguments(&mut self, position: usize, more: &Value) {
        let more = json_text(more);
        self.calls[position].arguments.push_str(&more);
        self.show(Delta::Arguments(&more));
    }

    /// Makes these the turn's whole text and reasoning, and reports whatever the deltas so far got wrong.
    pub(super) fn settle(&mut self, reasoning: &str, text: &str) {
        if !reasoning.starts_with(&self.reasoning) || !text.starts_with(&self.text) {
            self.show(Delta::Discard);
            self.reasoning.clear();
            self.text.clear();
        }
        self.add_reasoning(&reasoning[self.reasoning.len()..]);
        self.add_text(&text[self.text.len()..]);
    }

    pub(super) fn name_model(&mut self, model: Option<&str>) {
        if let Some(model) =
            model.filter(|&model| !model.is_empty() && self.model.as_deref() != Some(model))
        {
            self.model = Some(model.into());
        }
    }

    pub fn into_reply(mut self, call: &Call<'_>) -> Reply {
        if call.options.split_think_tags
            && let Some((thought, answer)) = self.text.clone().split_once("</think>")
        {
            let thought = thought.trim().trim_start_matches("<think>").trim_start();
            self.settle(&format!("{}{thought}", self.reasoning), answer.trim_start());
        }
        let calls = finish_calls(
            self.calls,
            self.finish == Finish::CutOff,
            call.request.messages,
        );
        let mut message = AssistantMessage::new(self.text, calls);
        message.reasoning = self.reasoning;
        message.opaque = self.opaque.map(|data| Opaque::new(&call.maker, data));
        let mut reply = Reply::new(self.model.unwrap_or_else(|| call.model.into()), message);
        (reply.finish, reply.usage) = (self.finish, self.usage);
        reply
    }
}

/// Arguments come as a string of JSON or as the value itself.
pub(super) fn json_text(arguments: &Value) -> std::borrow::Cow<'_, str> {
    match arguments {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        value => value.to_string().into(),
    }
}

/// Parses the arguments, and gives every call an id that no other has.
fn finish_calls(drafts: Vec<DraftCall>, cut_off: bool, history: &[Message]) -> Vec<ToolCall> {
    let earlier = history.iter().filter_map(|message| match message {
        Message::Assistant(turn) => Some(&turn.calls),
        _ => None,
    });
    let mut taken: HashSet<&str> = earlier.flatten().map(|call| call.id.as_str()).collect();
    let calls = drafts.iter().enumerate().map(|(position, draft)| {
        let never_began =
            cut_off && position + 1 == drafts.len() && draft.arguments.trim().is_empty();
        let arguments = if never_began {
            Arguments::Malformed(String::new())
        } else {
            Arguments::parse(&draft.arguments)
        };
        let id = if taken.insert(&draft.id) {
            draft.id.as_str().into()
        } else {
            CallId::random()
        };
        ToolCall::new(&draft.name, arguments).with_id(id)
    });
    calls.collect()
}

/// With neither count, usage is unknown rather than zero.
pub(super) fn usage(input: Option<u64>, output: Option<u64>) -> Option<Usage> {
    input
        .or(output)
        .map(|_| Usage::new(input.unwrap_or(0), output.unwrap_or(0)))
}

/// The breakdown of input or output in both OpenAI protocols.
#[derive(Default, Deserialize)]
pub(super) struct Details {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
}

pub(super) fn detailed(mut usage: Usage, input: Option<Details>, output: Option<Details>) -> Usage {
    let input = input.unwrap_or_default();
    usage.cached_input_tokens = input.cached_tokens.unwrap_or(0);
    usage.cache_write_tokens = input.cache_write_tokens.unwrap_or(0);
    usage.reasoning_tokens = output
        .and_then(|output| output.reasoning_tokens)
        .unwrap_or(0);
    usage
}
