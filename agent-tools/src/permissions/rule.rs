//! One rule: how it is written, and what it matches.

use std::fmt;

use agent_jail::net::HostPattern;
use globset::{Glob, GlobMatcher};
use serde::{Deserialize, Serialize};

use super::part::{Command, Fit, Part, Place};
use super::paths::{Cover, PathPattern};
use super::prefix::Prefix;
use super::shell;

const MAX_PATTERN_BYTES: usize = 4096;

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

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a rule such as { command = \"cargo test\" }"
)]
struct Fields {
    #[serde(skip_serializing_if = "Option::is_none")]
    tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    read: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    write: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    variable: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    exact: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

#[derive(Debug, Clone)]
enum Subject {
    /// Whatever its tool does.
    Anything,
    Files(Access, PathPattern),
    /// `None` stands for every host.
    Host(Option<HostPattern>),
    Command(Prefix),
    Variable(Name, Option<String>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Access {
    Read,
    Write,
    Both,
}

/// The name of a tool or a variable, in which `*` stands for any text.
#[derive(Debug, Clone)]
enum Name {
    Plain(String),
    Glob(GlobMatcher),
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

    /// Whether `part` is certainly what the rule names, in that very spelling.
    pub(super) fn allows(&self, part: &Part) -> bool {
        match (&self.subject, part) {
            (Subject::Anything, _) => {
                !self.fields.exact || matches!(part, Part::Tool | Part::SubAgent)
            }
            (Subject::Files(Access::Read | Access::Both, pattern), Part::Read(place))
            | (Subject::Files(Access::Write | Access::Both, pattern), Part::Write(place)) => {
                match place {
                    Place::Path(path) | Place::Tree(path) => pattern.covers(path),
                    Place::Outside(_) => pattern.covers_everything(),
                    Place::Unknown(_) => false,
                }
            }
            (Subject::Host(_), Part::Connect(_)) | (Subject::Variable(..), Part::Set { .. }) => {
                self.restricts(part) == Fit::Yes
            }
            (Subject::Command(prefix), Part::Run(command)) => {
                let mut names = command
                    .program
                    .iter()
                    .chain(command.written.starts_with('/').then_some(&command.written));
                names.any(|name| prefix.starts(name, &command.arguments, self.fields.exact))
            }
            _ => false,
        }
    }

    /// Whether `part` is what the rule names, in any spelling.
    pub(super) fn restricts(&self, part: &Part) -> Fit {
        match (&self.subject, part) {
            (Subject::Anything, Part::Named(_)) => Fit::No,
            (Subject::Anything, _) => self.allows(part).into(),
            (_, Part::Named(part)) => self.restricts(part).min(Fit::Maybe),
            // To edit or move a file is a way to read it.
            (Subject::Files(Access::Read | Access::Both, pattern), Part::Read(place))
            | (Subject::Files(_, pattern), Part::Write(place)) => match place {
                _ if pattern.covers_everything() => Fit::Yes,
                Place::Path(path) => (pattern.cover_in_any_spelling(path) == Cover::All).into(),
                Place::Tree(path) => (pattern.cover_in_any_spelling(path) != Cover::Nothing).into(),
                Place::Outside(_) => Fit::No,
                Place::Unknown(_) => Fit::Maybe,
            },
            (Subject::Host(None), Part::Connect(_)) => Fit::Yes,
            (Subject::Host(Some(pattern)), Part::Connect(host)) => match host.parse() {
                Ok(parsed) if !host.contains('*') => pattern.covers(&parsed).into(),
                _ => Fit::Maybe,
            },
            (Subject::Command(prefix), Part::Run(command)) => self.command_fit(prefix, command),
            (Subject::Command(_), Part::RunUnknown) => Fit::Maybe,
            (Subject::Variable(pattern, wanted), Part::Set { name, value }) => {
                match (wanted, value) {
                    _ if !pattern.matches(name) => Fit::No,
                    (None, _) => Fit::Yes,
                    (Some(_), None) => Fit::Maybe,
                    (Some(_), Some(_)) => (wanted == value).into(),
                }
            }
            _ => Fit::No,
        }
    }

    fn command_fit(&self, prefix: &Prefix, command: &Command) -> Fit {
        let names = command
            .program
            .iter()
            .chain([&command.written])
            .chain(&command.targets);
        let fit = names
            .map(|name| prefix.fit(name, &command.arguments))
            .max()
            .unwrap_or(Fit::No);
        let has_more = || !prefix.starts(prefix.program(), &command.arguments, true);
        let is_known = command.arguments.iter().all(|word| word.known().is_some());
        let may_run_it = !command.is_incidental && !shell::runs_no_argument(&command.written);
        match fit {
            Fit::No if may_run_it && prefix.is_among(&command.arguments) => Fit::Maybe,
            _ if self.fields.exact && has_more() => {
                fit.min(if is_known { Fit::No } else { Fit::Maybe })
            }
            _ => fit,
        }
    }
}

impl Name {
    fn new(text: &str) -> Result<Self, String> {
        if text.is_empty()
            || !text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-*".contains(c))
        {
            return Err("a name has only letters, digits, `_`, `-` and `*`".into());
        }
        if !text.contains('*') {
            return Ok(Self::Plain(text.into()));
        }
        let glob = Glob::new(text).map_err(|error| error.kind().to_string())?;
        Ok(Self::Glob(glob.compile_matcher()))
    }

    fn matches(&self, name: &str) -> bool {
        match self {
            Self::Plain(own) => own == name,
            Self::Glob(glob) => glob.is_match(name),
        }
    }
}

impl Fields {
    /// The keys that say what it is about, with their text.
    fn patterns(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let all = [
            ("tool", &self.tool),
            ("read", &self.read),
            ("write", &self.write),
            ("path", &self.path),
            ("host", &self.host),
            ("command", &self.command),
            ("variable", &self.variable),
        ];
        all.into_iter()
            .filter_map(|(key, text)| Some((key, text.as_deref()?)))
    }

    fn subject(&self) -> Result<Subject, String> {
        if self
            .patterns()
            .any(|(_, text)| text.is_empty() || text.len() > MAX_PATTERN_BYTES)
        {
            return Err("a pattern has 1 to 4,096 bytes".into());
        }
        let subjects: Vec<_> = self.patterns().filter(|(key, _)| *key != "tool").collect();
        let (key, text) = match subjects[..] {
            [] if self.tool.is_some() => return Ok(Subject::Anything),
            [subject] => subject,
            _ => {
                return Err("it needs `tool`, or just one of `read`, `write`, `path`, `host`, `command` and `variable`".into());
            }
        };
        let files = |access| PathPattern::new(text).map(|pattern| Subject::Files(access, pattern));
        match key {
            "command" => Prefix::new(text).map(Subject::Command),
            _ if self.exact => Err("`exact` is for a command or a tool".into()),
            _ if text != text.trim() => Err("it starts or ends with a blank".into()),
            "read" => files(Access::Read),
            "write" => files(Access::Write),
            "path" => files(Access::Both),
            "host" => host(text).map(Subject::Host),
            _ => match text.split_once('=') {
                Some((name, value)) => Ok(Subject::Variable(Name::new(name)?, Some(value.into()))),
                None => Ok(Subject::Variable(Name::new(text)?, None)),
            },
        }
    }
}

fn host(text: &str) -> Result<Option<HostPattern>, String> {
    if text == "*" {
        return Ok(None);
    }
    let has_port = |pattern: &HostPattern| {
        pattern
            .to_string()
            .rsplit(']')
            .next()
            .is_some_and(|it| it.contains(':'))
    };
    match text.parse() {
        Ok(pattern) if !has_port(&pattern) => Ok(Some(pattern)),
        _ => Err(
            "a host is `example.org`, `*.example.org` or `*`, with no scheme, port or path".into(),
        ),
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

impl fmt::Display for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys = self
            .patterns()
            .map(|(key, text)| format!("{key} = {text:?}"));
        let keys: Vec<_> = keys
            .chain(self.exact.then(|| "exact = true".into()))
            .collect();
        f.write_str(&keys.join(", "))
    }
}
