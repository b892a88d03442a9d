//! Variables, which can change what runs: a program may obey one, and arithmetic runs the text of one as code.

use std::collections::HashSet;

use super::analysis::{Analysis, Step, Unclear};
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
pub(super) const ARITHMETIC: Unclear = "its arithmetic is on text that bash could run as code";

#[derive(Default)]
pub(super) struct Variables {
    /// Those that may be given something other than a number.
    texts: HashSet<String>,
    /// Those that arithmetic reads.
    numbers: HashSet<String>,
    pub arrays: HashSet<String>,
    /// Those given a value by `declare` or the like, which expands it again if they are arrays.
    pub declared: HashSet<String>,
}

impl Variables {
    /// A loop can put any assignment before any use, so these are compared at the end.
    pub fn check(&self) -> Result<(), Unclear> {
        if !self.texts.is_disjoint(&self.numbers) {
            return Err(ARITHMETIC);
        }
        match self.arrays.is_disjoint(&self.declared) {
            true => Ok(()),
            false => Err("it declares an array from text, which bash expands again"),
        }
    }
}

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

/// Whether only the script itself gives `name` a meaning. POSIX leaves the names in lower case to it, and of those
/// the environment holds only the proxies.
pub(super) fn is_local(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase()) && !name.ends_with("_proxy")
}

pub(super) fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_name_character)
}

/// The letters, digits and underscores that `text` starts with, and the rest.
pub(super) fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !is_name_character(c)).unwrap_or(text.len()))
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}
