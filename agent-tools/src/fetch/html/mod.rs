//! Making HTML readable at a bounded cost.
//!
//! The Markdown converter recurses and cannot be interrupted, and some small pages parse in quadratic time
//! or into huge trees. So a page is first parsed without building anything. One that proves too costly is
//! reduced to its plain text, which needs no tree.

mod code;
mod markdown;
mod markup;
mod plain;
mod rehearsal;
mod table;

use std::time::Instant;

pub(super) use rehearsal::declared_charset;

/// How much is parsed between looks at the clock.
const STEP_BYTES: usize = 512;
/// Real pages stay under a hundred.
const MAX_DEPTH: usize = 200;

/// The page as Markdown, or else as plain text with a remark that says so. `None` if time runs out.
pub(super) fn readable(html: &str, deadline: Instant) -> Option<(String, Option<&'static str>)> {
    // The real parse and the conversion each take about as long again.
    let now = Instant::now();
    let affordable =
        rehearsal::is_affordable(html, now + deadline.saturating_duration_since(now) / 4);
    let remark = match affordable.then(|| markdown::convert(html)).flatten() {
        Some(markdown) if !markdown.trim().is_empty() => return Some((markdown, None)),
        Some(_) => "The page shows no text, and may need JavaScript.",
        None => "The page is too complex for Markdown, so this is its plain text.",
    };
    Some((plain::text(html, deadline)?, Some(remark)))
}

fn steps(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let step;
        (step, text) = text.split_at(text.floor_char_boundary(STEP_BYTES));
        (!step.is_empty()).then_some(step)
    })
}
