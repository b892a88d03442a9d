use std::error::Error;
use std::fmt;
use std::sync::Arc;

use agent_core::{Agent, Toolbox, Update};
use async_trait::async_trait;
use tokio::task::spawn_blocking;

use crate::mission::support::lock;
use crate::mission::{AgentProvider, Failure, Grant, Job, Manifest};

type Equip = dyn Fn(&Grant) -> Result<Toolbox, Box<dyn Error + Send + Sync>> + Send + Sync;

/// The loop of `agent-core`, over any model.
///
/// The model is called from the host's process, so its key and its server are no part of the manifest.
#[derive(Clone)]
pub struct BuiltIn {
    agent: Agent,
    equip: Arc<Equip>,
}

impl BuiltIn {
    /// Runs `agent` with the toolbox that `equip` makes for each mission, in place of its own.
    ///
    /// `equip` may block. Its tools are under the ceiling as far as they are made from the [`Grant`]. For a task
    /// that only reads, its jail is read-only.
    pub fn new(
        agent: Agent,
        equip: impl Fn(&Grant) -> Result<Toolbox, Box<dyn Error + Send + Sync>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            agent,
            equip: Arc::new(equip),
        }
    }

    /// The manifest with the id `built-in`, whose commands have no network.
    pub fn manifest() -> Manifest {
        super::embedded(include_str!("../../../manifests/built-in.json"))
    }
}

#[async_trait]
impl AgentProvider for BuiltIn {
    async fn perform(&self, job: &Job) -> Result<(), Failure> {
        let grant = job.grant()?;
        let equip = self.equip.clone();
        let toolbox = spawn_blocking(move || equip(&grant))
            .await
            .map_err(std::io::Error::from)?
            .map_err(Failure::new)?;
        for secret in job.host.secrets() {
            toolbox.redactor().register(secret.expose());
        }
        lock(&job.log).tools_redactor = toolbox.redactor().clone();

        let run = self
            .agent
            .clone()
            .with_toolbox(toolbox)
            .run(job.task().prompt())
            .cancel_on(job.stop_token());
        let outcome = run
            .on_update(|update| {
                if let Update::Event(event) = update {
                    job.emit(event)
                }
            })
            .await;
        job.spend(outcome.usage, outcome.cost_usd);
        if outcome.status.is_ok() {
            Ok(())
        } else {
            Err(Failure::new(outcome.status))
        }
    }
}

impl fmt::Debug for BuiltIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BuiltIn")
            .field("agent", &self.agent)
            .finish_non_exhaustive()
    }
}
