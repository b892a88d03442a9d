//! The list of messages, which keeps track of what has changed in it.

use std::ops::{Deref, Range};

use serde::{Deserialize, Serialize};

use crate::message::{AssistantMessage, Message, ToolResult};

/// Messages that know how many of them a journal already holds.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct History {
    messages: Vec<Message>,
    /// How many are as they were when the run got its stamp.
    #[serde(skip)]
    pub(super) saved: usize,
}

impl History {
    pub(super) fn new(messages: Vec<Message>) -> Self {
        Self { messages, saved: 0 }
    }

    pub(super) fn push(&mut self, message: Message) {
        self.messages.push(message);
    }

    pub(super) fn splice(&mut self, range: Range<usize>, with: Vec<Message>) {
        self.mark_changed(range.clone());
        self.messages.splice(range, with);
    }

    /// Takes a journal's entry, whose messages already say all that is known of them.
    pub(super) fn restore(&mut self, keep: usize, append: Vec<Message>) {
        self.messages.truncate(keep);
        self.messages.extend(append);
    }

    /// Lets `edit` change each message. It must return whether it did.
    pub(super) fn edit_each(&mut self, edit: impl FnMut(&mut Message) -> bool) {
        self.edit(0..self.len(), edit);
    }

    /// Gives each result in `range` the text that `rewrite` returns for it, if any.
    pub(super) fn rewrite_results(
        &mut self,
        range: Range<usize>,
        mut rewrite: impl FnMut(&str) -> Option<String>,
    ) {
        self.edit(range, |message| {
            let Message::Tool(result) = message else {
                return false;
            };
            let Some(text) = rewrite(result.text()) else {
                return false;
            };
            *result = result.with_text(text);
            true
        });
    }

    fn edit(&mut self, range: Range<usize>, mut edit: impl FnMut(&mut Message) -> bool) {
        let mut first = None;
        for index in range {
            if edit(&mut self.messages[index]) {
                first.get_or_insert(index);
            }
        }
        if let Some(first) = first {
            self.mark_changed(first..first + 1);
        }
    }

    /// Tells the journal of a change, and the turns after it that what came before them is no longer the same.
    fn mark_changed(&mut self, range: Range<usize>) {
        self.saved = self.saved.min(range.start);
        for message in &mut self.messages[range.end..] {
            if let Message::Assistant(AssistantMessage {
                opaque: Some(opaque),
                ..
            }) = message
            {
                opaque.mark_prefix_changed();
            }
        }
    }

    pub(super) fn replace(&mut self, index: usize, with: Message) {
        self.splice(index..index + 1, vec![with]);
    }

    pub(super) fn into_messages(self) -> Vec<Message> {
        self.messages
    }
}

impl Deref for History {
    type Target = [Message];

    fn deref(&self) -> &[Message] {
        &self.messages
    }
}

/// The model's latest turn and its index.
pub(super) fn last_turn(messages: &[Message]) -> Option<(usize, &AssistantMessage)> {
    messages
        .iter()
        .enumerate()
        .rev()
        .find_map(|(index, message)| match message {
            Message::Assistant(turn) => Some((index, turn)),
            _ => None,
        })
}

pub(super) fn results(messages: &[Message]) -> impl Iterator<Item = &ToolResult> {
    messages.iter().filter_map(|message| match message {
        Message::Tool(result) => Some(result),
        _ => None,
    })
}
