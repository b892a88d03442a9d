//! Text that a terminal shows and does not obey.

use std::borrow::Cow;

/// `text` with an escape such as `\u{1b}` for each character that could drive a terminal, or hide or reorder what a
/// person reads: C0 and C1 controls and direction overrides. Tabs and line breaks stay, CRLF included.
///
/// No character's fate depends on an earlier one, so the pieces of a stream can be passed one by one.
///
/// ```
/// use agent_core::text::printable;
///
/// assert_eq!(printable("safe\x1b[2K\rrm -r ~\n"), "safe\\u{1b}[2K\\rrm -r ~\n");
/// ```
pub fn printable(text: &str) -> Cow<'_, str> {
    let mut shown = String::new();
    let mut copied = 0;
    for (at, character) in text.char_indices() {
        let is_layout = matches!(character, '\n' | '\t') || text[at..].starts_with("\r\n");
        let sets_direction = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if sets_direction || character.is_control() && !is_layout {
            shown.push_str(&text[copied..at]);
            shown.extend(character.escape_default());
            copied = at + character.len_utf8();
        }
    }
    match copied {
        0 => text.into(),
        _ => (shown + &text[copied..]).into(),
    }
}
