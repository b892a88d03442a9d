//! What a call would do, found out without doing it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ToolError;
use crate::message::JsonObject;

/// What [`ToolExecutor::prepare`](super::ToolExecutor::prepare) knows of a call. Policies and people judge this.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Preparation {
    /// The arguments in their one canonical spelling. The tool is executed with these.
    pub arguments: JsonObject,
    /// What the call would touch, as far as the tool can tell.
    pub effects: Vec<Effect>,
    /// What to show a person.
    pub preview: Option<Preview>,
    /// Stands for all that the preview was made from, such as a hash of the files. If it has changed by the time
    /// that an approved call is to run, the call fails. Without one, the previews are compared.
    pub basis: Option<String>,
}

impl Preparation {
    /// A call of which only the arguments are known.
    pub fn new(arguments: JsonObject) -> Self {
        Self {
            arguments,
            effects: Vec::new(),
            preview: None,
            basis: None,
        }
    }

    /// Like [`new`](Self::new), from the struct that the arguments were read into. What is `None` is left out.
    pub fn of(arguments: &impl Serialize) -> Result<Self, ToolError> {
        match serde_json::to_value(arguments) {
            Ok(Value::Object(mut fields)) => {
                fields.retain(|_, value| !value.is_null());
                Ok(Self::new(fields))
            }
            _ => Err(ToolError::invalid_arguments(
                "The arguments cannot be written as a JSON object.",
            )),
        }
    }

    /// Adds to the [`effects`](Self::effects).
    #[must_use]
    pub fn with_effects(mut self, effects: impl IntoIterator<Item = Effect>) -> Self {
        self.effects.extend(effects);
        self
    }

    /// Sets the [`preview`](Self::preview).
    #[must_use]
    pub fn with_preview(mut self, preview: Preview) -> Self {
        self.preview = Some(preview);
        self
    }

    /// Sets the [`basis`](Self::basis).
    #[must_use]
    pub fn with_basis(mut self, basis: impl Into<String>) -> Self {
        self.basis = Some(basis.into());
        self
    }

    /// Whether both would do the same, to the same state of things.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        let has_same_basis = match &self.basis {
            Some(_) => self.basis == other.basis,
            None => self.preview == other.preview,
        };
        has_same_basis && self.has_same_target(other)
    }

    /// Whether both would add and remove the same lines, wherever in the file those now lie.
    pub(crate) fn makes_same_change(&self, other: &Self) -> bool {
        let (Some(Preview::Diff(one)), Some(Preview::Diff(another))) =
            (&self.preview, &other.preview)
        else {
            return false;
        };
        let is_change = |line: &&str| !line.starts_with([' ', '@']);
        let is_same = one
            .lines()
            .filter(is_change)
            .eq(another.lines().filter(is_change));
        is_same && self.has_same_target(other)
    }

    fn has_same_target(&self, other: &Self) -> bool {
        self.arguments == other.arguments && self.effects == other.effects
    }
}

/// One thing that a call would touch.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Effect {
    /// It reads this file, or beneath this folder. The path is from the workspace's root, with links resolved.
    Read(String),
    /// It creates, changes or removes this path.
    Write(String),
    /// It sends a request to this host.
    Connect(String),
    /// It starts the program at this path, which can do whatever its sandbox allows.
    Run(String),
    /// What it runs, in full. It comes beside a [`Run`](Self::Run).
    Command {
        /// A script for bash, or a program and its arguments quoted as one.
        line: String,
        /// Where it starts: a path from the workspace's root or an absolute one, whose links are not resolved.
        folder: String,
    },
}

/// What a call would do, for a person to read.
///
/// The toolbox redacts it, spells out characters that a terminal would obey or hide, and cuts it at 1 MiB.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Preview {
    /// A unified diff, with a header for each file.
    Diff(String),
    /// A command line, quoted as for a shell.
    Command(String),
    /// Plain words, such as why the call would fail as things stand.
    Text(String),
}

impl Preview {
    /// The text, of whichever kind.
    pub fn as_str(&self) -> &str {
        let (Self::Diff(text) | Self::Command(text) | Self::Text(text)) = self;
        text
    }

    pub(crate) fn text_mut(&mut self) -> &mut String {
        let (Self::Diff(text) | Self::Command(text) | Self::Text(text)) = self;
        text
    }
}
