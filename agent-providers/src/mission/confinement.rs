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
    built: Arc<Mutex<Vec<Built>>>,
}

struct Built {
    purpose: Purpose,
    /// The sandbox's own spec has the host's toolchains added.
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
    fn sandbox(&self, purpose: Purpose, spec: SandboxSpec) -> Result<Sandbox, SandboxError> {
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
        let sandbox = unblock(move || this.sandbox(purpose, spec))
            .await?
            .map_err(io::Error::other)?;
        sandbox.spawn(command).await.map_err(io::Error::other)
    }

    pub fn confined(&self) -> Vec<Confined> {
        let confined = |Built {
                            purpose, sandbox, ..
                        }: &Built| Confined {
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

/// The ceiling as values, for a provider that works with tools inside the host's process.
#[derive(Clone)]
pub struct Grant {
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
            let name = real
                .strip_prefix(jail.root())
                .ok()
                .and_then(Path::file_name);
            if let Some(name) = name {
                deny = deny.deny(name.to_string_lossy()).map_err(Failure::new)?;
            }
            if jail.root().starts_with(&real) || name.is_some_and(|name| !deny.denies(name)) {
                return Err(Failure::new(format!(
                    "the jail cannot hide the mask {real:?}, which holds the workspace or is exempt from its deny list"
                )));
            }
        }
        let mut jail = jail.clone().with_deny_list(deny);
        if spec.workspace_mode() == WorkspaceMode::ReadOnly {
            jail = jail.read_only();
        }
        let confinement = Confinement {
            jail,
            ..confinement.clone()
        };
        Ok(Self {
            spec: spec.clone(),
            confinement,
        })
    }

    /// The workspace, with the names of the manifest's masks on its deny list. The sandbox has the same jail.
    pub fn jail(&self) -> &Jail {
        &self.confinement.jail
    }

    /// Whether the task may change the workspace. If not, the jail is read-only, so a tool that writes is no use.
    pub fn writes(&self) -> bool {
        !self.jail().is_read_only()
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
            .field("root", &self.jail().root())
            .field("spec", &self.spec)
            .finish_non_exhaustive()
    }
}
