//! The bounds that every pass over a page shares.

/// How much is parsed between checks of the deadline.
const STEP_BYTES: usize = 512;
/// Real pages stay under a hundred.
pub(super) const MAX_DEPTH: usize = 200;

/// `text` in pieces of at most [`STEP_BYTES`].
pub(super) fn steps(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (step, rest) = text.split_at(text.floor_char_boundary(STEP_BYTES));
        text = rest;
        (!step.is_empty()).then_some(step)
    })
}
