//! One rule.

mod fields;
mod matching;

use std::fmt;

use serde::{Deserialize, Serialize};

use self::fields::{Access, Fields, Name, Subject};

/// What a line of [`Rules`](super::Rules) is about: a tool, a path, a host, a command or a variable.
///
/// In a file it is a table with one of the keys that its constructors are named for, as in
/// `{ command = "cargo test" }`. `tool`, `exact` and `reason` may stand beside that key.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Fields", into = "Fields")]
pub struct Rule {
    fields: Box<Fields>,
    tool: Option<Name>,
    subject: Subject,
}

/// A rule that would not match what its author meant.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the rule {{ {rule:.300} }} is wrong: {cause}")]
pub struct RuleError {
    rule: String,
    cause: String,
}

impl Rule {
    /// Every call to a tool. `*` stands for any text, as in `github_*`.
    pub fn tool(name: &str) -> Result<Self, RuleError> {
        Self::with(|fields| &mut fields.tool, name)
    }

    /// Reading the paths that a pattern matches, as in `.gitignore`. What may not be read may not be changed either.
    pub fn read(pattern: &str) -> Result<Self, RuleError> {
        Self::with(|fields| &mut fields.read, pattern)
    }

    /// Creating, changing and removing the paths that a pattern matches.
    pub fn write(pattern: &str) -> Result<Self, RuleError> {
        Self::with(|fields| &mut fields.write, pattern)
    }

    /// Both [`read`](Self::read) and [`write`](Self::write).
    pub fn path(pattern: &str) -> Result<Self, RuleError> {
        Self::with(|fields| &mut fields.path, pattern)
    }

    /// Connecting to `example.org`, to the names beneath it with `*.example.org`, or to any host with `*`.
    pub fn host(pattern: &str) -> Result<Self, RuleError> {
        Self::with(|fields| &mut fields.host, pattern)
    }

    /// Running a command that starts with these words, quoted as for a shell.
    pub fn command(prefix: &str) -> Result<Self, RuleError> {
        Self::with(|fields| &mut fields.command, prefix)
    }

    /// Setting a variable in a command: `NAME`, in which `*` stands for any text, or `NAME=value`.
    pub fn variable(pattern: &str) -> Result<Self, RuleError> {
        Self::with(|fields| &mut fields.variable, pattern)
    }

    /// Adds what the model is told when the rule denies a call, or a person when it asks.
    #[must_use]
    pub fn with_reason(mut self, reason: impl Into<String>) -> Self {
        self.fields.reason = Some(reason.into());
        self
    }

    fn with(key: fn(&mut Fields) -> &mut Option<String>, text: &str) -> Result<Self, RuleError> {
        let mut fields = Fields::default();
        *key(&mut fields) = Some(text.into());
        fields.try_into()
    }

    /// The same rule, for a command with no further words, or for a tool only when it names no effect.
    pub(super) fn exact(mut self) -> Self {
        self.fields.exact = true;
        self
    }

    pub(super) fn reason(&self) -> Option<&str> {
        self.fields.reason.as_deref()
    }

    pub(super) fn is_for(&self, tool: &str) -> bool {
        self.tool.as_ref().is_none_or(|name| name.matches(tool))
    }

    pub(super) fn is_about_reading(&self) -> bool {
        matches!(self.subject, Subject::Files(Access::Read | Access::Both, _))
    }

    /// The same rule about the place that its path leads to, if that is another.
    pub(super) fn through_links(
        &self,
        resolve: impl Fn(&std::path::Path) -> Option<String>,
    ) -> Option<Self> {
        let Subject::Files(access, pattern) = &self.subject else {
            return None;
        };
        Some(Self {
            subject: Subject::Files(*access, pattern.through_links(resolve)?),
            ..self.clone()
        })
    }
}

impl TryFrom<Fields> for Rule {
    type Error = RuleError;

    fn try_from(fields: Fields) -> Result<Self, RuleError> {
        let wrong = |cause| RuleError {
            rule: fields.to_string(),
            cause,
        };
        Ok(Self {
            subject: fields.subject().map_err(wrong)?,
            tool: fields
                .tool
                .as_deref()
                .map(Name::new)
                .transpose()
                .map_err(wrong)?,
            fields: fields.into(),
        })
    }
}

impl From<Rule> for Fields {
    fn from(rule: Rule) -> Self {
        *rule.fields
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.fields == other.fields
    }
}

/// As in a file, less its reason: `{ command = "cargo test" }`.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{ {} }}", self.fields)
    }
}
