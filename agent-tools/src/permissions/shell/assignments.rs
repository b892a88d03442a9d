//! Records the assignments and the arithmetic of a script.

use super::analysis::{Analysis, Step};
use super::unclear::ARITHMETIC;
use super::variables::{is_local, is_name_character, is_number, split_name};
use super::word::Word;

/// These change only how text is split or shown.
const COSMETIC: [&str; 12] = [
    "CARGO_TERM_COLOR",
    "CI",
    "COLUMNS",
    "FORCE_COLOR",
    "IFS",
    "NO_COLOR",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONUNBUFFERED",
    "RUST_BACKTRACE",
    "RUST_LOG",
    "TERM",
    "TZ",
];

impl Analysis {
    /// Notes that `name` is given `value`, in a way that passes it on to programs or not.
    pub fn assign(&mut self, name: &str, value: &Word, is_exported: bool) {
        if !value.known().is_some_and(is_number) {
            self.variables.texts.insert(name.into());
        }
        self.set(name, value.known(), is_exported);
    }

    /// Like [`assign`](Self::assign), for a change that leaves no new text in the variable.
    pub fn set(&mut self, name: &str, value: Option<&str>, is_exported: bool) {
        if (is_exported || !is_local(name)) && !is_cosmetic(name, value) {
            self.push(Step::Set {
                name: name.into(),
                value: value.map(Into::into),
            });
        }
    }

    /// Notes an arithmetic expression. Only numbers and the script's own variables can be vouched for.
    pub fn arithmetic(&mut self, expression: &str) {
        let expression = expression.replace('"', "");
        let mut rest = expression.as_str();
        while let Some(first) = rest.chars().next() {
            rest = match first {
                _ if " \t\n+-*/%<>=!&|^~?:,;()".contains(first) => &rest[1..],
                _ => match self.operand(rest) {
                    // Joined to the next, it would name another variable.
                    Some(after) if !after.starts_with(|c| c == '$' || is_name_character(c)) => {
                        after
                    }
                    _ => return self.unclear(ARITHMETIC),
                },
            };
        }
    }

    /// Returns what follows the number or the variable that `text` starts with.
    fn operand<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        if let Some(rest) = text.strip_prefix("$#").or(text.strip_prefix("$?")) {
            return Some(rest);
        }
        if let Some(length) = text.strip_prefix("${#") {
            let (_, rest) = split_name(length);
            return rest.strip_prefix("[@]").unwrap_or(rest).strip_prefix('}');
        }
        let (name, rest) = match text.strip_prefix("${") {
            Some(braced) => {
                let (name, rest) = split_name(braced);
                (name, rest.strip_prefix('}')?)
            }
            None => split_name(text.strip_prefix('$').unwrap_or(text)),
        };
        if is_local(name) || matches!(name, "RANDOM" | "SECONDS") {
            self.variables.numbers.insert(name.into());
            return Some(rest);
        }
        text.starts_with(|c: char| c.is_ascii_digit())
            .then_some(rest)
    }
}

fn is_cosmetic(name: &str, value: Option<&str>) -> bool {
    // In other encodings, bash could take a backslash for the end of a letter.
    let is_plain_locale = value.is_some_and(|it| it == "C" || it.ends_with(".UTF-8"));
    COSMETIC.contains(&name) || matches!(name, "LANG" | "LC_ALL") && is_plain_locale
}
