//! The things that one call would do, each of which is judged alone.

use std::fmt;

use super::shell::Word;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Part {
    /// The tool names no effect, so it could do anything.
    Tool,
    /// It starts a sub-agent, whose own calls are each judged.
    SubAgent,
    Read(Place),
    Write(Place),
    Connect(String),
    Run(Command),
    /// It starts a program, or types into one, and does not say with what.
    RunUnknown,
    Set {
        name: String,
        value: Option<String>,
    },
    /// An argument names this path or host. What the program does with it is not known.
    Named(Box<Part>),
    /// Why a command cannot be taken apart.
    Unclear(&'static str),
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Place {
    /// A path from the workspace's root, free of links.
    Path(String),
    /// The same, with all that is beneath it.
    Tree(String),
    /// A path outside the workspace, which the file tools cannot follow back in.
    Outside(String),
    /// As much as is known of a path that could lead anywhere.
    Unknown(String),
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Command {
    /// A bare name, a path from the root after `./`, or an absolute path. `None` if the folder is not known.
    pub program: Option<String>,
    /// The program as it was written.
    pub written: String,
    /// The files that its path may lead to.
    pub targets: Vec<String>,
    pub arguments: Vec<Word>,
    /// It needs no rule beside a command that has one.
    pub is_incidental: bool,
}

/// Whether a rule matches a part.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    No,
    /// That is known only once the call runs.
    Maybe,
    Yes,
}

impl From<bool> for Fit {
    fn from(fits: bool) -> Self {
        if fits { Self::Yes } else { Self::No }
    }
}

impl Part {
    /// Whether it needs no rule to allow it.
    pub fn is_incidental(&self) -> bool {
        match self {
            Self::Run(command) => command.is_incidental,
            other => matches!(other, Self::Named(_) | Self::SubAgent),
        }
    }
}

/// It completes "This call would".
impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tool => f.write_str("use a tool that does not say what it touches"),
            Self::SubAgent => f.write_str("start a sub-agent"),
            Self::Read(place) => write!(f, "read {place}"),
            Self::Write(place) => write!(f, "write {place}"),
            Self::Connect(host) => write!(f, "connect to {host}"),
            Self::Run(command) => {
                write!(f, "run `{}", command.written)?;
                command
                    .arguments
                    .iter()
                    .try_for_each(|word| write!(f, " {word}"))?;
                f.write_str("`")
            }
            Self::RunUnknown => f.write_str("give a program input that no rule can judge"),
            Self::Set { name, .. } => write!(f, "set the variable {name}"),
            Self::Named(part) => write!(f, "let a command {part}"),
            Self::Unclear(cause) => write!(f, "run a command that cannot be judged, as {cause}"),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) | Self::Outside(path) | Self::Unknown(path) => write!(f, "{path:?}"),
            Self::Tree(path) => write!(f, "all beneath {path:?}"),
        }
    }
}
