//! The ways to make a history smaller. Each aims well under the room, as every rewrite costs the server's prompt cache.

use std::borrow::Cow;
use std::collections::HashSet;

use super::Progress;
use super::history::{self, History};
use super::images::edit_by_index;
use super::size::{BYTES_AROUND_A_MESSAGE, call_size, image_size, images_size, message_size, size};
use crate::message::{Message, ToolResult, UserMessage};
use crate::text::{Keep, Limit, truncate, truncate_with};

pub(super) const SHRUNK_BYTES: usize = 400;
pub(super) const SHRUNK_RESULT: &str =
    "\n[truncated: cut to fit the context window; call again, for less, if you need it]\n";
const SHRUNK_MESSAGE: &str = "\n[truncated: cut to fit the context window]\n";
const NO_ROOM_FOR_IMAGE: &str = "there was no room in the context window";
const SUMMARY_HEADING: &str = "[Your own summary of earlier work, which was removed to save space]";
const NO_SUMMARY: &str =
    "[Earlier work was removed to save space. Check what is done before you repeat it.]";

/// A history that is being made to fit `room`.
pub(super) struct Compaction<'a> {
    pub history: &'a mut History,
    pub progress: &'a mut Progress,
    /// How many bytes it may have.
    pub room: usize,
}

impl Compaction<'_> {
    /// Compacts without asking the model: old turns are dropped, and not summarised.
    pub fn without_summary(mut self) {
        self.shrink_old_results();
        if let Some(end) = self.span_to_replace() {
            self.replace_span(end, None);
        }
        self.shrink_newest_turn();
    }

    pub fn shrink_old_results(&mut self) {
        self.leave_out_old_images();
        let mut total = size(self.history);
        let target = self.room / 2;
        let newest = history::last_turn_index(self.history);
        self.history.rewrite_results(0..newest, |text| {
            if total <= target {
                return None;
            }
            let cut = shrunk(text, SHRUNK_BYTES)?;
            total -= text.len() - cut.len();
            Some(cut)
        });
    }

    fn leave_out_old_images(&mut self) {
        let target = self.room / 2;
        let newest = history::last_turn_index(self.history);
        let mut total = size(self.history);
        edit_by_index(self.history, |index, message| {
            if total <= target || index >= newest || !matches!(message, Message::Tool(_)) {
                return false;
            }
            total -= message_size(message);
            message.keep_images(0, NO_ROOM_FOR_IMAGE);
            total += message_size(message);
            true
        });
    }

    /// Leaves out the latest results' images that do not fit. They get half of those results' space, or more if the
    /// text needs less.
    fn leave_out_newest_images(&mut self) {
        let total = size(self.history);
        let newest = history::last_turn_index(self.history);
        if total <= self.room {
            return;
        }
        let results = || history::results(&self.history[newest..]);
        let texts: usize = results().map(ToolResult::text_bytes).sum();
        let images: usize = results().map(|result| images_size(result.images())).sum();
        let space = self.target().saturating_sub(total - texts - images);
        let mut left = space - texts.min(space / 2);
        edit_by_index(self.history, |index, message| {
            let is_too_much = |image: &_| {
                let rest = left.checked_sub(image_size(image));
                left = rest.unwrap_or(left);
                rest.is_none()
            };
            index > newest
                && matches!(message, Message::Tool(_))
                && message.leave_out_images(NO_ROOM_FOR_IMAGE, is_too_much)
        });
    }

    /// The end of the span of old turns that a summary should replace, if any. A call and its result stay together.
    pub fn span_to_replace(&self) -> Option<usize> {
        if size(self.history) <= self.target() {
            return None;
        }
        let mut end = history::last_turn_index(self.history)
            .max(self.progress.task)
            .min(self.history.len());
        if end != self.progress.task && self.least_size_from(end) > self.room / 2 {
            end = self.history.len();
        }
        // A tail that fits a quarter of the room stays.
        let mut tail = size(&self.history[end..]);
        for (index, message) in self.history[..end].iter().enumerate().rev() {
            tail += message_size(message);
            if tail <= self.room / 4 && !matches!(message, Message::Tool(_)) {
                end = index;
            }
        }
        // A span little larger than a summary is not worth a turn.
        let removable = size(&self.history[..end]).saturating_sub(size(&self.user_messages(end).0));
        (removable > 2 * self.max_summary_bytes()).then_some(end)
    }

    /// Replaces the messages before `end` with what the user said in them, and a summary of the rest.
    pub fn replace_span(&mut self, end: usize, summary: Option<&str>) {
        let summary = match summary {
            Some(summary) => format!("{SUMMARY_HEADING}\n{summary}"),
            None => match self.history[..end].iter().rev().find_map(as_summary) {
                Some(earlier) => format!(
                    "{}\n{NO_SUMMARY}",
                    earlier.trim_end_matches(NO_SUMMARY).trim_end()
                ),
                None => NO_SUMMARY.into(),
            },
        };
        let (mut kept, task) = self.user_messages(end);
        let limit = Limit::Bytes(self.max_summary_bytes());
        kept.push(Message::note(truncate(&summary, limit, Keep::Head).text));
        self.progress.task =
            task.unwrap_or_else(|| self.progress.task.saturating_sub(end) + kept.len());
        self.history.splice(0..end, kept);
        self.progress.has_forgotten_turns = true;
    }

    /// Cuts the latest results. If there are so many that each would be cut to nothing useful, the later calls are
    /// dropped.
    pub fn shrink_newest_turn(&mut self) {
        self.leave_out_newest_images();
        let total = size(self.history);
        let newest = history::last_turn_index(self.history);
        let Some(Message::Assistant(turn)) = self.history.get(newest).filter(|_| total > self.room)
        else {
            return;
        };
        let lengths = history::results(&self.history[newest..]).map(ToolResult::text_bytes);
        let mut lengths: Vec<_> = lengths.collect();
        let overheads = turn
            .calls
            .iter()
            .map(|call| call_size(call) + BYTES_AROUND_A_MESSAGE);
        let overheads: Vec<_> = overheads.collect();
        let rest = total.saturating_sub(lengths.iter().chain(&overheads).sum());
        let space = self.target().saturating_sub(rest).max(self.room / 8);

        let mut used = 0;
        let fitting = lengths
            .iter()
            .zip(&overheads)
            .take_while(|(length, overhead)| {
                used += SHRUNK_BYTES.min(**length) + **overhead;
                used <= space
            });
        let kept = fitting.count().max(1).min(lengths.len());
        let dropped = lengths.split_off(kept).len();
        let for_texts = space.saturating_sub(overheads.iter().take(kept).sum());
        let share = fair_share(lengths, for_texts).max(SHRUNK_BYTES);
        self.history
            .rewrite_results(newest..self.history.len(), |text| shrunk(text, share));
        if dropped > 0 && newest > self.progress.task {
            self.drop_calls(newest, kept);
        }
    }

    /// Leaves the turn at `index` with its first `kept` calls, the last of which tells of the others.
    fn drop_calls(&mut self, index: usize, kept: usize) {
        let Message::Assistant(mut turn) = self.history[index].clone() else {
            return;
        };
        let dropped = turn.calls.split_off(kept).len();
        let first = index + 1 + kept;
        let range = first..(first + dropped).min(self.history.len());
        let results = history::results(&self.history[range.clone()]);
        let failed = results.filter(|result| result.error().is_some()).count();
        self.history.splice(range, Vec::new());
        self.progress.has_forgotten_turns = true;
        self.history.replace(index, Message::Assistant(turn));
        self.history.rewrite_results(first - 1..first, |text| {
            Some(format!(
                "{text}\n[{dropped} more calls of this turn ran, of which {failed} failed. They were removed to fit \
                 the context window, so make fewer calls at a time.]"
            ))
        });
    }

    /// The user's messages before `end`, and the task's place among them if it is one.
    ///
    /// They are whole as long as they fit. Past that the longest are cut, and then the oldest go. The task stays whole.
    fn user_messages(&self, end: usize) -> (Vec<Message>, Option<usize>) {
        let mut seen = HashSet::new();
        let newest_first = self.history[..end].iter().enumerate().rev();
        let said = newest_first.filter_map(|(index, message)| match message {
            Message::User(user) if index != self.progress.task && !user.is_note => {
                Some((index, without_images(user)))
            }
            _ => None,
        });
        let said: Vec<_> = said.filter(|(_, text)| seen.insert(text.clone())).collect();
        let task = self.history.get(self.progress.task);
        let mut space = (self.room / 2)
            .saturating_sub(task.map_or(0, message_size))
            .max(self.room / 8);
        let lengths = said.iter().map(|(_, text)| text.len()).collect();
        let share = fair_share(
            lengths,
            space.saturating_sub(said.len() * BYTES_AROUND_A_MESSAGE),
        );

        let mut kept = Vec::from_iter(
            task.filter(|_| self.progress.task < end)
                .map(|task| (self.progress.task, task.clone())),
        );
        for (index, text) in said {
            let limit = Limit::Bytes(share.max(SHRUNK_BYTES));
            let message =
                Message::user(truncate_with(&text, limit, Keep::Middle, SHRUNK_MESSAGE).text);
            if let Some(left) = space.checked_sub(message_size(&message)) {
                space = left;
                kept.push((index, message));
            }
        }
        kept.sort_by_key(|(index, _)| *index);
        let task = kept
            .iter()
            .position(|(index, _)| *index == self.progress.task);
        (kept.into_iter().map(|(_, message)| message).collect(), task)
    }

    /// The size of the turn at `index` and all after it, with just one call and its result cut short.
    fn least_size_from(&self, index: usize) -> usize {
        let least = |message: &Message| match message {
            Message::User(_) => message_size(message),
            Message::Assistant(turn) => {
                message_size(message) - turn.calls.iter().skip(1).map(call_size).sum::<usize>()
            }
            Message::Tool(_) => 0,
        };
        self.history[index..].iter().map(least).sum::<usize>() + SHRUNK_BYTES
    }

    fn target(&self) -> usize {
        self.room / 4 * 3
    }

    fn max_summary_bytes(&self) -> usize {
        (self.room / 8).max(SHRUNK_BYTES)
    }
}

/// The text, with a note in place of any images.
fn without_images(user: &UserMessage) -> Cow<'_, str> {
    if user.images.is_empty() {
        return Cow::Borrowed(&user.text);
    }
    let mut message = Message::User(user.clone());
    message.keep_images(0, NO_ROOM_FOR_IMAGE);
    match message {
        Message::User(noted) => Cow::Owned(noted.text),
        _ => Cow::Borrowed(&user.text),
    }
}

fn as_summary(message: &Message) -> Option<&str> {
    match message {
        Message::User(UserMessage {
            text,
            is_note: true,
            ..
        }) if text.starts_with(SUMMARY_HEADING) => Some(text),
        _ => None,
    }
}

/// The length to cut the longest of `lengths` to, so that all together fit `space`.
fn fair_share(mut lengths: Vec<usize>, mut space: usize) -> usize {
    lengths.sort_unstable();
    for (position, &length) in lengths.iter().enumerate() {
        let share = space / (lengths.len() - position);
        if length > share {
            return share;
        }
        space -= length;
    }
    usize::MAX
}

/// A result's `text` cut down to `bytes`, if it is longer.
fn shrunk(text: &str, bytes: usize) -> Option<String> {
    let cut = truncate_with(text, Limit::Bytes(bytes), Keep::Middle, SHRUNK_RESULT);
    cut.truncated.then(|| cut.text.into_owned())
}
