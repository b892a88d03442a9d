//! The host's choices, checked against what the machine can enforce.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::error::SandboxError;
use super::hiding::Hiding;
use super::plan::{self, Layout, Plan, System, Toolchains};
use super::report::{Guarantee, Tier};
use super::runner::{Runner, Shared};
use super::running::egress::Egress;
use super::sandbox::Sandbox;
use super::scratch::Scratch;
use super::spec::{SandboxSpec, WorkspaceMode};
use super::tier::{self, Ceiling, Unconfined};
use crate::fs::Jail;
use crate::net::{NetGuard, Refusal};

/// Configures a [`Sandbox`]. It comes from [`Sandbox::builder`].
#[derive(Debug, Clone)]
#[must_use]
pub struct SandboxBuilder {
    jail: Jail,
    spec: SandboxSpec,
    accepted: BTreeSet<Guarantee>,
    ceiling: Ceiling,
    toolchains_from_env: bool,
    egress: Egress,
}

impl Sandbox {
    /// Configures a sandbox whose workspace and deny list are those of `jail`.
    pub fn builder(jail: &Jail) -> SandboxBuilder {
        SandboxBuilder {
            jail: jail.clone(),
            spec: SandboxSpec::default(),
            accepted: BTreeSet::new(),
            ceiling: Ceiling {
                namespaces: true,
                broker: true,
                landlock_abi: u32::MAX,
            },
            toolchains_from_env: false,
            egress: Egress::default(),
        }
    }

    /// Builds another sandbox on this workspace, with `spec` and with private folders of its own. This blocks.
    ///
    /// All else is as it was chosen for this one: the gaps accepted, the toolchains and the network's guard.
    pub fn sibling(&self, spec: SandboxSpec) -> Result<Sandbox, SandboxError> {
        let shared = &self.0.shared;
        let builder = SandboxBuilder {
            jail: shared.jail.clone(),
            spec,
            accepted: shared.accepted.clone(),
            ceiling: shared.ceiling,
            toolchains_from_env: shared.toolchains_from_env,
            egress: shared.egress.clone(),
        };
        match self.report().tier() {
            Tier::Unconfined => builder.dangerously_build_unconfined(),
            _ => builder.build(),
        }
    }
}

impl SandboxBuilder {
    /// Sets what commands may reach, in place of [`SandboxSpec::default`].
    pub fn spec(mut self, spec: SandboxSpec) -> Self {
        self.spec = spec;
        self
    }

    /// Lets commands read and run the user's rustup, pyenv and Node installations.
    ///
    /// They are found through `HOME`, `RUSTUP_HOME`, `CARGO_HOME`, `PYENV_ROOT` and `PATH`. With no
    /// network, cargo works offline from the crates that it has already downloaded. Its tokens and its
    /// configuration stay out of reach.
    pub fn toolchains_from_env(mut self) -> Self {
        self.toolchains_from_env = true;
        self
    }

    /// Builds the sandbox even if this machine cannot enforce `gap`. It is still enforced where it can be.
    pub fn accept(mut self, gap: Guarantee) -> Self {
        self.accepted.insert(gap);
        self
    }

    /// Accepts the two gaps of [`Tier::Broker`](super::Tier::Broker), which is what Docker's and Ubuntu's defaults allow.
    ///
    /// Under [`Metadata`](Guarantee::Metadata), commands can `stat` other files but not change them. Under
    /// [`HostProcesses`](Guarantee::HostProcesses), they can tell which processes exist.
    pub fn accept_container(self) -> Self {
        self.accept(Guarantee::Metadata)
            .accept(Guarantee::HostProcesses)
    }

    /// Accepts the gaps that are usual with neither namespaces nor a broker, which include a container's.
    ///
    /// They are [`DeniedPaths`](Guarantee::DeniedPaths), [`ReadOnlyPaths`](Guarantee::ReadOnlyPaths),
    /// [`Metadata`](Guarantee::Metadata), [`HostProcesses`](Guarantee::HostProcesses),
    /// [`Signals`](Guarantee::Signals), [`Cleanup`](Guarantee::Cleanup) and, for sessions,
    /// [`SessionCleanup`](Guarantee::SessionCleanup) and [`NewSecrets`](Guarantee::NewSecrets).
    pub fn accept_baseline(self) -> Self {
        use Guarantee::*;
        [
            DeniedPaths,
            ReadOnlyPaths,
            Metadata,
            HostProcesses,
            Signals,
            Cleanup,
            SessionCleanup,
            NewSecrets,
        ]
        .into_iter()
        .fold(self, Self::accept)
    }

    /// Uses no namespaces and no broker even where they work, which gives [`Tier::Baseline`](super::Tier::Baseline).
    pub fn without_namespaces(self) -> Self {
        self.broker_only().without_broker()
    }

    /// Uses no namespaces even where they work, which gives [`Tier::Broker`](super::Tier::Broker) as in a container.
    pub fn broker_only(mut self) -> Self {
        self.ceiling.namespaces = false;
        self
    }

    /// Uses no broker. Sessions then open files faster, and lack [`NewSecrets`](Guarantee::NewSecrets).
    pub fn without_broker(mut self) -> Self {
        self.ceiling.broker = false;
        self
    }

    /// Uses no Landlock feature newer than this ABI version, to see how an older kernel behaves.
    pub fn max_landlock_abi(mut self, version: u32) -> Self {
        self.ceiling.landlock_abi = version;
        self
    }

    /// Sets the policy that hosts on the spec's allowlist must also pass. The default admits only public
    /// addresses.
    pub fn net_guard(mut self, guard: impl Into<NetGuard>) -> Self {
        self.egress.guard = guard.into();
        self
    }

    /// Calls `listener` for each connection that the proxy refuses. It runs on the runtime and must not block.
    pub fn on_refusal(mut self, listener: impl Fn(&Refusal) + Send + Sync + 'static) -> Self {
        self.egress.listener = Some(Arc::new(listener));
        self
    }

    /// Finds what this machine enforces by starting one confined process, and fails on any gap that was not
    /// accepted.
    ///
    /// Only a definite refusal by the kernel leads to a weaker tier. A shortage of descriptors, processes or
    /// memory is an error.
    ///
    /// This needs no runtime and blocks for some milliseconds, so a service calls it in `spawn_blocking`.
    pub fn build(self) -> Result<Sandbox, SandboxError> {
        let ceiling = self.ceiling;
        let shared = self.prepare()?;
        let enforcer = tier::strongest(&shared.plan, ceiling, &shared.hiding.guard)?;
        Runner::new(Arc::new(shared), enforcer).map(Sandbox)
    }

    /// Builds a runner that **confines nothing**: a command can do all that the host's user can.
    ///
    /// It works on any Unix. Commands still get a clean environment, private folders and a process group that
    /// is ended with them. The report lists every guarantee as a gap, and an allowlist is refused.
    pub fn dangerously_build_unconfined(self) -> Result<Sandbox, SandboxError> {
        let shared = self.prepare()?;
        shared.hiding.trust_commands();
        Runner::new(Arc::new(shared), Arc::new(Unconfined::default())).map(Sandbox)
    }

    fn prepare(mut self) -> Result<Shared, SandboxError> {
        if self.jail.is_read_only() {
            self.spec = self.spec.with_workspace_mode(WorkspaceMode::ReadOnly);
        }
        plan::check_spec(&self.spec)?;
        let scratch =
            Scratch::create().map_err(SandboxError::os("create the sandbox's private folders"))?;
        let mut layout = Layout::resolve(self.jail.root(), &scratch.path, &self.spec)?;
        let hiding = Hiding::new(&self.jail, &self.spec, &mut layout)?;
        let system = System::survey().map_err(SandboxError::os("examine the system folders"))?;
        let toolchains = if self.toolchains_from_env {
            Toolchains::from_env()
        } else {
            Toolchains::default()
        };
        Ok(Shared {
            plan: Plan::new(self.spec, layout, system, toolchains)?,
            jail: self.jail,
            hiding,
            egress: self.egress,
            accepted: self.accepted,
            ceiling: self.ceiling,
            toolchains_from_env: self.toolchains_from_env,
            _scratch: scratch,
        })
    }
}
