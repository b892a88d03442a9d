//! A reply as it is being written, in pieces that are safe to show.

use super::Update;
use crate::provider::{Delta, Reply};
use crate::text::{RedactStream, Redactor};

pub(super) struct Draft<'a, F> {
    redactor: &'a Redactor,
    show: F,
    text: Option<RedactStream>,
    reasoning: Option<RedactStream>,
}

impl<'a, F: FnMut(Update)> Draft<'a, F> {
    pub(super) fn new(redactor: &'a Redactor, show: F) -> Self {
        Self {
            redactor,
            show,
            text: None,
            reasoning: None,
        }
    }

    pub(super) fn add(&mut self, delta: Delta<'_>) {
        let (stream, piece, update): (_, _, fn(String) -> Update) = match delta {
            Delta::Text(piece) => (&mut self.text, piece, Update::Text),
            Delta::Reasoning(piece) => (&mut self.reasoning, piece, Update::Reasoning),
            Delta::Arguments(_) => return,
            Delta::Discard => return self.discard(),
        };
        let mut safe = String::new();
        stream
            .get_or_insert_with(|| self.redactor.stream())
            .push(piece, &mut safe);
        self.show_piece(update, safe);
    }

    pub(super) fn discard(&mut self) {
        if self.text.take().or(self.reasoning.take()).is_some() {
            (self.show)(Update::Discard);
        }
    }

    /// Shows what the provider did not stream, and what the redactor held back in case it began a secret.
    pub(super) fn finish(mut self, reply: &Reply) {
        if self.reasoning.is_none() {
            self.add(Delta::Reasoning(&reply.message.reasoning));
        }
        if self.text.is_none() {
            self.add(Delta::Text(&reply.message.text));
        }
        let reasoning = rest_of(self.reasoning.take());
        let text = rest_of(self.text.take());
        self.show_piece(Update::Reasoning, reasoning);
        self.show_piece(Update::Text, text);
    }

    fn show_piece(&mut self, update: fn(String) -> Update, piece: String) {
        if !piece.is_empty() {
            (self.show)(update(piece));
        }
    }
}

fn rest_of(stream: Option<RedactStream>) -> String {
    let mut safe = String::new();
    if let Some(stream) = stream {
        stream.finish(&mut safe);
    }
    safe
}
