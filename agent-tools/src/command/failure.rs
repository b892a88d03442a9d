//! Every way that a call fails without a result, with its code and what the model is told.

use std::error::Error;
use std::io::{self, ErrorKind};

use agent_core::tool::ToolError;
use agent_jail::fs::JailError;
use agent_jail::process::SandboxError;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("No program is allowed, so nothing can be run. Only the user can allow one.")]
    Disabled,
    #[error("{0:?} is a shell or stands in for one, so it is never run. Name the program itself.")]
    Shell(String),
    #[error(
        "That is not an allowed program. Set command to one of these, and put each argument in args: {0}."
    )]
    NotAllowed(String),
    #[error("{0} holds a NUL byte, which no program can be given. Remove it.")]
    Nul(String),
    #[error(
        "Argument {position} holds {character:?}, and shell characters are refused. No shell runs here, so \
         pipes, redirections, variables and patterns do not work. Give plain arguments."
    )]
    Metacharacter { position: usize, character: char },
    #[error("Python may not be given {0:?}. Write the code to a file, and give that file's path.")]
    PythonOption(String),
    #[error("Python needs a script. Write the code to a file, and give that file's path.")]
    NoScript,
    #[error("Python's script must be a file in the working directory: {0}.")]
    Script(JailError),
    #[error("The command is longer than the system allows. Write the long text to a file first.")]
    TooLong,
    #[error("The command did not start: {0}.")]
    Start(Box<dyn Error + Send + Sync>),
    #[error("The call was cancelled. Nothing was run.")]
    Cancelled,
    #[error("The command started, but how it ended is not known: {0}. Check before repeating it.")]
    Lost(io::Error),
    #[error("{0} jobs are running, which is the limit. End one with stop_job first.")]
    TooManyJobs(usize),
    #[error("There is no job {0}. list_jobs shows those that there are.")]
    NoSuchJob(u64),
    #[error("Job {0} takes no input: it has ended, or was started without `terminal`.")]
    NoTerminal(u64),
    #[error(
        "A terminal takes lines of up to {0} bytes, so nothing was typed. Write long text to a file."
    )]
    LineTooLong(usize),
    #[error("The call was cancelled. The job was left as it is.")]
    WaitCancelled,
}

impl Failure {
    pub(super) fn code(&self) -> &'static str {
        match self {
            Self::Disabled => "disabled",
            Self::Shell(_) => "shell_blocked",
            Self::NotAllowed(_) => "not_allowed",
            Self::Nul(_) => "nul_byte",
            Self::Metacharacter { .. } => "shell_metacharacter",
            Self::PythonOption(_) | Self::NoScript => "script_required",
            Self::Script(error) => error.code(),
            Self::TooLong | Self::LineTooLong(_) => "too_large",
            Self::Start(_) => "spawn_failed",
            Self::Cancelled | Self::WaitCancelled => "cancelled",
            Self::TooManyJobs(_) => "too_many_jobs",
            Self::NoSuchJob(_) => "not_found",
            Self::NoTerminal(_) => "no_terminal",
            Self::Lost(_) => "unknown_outcome",
        }
    }
}

impl From<SandboxError> for Failure {
    fn from(error: SandboxError) -> Self {
        match error {
            SandboxError::Os { cause, .. } if cause.kind() == ErrorKind::ArgumentListTooLong => {
                Self::TooLong
            }
            other => Self::Start(other.into()),
        }
    }
}

impl From<Failure> for ToolError {
    fn from(failure: Failure) -> Self {
        Self::new(failure.code(), failure.to_string())
    }
}
