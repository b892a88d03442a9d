//! Checks every provider of a registry, with no program, credential or sandbox.
//!
//! Each provider performs a sample task of each of its capabilities. Its invocations are judged as in a real
//! mission, and answered with its [`sample_output`](super::AgentProvider::sample_output), whole and damaged. A
//! provider without `executables` really performs each sample once in an empty folder, so give it a scripted model.
//!
//! ```
//! use agent_providers::mission::ProviderRegistry;
//! use agent_providers::mission::conformance::Suite;
//! use agent_providers::mission::shipped::OfflineMedia;
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let registry = ProviderRegistry::new().with_provider(OfflineMedia::manifest(), OfflineMedia::new())?;
//! let results = Suite::new().run(&registry).await;
//! assert!(results.passed(), "{results}");
//! # Ok(()) }
//! ```

mod playback;
mod results;
mod trial;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use agent_core::capability::{Capability, CodeChange, MediaExport, MediaFormat, SourcedReport};

pub use self::results::{Check, Results, Row, Verdict};
use self::trial::Trial;
use super::ProviderRegistry;

/// Text that means something to a shell and to a parser of options. [`Check::TaskStaysText`] looks for it.
pub const AWKWARD_TEXT: &str = "--awkward $(text)";

/// The checks, with a sample task for each capability.
#[derive(Clone)]
#[must_use]
pub struct Suite {
    samples: BTreeMap<String, Arc<dyn Capability>>,
    timeout: Duration,
}

impl Suite {
    /// A suite with samples of the three standard capabilities.
    pub fn new() -> Self {
        Self {
            samples: BTreeMap::new(),
            timeout: Duration::from_secs(30),
        }
        .with_sample(CodeChange::new(AWKWARD_TEXT))
        .with_sample(SourcedReport::new(AWKWARD_TEXT))
        .with_sample(MediaExport::new(
            format!("{AWKWARD_TEXT}.avi"),
            "out.mp4",
            MediaFormat::Mp4,
        ))
    }

    /// Sets the sample of a capability, whose text should begin with [`AWKWARD_TEXT`]. A provider of a
    /// capability with no sample fails.
    pub fn with_sample(mut self, task: impl Capability) -> Self {
        self.samples.insert(task.name().to_owned(), Arc::new(task));
        self
    }

    /// Sets how long one performance may take. The default is 30 seconds.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Gives a verdict on every check for every capability of every provider. Meant for tests, it blocks briefly.
    pub async fn run(&self, registry: &ProviderRegistry) -> Results {
        let mut rows = Vec::new();
        for (manifest, adapter) in registry.providers() {
            for capability in manifest.capabilities() {
                let trial = match (adapter, self.samples.get(capability)) {
                    (Err(fault), _) => Err(format!("its adapter {fault}")),
                    (_, None) => Err(format!(
                        "the suite has no sample of {capability}; add one with `with_sample`"
                    )),
                    (Ok(adapter), Some(task)) => Ok(Trial {
                        host: &registry.host,
                        manifest,
                        adapter: &**adapter,
                        task,
                        timeout: self.timeout,
                    }),
                };
                let verdicts = match trial {
                    Ok(trial) => trial.verdicts().await,
                    Err(reason) => Check::ALL
                        .iter()
                        .map(|check| (*check, Verdict::Failed(reason.clone())))
                        .collect(),
                };
                let provider = manifest.id();
                let capability = capability.as_str();
                let row = |(check, verdict)| Row {
                    provider: provider.into(),
                    capability: capability.into(),
                    check,
                    verdict,
                };
                rows.extend(verdicts.into_iter().map(row));
            }
        }
        Results(rows)
    }
}

impl Default for Suite {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Suite")
            .field("samples", &self.samples.keys())
            .field("timeout", &self.timeout)
            .finish()
    }
}
