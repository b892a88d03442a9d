//! What turns one stored state of a history into the next.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::message::Message;

/// Where a message comes from, as a journal sees it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Source {
    /// It was said since the last save.
    New,
    /// It is another form of something that was said before.
    Rewritten,
    /// The last save has it, at this index.
    Saved(usize),
}

/// Some neighbouring messages of one [`Source`].
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Segment {
    New(usize),
    Rewritten(usize),
    Moved { from: usize, count: usize },
}

/// Keep so many messages, and append others. One that only moved is not stored again, as it may hold images.
pub(super) struct Delta<'a> {
    pub keep: usize,
    pub append: Vec<Cow<'a, Message>>,
    /// What follows the kept messages. It is empty if that is just `append`, and all of it is new.
    pub order: Vec<Segment>,
}

impl<'a> Delta<'a> {
    pub fn new(keep: usize, rest: impl Iterator<Item = (&'a Message, Source)>) -> Self {
        let mut append = Vec::new();
        let mut order = Vec::new();
        for (message, source) in rest {
            if !matches!(source, Source::Saved(_)) {
                append.push(Cow::Borrowed(message));
            }
            match (order.last_mut(), source) {
                (Some(Segment::New(count)), Source::New)
                | (Some(Segment::Rewritten(count)), Source::Rewritten) => *count += 1,
                (Some(Segment::Moved { from, count }), Source::Saved(index))
                    if *from + *count == index =>
                {
                    *count += 1
                }
                (_, Source::New) => order.push(Segment::New(1)),
                (_, Source::Rewritten) => order.push(Segment::Rewritten(1)),
                (_, Source::Saved(from)) => order.push(Segment::Moved { from, count: 1 }),
            }
        }
        if matches!(order[..], [Segment::New(_)]) {
            order.clear();
        }
        Self {
            keep,
            append,
            order,
        }
    }

    /// Changes `messages`, or returns `None` if they lack one that it builds on.
    pub fn apply(self, messages: &mut Vec<Message>) -> Option<()> {
        if self.keep > messages.len() {
            return None;
        }
        let mut earlier: Vec<_> = messages.drain(self.keep..).map(Some).collect();
        let mut append = self.append.into_iter().map(Cow::into_owned);
        for segment in self.order {
            match segment {
                Segment::New(count) | Segment::Rewritten(count) => {
                    messages.extend(append.by_ref().take(count));
                }
                Segment::Moved { from, count } => {
                    let rest = earlier.get_mut(from.checked_sub(self.keep)?..)?;
                    for moved in rest.get_mut(..count)? {
                        messages.push(moved.take()?);
                    }
                }
            }
        }
        messages.extend(append);
        Some(())
    }

    /// Adds the new messages to all that was `said` before.
    pub fn add_new_to(self, said: &mut Vec<Message>) {
        let mut append = self.append.into_iter().map(Cow::into_owned);
        let mut moved_later = self
            .order
            .iter()
            .fold(0_usize, |sum, segment| match segment {
                Segment::Moved { count, .. } => sum.saturating_add(*count),
                _ => sum,
            });
        for segment in self.order {
            match segment {
                Segment::Rewritten(count) => append.by_ref().take(count).for_each(drop),
                Segment::Moved { count, .. } => moved_later = moved_later.saturating_sub(count),
                Segment::New(count) => {
                    for message in append.by_ref().take(count) {
                        // A call may end after one that comes later in its turn.
                        let place = match message {
                            Message::Tool(_) => said.len().saturating_sub(moved_later),
                            _ => said.len(),
                        };
                        said.insert(place, message);
                    }
                }
            }
        }
        said.extend(append);
    }
}
