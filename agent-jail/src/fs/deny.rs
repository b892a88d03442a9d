//! The names that stay out of reach inside a jail.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};

const BUILT_IN: [&str; 5] = [".git", ".ssh", ".aws", ".gnupg", ".env*"];

/// File and folder names that are refused at any depth, in any letter case, and through links.
///
/// `.git`, `.ssh`, `.aws`, `.gnupg` and `.env*` are always on the list.
///
/// ```
/// use agent_jail::fs::DenyList;
///
/// let list = DenyList::default().deny("*.pem")?.exempt(".env.example");
/// assert!(list.denies("Server.PEM".as_ref()) && list.denies(".env.local".as_ref()));
/// assert!(!list.denies(".env.example".as_ref()) && !list.denies(".gitignore".as_ref()));
/// # Ok::<(), agent_jail::fs::PatternError>(())
/// ```
///
/// In a configuration file that is `{ patterns = ["*.pem"], exempt = [".env.example"] }`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DenyList {
    patterns: Vec<Pattern>,
    exempt: Vec<String>,
}

impl DenyList {
    /// Adds a pattern for one whole name, in which `*` stands for any run of characters.
    pub fn deny(mut self, pattern: impl Into<String>) -> Result<Self, PatternError> {
        self.patterns.push(Pattern::try_from(pattern.into())?);
        Ok(self)
    }

    /// Lets one exact name through, letter case included. A denied folder above it still hides it.
    #[must_use]
    pub fn exempt(mut self, name: impl Into<String>) -> Self {
        self.exempt.push(name.into());
        self
    }

    /// Whether one component of a path is denied.
    pub fn denies(&self, name: &OsStr) -> bool {
        self.rule_against(name).is_some()
    }

    pub(super) fn denies_only_dot_names(&self) -> bool {
        self.patterns.is_empty()
    }

    /// The pattern that denies `name`.
    pub(super) fn rule_against(&self, name: &OsStr) -> Option<&str> {
        let name = name.as_bytes();
        let folded = fold(name);
        let built_in = if folded.starts_with(b".") {
            &BUILT_IN[..]
        } else {
            &[]
        };
        let mut rules = built_in
            .iter()
            .copied()
            .chain(self.patterns.iter().map(|rule| rule.0.as_str()));
        let rule = rules.find(|rule| matches(&fold(rule.as_bytes()), &folded))?;
        self.exempt
            .iter()
            .all(|exempt| exempt.as_bytes() != name)
            .then_some(rule)
    }
}

/// A deny pattern that would not match what its author meant.
#[derive(Debug, Clone, thiserror::Error)]
#[error(
    "the deny pattern {0:?} must be one file or folder name, without `/`, and with `*` as its only wildcard"
)]
pub struct PatternError(String);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
struct Pattern(String);

impl TryFrom<String> for Pattern {
    type Error = PatternError;

    fn try_from(text: String) -> Result<Self, PatternError> {
        let usable = !text.is_empty() && !text.contains(['/', '\0', '?', '[', '{']);
        if usable {
            Ok(Self(text))
        } else {
            Err(PatternError(text))
        }
    }
}

/// Spells a name as a case-insensitive file system sees it: there `ſ` is `s`, and HFS+ skips joiners.
fn fold(name: &[u8]) -> Cow<'_, [u8]> {
    if name.is_ascii() {
        return Cow::Borrowed(name);
    }
    let invisible = |c: &char| matches!(*c as u32, 0x200C..=0x200F | 0x202A..=0x202E | 0x206A..=0x206F | 0xFEFF);
    let name = String::from_utf8_lossy(name);
    let letters = name
        .chars()
        .filter(|c| !invisible(c))
        .flat_map(char::to_uppercase);
    Cow::Owned(
        letters
            .flat_map(char::to_lowercase)
            .collect::<String>()
            .into_bytes(),
    )
}

fn matches(pattern: &[u8], name: &[u8]) -> bool {
    let mut pieces = pattern.split(|&byte| byte == b'*');
    let head = pieces.next().unwrap_or_default();
    let Some((_, mut rest)) = name
        .split_at_checked(head.len())
        .filter(|(it, _)| it.eq_ignore_ascii_case(head))
    else {
        return false;
    };
    let Some(tail) = pieces.next_back() else {
        return rest.is_empty();
    };
    for piece in pieces.filter(|piece| !piece.is_empty()) {
        match rest
            .windows(piece.len())
            .position(|window| window.eq_ignore_ascii_case(piece))
        {
            Some(at) => rest = &rest[at + piece.len()..],
            None => return false,
        }
    }
    rest.len()
        .checked_sub(tail.len())
        .is_some_and(|at| rest[at..].eq_ignore_ascii_case(tail))
}
