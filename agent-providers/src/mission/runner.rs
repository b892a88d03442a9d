//! A mission from its choice of provider to its receipt.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use agent_core::capability::{Access, Work};
use agent_core::text::Redactor;
use agent_jail::process::{SandboxBuilder, SandboxSpec};
use tokio::task::{JoinError, spawn_blocking};

use super::attempt::Attempt;
use super::ceiling::Ceiling;
use super::confinement::{Configure, Confinement};
use super::finished::Ending;
use super::launch::SandboxLauncher;
use super::support::lock;
use super::{
    AgentProvider, ChoiceError, Finished, Job, Manifest, Mission, MissionStatus, ProviderRegistry,
    Receipt, ReceiptError, Receipts,
};

/// Runs missions, any number at once. It is cheap to clone, and needs a tokio runtime with I/O and timers.
#[derive(Clone)]
#[must_use]
pub struct Runner {
    registry: Arc<ProviderRegistry>,
    receipts: Receipts,
    configure: Configure,
    check_spec: SandboxSpec,
}

impl Runner {
    /// A runner whose sandboxes must enforce every guarantee.
    pub fn new(registry: ProviderRegistry, receipts: Receipts) -> Self {
        let configure = Arc::new(|builder| builder);
        Self {
            registry: Arc::new(registry),
            receipts,
            configure,
            check_spec: SandboxSpec::new(),
        }
    }

    /// Configures every sandbox, to accept gaps, set the proxy's network policy or offer toolchains.
    ///
    /// The spec is set afterwards, so one that is set here has no effect.
    pub fn with_sandbox(
        self,
        configure: impl Fn(SandboxBuilder) -> SandboxBuilder + Send + Sync + 'static,
    ) -> Self {
        Self {
            configure: Arc::new(configure),
            ..self
        }
    }

    /// Sets the grants and limits for the programs of a check, such as the host's tests.
    ///
    /// They run code that the provider wrote. So they never have a network, the workspace is as the task needs it,
    /// and the provider's masks hold. So does each of its limits that is not set here.
    pub fn with_check_spec(self, spec: SandboxSpec) -> Self {
        Self {
            check_spec: spec,
            ..self
        }
    }

    /// The providers.
    pub fn registry(&self) -> &ProviderRegistry {
        &self.registry
    }

    /// Where receipts are kept.
    pub fn receipts(&self) -> &Receipts {
        &self.receipts
    }

    /// Has the provider with the id `provider` do `mission`, checks the result, and stores the receipt.
    ///
    /// A mission that fails is `Ok` too, and says so in its receipt. Its changes are left in place. Dropping the
    /// future stops its programs and leaves the receipt [unfinished](MissionStatus::Unfinished).
    pub async fn run(&self, mission: Mission, provider: &str) -> Result<Finished, MissionError> {
        let started = Instant::now();
        let this = self.clone();
        let provider = provider.to_owned();
        let capability = mission.task.name().to_owned();
        let access = mission.task.access();
        let root = mission.jail.root().to_owned();
        let begin = move || this.begin(&provider, &capability, &access, &root);
        let (receipt, chosen) = spawn_blocking(begin)
            .await
            .map_err(|error| self.store_error(error))??;

        let mut finished = Finished {
            receipt,
            work: Work::default(),
        };
        let ending = self.attempt(mission, chosen, started, &mut finished).await;
        finished.close(ending, started);

        let receipts = self.receipts.clone();
        let receipt = finished.receipt.clone();
        let saved = spawn_blocking(move || receipts.save(&receipt)).await;
        match saved.unwrap_or_else(|error| Err(self.store_error(error))) {
            Ok(()) => Ok(finished),
            Err(cause) => Err(MissionError::Unrecorded {
                finished: Box::new(finished),
                cause,
            }),
        }
    }

    /// Chooses the provider and stores an unfinished receipt. This blocks.
    fn begin(
        &self,
        provider: &str,
        capability: &str,
        access: &Access,
        root: &Path,
    ) -> Result<(Receipt, Chosen), MissionError> {
        let (manifest, adapter) = self.registry.choose(capability, provider)?;
        let manifests = self
            .registry
            .providers()
            .filter_map(|(manifest, _)| manifest.source());
        let mut protected = [self.receipts.folder.as_path()]
            .into_iter()
            .chain(manifests);
        if access.writes()
            && let Some(path) = protected.find(|path| path.starts_with(root))
        {
            return Err(MissionError::InsideWorkspace(path.to_owned()));
        }
        let receipt = Receipt::begin(capability, manifest, root);
        self.receipts.save(&receipt)?;
        let chosen = Chosen {
            manifest: manifest.clone(),
            adapter: adapter.clone(),
            ceiling: Ceiling::derive(manifest, self.registry.host.home(), access),
        };
        Ok((receipt, chosen))
    }

    /// Has the provider do the mission, and writes what it did and spent to `finished`.
    async fn attempt(
        &self,
        mission: Mission,
        chosen: Chosen,
        started: Instant,
        finished: &mut Finished,
    ) -> Result<(), Ending> {
        let ceiling = chosen
            .ceiling
            .map_err(|reason| Ending(MissionStatus::Refused, reason))?;
        let redactor = Redactor::new();
        for secret in self.registry.host.secrets() {
            redactor.register(secret.expose());
        }
        let job = Job {
            task: mission.task,
            manifest: chosen.manifest,
            host: self.registry.host.clone(),
            ceiling,
            confinement: Confinement::new(mission.jail, self.configure.clone()),
            launcher: Arc::new(SandboxLauncher),
            redactor,
            stop: mission.cancel.child_token(),
            listener: Mutex::new(mission.listener),
            log: Mutex::default(),
        };
        // If this future is dropped, work on other threads must stop too.
        let _stop = job.stop.clone().drop_guard();
        let attempt = Attempt {
            job: &job,
            adapter: &*chosen.adapter,
            check_spec: &self.check_spec,
            started,
            timeout: mission.timeout,
        };
        let ending = attempt.run(finished).await;

        let redact = job.redaction();
        let log = lock(&job.log);
        finished.receipt.usage = log.usage;
        finished.receipt.cost_usd = log.cost_usd;
        finished.receipt.sandboxes = job.confinement.confined();
        ending.map_err(|Ending(status, reason)| Ending(status, redact(&reason)))
    }

    fn store_error(&self, error: JoinError) -> ReceiptError {
        ReceiptError {
            path: self.receipts.folder.clone(),
            cause: error.into(),
        }
    }
}

/// The provider of one mission.
struct Chosen {
    manifest: Manifest,
    adapter: Arc<dyn AgentProvider>,
    /// An error is the reason to refuse the mission.
    ceiling: Result<Ceiling, String>,
}

impl fmt::Debug for Runner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runner")
            .field("registry", &self.registry)
            .field("receipts", &self.receipts)
            .finish_non_exhaustive()
    }
}

/// Why a mission has no stored result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MissionError {
    /// The provider cannot be given this mission. Nothing was started.
    #[error(transparent)]
    Choice(#[from] ChoiceError),
    /// The provider could rewrite a manifest or the receipts. Nothing was started.
    #[error("{} is inside the workspace, where the provider could rewrite it; keep it elsewhere", .0.display())]
    InsideWorkspace(PathBuf),
    /// No receipt can be stored. Nothing was started.
    #[error(transparent)]
    Receipt(#[from] ReceiptError),
    /// The mission ended, and its stored receipt still says that it is unfinished.
    #[error("the mission ended, but its result could not be stored: {cause}")]
    #[non_exhaustive]
    Unrecorded {
        /// The result.
        finished: Box<Finished>,
        /// Why it could not be stored.
        cause: ReceiptError,
    },
}
