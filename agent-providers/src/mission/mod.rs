//! Runs any [`Capability`](agent_core::capability::Capability) with any provider, under a ceiling that the
//! provider's [`Manifest`] declares.
//!
//! A [`ProviderRegistry`] pairs manifests with the [`AgentProvider`]s that they name. A [`Runner`] gives a
//! [`Mission`] to one of them, checks the result and stores a [`Receipt`].
//!
//! ```
//! use agent_core::capability::CodeChange;
//! use agent_core::testing::ScriptedProvider;
//! use agent_core::{Agent, Toolbox};
//! use agent_jail::fs::Jail;
//! use agent_providers::mission::shipped::BuiltIn;
//! use agent_providers::mission::{Mission, ProviderRegistry, Receipts, Runner};
//! use agent_tools::files::FileTools;
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let project = tempfile::tempdir()?;
//! # let receipts = tempfile::tempdir()?;
//! let write = serde_json::json!({"path": "hello.txt", "content": "hello\n"});
//! let agent = Agent::new(ScriptedProvider::new().call("write_file", write).say("Done."));
//! let built_in = BuiltIn::new(agent, |grant| {
//!     Ok(Toolbox::new().with_tools(FileTools::new(grant.jail().clone()).all())?)
//! });
//! let registry = ProviderRegistry::new().with_provider(BuiltIn::manifest(), built_in)?;
//! let runner = Runner::new(registry, Receipts::open(receipts.path())?);
//!
//! let mission = Mission::new(&Jail::open(project.path())?, CodeChange::new("Add a greeting."));
//! let finished = runner.run(mission, "built-in").await?;
//! assert!(finished.receipt.status.is_done() && finished.work.diff.contains("+hello"));
//! # Ok(()) }
//! ```
//!
//! # What this does not guarantee
//!
//! The ceiling binds the programs that a provider runs. An adapter itself is code in the host's process, and is
//! trusted as far as any other library. A program can send what it can read to any host on its allowlist.

mod attempt;
mod ceiling;
mod choice;
mod confinement;
pub mod conformance;
mod diff;
mod failure;
mod finished;
mod grant;
mod host;
mod invocation;
mod job;
mod launch;
mod log;
mod manifest;
mod output;
mod programs;
mod provider;
mod readiness;
mod receipt;
mod receipts;
mod registry;
mod request;
mod runner;
pub mod shipped;
mod site;
mod snapshot;
mod support;

pub use choice::{ChoiceError, Description, Gap};
pub use failure::Failure;
pub use finished::Finished;
pub use grant::Grant;
pub use invocation::Invocation;
pub use job::Job;
pub use manifest::{Manifest, ManifestError};
pub use provider::AgentProvider;
pub use readiness::Readiness;
pub use receipt::{Artifact, Confined, MissionStatus, Purpose, Receipt};
pub use receipts::{ReceiptError, Receipts};
pub use registry::ProviderRegistry;
pub use request::Mission;
pub use runner::{MissionError, Runner};
