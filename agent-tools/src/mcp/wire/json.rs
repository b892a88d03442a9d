//! Turns what Python and JavaScript call JSON into what `serde_json` reads.

/// Well within the 128 levels that `serde_json` reads, so that a value still fits in a request or a journal.
const MAX_DEPTH: usize = 64;
const TOO_DEEP: &str = r#""[nested too deeply]""#;

/// A lone surrogate becomes U+FFFD, a raw control character is escaped, a number that is not finite becomes a string,
/// and so does a value that is nested too deeply. All else stays as it is, valid or not.
pub(super) fn repair(mut rest: &str) -> String {
    let mut repaired = String::with_capacity(rest.len());
    let mut depth = 0_usize;
    while !rest.is_empty() {
        let token = first_token(rest);
        rest = &rest[token.len()..];
        if matches!(token, "[" | "{") {
            depth += 1;
            if depth == MAX_DEPTH + 1 {
                repaired += TOO_DEEP;
            }
        }
        if depth <= MAX_DEPTH {
            push_token(token, &mut repaired);
        }
        if matches!(token, "]" | "}") {
            depth = depth.saturating_sub(1);
        }
    }
    repaired
}

/// A string with its quotes, a word or number, or one other character.
fn first_token(text: &str) -> &str {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '+' | '-' | '.');
    let length = match text.chars().next() {
        Some('"') => string_length(text.as_bytes()),
        Some(first) if !is_in_word(first) => first.len_utf8(),
        _ => text.find(|c| !is_in_word(c)).unwrap_or(text.len()),
    };
    &text[..length]
}

fn string_length(text: &[u8]) -> usize {
    let mut at = 1;
    while let Some(byte) = text.get(at) {
        match byte {
            b'"' => return at + 1,
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
    text.len()
}

fn push_token(token: &str, repaired: &mut String) {
    if token.starts_with('"') {
        push_string(token, repaired);
    } else if token.parse().is_ok_and(|number: f64| !number.is_finite()) {
        repaired.extend(["\"", token, "\""]);
    } else {
        *repaired += token;
    }
}

fn push_string(mut rest: &str, repaired: &mut String) {
    while let Some(at) = rest.bytes().position(|byte| byte == b'\\' || byte < b' ') {
        *repaired += &rest[..at];
        rest = &rest[at..];
        rest = &rest[push_escape(rest, repaired)..];
    }
    *repaired += rest;
}

/// Repairs the escape or control character that `text` starts with, and returns its length.
fn push_escape(text: &str, repaired: &mut String) -> usize {
    let first = text.as_bytes()[0];
    if first != b'\\' {
        *repaired += &format!("\\u{first:04x}");
        return 1;
    }
    let length = match (code_unit(text, 0), code_unit(text, 6)) {
        (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => 12,
        (Some(0xD800..=0xDFFF), _) => {
            repaired.push(char::REPLACEMENT_CHARACTER);
            return 6;
        }
        _ => text.ceil_char_boundary(2),
    };
    *repaired += &text[..length];
    length
}

/// The value of the `\uXXXX` at `at`.
fn code_unit(text: &str, at: usize) -> Option<u16> {
    let digits = text.get(at..at + 6)?.strip_prefix("\\u")?;
    u16::from_str_radix(digits, 16).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::repair;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn valid_json_is_left_alone(text in any::<String>(), number in -1e300..1e300) {
            let valid = json!({&text: [text, number, null, "NaN", "\\ud800"]}).to_string();
            prop_assert_eq!(repair(&valid), valid);
        }

        #[test]
        fn any_code_units_read_as_they_would_be_decoded(units in prop::collection::vec(0xD7F0..0xE010_u16, 0..8)) {
            let escaped: String = units.iter().map(|unit| format!("\\u{unit:04X}")).collect();
            let read: Value = serde_json::from_str(&repair(&format!("\"{escaped}\""))).unwrap();
            prop_assert_eq!(read, json!(String::from_utf16_lossy(&units)));
        }

        #[test]
        fn repairing_twice_changes_nothing_more(text in r#"(\\u|d8|dc|00|é|[\\"\[\]{}:, 1]| NaN ){0,40}"#) {
            let once = repair(&text);
            prop_assert_eq!(repair(&once), once);
        }
    }
}
