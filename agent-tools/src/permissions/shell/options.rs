//! Reads a program's options, and gives up on any that it has not been told of.

use super::word::Word;

/// The options of one program, as for `getopt`: `"v n: --signal:"` has a flag and two options that take a value.
#[derive(Clone, Copy)]
pub(super) struct Options(pub &'static str);

/// The options that were given, with their values, and the words after them.
pub(super) struct Parsed<'w> {
    given: Vec<(&'static str, Option<Word>)>,
    pub operands: &'w [Word],
}

impl Parsed<'_> {
    pub fn has(&self, name: &str) -> bool {
        self.given.iter().any(|(given, _)| *given == name)
    }

    pub fn values(&self, name: &str) -> impl Iterator<Item = &Word> {
        let given = self.given.iter().filter(move |(given, _)| *given == name);
        given.filter_map(|(_, value)| value.as_ref())
    }
}

impl Options {
    /// Reads up to the first operand. Gives `None` if a word there is, or could be, some other option.
    pub fn parse(self, mut words: &[Word]) -> Option<Parsed<'_>> {
        let mut given = Vec::new();
        while let Some((word, rest)) = words
            .split_first()
            .filter(|(word, _)| word.could_start_with("-"))
        {
            words = rest;
            let text = word.known().filter(|text| *text != "-")?;
            if text == "--" {
                break;
            }
            let mut letters = &text[1..];
            while !letters.is_empty() {
                let (name, attached) = match text.starts_with("--") {
                    true => text.split_once('=').unwrap_or((text, "")),
                    false => letters.split_at_checked(1)?,
                };
                let (name, takes_value) = self.find(name)?;
                if !takes_value {
                    given.push((name, None));
                    letters = if text.starts_with("--") { "" } else { attached };
                    continue;
                }
                let value = match attached.is_empty() && !text.ends_with('=') {
                    true => words
                        .split_off_first()
                        .filter(|value| !value.is_many())?
                        .clone(),
                    false => Word::Known(attached.into()),
                };
                given.push((name, Some(value)));
                break;
            }
        }
        Some(Parsed {
            given,
            operands: words,
        })
    }

    /// The option of this name, and whether it takes a value. `#` stands for any digit.
    fn find(self, name: &str) -> Option<(&'static str, bool)> {
        let is_digit = name.starts_with(|c: char| c.is_ascii_digit());
        self.0.split_whitespace().find_map(|option| {
            let own = option.trim_end_matches(':');
            (own == name || own == "#" && is_digit).then_some((own, own != option))
        })
    }
}
