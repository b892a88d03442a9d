//! What can go wrong for a host.

use std::io;

use agent_core::run::NotWaiting;
use agent_core::store::{LogId, StoreError};

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a client or a worker did not do what was asked. The stored run is whole after each.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The store failed, or refuses what it holds.
    #[error("the store failed: {0}")]
    Store(#[from] io::Error),
    /// Temporal could not be reached, or refused.
    #[error("Temporal failed: {0}; check that its server is up, and its address and namespace")]
    Temporal(String),
    /// The run or the message is stored, and no workflow has heard of it. Do not send a message again.
    #[error(
        "it is stored, but no workflow has heard of it: {0}; `Client::resume` takes the run on"
    )]
    Undelivered(String),
    /// No worker took a step from the queue of the run's workspace in time.
    #[error(
        "no worker has answered on the workspace's queue; `Client::resume` takes the run on, there or elsewhere"
    )]
    WorkerGone,
    /// The workflow has failed, was terminated or does not exist.
    #[error("the run has stopped short of its end: {0}; `Client::resume` takes it on")]
    Stopped(String),
    /// The log holds no run.
    #[error("{0} holds no run; `Client::start` begins one")]
    NoRun(LogId),
    /// The log holds another run.
    #[error("{0} holds another run; resume or delete that, or choose a new name")]
    Taken(LogId),
    /// A decision named a call that does not wait for one.
    #[error(transparent)]
    NotWaiting(#[from] NotWaiting),
    /// An address, a key, a name or a message is not fit for use.
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    pub(super) fn invalid(cause: &str) -> Self {
        Self::Invalid(cause.into())
    }

    pub(super) fn temporal(error: impl std::error::Error) -> Self {
        Self::Temporal(with_root_cause(&error))
    }

    pub(super) fn undelivered(error: impl std::error::Error) -> Self {
        Self::Undelivered(format!("Temporal failed ({})", with_root_cause(&error)))
    }
}

/// A transport's error says only "transport error" at its top.
fn with_root_cause(error: &dyn std::error::Error) -> String {
    let text = error.to_string();
    match root_cause(error) {
        root if text.contains(&root) => text,
        root => format!("{text}: {root}"),
    }
}

pub(super) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}

pub(super) fn io_error(error: StoreError) -> io::Error {
    match error {
        StoreError::Io(error) => error,
        other => io::Error::new(io::ErrorKind::ResourceBusy, other),
    }
}
