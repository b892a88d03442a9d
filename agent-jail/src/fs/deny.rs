//! The names that stay out of reach inside a jail.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::credentials::{self, Rule};
use crate::wildcard::{fold, matches};

const BUILT_IN: [&str; 5] = [".git", ".ssh", ".aws", ".gnupg", ".env*"];

/// File and folder names that are refused at any depth, in any letter case, and through links.
///
/// `.git`, `.ssh`, `.aws`, `.gnupg` and `.env*` are always on the list.
///
/// The credential files of common developer tools, such as `.netrc` and `prod.env`, are withheld too, but by
/// their content: see [the module](super#credential-files). [`exempt`](Self::exempt) also applies to them.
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
        (!self.exempts(name)).then_some(rule)
    }

    /// The rule under which the file at `path`, from the root, may hold a credential.
    #[inline]
    pub(crate) fn credential_rule(&self, path: &Path) -> Option<Rule> {
        let name = || path.file_name().unwrap_or_default().as_bytes();
        credentials::rule_for(path).filter(|_| !self.exempts(name()))
    }

    fn exempts(&self, name: &[u8]) -> bool {
        self.exempt.iter().any(|exempt| exempt.as_bytes() == name)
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
