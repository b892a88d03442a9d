//! A rule as it is written, and the patterns that its text stands for.

use std::fmt;

use agent_jail::net::HostPattern;
use globset::{Glob, GlobMatcher};
use serde::{Deserialize, Serialize};

use crate::permissions::paths::PathPattern;
use crate::permissions::prefix::Prefix;

const MAX_PATTERN_BYTES: usize = 4096;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a rule such as { command = \"cargo test\" }"
)]
pub(super) struct Fields {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub write: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variable: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Debug, Clone)]
pub(super) enum Subject {
    /// Whatever its tool does.
    Anything,
    Files(Access, PathPattern),
    /// `None` stands for every host.
    Host(Option<HostPattern>),
    Command(Prefix),
    Variable(Name, Option<String>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Access {
    Read,
    Write,
    Both,
}

/// The name of a tool or a variable, in which `*` stands for any text.
#[derive(Debug, Clone)]
pub(super) enum Name {
    Plain(String),
    Glob(GlobMatcher),
}

impl Name {
    pub fn new(text: &str) -> Result<Self, String> {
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

    pub fn matches(&self, name: &str) -> bool {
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

    pub fn subject(&self) -> Result<Subject, String> {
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
