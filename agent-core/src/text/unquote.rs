//! Takes pasted keys out of a parser's error.

use super::MASK;

/// No vendor's key is this short, and a misspelt name is worth showing.
const LONGEST_HARMLESS_WORD: usize = 12;
const LONGEST_NAME: usize = 30;

/// A parser's message without the values that it quotes, any of which may be a key pasted into the wrong field.
///
/// It keeps the place, the cause, short words and the names of fields.
///
/// ```
/// let error = serde_json::from_str::<u32>(r#""correct-horse-battery""#).unwrap_err();
/// let message = agent_core::text::without_values(&error.to_string());
/// assert_eq!(message, "invalid type: string, expected u32 at line 1 column 23");
/// ```
pub fn without_values(message: &str) -> String {
    let lines: Vec<_> = message
        .lines()
        .filter(|line| !is_excerpt(line))
        .map(without_strings)
        .collect();
    let is_separator = |c: char| c.is_whitespace() || "`'\"()[]{},.:".contains(c);
    let mut kept = String::new();
    for piece in lines.join("\n").split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        match is_harmless(word, &kept) {
            true => kept += piece,
            false => kept.extend([MASK, &piece[word.len()..]]),
        }
    }
    kept
}

fn is_harmless(word: &str, before: &str) -> bool {
    let is_made_of =
        |allowed: fn(u8) -> bool| word.len() <= LONGEST_NAME && word.bytes().all(allowed);
    match word.len() {
        ..=LONGEST_HARMLESS_WORD => true,
        _ if before.ends_with("unknown field `") => {
            is_made_of(|byte| byte.is_ascii_alphabetic() || b"-_".contains(&byte))
        }
        _ if before.ends_with("unknown variant `") => false,
        _ => is_made_of(|byte| byte.is_ascii_lowercase() || byte == b'_'),
    }
}

/// Parsers show the faulty line as a compiler does, after its number and a bar.
fn is_excerpt(line: &str) -> bool {
    line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit())
        .starts_with('|')
}

/// serde calls a string of the wrong type `string "…"`, with Rust's escapes.
fn without_strings(mut rest: &str) -> String {
    let mut kept = String::new();
    while let Some((before, quoted)) = rest.split_once("string \"") {
        kept.extend([before, "string"]);
        let mut characters = quoted.chars();
        while let Some(character) = characters.next().filter(|character| *character != '"') {
            if character == '\\' {
                characters.next();
            }
        }
        rest = characters.as_str();
    }
    kept + rest
}
