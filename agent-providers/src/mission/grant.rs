use std::fmt;
use std::path::Path;

use agent_jail::fs::Jail;
use agent_jail::net::HostPattern;
use agent_jail::process::{Sandbox, SandboxError, SandboxSpec, WorkspaceMode};

use super::confinement::Confinement;
use super::{Failure, Purpose};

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
        // A deny list matches names, so a mask inside the workspace hides its name at every depth.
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
        let mut confinement = confinement.clone();
        confinement.jail = jail;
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
