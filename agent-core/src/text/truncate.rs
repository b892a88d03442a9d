//! Cuts a text to a limit, and marks the cut.

use std::borrow::Cow;

use super::markers;

/// Says that text was cut, where a byte cap has no room for the real marker.
const ELLIPSIS: &str = "…";

/// Which part of a text survives truncation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keep {
    /// The beginning.
    Head,
    /// The end.
    Tail,
    /// Both ends, in equal shares: the cut is made in the middle.
    Middle,
}

/// How much of a text survives truncation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// At most this many bytes, marker included. The cost depends on the cap, not on the input.
    Bytes(usize),
    /// This many characters (Unicode scalar values), plus the marker.
    Chars(usize),
    /// This many lines, plus the marker.
    Lines(usize),
}

/// A text within its [`Limit`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Truncated<'a> {
    /// The input itself if it fitted; otherwise what was kept, with a marker at the cut.
    pub text: Cow<'a, str>,
    /// Whether anything was cut.
    pub truncated: bool,
}

/// Cuts `text` down to `limit`, always between characters.
///
/// A line at the cut reads `[truncated: X of Y characters]` (or bytes, or lines), where X were kept.
/// A byte cap too small for that gets `…`, and one under three bytes gets no marker.
pub fn truncate(text: &str, limit: Limit, keep: Keep) -> Truncated<'_> {
    cut(text, limit, keep, None)
}

/// Like [`truncate`], but puts exactly `marker` at the cut, with no line break added.
pub fn truncate_with<'a>(text: &'a str, limit: Limit, keep: Keep, marker: &str) -> Truncated<'a> {
    cut(text, limit, keep, Some(marker))
}

fn cut<'a>(text: &'a str, limit: Limit, keep: Keep, fixed: Option<&str>) -> Truncated<'a> {
    let shortened = match limit {
        Limit::Bytes(cap) | Limit::Chars(cap) | Limit::Lines(cap) if text.len() <= cap => None,
        Limit::Bytes(cap) => Some(fit_bytes(text, text, text.len() as u64, cap, keep, fixed)),
        Limit::Chars(cap) => {
            let sizes = text.chars().map(char::len_utf8);
            fit_units(
                text,
                sizes,
                text.chars().count(),
                cap,
                "characters",
                keep,
                fixed,
            )
        }
        Limit::Lines(cap) => {
            let sizes = text.split_inclusive('\n').map(str::len);
            fit_units(
                text,
                sizes.clone(),
                sizes.count(),
                cap,
                "lines",
                keep,
                fixed,
            )
        }
    };
    Truncated {
        truncated: shortened.is_some(),
        text: shortened.map_or(Cow::Borrowed(text), Cow::Owned),
    }
}

/// Keeps `cap` of the `total` units of `text`, whose lengths in bytes are `sizes`.
fn fit_units(
    text: &str,
    mut sizes: impl DoubleEndedIterator<Item = usize>,
    total: usize,
    cap: usize,
    unit: &str,
    keep: Keep,
    fixed: Option<&str>,
) -> Option<String> {
    if total <= cap {
        return None;
    }
    let (front, back) = keep.shares(cap);
    let head = &text[..sizes.by_ref().take(front).sum()];
    let tail = &text[text.len() - sizes.rev().take(back).sum::<usize>()..];
    Some(match fixed {
        Some(marker) => [head, marker, tail].concat(),
        None => around_line(
            head,
            &markers::truncated(cap as u64, total as u64, unit),
            tail,
        ),
    })
}

/// Fits a text of `total` bytes, more than `cap`, given only how it `begins` and `ends`.
pub(super) fn fit_bytes(
    begins: &str,
    ends: &str,
    total: u64,
    cap: usize,
    keep: Keep,
    fixed: Option<&str>,
) -> String {
    let longest_line = || markers::truncated(cap as u64, total, "bytes").len() + "\n\n".len();
    let Some(room) = cap.checked_sub(fixed.map_or_else(longest_line, str::len)) else {
        let marker = if cap >= ELLIPSIS.len() { ELLIPSIS } else { "" };
        return fit_bytes(begins, ends, total, cap, keep, Some(marker));
    };
    let (front, back) = keep.shares(room);
    let head = &begins[..begins.floor_char_boundary(front)];
    let tail = last_bytes(ends, back);
    let kept = (head.len() + tail.len()) as u64;
    match fixed {
        Some(marker) => [head, marker, tail].concat(),
        None => around_line(head, &markers::truncated(kept, total, "bytes"), tail),
    }
}

/// The longest end of `text` within `cap` bytes.
pub(super) fn last_bytes(text: &str, cap: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(cap))..]
}

fn around_line(head: &str, line: &str, tail: &str) -> String {
    let before = if head.is_empty() || head.ends_with('\n') {
        ""
    } else {
        "\n"
    };
    let after = if tail.is_empty() { "" } else { "\n" };
    [head, before, line, after, tail].concat()
}

impl Keep {
    /// How `room` is divided between the head and the tail.
    fn shares(self, room: usize) -> (usize, usize) {
        match self {
            Self::Head => (room, 0),
            Self::Tail => (0, room),
            Self::Middle => (room.div_ceil(2), room / 2),
        }
    }
}
