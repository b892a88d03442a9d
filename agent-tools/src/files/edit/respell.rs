//! Spells an edit as the file does, where the model could not see the difference.

use agent_core::text::{MASK, Redactor};
use unicode_normalization::UnicodeNormalization;

use crate::files::encoding::BOM;

/// The text to replace, and what replaces it.
pub(super) struct Texts {
    pub old: String,
    pub new: String,
}

/// Another spelling of `old` and `new`, for when `old` is not in `text`, and a line for the result.
pub(super) fn respelled(
    redactor: &Redactor,
    text: &str,
    old: &str,
    new: &str,
) -> Option<(Texts, &'static str)> {
    let both = |spell: fn(&str) -> String| Texts {
        old: spell(old),
        new: spell(new),
    };
    if old.starts_with(BOM) && old.len() > BOM.len_utf8() {
        return Some((both(|it| it.trim_start_matches(BOM).into()), ""));
    }
    if old.contains(MASK) {
        let note = "\n[the masked secret kept its real value]";
        return Some((unmasked(redactor, text, old, new)?, note));
    }
    if old.is_ascii() {
        return None;
    }
    let forms = [both(|it| it.nfd().collect()), both(|it| it.nfc().collect())];
    let occurs = |texts: &Texts| texts.old.lines().all(|line| text.contains(line));
    let note = "\n[accents were matched and written in the file's own Unicode form]";
    Some((forms.into_iter().find(occurs)?, note))
}

/// Puts each secret back in place of its mask. `old` must occur once in the masked text, and `new` must keep its masks.
fn unmasked(redactor: &Redactor, text: &str, old: &str, new: &str) -> Option<Texts> {
    let text = text.replace("\r\n", "\n");
    let old = old.replace("\r\n", "\n");
    // What each mask stands for. One that the file spells out stands for itself.
    let mut shown = String::new();
    let mut values = Vec::new();
    let mut copied = 0;
    let end = text.len()..text.len();
    for secret in redactor.secrets_in(&text).into_iter().chain([end]) {
        let plain = &text[copied..secret.start];
        shown += plain;
        values.extend(plain.matches(MASK));
        copied = secret.end;
        if !secret.is_empty() {
            shown += MASK;
            values.push(&text[secret]);
        }
    }
    let mut places = shown.match_indices(&old);
    let (at, _) = places.next().filter(|_| places.next().is_none())?;
    let values = &values[shown[..at].matches(MASK).count()..];

    // With several masks, only the word before each tells which is which.
    let [old_labels, new_labels] = [&*old, new].map(labels);
    if old_labels != new_labels && (old_labels.len(), new_labels.len()) != (1, 1) {
        return None;
    }
    let fill = |masked: &str| {
        let mut pieces = masked.split(MASK);
        let mut values = values.iter();
        let first = pieces.next()?.to_owned();
        pieces.try_fold(first, |filled, piece| Some(filled + values.next()? + piece))
    };
    Some(Texts {
        old: fill(&old)?,
        new: fill(new)?,
    })
}

/// The last word before each mask.
fn labels(text: &str) -> Vec<Option<&str>> {
    let pieces = text.split(MASK).take(text.matches(MASK).count());
    let is_gap = |c: char| !c.is_alphanumeric() && c != '_';
    pieces
        .map(|piece| piece.rsplit(is_gap).find(|word| !word.is_empty()))
        .collect()
}
