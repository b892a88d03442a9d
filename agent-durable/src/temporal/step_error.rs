//! Why an attempt at a step did not finish.

use std::io;
use std::time::Duration;

/// How long a step waits before it tries the store again.
pub(super) const PAUSE_IN_OUTAGE: Duration = Duration::from_secs(1);

/// A cause may quote a file, a prompt or a key, so Temporal gets only the [`summary`](Self::summary).
#[derive(Debug, Clone)]
pub(super) enum StepError {
    /// The step is another attempt's now.
    Superseded,
    StoreDown(String),
    Unreadable(String),
    Unsaved(String),
    NoAgent(String),
    WrongScope,
    Panic,
}

impl StepError {
    pub fn summary(&self) -> &'static str {
        match self {
            Self::Superseded => "the attempt was stopped, or another has taken over",
            Self::StoreDown(_) => "the store is unavailable",
            Self::Unreadable(_) => {
                "the worker's store lacks the run, or has it damaged or in a newer format"
            }
            Self::Unsaved(_) => "the run could not be saved",
            Self::NoAgent(_) => "the worker could not make the run's agent",
            Self::WrongScope => {
                "the run belongs to another tenant or workspace than the worker's toolbox"
            }
            Self::Panic => "the worker panicked",
        }
    }

    pub fn summary_and_cause(&self) -> String {
        match self {
            Self::StoreDown(cause)
            | Self::Unreadable(cause)
            | Self::Unsaved(cause)
            | Self::NoAgent(cause) => format!("{}: {cause}", self.summary()),
            Self::Superseded | Self::WrongScope | Self::Panic => self.summary().into(),
        }
    }

    /// Whether waiting is likely to mend it.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Superseded | Self::StoreDown(_))
    }
}

impl From<io::Error> for StepError {
    fn from(error: io::Error) -> Self {
        match is_outage(&error) {
            true => Self::StoreDown(error.to_string()),
            false => Self::Unreadable(error.to_string()),
        }
    }
}

/// Whether the same request to the store may succeed later.
pub(super) fn is_outage(error: &io::Error) -> bool {
    !matches!(
        error.kind(),
        io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput
    )
}
