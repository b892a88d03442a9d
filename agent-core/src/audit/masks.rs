//! Finds secrets by the name of their field, option or variable.

use std::ops::Range;

use crate::text::{MASK, SECRET_ENDINGS, SECRET_WORDS};

const QUOTES: [char; 2] = ['"', '\''];

/// `text` without the passwords of its URLs or the values of its secret names.
pub(super) fn masked(text: &str) -> String {
    mask_named_values(&strip_userinfo(text))
}

pub(super) fn is_secret(name: &str) -> bool {
    let name = normalized(name);
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

/// The lower-case letters and digits of a name, with percent escapes read.
fn normalized(name: &str) -> String {
    let mut pieces = name.split('%');
    let first = pieces.next().unwrap_or_default().chars();
    let escaped = pieces.flat_map(|piece| {
        let byte = piece
            .get(..2)
            .and_then(|hex| u8::from_str_radix(hex, 16).ok());
        byte.map(char::from)
            .into_iter()
            .chain(piece.chars().skip(if byte.is_some() { 2 } else { 0 }))
    });
    first
        .chain(escaped)
        .filter(char::is_ascii_alphanumeric)
        .map(|c| c.to_ascii_lowercase())
        .collect()
}

/// Drops the `user:password@` of every URL in `text`.
fn strip_userinfo(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut stripped = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let authority = piece
            .split(|c: char| "/?#".contains(c) || c.is_whitespace())
            .next()
            .unwrap_or_default();
        stripped.push_str("://");
        stripped.push_str(&piece[authority.rfind('@').map_or(0, |at| at + 1)..]);
    }
    stripped
}

/// Masks the value after each secret name in a query, a command, a header or a file.
fn mask_named_values(text: &str) -> String {
    let in_name = |c: char| c.is_ascii_alphanumeric() || "_-.%[]".contains(c);
    let mut masked = String::new();
    let mut rest = text;
    while let Some(start) = rest.find(in_name) {
        let (lead, from_name) = rest.split_at(start);
        let (name, after) =
            from_name.split_at(from_name.find(|c| !in_name(c)).unwrap_or(from_name.len()));
        masked.extend([lead, name]);
        rest = after;
        if let Some(value) = secret_value(name, after, lead.ends_with(['?', '&', ';', '#'])) {
            masked.extend([&after[..value.start], MASK]);
            rest = &after[value.end..];
        }
    }
    masked + rest
}

/// Where the value lies in what comes `after` a secret name: `name=value`, `name = value`, `name: some value`,
/// `"name":value` or `--name value`.
fn secret_value(name: &str, after: &str, in_query: bool) -> Option<Range<usize>> {
    let blanks = [' ', '\t'];
    let word_end = |c: char| c.is_whitespace() || in_query && "&#".contains(c);
    let line_end = |c: char| c == '\n' || QUOTES.contains(&c);
    let sign = after.trim_start_matches(['"', '\'', '\\', ']']);
    let spaced = sign.trim_start_matches(blanks);
    let (value, is_end): (_, &dyn Fn(char) -> bool) = if let Some(value) = sign.strip_prefix('=') {
        (value, &word_end)
    } else if spaced.starts_with('=') {
        (spaced.trim_start_matches(['=', ' ', '\t']), &word_end)
    } else if let Some(value) = sign.strip_prefix(':')
        && (value.starts_with(blanks) || sign.len() < after.len())
    {
        (value.trim_start_matches(blanks), &line_end)
    } else if name.starts_with('-') && after.starts_with(blanks) && !spaced.starts_with('-') {
        (spaced, &word_end)
    } else {
        return None;
    };
    let has_secret_ending = || {
        SECRET_ENDINGS
            .iter()
            .any(|ending| normalized(name).ends_with(ending))
    };
    if !(is_secret(name) || in_query && has_secret_ending()) {
        return None;
    }
    let start = after.len() - value.len();
    let span = inside_quotes(value).unwrap_or_else(|| 0..value.find(is_end).unwrap_or(value.len()));
    (!span.is_empty()).then(|| start + span.start..start + span.end)
}

/// What the quotation that opens `text` holds, if one does. Its marks may be escaped, as in a shell's string.
fn inside_quotes(text: &str) -> Option<Range<usize>> {
    let start = text.len() - text.trim_start_matches('\\').strip_prefix(QUOTES)?.len();
    let (mark, inside) = text.split_at(start);
    let closing = inside
        .match_indices(mark)
        .find(|(at, _)| !inside[..*at].ends_with('\\'));
    Some(start..closing.map_or(text.len(), |(at, _)| start + at))
}
