//! A reply while it arrives.

use agent_core::message::{AssistantMessage, Opaque};
use agent_core::provider::{Delta, Finish, OnDelta, ProviderError, Reply};
use agent_core::tool::ToolSpec;
use serde_json::Value;

use super::assembly::{Assembly, Piece};
use super::ending::Ending;
use super::{Bill, Call};

/// What a protocol's frames are mapped onto.
pub(in crate::model) struct Turn<'a> {
    on_delta: OnDelta<'a>,
    pub(super) text: String,
    pub(super) reasoning: String,
    pub(super) calls: Assembly<'a>,
    pub(super) ending: Ending,
    /// What the server must see again.
    pub(super) opaque: Option<Value>,
    pub model: Option<String>,
    pub bill: Bill,
    /// The model has written something.
    pub has_begun: bool,
}

impl<'a> Turn<'a> {
    pub fn new(tools: &'a [ToolSpec], on_delta: OnDelta<'a>) -> Self {
        Self {
            on_delta,
            text: String::new(),
            reasoning: String::new(),
            calls: Assembly::new(tools),
            ending: Ending::default(),
            opaque: None,
            model: None,
            bill: Bill::default(),
            has_begun: false,
        }
    }

    /// Reports a piece without keeping it.
    pub(super) fn emit(&mut self, delta: Delta<'_>) {
        if !matches!(
            delta,
            Delta::Text("") | Delta::Reasoning("") | Delta::Arguments("")
        ) {
            self.has_begun = true;
            (self.on_delta)(delta);
        }
    }

    pub(super) fn add_text(&mut self, more: &str) {
        self.text.push_str(more);
        self.emit(Delta::Text(more));
    }

    pub(super) fn add_reasoning(&mut self, more: &str) {
        self.reasoning.push_str(more);
        self.emit(Delta::Reasoning(more));
    }

    /// Adds and reports a call that came whole. See [`Assembly::add_whole`].
    pub(super) fn add_call(&mut self, call: Piece<'_>) -> Option<usize> {
        self.emit(Delta::Arguments(call.arguments));
        self.calls.add_whole(call)
    }

    /// Makes these the turn's whole text and reasoning, and reports whatever the deltas so far got wrong.
    pub(super) fn set_content(&mut self, reasoning: &str, text: &str) {
        if !reasoning.starts_with(&self.reasoning) || !text.starts_with(&self.text) {
            self.emit(Delta::Discard);
            self.reasoning.clear();
            self.text.clear();
        }
        self.add_reasoning(&reasoning[self.reasoning.len()..]);
        self.add_text(&text[self.text.len()..]);
    }

    pub(super) fn set_model(&mut self, model: Option<&str>) {
        if let Some(model) =
            model.filter(|&model| !model.is_empty() && self.model.as_deref() != Some(model))
        {
            self.model = Some(model.into());
        }
    }

    /// How the reply ended, once all of it has come.
    pub fn judge(&mut self, call: &Call<'_>) -> Result<Finish, ProviderError> {
        if call.options.split_think_tags
            && let Some((thought, answer)) = self.text.clone().split_once("</think>")
        {
            let thought = thought.trim().trim_start_matches("<think>").trim_start();
            self.set_content(&format!("{}{thought}", self.reasoning), answer.trim_start());
        }
        self.ending
            .judge(!self.text.trim().is_empty(), self.calls.len() > 0)
    }

    pub fn into_reply(self, finish: Finish, call: &Call<'_>) -> Reply {
        let calls = self
            .calls
            .finish(self.ending.may_be_cut(), call.request.messages);
        let mut message = AssistantMessage::new(self.text, calls);
        message.reasoning = self.reasoning;
        message.opaque = self.opaque.map(|data| Opaque::new(&call.maker, data));
        let mut reply = Reply::new(self.model.unwrap_or_else(|| call.model.into()), message);
        reply.finish = finish;
        reply.usage = self.bill.usage;
        reply
    }
}
