//! The list of messages, which keeps track of what has changed in it.

use std::ops::{Deref, Range};

use serde::{Deserialize, Serialize};

use super::delta::{Delta, Source};
use crate::message::{AssistantMessage, Message, ToolResult};
use crate::provider::{Memo, MemoOf};

/// Messages that know how many of them a journal already holds.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct History {
    messages: Vec<Message>,
    /// How many are as they were when the run got its stamp.
    #[serde(skip)]
    saved: usize,
    /// Where each of the others comes from. Those past its end are new.
    #[serde(skip)]
    sources: Vec<Source>,
    #[serde(skip)]
    memo: Memo,
}

impl History {
    pub(super) fn new(messages: Vec<Message>) -> Self {
        Self {
            messages,
            ..Self::default()
        }
    }

    pub(super) fn memo(&self) -> MemoOf<'_> {
        MemoOf {
            history: &self.messages,
            memo: &self.memo,
        }
    }

    /// A run that has ended, or waits for a person, may be held for long.
    pub(super) fn clear_memo(&mut self) {
        self.memo = Memo::default();
    }

    pub(super) fn push(&mut self, message: Message) {
        self.messages.push(message);
    }

    pub(super) fn splice(&mut self, range: Range<usize>, with: Vec<Message>) {
        self.mark_later_turns(range.end);
        self.mark_changed_from(range.start);
        let unsaved = range.start - self.saved..range.end - self.saved;
        let replaced = self.messages[range.clone()].iter();
        let mut replaced = replaced.zip(&self.sources[unsaved.clone()]);
        let source_of = |message: &Message| {
            let mut rest = replaced.clone();
            match (rest.find(|(old, _)| *old == message), message) {
                (Some((_, source)), _) => {
                    replaced = rest;
                    *source
                }
                (None, Message::User(user)) if !user.is_note && !range.is_empty() => {
                    Source::Rewritten
                }
                (None, _) => Source::New,
            }
        };
        let sources: Vec<_> = with.iter().map(source_of).collect();
        self.sources.splice(unsaved, sources);
        self.messages.splice(range, with);
    }

    /// What a journal lacks. One that `has_last_save` needs only what has changed since.
    pub(super) fn delta(&self, has_last_save: bool) -> Delta<'_> {
        let (keep, sources) = match has_last_save {
            true => (self.saved, &self.sources[..]),
            false => (0, &[][..]),
        };
        let sources = sources
            .iter()
            .copied()
            .chain(std::iter::repeat(Source::New));
        Delta::new(keep, self.messages[keep..].iter().zip(sources))
    }

    /// Applies a journal's entry. Its messages are taken as they are, so no later turn is marked.
    pub(super) fn restore(&mut self, delta: Delta<'_>) -> Option<()> {
        self.memo.forget_from(0);
        delta.apply(&mut self.messages)
    }

    pub(super) fn is_saved(&self) -> bool {
        self.saved == self.len()
    }

    pub(super) fn mark_saved(&mut self) {
        self.saved = self.len();
        self.sources.clear();
    }

    /// Has each result that was sent as JSON keep only that form. No message changes its value.
    pub(super) fn keep_only_json(&mut self) {
        for message in &mut self.messages {
            if let Message::Tool(result) = message {
                result.keep_only_json();
            }
        }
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
            let Some(text) = rewrite(&result.peek_text()) else {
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
                self.mark_rewritten(index);
                first.get_or_insert(index);
            }
        }
        if let Some(first) = first {
            self.mark_later_turns(first + 1);
        }
    }

    pub(super) fn replace(&mut self, index: usize, with: Message) {
        self.messages[index] = with;
        self.mark_rewritten(index);
        self.mark_later_turns(index + 1);
    }

    /// Tells the turns from `start` on that what came before them is no longer the same.
    fn mark_later_turns(&mut self, start: usize) {
        for index in start..self.len() {
            if let Message::Assistant(AssistantMessage {
                opaque: Some(opaque),
                ..
            }) = &mut self.messages[index]
                && !opaque.prefix_changed()
            {
                opaque.mark_prefix_changed();
                self.mark_rewritten(index);
            }
        }
    }

    fn mark_rewritten(&mut self, index: usize) {
        self.mark_changed_from(index);
        let source = &mut self.sources[index - self.saved];
        if *source != Source::New {
            *source = Source::Rewritten;
        }
    }

    /// Notes that the messages from `start` on may change, and records where each comes from.
    fn mark_changed_from(&mut self, start: usize) {
        self.memo.forget_from(start);
        self.sources.resize(self.len() - self.saved, Source::New);
        if start < self.saved {
            self.sources
                .splice(0..0, (start..self.saved).map(Source::Saved));
            self.saved = start;
        }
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

/// The index of the model's latest turn, or 0 if it has had none.
pub(super) fn last_turn_index(messages: &[Message]) -> usize {
    last_turn(messages).map_or(0, |(index, _)| index)
}

pub(super) fn results(messages: &[Message]) -> impl Iterator<Item = &ToolResult> {
    messages.iter().filter_map(|message| match message {
        Message::Tool(result) => Some(result),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::Opaque;

    fn any_message(random: &mut fastrand::Rng) -> Message {
        let text = random.u8(..6).to_string();
        match random.u8(..3) {
            0 => Message::user(text),
            1 => Message::note(text),
            _ => Message::Assistant(AssistantMessage {
                opaque: Some(Opaque::new("maker", text.into())),
                ..AssistantMessage::default()
            }),
        }
    }

    #[test]
    fn any_edits_are_told_to_the_journal_and_the_memo() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..200 {
            let mut history = History::new(vec![any_message(&mut random)]);
            let mut stored = Vec::new();
            for _ in 0..60 {
                let start = random.usize(..history.len());
                let end = random.usize(start..=history.len());
                let message = any_message(&mut random);
                let count = random.usize(..=history.len());
                history.memo.keep(count, history[..count].to_vec());
                match random.u8(..6) {
                    0 => history.replace(start, message),
                    1 => {
                        let kept = history[start..end].iter().filter(|_| random.bool());
                        let with = kept.cloned().chain([message]).collect();
                        history.splice(start..end, with);
                    }
                    2 => {
                        history.delta(true).apply(&mut stored).unwrap();
                        history.mark_saved();
                        assert_eq!(stored, *history);
                    }
                    _ => history.push(message),
                }
                match history.memo.take::<Vec<Message>>() {
                    Some(kept) => assert!(history.starts_with(&kept)),
                    None => assert!(start < count, "only an edit among its messages drops it"),
                }
            }
        }
    }
}
