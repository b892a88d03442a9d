//! The texts that stand in for what was removed, and how to recognise them again.

use std::collections::HashSet;

use super::{MASK, Redactor};

/// Every marker other than the mask, with `#` for a number.
const CUT_FORMS: [&str; 4] = [
    "[truncated: # of # bytes]",
    "[truncated: # of # characters]",
    "[truncated: # of # lines]",
    "[... # identical lines collapsed ...]",
];

pub(super) fn truncated(kept: u64, total: u64, unit: &str) -> String {
    format!("[truncated: {kept} of {total} {unit}]")
}

pub(super) fn collapsed(lines: u64) -> String {
    format!("[... {lines} identical lines collapsed ...]\n")
}

impl Redactor {
    /// The mask or marker that replacing a file's `old` content with `new` would bring in, if any.
    ///
    /// A model that writes back what it was shown would put the stand-in where the real text was.
    /// One that `old` already holds is allowed, except for a further mask while `old` holds a secret.
    pub fn introduced_marker<'a>(&self, old: &str, new: &'a str) -> Option<&'a str> {
        let masks_before = old.matches(MASK).count();
        let more_masks = new.matches(MASK).count() > masks_before;
        if more_masks && (masks_before == 0 || self.redact(old) != old) {
            return Some(MASK);
        }
        let held: HashSet<&str> = cut_markers(old).collect();
        cut_markers(new).find(|marker| !held.contains(marker))
    }
}

fn cut_markers(text: &str) -> impl Iterator<Item = &str> {
    memchr::memchr_iter(b'[', text.as_bytes()).filter_map(|at| {
        CUT_FORMS
            .iter()
            .find_map(|form| leading_marker(&text[at..], form))
    })
}

fn leading_marker<'a>(text: &'a str, form: &str) -> Option<&'a str> {
    let mut words = form.split('#');
    let mut rest = text.strip_prefix(words.next()?)?;
    for word in words {
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        rest = rest[digits..].strip_prefix(word).filter(|_| digits > 0)?;
    }
    Some(&text[..text.len() - rest.len()])
}
