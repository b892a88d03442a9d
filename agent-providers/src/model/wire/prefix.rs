//! Keeps the encoding of a run's earlier turns, so that each request encodes only the latest.

use std::borrow::Cow;
use std::sync::Arc;

use agent_core::message::Message;
use agent_core::provider::ProviderError;
use serde::Serialize;

use super::writer::{Body, append_entries};
use super::{Call, Protocol, claude};
use crate::model::http::{EndpointId, Payload, Pieces};

/// A request's history, in an order that the server takes.
pub(super) struct History<'a> {
    /// The entries of the first messages.
    prefix: Arc<Pieces>,
    /// The messages after those.
    pub recent: Cow<'a, [Message]>,
}

impl<'a> History<'a> {
    /// `entries` gives the protocol's form of some messages. It is handed whole turns, each with its results.
    pub fn new<E: Serialize>(
        call: &Call<'a>,
        entries: impl FnOnce(&'a [Message]) -> Vec<E>,
    ) -> Result<Self, ProviderError> {
        let messages = call.request.messages;
        let Some(memo) = call.request.memo() else {
            return Ok(Self::without_prefix(call));
        };
        let context = Context::of(call);
        let kept = memo.take::<Prefix>().filter(|it| it.context == context);
        let mut prefix = kept.unwrap_or_else(|| Prefix::empty(context, messages.len()));
        if call.needs_repair(prefix.count) {
            return Ok(Self::without_prefix(call));
        }
        // The prefix takes only results that were sent before. Sharing one stops the run from freeing its plain text.
        if messages.len() > prefix.sent_count {
            prefix.extend(messages, entries)?;
        }
        prefix.sent_count = messages.len();
        let history = Self {
            prefix: prefix.entries.clone(),
            recent: messages[prefix.count..].into(),
        };
        // The message after the prefix decided where it may end.
        memo.keep(prefix.count + 1, prefix);
        Ok(history)
    }

    fn without_prefix(call: &Call<'a>) -> Self {
        Self {
            prefix: Arc::default(),
            recent: call.repaired_history(),
        }
    }

    /// The request. The entries of `body` must have been made from [`recent`](Self::recent).
    pub fn write<F: Serialize, E: Serialize>(
        &self,
        body: Body<F, E>,
    ) -> Result<Payload, ProviderError> {
        body.write(self.prefix.clone(), &self.recent)
    }
}

/// The first messages of a history, which need no repair, as they are sent.
struct Prefix {
    context: Context,
    count: usize,
    entries: Arc<Pieces>,
    /// How many messages the last request had.
    sent_count: usize,
}

impl Prefix {
    fn empty(context: Context, sent_count: usize) -> Self {
        Self {
            context,
            count: 0,
            entries: Arc::default(),
            sent_count,
        }
    }

    /// Takes in the messages up to the latest place where a turn follows a result. No protocol joins those
    /// two in one entry, and the last entry, which may bear a cache mark, comes later.
    fn extend<'a, E: Serialize>(
        &mut self,
        messages: &'a [Message],
        entries: impl FnOnce(&'a [Message]) -> Vec<E>,
    ) -> Result<(), ProviderError> {
        let rest = &messages[self.count..];
        let is_boundary =
            |pair: &[Message]| matches!(pair, [Message::Tool(_), Message::Assistant(_)]);
        let Some(last) = rest.windows(2).rposition(is_boundary) else {
            return Ok(());
        };
        let added = &rest[..=last];
        append_entries(Arc::make_mut(&mut self.entries), &entries(added), added)?;
        self.count += added.len();
        Ok(())
    }
}

/// All that a message's encoding depends on, other than the message.
#[derive(PartialEq)]
struct Context {
    /// Each `Model` has an endpoint of its own, so this stands for its options too.
    endpoint: EndpointId,
    model: String,
    /// The images of earlier tasks may be left out.
    earlier: usize,
    /// These protocols write a turn by the system prompt and the tools on offer.
    prompt_digest: Option<String>,
}

impl Context {
    fn of(call: &Call<'_>) -> Self {
        let depends_on_prompt = match call.protocol {
            Protocol::Anthropic => true,
            #[cfg(feature = "bedrock")]
            Protocol::Bedrock => true,
            #[cfg(feature = "gemini")]
            Protocol::Gemini => false,
            Protocol::Chat | Protocol::Responses | Protocol::Ollama => false,
        };
        Self {
            endpoint: call.endpoint.id,
            model: call.model.into(),
            earlier: call.request.earlier,
            prompt_digest: depends_on_prompt.then(|| claude::prompt_digest(call).into()),
        }
    }
}
