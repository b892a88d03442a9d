//! A mission from its choice of provider to its receipt.

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use agent_core::capability::Work;
use agent_core::text::{Keep, Limit, Redactor, truncate};
use agent_jail::process::{SandboxBuilder, SandboxSpec};

use super::attempt::{Attempt, Ending};
use super::ceiling::Ceiling;
use super::confinement::{Configure, Confinement};
use super::support::{lock, sha256, unblock};
use super::{
    ChoiceError, Job, Mission, MissionStatus, ProviderRegistry, Receipt, ReceiptError, Receipts,
    receipts,
};

const MAX_REASON_BYTES: usize = 8 << 10;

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
        let Mission {
            jail,
            task,
            timeout,
            cancel,
            listener,
        } = mission;
        let (this, id, name, access) = (
            self.clone(),
            provider.to_owned(),
            task.name().to_owned(),
            task.access(),
        );
        let root = jail.root().to_owned();
        let begin = move || {
            let (manifest, adapter) = this.registry.choose(&name, &id)?;
            let manifests = this
                .registry
                .providers()
                .filter_map(|(manifest, _)| manifest.source());
            let mut records = [this.receipts.folder.as_path()]
                .into_iter()
                .chain(manifests);
            if let Some(path) = records.find(|path| access.writes() && path.starts_with(&root)) {
                return Err(MissionError::InsideWorkspace(path.to_owned()));
            }
            let receipt = Receipt::begin(&name, manifest, &root);
            this.receipts.save(&receipt)?;
            let ceiling = Ceiling::derive(manifest, this.registry.home(), &access);
            Ok((receipt, manifest.clone(), adapter.clone(), ceiling))
        };
        let (receipt, manifest, adapter, ceiling) =
            unblock(begin).await.map_err(self.at_store())??;

        let mut finished = Finished {
            receipt,
            work: Work::default(),
        };
        let ending = match ceiling {
            Err(reason) => Err(Ending(MissionStatus::Refused, reason)),
            Ok(ceiling) => {
                let redactor = Redactor::new();
                for secret in self.registry.secrets() {
                    redactor.register(secret.expose());
                }
                let job = Job {
                    task,
                    manifest,
                    registry: self.registry.clone(),
                    ceiling,
                    confinement: Confinement::new(jail, self.configure.clone()),
                    playback: None,
                    redactor,
                    stop: cancel.child_token(),
                    listener: Mutex::new(listener),
                    log: Mutex::default(),
                };
                // Work on other threads outlives a dropped future unless it is told.
                let _stop = job.stop.clone().drop_guard();
                let attempt = Attempt {
                    job: &job,
                    adapter: &*adapter,
                    check_spec: &self.check_spec,
                    started,
                    timeout,
                };
                let ending = attempt.run(&mut finished).await;
                let ending = ending
                    .map_err(|Ending(status, reason)| Ending(status, job.redaction()(&reason)));
                let (receipt, log) = (&mut finished.receipt, lock(&job.log));
                (receipt.usage, receipt.cost_usd, receipt.sandboxes) =
                    (log.usage, log.cost_usd, job.confinement.confined());
                ending
            }
        };
        finished.close(ending, started);

        let (receipts, receipt) = (self.receipts.clone(), finished.receipt.clone());
        match unblock(move || receipts.save(&receipt))
            .await
            .map_err(self.at_store())
            .flatten()
        {
            Ok(()) => Ok(finished),
            Err(cause) => Err(MissionError::Unrecorded {
                finished: Box::new(finished),
                cause,
            }),
        }
    }

    fn at_store(&self) -> impl FnOnce(std::io::Error) -> ReceiptError + use<> {
        receipts::at(&self.receipts.folder)
    }
}

impl fmt::Debug for Runner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runner")
            .field("registry", &self.registry)
            .field("receipts", &self.receipts)
            .finish_non_exhaustive()
    }
}

/// A mission that has ended, well or not.
#[derive(Debug, Clone)]
#[non_exhaustive]
#[must_use = "a mission that failed says so only in its receipt"]
pub struct Finished {
    /// What was stored.
    pub receipt: Receipt,
    /// The answer, the calls and the changes. The text is redacted, so the diff is a record and not a patch to apply.
    pub work: Work,
}

impl Finished {
    fn close(&mut self, ending: Result<(), Ending>, started: Instant) {
        let Self { receipt, work } = self;
        receipt.status = ending
            .as_ref()
            .map_or_else(|ending| ending.0, |()| MissionStatus::Done);
        let shorten = |reason: &str| {
            truncate(reason, Limit::Bytes(MAX_REASON_BYTES), Keep::Head)
                .text
                .into_owned()
        };
        receipt.reason = ending.err().map(|ending| shorten(&ending.1));
        [receipt.answer_sha256, receipt.diff_sha256] =
            [&work.answer, &work.diff].map(|text| (!text.is_empty()).then(|| sha256(text)));
        receipt.duration_ms = started.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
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
