//! The host's choices, checked against what the machine can enforce.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::hiding::Hiding;
use super::plan::{self, Layout, Toolchains};
use super::running::egress::Egress;
use super::sandbox::Shared;
use super::scratch::Scratch;
use super::tier::linux::Kernel;
use super::tier::unconfined;
use super::{Guarantee, Report, Sandbox, SandboxError, SandboxSpec};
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

/// The most that may be used of what the kernel offers.
#[derive(Debug, Clone, Copy)]
pub(super) struct Ceiling {
    pub namespaces: bool,
    pub landlock_abi: u32,
}

impl SandboxBuilder {
    pub(super) fn new(jail: &Jail) -> Self {
        Self {
            jail: jail.clone(),
            spec: SandboxSpec::default(),
            accepted: BTreeSet::new(),
            ceiling: Ceiling {
                namespaces: true,
                landlock_abi: u32::MAX,
            },
            toolchains_from_env: false,
            egress: Egress::default(),
        }
    }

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

    /// Accepts the gaps that are usual without namespaces, as under Docker's and Ubuntu's defaults.
    ///
    /// They are [`DeniedPaths`](Guarantee::DeniedPaths), [`ReadOnlyPaths`](Guarantee::ReadOnlyPaths),
    /// [`Metadata`](Guarantee::Metadata), [`HostProcesses`](Guarantee::HostProcesses),
    /// [`Signals`](Guarantee::Signals) and [`Cleanup`](Guarantee::Cleanup).
    pub fn accept_baseline(self) -> Self {
        use Guarantee::*;
        [
            DeniedPaths,
            ReadOnlyPaths,
            Metadata,
            HostProcesses,
            Signals,
            Cleanup,
        ]
        .into_iter()
        .fold(self, Self::accept)
    }

    /// Uses no namespaces even where they work, which gives [`Tier::Baseline`](super::Tier::Baseline).
    pub fn without_namespaces(mut self) -> Self {
        self.ceiling.namespaces = false;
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
    /// This needs no runtime and blocks for some milliseconds, so a service calls it in `spawn_blocking`.
    pub fn build(mut self) -> Result<Sandbox, SandboxError> {
        let (layout, toolchains, scratch, hiding) = self.prepare()?;
        let kernel = Kernel::probe(&layout, &self.spec, self.ceiling)?;
        self.check_allowlist(kernel.why_no_namespaces())?;
        let report = kernel.report(&layout);
        let gaps: Vec<_> = report
            .gaps()
            .filter(|gap| !self.accepted.contains(&gap.guarantee))
            .cloned()
            .collect();
        if !gaps.is_empty() {
            return Err(SandboxError::Unenforced(gaps));
        }
        Ok(self.finish(layout, toolchains, scratch, hiding, Some(kernel), report))
    }

    /// Builds a runner that **confines nothing**: a command can do all that the host's user can.
    ///
    /// It works on any Unix. Commands still get a clean environment, private folders and a process group that
    /// is ended with them. The report lists every guarantee as a gap, and an allowlist is refused.
    pub fn dangerously_build_unconfined(mut self) -> Result<Sandbox, SandboxError> {
        self.check_allowlist(Some(unconfined::REASON))?;
        let (layout, toolchains, scratch, hiding) = self.prepare()?;
        let report = unconfined::report(&self.spec);
        Ok(self.finish(layout, toolchains, scratch, hiding, None, report))
    }

    fn prepare(&mut self) -> Result<(Layout, Toolchains, Scratch, Hiding), SandboxError> {
        plan::check_spec(&self.spec)?;
        let scratch =
            Scratch::create().map_err(SandboxError::os("create the sandbox's private folders"))?;
        let mut layout = Layout::resolve(self.jail.root(), &scratch.path, &self.spec)?;
        let hiding = Hiding::new(&self.jail, &self.spec, &mut layout)?;
        let mut toolchains = if self.toolchains_from_env {
            Toolchains::from_env()
        } else {
            Toolchains::default()
        };
        toolchains
            .install(&mut layout, &mut self.spec)
            .map_err(SandboxError::os("link cargo's downloads"))?;
        Ok((layout, toolchains, scratch, hiding))
    }

    fn check_allowlist(&self, obstacle: Option<&str>) -> Result<(), SandboxError> {
        let obstacle = obstacle.filter(|_| !self.spec.network().hosts().is_empty());
        obstacle.map_or(Ok(()), |why| {
            Err(SandboxError::AllowlistUnenforceable(why.to_owned()))
        })
    }

    fn finish(
        self,
        layout: Layout,
        toolchains: Toolchains,
        scratch: Scratch,
        hiding: Hiding,
        kernel: Option<Kernel>,
        report: Report,
    ) -> Sandbox {
        tracing::debug!(tier = ?report.tier(), gaps = report.gaps().count(), "sandbox built");
        let search_path = plan::search_path(&toolchains);
        let env = plan::for_commands(
            &layout,
            &self.spec,
            report.tier(),
            &search_path,
            toolchains.env,
        );
        Sandbox(Arc::new(Shared {
            jail: self.jail,
            _scratch: scratch,
            hiding,
            layout,
            spec: self.spec,
            kernel,
            report,
            search_path,
            env,
            egress: self.egress,
        }))
    }
}
