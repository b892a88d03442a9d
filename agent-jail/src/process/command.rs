//! What to run.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use super::program::Program;
use super::variables::Variables;

/// One run of a program, to be started by [`Sandbox::spawn`](super::Sandbox::spawn).
///
/// Unless told otherwise it starts in the workspace with `/dev/null` as its input. Its output is piped.
#[derive(Debug, Clone)]
#[must_use]
pub struct Command {
    pub(super) program: Program,
    pub(super) args: Vec<OsString>,
    pub(super) env: Variables,
    pub(super) current_dir: PathBuf,
    pub(super) input: Input,
    /// Whether the user may be at work while it runs.
    pub(super) in_background: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Input {
    Null,
    Pipe,
    /// A terminal, which takes both outputs too.
    Terminal,
}

impl Command {
    /// A run of `program` with no arguments.
    pub fn new(program: &Program) -> Self {
        Self {
            program: program.clone(),
            args: Vec::new(),
            env: Variables::default(),
            current_dir: PathBuf::new(),
            input: Input::Null,
            in_background: false,
        }
    }

    /// Adds an argument, which no shell interprets.
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    /// Adds several arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args
            .extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Sets a variable, over any that the sandbox sets. `Debug` never shows the value.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.set(&name, &value);
        self
    }

    /// Sets the folder to start in, relative to the workspace.
    pub fn current_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.current_dir = dir.into();
        self
    }

    /// Makes the input a pipe, to be written through [`Child::take_stdin`](super::Child::take_stdin).
    pub fn piped_stdin(mut self) -> Self {
        self.input = Input::Pipe;
        self
    }
}
