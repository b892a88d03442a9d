//! A set of rules, and the file that holds one.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use agent_jail::process::{Reach, ReachError};
use serde::{Deserialize, Serialize};

use super::rule::Rule;

const MAX_FILE_BYTES: usize = 1 << 20;
/// These only watch or end what the agent has been allowed to start.
const JOB_TOOLS: [&str; 4] = ["list_jobs", "read_job", "wait_job", "stop_job"];

/// What is allowed, what is asked and what is denied. Their order makes no difference: `deny` outweighs `ask`, and
/// `ask` outweighs `allow`.
///
/// The [default](Self::default) allows reading the workspace and watching jobs, and asks about all else. A file holds
/// just what is written in it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rules {
    #[serde(default)]
    pub(super) default: Decision,
    #[serde(default)]
    pub(super) allow: Vec<Rule>,
    #[serde(default)]
    pub(super) ask: Vec<Rule>,
    #[serde(default)]
    pub(super) deny: Vec<Rule>,
}

/// What becomes of a call that no rule matches.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// It runs.
    Allow,
    /// It waits for a person.
    #[default]
    Ask,
    /// It is refused.
    Deny,
}

/// Why there are no [`Rules`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RulesError {
    /// The file cannot be opened, or the agent could have written it.
    #[error("rules are not read from {}: {cause}", path.display())]
    #[non_exhaustive]
    Refused {
        /// The file, as it was named.
        path: PathBuf,
        /// What is wrong with that place.
        cause: ReachError,
    },
    /// The text is wrong.
    #[error("{message}")]
    #[non_exhaustive]
    Invalid {
        /// Names the line, and the key or the pattern.
        message: String,
    },
}

impl Rules {
    /// No rules, so that every call gets `default`.
    pub fn new(default: Decision) -> Self {
        Self {
            default,
            allow: Vec::new(),
            ask: Vec::new(),
            deny: Vec::new(),
        }
    }

    /// Allows every call, even a command that cannot be parsed, until an `ask` or `deny` rule is added.
    pub fn allow_all() -> Self {
        Self::new(Decision::Allow)
    }

    /// Reads a TOML file of up to 1 MiB, unless the agent could change it or where `path` leads. This blocks.
    ///
    /// `reach` is the agent's [`Sandbox`](agent_jail::process::Sandbox), or its [`Jail`](agent_jail::fs::Jail) if it
    /// runs no commands.
    pub fn load(path: impl AsRef<Path>, reach: impl Into<Reach>) -> Result<Self, RulesError> {
        let path = path.as_ref();
        let refused = |cause| RulesError::Refused {
            path: path.into(),
            cause,
        };
        let invalid = |cause: &str| RulesError::Invalid {
            message: format!("{}: {cause}", path.display()),
        };
        let file = reach.into().open_outside(path).map_err(refused)?;
        let mut bytes = Vec::new();
        let read = file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes);
        if read.map_err(|error| refused(error.into()))? > MAX_FILE_BYTES {
            return Err(invalid("a file of rules may have 1 MiB"));
        }
        let text = str::from_utf8(&bytes)
            .ok()
            .filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| invalid("it is not UTF-8; save it as that"))?;
        text.parse()
            .map_err(|error: RulesError| invalid(&error.to_string()))
    }

    /// Adds a rule that lets a call run.
    #[must_use]
    pub fn allow(mut self, rule: Rule) -> Self {
        self.allow.push(rule);
        self
    }

    /// Adds a rule that leaves a call to a person.
    #[must_use]
    pub fn ask(mut self, rule: Rule) -> Self {
        self.ask.push(rule);
        self
    }

    /// Adds a rule that refuses a call, whatever else is said of it.
    #[must_use]
    pub fn deny(mut self, rule: Rule) -> Self {
        self.deny.push(rule);
        self
    }

    pub(super) fn allows_everything(&self) -> bool {
        self.default == Decision::Allow && self.ask.is_empty() && self.deny.is_empty()
    }
}

impl Default for Rules {
    fn default() -> Self {
        let rules = JOB_TOOLS
            .into_iter()
            .map(Rule::tool)
            .chain([Rule::read("**")]);
        rules.flatten().fold(Self::new(Decision::Ask), Self::allow)
    }
}

/// Reads TOML that the host trusts. For a file, use [`Rules::load`].
impl FromStr for Rules {
    type Err = RulesError;

    fn from_str(text: &str) -> Result<Self, RulesError> {
        let rules = toml::from_str(text.trim_start_matches('\u{feff}'));
        rules.map_err(|error| RulesError::Invalid {
            message: error.to_string(),
        })
    }
}
