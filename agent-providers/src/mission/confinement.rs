//! Builds the sandboxes of one mission, and remembers what each enforced.

use std::fmt;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use agent_core::CancellationToken;
use agent_jail::fs::Jail;
use agent_jail::net::HostPattern;
use agent_jail::process::{
    Child, Command, Exit, Sandbox, SandboxBuilder, SandboxError, SandboxSpec, Stream, WorkspaceMode,
};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe::Sender;

use super::support::{lock, unblock};
use super::{Confined, Failure, Purpose};

pub(super) type Configure = Arc<dyn Fn(SandboxBuilder) -> SandboxBuilder + Send + Sync>;

#[derive(Clone)]
pub(super) struct Confinement {
    pub jail: Jail,
    configure: Configure,
    built: Arc<Mutex<Vec<(Purpose, Sandbox)>>>,
}

impl Confinement {
    pub fn new(jail: Jail, configure: Configure) -> Self {
        Self { jail, configure, built: Arc::default() }
    }

    /// Programs with the same spec share one sandbox, and so their private folders. This blocks.
    fn sandbox(&self, purpose: Purpose, spec: SandboxSpec) -> Result<Sandbox, SandboxError> {
        let known =
            lock(&self.built).iter().find(|(of, built)| (*of, built.spec()) == (purpose, &spec)).cloned();
        if let Some((_, sandbox)) = known {
            return Ok(sandbox);
        }
        // The spec comes last, so that the host's closure cannot replace it by accident.
        let sandbox = (self.configure)(Sandbox::builder(&self.jail)).spec(spec).build()?;
        lock(&self.built).push((purpose, sandbox.clone()));
        Ok(sandbox)
    }

    pub async fn spawn(&self, purpose: Purpose, spec: SandboxSpec, command: Command) -> io::Result<Child> {
        let this = self.clone();
        let sandbox = unblock(move || this.sandbox(purpose, spec)).await?.map_err(io::Error::other)?;
        sandbox.spawn(command).await.map_err(io::Error::other)
    }

    pub fn confined(&self) -> Vec<Confined> {
        let confined = |(purpose, sandbox): &(Purpose, Sandbox)| Confined {
            purpose: *purpose,
            spec: sandbox.spec().clone(),
            report: sandbox.report().clone(),
        };
        lock(&self.built).iter().map(confined).collect()
    }
}

/// Feeds `input` to a child while reading its output, so that neither pipe can hold up the other.
pub(super) async fn converse(
    child: &mut Child,
    input: &str,
    stop: &CancellationToken,
    on_output: impl FnMut(Stream, &[u8]),
) -> io::Result<Exit> {
    let pipe = child.take_stdin().map(|pipe| Sender::from_owned_fd(pipe.into())).transpose()?;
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

/// The ceiling as values, for a provider that works with tools inside the host's process.
#[derive(Clone)]
pub struct Grant {
    jail: Jail,
    spec: SandboxSpec,
    confinement: Confinement,
}

impl Grant {
    pub(super) fn new(confinement: &Confinement, spec: &SandboxSpec) -> Result<Self, Failure> {
        let jail = &confinement.jail;
        let mut deny = jail.deny_list().clone();
        // A jail judges names, so a mask inside the workspace hides its name at every depth.
        for mask in spec.masked_paths().map(|mask| jail.root().join(mask)) {
            let real = mask.canonicalize().unwrap_or(mask);
            if let Some(name) = real.strip_prefix(jail.root()).ok().and_then(Path::file_name) {
                deny = deny.deny(name.to_string_lossy()).map_err(Failure::new)?;
            }
        }
        Ok(Self {
            jail: jail.clone().with_deny_list(deny),
            spec: spec.clone(),
            confinement: confinement.clone(),
        })
    }

    /// The workspace, with the manifest's masks on its deny list.
    pub fn jail(&self) -> &Jail {
        &self.jail
    }

    /// Whether the task may change the workspace. If not, offer no tool that writes through the jail.
    pub fn writes(&self) -> bool {
        self.spec.workspace_mode() != WorkspaceMode::ReadOnly
    }

    /// The manifest's allowlist, for the [`NetPolicy`](agent_jail::net::NetPolicy) of a tool that fetches.
    pub fn hosts(&self) -> &[HostPattern] {
        self.spec.network().hosts()
    }

    /// A sandbox that enforces the ceiling, and appears on the receipt. Building it blocks briefly.
    pub fn sandbox(&self) -> Result<Sandbox, SandboxError> {
        self.confinement.sandbox(Purpose::Work, self.spec.clone())
    }
}

impl fmt::Debug for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Grant")
            .field("root", &self.jail.root())
            .field("spec", &self.spec)
            .finish_non_exhaustive()
    }
}
