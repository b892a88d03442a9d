//! "Always allow this".

use serde::{Deserialize, Serialize};

use super::part::{Command, Part, Place};
use super::paths::PathPattern;
use super::routine;
use super::rule::Rule;
use super::shell::Word;
use crate::command::quoted;

const VERSION: u32 = 1;

/// The rules that a person has accepted for one conversation.
///
/// Give it to [`Run::remember`](agent_core::run::Run::remember), or a conversation's, under [`KEY`](Self::KEY). It is
/// then stored with the run, holds in its sub-agents, and cannot be changed by any tool.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct Remembered(Vec<Rule>);

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    allow: Vec<Rule>,
}

impl Remembered {
    /// Where [`Permissions`](super::Permissions) looks for it.
    pub const KEY: &str = "permissions";

    /// The rules, oldest first.
    pub fn rules(&self) -> &[Rule] {
        &self.0
    }
}

impl Extend<Rule> for Remembered {
    fn extend<I: IntoIterator<Item = Rule>>(&mut self, rules: I) {
        for rule in rules {
            if !self.0.contains(&rule) {
                self.0.push(rule);
            }
        }
    }
}

impl TryFrom<Stored> for Remembered {
    type Error = String;

    fn try_from(Stored { version, allow }: Stored) -> Result<Self, String> {
        match version {
            ..=VERSION => Ok(Self(allow)),
            _ => Err(format!(
                "these remembered rules have version {version}, which needs a newer release"
            )),
        }
    }
}

impl From<Remembered> for Stored {
    fn from(Remembered(allow): Remembered) -> Self {
        Self {
            version: VERSION,
            allow,
        }
    }
}

/// The rule that names `part` and nothing else, if it is known well enough for one.
pub(super) fn exact_rule(tool: &str, part: &Part) -> Option<Rule> {
    let rule = match part {
        Part::Tool | Part::SubAgent => Rule::tool(tool).map(Rule::exact),
        Part::Read(Place::Path(path) | Place::Tree(path)) => {
            Rule::read(&PathPattern::spelling_of(path))
        }
        Part::Write(Place::Path(path) | Place::Tree(path)) => {
            Rule::write(&PathPattern::spelling_of(path))
        }
        Part::Connect(host) if !host.contains('*') => Rule::host(host),
        Part::Run(command) => return command_rule(command, &command.arguments).map(Rule::exact),
        Part::Set { name, value } => Rule::variable(&format!("{name}={}", value.as_ref()?)),
        _ => return None,
    };
    rule.ok()
}

/// Like [`exact_rule`], but a [routine] such as `cargo test --lib` gives `cargo test`.
pub(super) fn narrow_rule(tool: &str, part: &Part) -> Option<Rule> {
    if let Part::Run(command) = part
        && let Some(count) = routine::subcommands(command.program.as_ref()?, &command.arguments)
    {
        return command_rule(command, &command.arguments[..count]);
    }
    exact_rule(tool, part)
}

fn command_rule(command: &Command, arguments: &[Word]) -> Option<Rule> {
    let words = [command.program.as_deref()]
        .into_iter()
        .chain(arguments.iter().map(Word::known));
    Rule::command(&quoted(words.collect::<Option<Vec<_>>>()?)).ok()
}
