//! Turns arguments into something safe to keep: secrets are masked first, and only then is anything cut.

use serde_json::Value;

use crate::message::{Arguments, JsonObject};
use crate::text::{Keep, Limit, MASK, Redactor, truncate_with};

const MAX_CHARS: usize = 200;
const MAX_DEPTH: usize = 5;
const CUT: &str = "…";

/// A name that holds one of these, once case and punctuation are set aside, names a secret.
const SECRET_WORDS: [&str; 11] = [
    "apikey",
    "authorization",
    "authorisation",
    "bearer",
    "cookie",
    "credential",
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
    let masked = mask_assignments(&strip_userinfo(&redactor.redact(text)));
    truncate_with(&masked, Limit::Chars(MAX_CHARS), Keep::Head, CUT).text.into_owned()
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
    let summarise =
        |name: &str, item| if is_secret(name) { MASK.into() } else { value(item, depth + 1, redactor) };
    fields.iter().map(|(name, item)| (text(name, redactor), summarise(name, item))).collect()
}

fn list(items: &[Value], depth: usize, redactor: &Redactor) -> Value {
    let is_secret_flag = |word: &str| word.starts_with('-') && !word.contains('=') && is_secret(word);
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
        let byte = piece.get(..2).and_then(|hex| u8::from_str_radix(hex, 16).ok());
        byte.map(char::from).into_iter().chain(piece.chars().skip(if byte.is_some() { 2 } else { 0 }))
    });
    first.chain(escaped).filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

/// Drops the `user:password@` of every URL in `text`.
fn strip_userinfo(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut stripped = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let authority =
            piece.split(|c: char| "/?#".contains(c) || c.is_whitespace()).next().unwrap_or_default();
        stripped.push_str("://");
        stripped.push_str(&piece[authority.rfind('@').map_or(0, |at| at + 1)..]);
    }
    stripped
}

/// Masks the value of every secret `name=value`, in a query, a flag or a variable.
fn mask_assignments(text: &str) -> String {
    let (mut masked, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('=') {
        let lead = before.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "_-.%[]".contains(c));
        let (name, in_query) = (&before[lead.len()..], lead.ends_with(['?', '&', ';', '#']));
        masked.extend([before, "="]);
        rest = after;
        if is_secret(name)
            || in_query && SECRET_QUERY_ENDINGS.iter().any(|ending| bare(name).ends_with(ending))
        {
            masked.push_str(MASK);
            rest = &after[value_length(after, in_query)..];
        }
    }
    masked + rest
}

fn value_length(text: &str, in_query: bool) -> usize {
    let end = match text.chars().next() {
        Some(quote @ ('"' | '\'')) => text[1..].find(quote).map(|end| end + 2),
        _ => text.find(|c: char| c.is_whitespace() || in_query && "&#".contains(c)),
    };
    end.unwrap_or(text.len())
}
