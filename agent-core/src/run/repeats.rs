//! Notices a model that goes round in circles.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Run, Status, history};
use crate::message::{Image, Message, ToolResult};
use crate::stored::sha256_of_parts;

/// The longest cycle of turns that is noticed.
const REMEMBERED_TURNS: usize = 8;
const WARNINGS: u32 = 2;

/// Fingerprints of recent turns, each with how often it has come since the last new one.
///
/// A new turn clears the counts: a test that fails alike after each of many different edits is no loop.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Repeats(Vec<(String, u32)>);

impl Repeats {
    fn count(&mut self, fingerprint: &str) -> u32 {
        if let Some((_, count)) = self.0.iter_mut().find(|(seen, _)| seen == fingerprint) {
            *count = count.saturating_add(1);
            return *count;
        }
        self.0.iter_mut().for_each(|(_, count)| *count = 0);
        self.0.insert(0, (fingerprint.to_owned(), 1));
        self.0.truncate(REMEMBERED_TURNS);
        1
    }
}

impl Run {
    /// Judges the turn at `index`, once it has all its results.
    pub(super) fn watch_for_repeats(&mut self, index: usize) {
        let max = self.setup.limits.max_repeats;
        let [Message::Assistant(turn), results @ ..] = &self.history[index..] else {
            return;
        };
        let Some(Message::Tool(last)) = results.last() else {
            return;
        };
        if max == 0 || self.progress.status.is_some() {
            return;
        }
        let calls: Vec<_> = turn
            .calls
            .iter()
            .map(|call| format!("{} {}", call.name, call.arguments.to_value()))
            .collect();
        let texts: Vec<_> = history::results(results).map(without_timings).collect();
        let images = results.iter().flat_map(Message::images);
        let parts = calls
            .iter()
            .map(String::as_str)
            .chain(texts.iter().map(Cow::as_ref))
            .chain(images.map(Image::base64));
        let count = self.progress.repeats.count(&sha256_of_parts(parts)[..16]);
        if count < 2 || count < max.saturating_sub(WARNINGS) {
            return;
        }
        // The warning joins a result because some servers refuse a user message straight after one.
        let text = format!(
            "{}\n[Warning: you have made this same call {count} times with the same result. Try another way, or \
             stop and say what is in the way.]",
            last.text()
        );
        self.history
            .replace(self.history.len() - 1, Message::Tool(last.with_text(text)));
        if count >= max {
            self.stop(Status::Repeating);
        }
    }
}

/// The result's text without the parts that differ each time: a command's durations, and a failure's times, process ids
/// and addresses.
fn without_timings(result: &ToolResult) -> Cow<'_, str> {
    let has_failed = result.error().is_some() || result.exit_code().is_some_and(|code| code != 0);
    if result.exit_code().is_none() && !has_failed {
        return result.text().into();
    }
    let varies_by_itself =
        |word: &str| is_duration(word) || (has_failed && is_varying_number(word));
    let words = result
        .text()
        .split(|c: char| c.is_whitespace() || "()[],=\"".contains(c));
    words
        .filter(|word| !varies_by_itself(word))
        .flat_map(|word| [word, " "])
        .collect()
}

/// Such as `12ms` or `0m1.5s`.
fn is_duration(word: &str) -> bool {
    let word = word.trim_end_matches('.');
    let mut units = word.split(|c: char| c.is_ascii_digit() || c == '.');
    word.starts_with(|c: char| c.is_ascii_digit())
        && word.ends_with('s')
        && units.all(|unit| matches!(unit, "" | "h" | "m" | "s" | "ms" | "us" | "µs" | "ns"))
}

/// A time of day, a measurement, an address or a long number, but not a small count, which may show progress.
fn is_varying_number(word: &str) -> bool {
    let bytes = word.as_bytes();
    let joins_digits = |part: &[u8]| matches!(part, [b'0'..=b'9', b':' | b'.', b'0'..=b'9']);
    let is_long_number = |part: &[u8]| part.iter().all(u8::is_ascii_digit);
    (bytes.windows(3).any(joins_digits) && !word.ends_with('%'))
        || bytes.windows(4).any(is_long_number)
        || word.starts_with("0x")
}
