//! Builds the sandboxes of one mission, and remembers what each enforced.

use std::io;
use std::sync::{Arc, Mutex};

use agent_core::CancellationToken;
use agent_jail::fs::Jail;
use agent_jail::process::{
    Child, Command, Exit, Sandbox, SandboxBuilder, SandboxError, SandboxSpec, Stream,
};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe::Sender;
use tokio::task::spawn_blocking;

use super::support::lock;
use super::{Confined, Purpose};

pub(super) type Configure = Arc<dyn Fn(SandboxBuilder) -> SandboxBuilder + Send + Sync>;

#[derive(Clone)]
pub(super) struct Confinement {
    pub jail: Jail,
    configure: Configure,
    built: Arc<Mutex<Vec<Built>>>,
}

struct Built {
    purpose: Purpose,
    /// The spec as it was asked for. The sandbox's own differs, as it has the host's toolchains added.
    asked: SandboxSpec,
    sandbox: Sandbox,
}

impl Confinement {
    pub fn new(jail: Jail, configure: Configure) -> Self {
        Self {
            jail,
            configure,
            built: Arc::default(),
        }
    }

    /// Programs with the same spec share one sandbox, and so their private folders. This blocks.
    pub fn sandbox(&self, purpose: Purpose, spec: SandboxSpec) -> Result<Sandbox, SandboxError> {
        if let Some(built) = lock(&self.built)
            .iter()
            .find(|it| it.purpose == purpose && it.asked == spec)
        {
            return Ok(built.sandbox.clone());
        }
        // The spec comes last, so that the host's closure cannot replace it by accident.
        let sandbox = (self.configure)(Sandbox::builder(&self.jail))
            .spec(spec.clone())
            .build()?;
        lock(&self.built).push(Built {
            purpose,
            asked: spec,
            sandbox: sandbox.clone(),
        });
        Ok(sandbox)
    }

    pub async fn spawn(
        &self,
        purpose: Purpose,
        spec: SandboxSpec,
        command: Command,
    ) -> io::Result<Child> {
        let this = self.clone();
        let sandbox = spawn_blocking(move || this.sandbox(purpose, spec))
            .await?
            .map_err(io::Error::other)?;
        sandbox.spawn(command).await.map_err(io::Error::other)
    }

    pub fn confined(&self) -> Vec<Confined> {
        let confined = |built: &Built| Confined {
            purpose: built.purpose,
            spec: built.sandbox.spec().clone(),
            report: built.sandbox.report().clone(),
        };
        lock(&self.built).iter().map(confined).collect()
    }
}

/// Feeds `input` to a child while reading its output, so that neither pipe can hold up the other.
pub(super) async fn communicate(
    child: &mut Child,
    input: &str,
    stop: &CancellationToken,
    on_output: impl FnMut(Stream, &[u8]),
) -> io::Result<Exit> {
    let pipe = child
        .take_stdin()
        .map(|pipe| Sender::from_owned_fd(pipe.into()))
        .transpose()?;
    let feed = async {
        if let Some(mut pipe) = pipe {
            // A program may well exit without reading it all.
            let _ = pipe.write_all(input.as_bytes()).await;
        }
        std::future::pending().await
    };
    tokio::select! {
        exit = child.communicate(stop.cancelled(), on_output) => exit,
        never = feed => never,
    }
}
