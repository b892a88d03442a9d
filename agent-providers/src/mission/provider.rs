use agent_core::capability::{Capability, Rejection};
use async_trait::async_trait;

use super::{Failure, Job, Readiness};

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
