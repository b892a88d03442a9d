//! Finds where one command of a shell's line ends and the next begins.

/// `line` in pieces, each but the first of which starts with an operator, a line break or a substitution.
///
/// It follows quotes, escapes and comments, and no more of the shell's grammar.
pub(super) fn simple_commands(line: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut closing = None;
    let mut characters = line.char_indices();
    while let Some((at, character)) = characters.next() {
        let starts_word = || {
            line[..at]
                .chars()
                .next_back()
                .is_none_or(char::is_whitespace)
        };
        let begins_command = match (closing, character) {
            (Some(end), _) if character == end => closing.take() == Some('\n'),
            (Some('\'' | '\n'), _) => false,
            (_, '\\') => {
                characters.next();
                false
            }
            (_, '`') => true,
            (_, '$' | '<' | '>') => line[at + 1..].starts_with('('),
            (None, ';' | '&' | '|' | '\n') => true,
            (None, '\'' | '"') => {
                closing = Some(character);
                false
            }
            (None, '#') if starts_word() => {
                closing = Some('\n');
                false
            }
            _ => false,
        };
        if begins_command {
            pieces.push(&line[start..at]);
            start = at;
        }
    }
    pieces.push(&line[start..]);
    pieces
}
