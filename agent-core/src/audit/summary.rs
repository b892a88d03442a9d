//! Turns arguments into something safe to keep: secrets are masked first, and only then is anything cut.

use std::ops::Range;

use serde_json::Value;

use crate::message::{Arguments, JsonObject};
use crate::text::{Keep, Limit, MASK, Redactor, truncate_with};

const MAX_CHARS: usize = 200;
const MAX_DEPTH: usize = 5;
const CUT: &str = "…";
const QUOTES: [char; 2] = ['"', '\''];

/// A name that holds one of these, once case and punctuation are set aside, names a secret.
const SECRET_WORDS: [&str; 13] = [
    "accesskey",
    "apikey",
    "authorization",
    "authorisation",
    "bearer",
    "cookie",
    "credential",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "token",
];
/// In a URL's query, so does a name that ends in one of these.
const SECRET_QUERY_ENDINGS: [&str; 4] = ["auth", "key", "sig", "signature"];

pub(super) fn arguments(arguments: &Arguments, redactor: &Redactor) -> Value {
    match arguments {
        Arguments::Object(fields) => object(fields, 1, redactor),
        // With no structure to go by, a secret could be anywhere in it.
        Arguments::Malformed(text) => format!("[malformed, {} bytes]", text.len()).into(),
    }
}

pub(super) fn text(text: &str, redactor: &Redactor) -> String {
    let masked = mask_named_values(&strip_userinfo(&redactor.redact(text)));
    truncate_with(&masked, Limit::Chars(MAX_CHARS), Keep::Head, CUT)
        .text
        .into_owned()
}

fn value(item: &Value, depth: usize, redactor: &Redactor) -> Value {
    match item {
        Value::Array(_) | Value::Object(_) if depth > MAX_DEPTH => CUT.into(),
        Value::Array(items) => list(items, depth, redactor),
        Value::Object(fields) => object(fields, depth, redactor),
        // Models often send an object as a string, and its keys name secrets all the same.
        Value::String(string) => match serde_json::from_str(string) {
            Ok(quoted @ (Value::Array(_) | Value::Object(_))) => {
                text(&value(&quoted, depth, redactor).to_string(), redactor).into()
            }
            _ => text(string, redactor).into(),
        },
        scalar => scalar.clone(),
    }
}

fn object(fields: &JsonObject, depth: usize, redactor: &Redactor) -> Value {
    // Headers and variables often come as `{"name": .., "value": ..}`.
    let labels_a_secret = ["name", "key"]
        .iter()
        .filter_map(|label| fields.get(*label)?.as_str())
        .any(is_secret);
    let summarise = |name: &str, item| match is_secret(name) || labels_a_secret && name == "value" {
        true => MASK.into(),
        false => value(item, depth + 1, redactor),
    };
    fields
        .iter()
        .map(|(name, item)| (text(name, redactor), summarise(name, item)))
        .collect()
}

fn list(items: &[Value], depth: usize, redactor: &Redactor) -> Value {
    let is_secret_flag =
        |word: &str| word.starts_with('-') && !word.contains('=') && is_secret(word);
    let before = std::iter::once(None).chain(items.iter().map(Value::as_str));
    let summarise = |(item, before): (_, Option<_>)| match before.is_some_and(is_secret_flag) {
        true => MASK.into(),
        false => value(item, depth + 1, redactor),
    };
    items.iter().zip(before).map(summarise).collect()
}

fn is_secret(name: &str) -> bool {
    let name = bare(name);
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

/// The lower-case letters and digits of a name, with percent escapes read.
fn bare(name: &str) -> String {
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

/// Masks the value after each secret name in a query, a command, a header or a file. It leaves out what lies
/// well past the cut.
fn mask_named_values(text: &str) -> String {
    let in_name = |c: char| c.is_ascii_alphanumeric() || "_-.%[]".contains(c);
    let (mut masked, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(in_name) {
        if masked.len() > MAX_CHARS * size_of::<char>() {
            return masked;
        }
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
    if !(is_secret(name)
        || in_query
            && SECRET_QUERY_ENDINGS
                .iter()
                .any(|ending| bare(name).ends_with(ending)))
    {
        return None;
    }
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
