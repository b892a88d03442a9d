use agent_core::capability::{Capability, Rejection};
use async_trait::async_trait;
use serde::Serialize;

use super::Job;

/// An adapter: code that performs missions. A [`Manifest`](super::Manifest) makes it a provider.
///
/// One that runs a program builds an [`Invocation`](super::Invocation), hands it to [`Job::execute`] and turns
/// each line of output into events. It starts nothing itself, and never sees a credential's value.
#[async_trait]
pub trait AgentProvider: Send + Sync {
    /// Does the work, and tells of it through [`Job::emit`].
    ///
    /// The work counts as finished only if this returns `Ok` after [`Job::finish`], with no fatal error among
    /// the events. So a stream that breaks off is a failure. Soon after [`Job::stop_token`] fires, the future
    /// is dropped.
    async fn perform(&self, job: &Job) -> Result<(), Failure>;

    /// Adds whatever else is missing to `found`, which covers the manifest's programs and credentials. It may block.
    fn readiness(&self, found: Readiness) -> Readiness {
        found
    }

    /// Declines one task of a declared capability, with a reason. By default all are accepted.
    fn accepts(&self, task: &dyn Capability) -> Result<(), Rejection> {
        let _ = task;
        Ok(())
    }

    /// What each of its programs prints in a mission that succeeds, in order. The
    /// [conformance suite](super::conformance) plays this back, whole and damaged.
    fn sample_output(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Why a provider could not do its work.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Failure(String);

impl Failure {
    /// A failure for a reason that a person can act on.
    pub fn new(reason: impl ToString) -> Self {
        Self(reason.to_string())
    }
}

impl From<Rejection> for Failure {
    fn from(rejection: Rejection) -> Self {
        Self::new(rejection)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::new(error)
    }
}

/// Whether a provider can work now. Credentials are found to be present, and are not tried.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Readiness {
    installed: bool,
    authenticated: bool,
    missing: Vec<String>,
}

impl Readiness {
    pub(super) fn ready() -> Self {
        Self {
            installed: true,
            authenticated: true,
            missing: Vec::new(),
        }
    }

    /// Notes that something must be installed or repaired first.
    #[must_use]
    pub fn not_installed(mut self, what: impl ToString) -> Self {
        self.missing.push(what.to_string());
        Self {
            installed: false,
            ..self
        }
    }

    /// Notes that a credential is needed first.
    #[must_use]
    pub fn not_authenticated(mut self, what: impl ToString) -> Self {
        self.missing.push(what.to_string());
        Self {
            authenticated: false,
            ..self
        }
    }

    /// Whether its adapter works, and its programs are there and trusted.
    pub fn is_installed(&self) -> bool {
        self.installed
    }

    /// Whether the host holds all its credentials.
    pub fn is_authenticated(&self) -> bool {
        self.authenticated
    }

    /// Whether nothing is missing.
    pub fn is_available(&self) -> bool {
        self.installed && self.authenticated
    }

    /// What is missing, a sentence for each.
    pub fn missing(&self) -> &[String] {
        &self.missing
    }
}
