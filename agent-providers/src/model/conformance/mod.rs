//! The checks that a [`Provider`] over HTTP must pass, to run from a host's own tests.
//!
//! The suite serves each case on loopback. A [`Subject`] points its provider there, and writes the replies in
//! its own protocol.
//!
//! ```
//! use agent_core::provider::{Provider, Reply};
//! use agent_providers::model::conformance::{self, Subject};
//! # fn my_provider(base_url: &str, key: &str) -> Box<dyn Provider> { Box::new(agent_core::testing::ScriptedProvider::new()) }
//! # fn my_wire_format(reply: &Reply) -> Vec<u8> { Vec::new() }
//!
//! struct Mine;
//!
//! impl Subject for Mine {
//!     fn provider(&self, base_url: &str, key: &str) -> Box<dyn Provider> {
//!         my_provider(base_url, key)
//!     }
//!
//!     fn response(&self, reply: &Reply) -> (&'static str, Vec<u8>) {
//!         ("application/json", my_wire_format(reply))
//!     }
//! }
//!
//! async fn my_provider_conforms() {
//!     assert_eq!(conformance::check(&Mine).await, []);
//! }
//! ```

mod checks;
mod fixture;

use agent_core::provider::{Provider, Reply};

/// A provider under test, with the server's side of its protocol.
pub trait Subject: Sync {
    /// A provider that sends `key` to the server at `base_url`. Every request names its model.
    fn provider(&self, base_url: &str, key: &str) -> Box<dyn Provider>;

    /// The content type and body with which a server would give `reply`: its text, calls, model, input and
    /// output tokens, and whether it was cut off.
    fn response(&self, reply: &Reply) -> (&'static str, Vec<u8>);
}

/// A check that did not pass.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{check}: {problem}")]
#[non_exhaustive]
pub struct Failure {
    /// The name of the check.
    pub check: &'static str,
    /// What the provider did instead.
    pub problem: String,
}

/// Runs every check, and returns those that failed. It needs a tokio runtime with I/O and timers.
#[must_use]
pub async fn check(subject: &dyn Subject) -> Vec<Failure> {
    let mut failures = Vec::new();
    for (check, run) in checks::all(subject) {
        let verdict = tokio::time::timeout(std::time::Duration::from_secs(60), run).await;
        let problem = verdict
            .unwrap_or_else(|_| Err("it did not finish within a minute".into()))
            .err();
        failures.extend(problem.map(|problem| Failure { check, problem }));
    }
    failures
}
