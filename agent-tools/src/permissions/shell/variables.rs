//! Variables, which can change what runs: a program may obey one, and arithmetic runs the text of one as code.

use std::collections::HashSet;

use super::unclear::{ARITHMETIC, Unclear};

#[derive(Default)]
pub(super) struct Variables {
    /// Those that may be given something other than a number.
    pub texts: HashSet<String>,
    /// Those that arithmetic reads.
    pub numbers: HashSet<String>,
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

pub(super) fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}
