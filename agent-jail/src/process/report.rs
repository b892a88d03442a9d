//! What a sandbox really enforces on this machine.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::spec::{Limit, SandboxSpec};

/// The set of mechanisms in use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Tier {
    /// Nothing is enforced.
    Unconfined,
    /// Landlock and seccomp.
    Baseline,
    /// Landlock, seccomp, and user, mount, PID, IPC and network namespaces.
    Namespaces,
    /// Landlock, seccomp, and a thread of the host that opens files and sockets for each command. It is chosen where
    /// namespaces are refused, as in a container.
    Broker,
}

/// One thing that a sandbox promises about its commands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Guarantee {
    /// They write only to a writable workspace, their private folders and the write grants.
    Writes,
    /// They read only the workspace, their private folders, the system folders and the grants.
    Reads,
    /// They cannot read the jail's denied paths or the spec's masked paths.
    DeniedPaths,
    /// They cannot change `.git` or the spec's read-only paths.
    ReadOnlyPaths,
    /// They cannot see or change the modes and times of files outside their reach.
    Metadata,
    /// They reach no host but those on the allowlist.
    Network,
    /// They cannot connect to the host's Unix sockets.
    HostSockets,
    /// They cannot read the host's environment.
    HostEnvironment,
    /// They cannot see the host's processes.
    HostProcesses,
    /// They cannot signal the host's processes.
    Signals,
    /// No process outlives its command, even one that leaves the session.
    Cleanup,
    /// [`Limit::MemoryMb`] holds.
    MemoryLimit,
    /// [`Limit::CpuSeconds`] holds.
    CpuLimit,
    /// [`Limit::Processes`] holds.
    ProcessLimit,
    /// [`Limit::FileSizeMb`] holds.
    FileSizeLimit,
    /// No process outlives its session or the host. A session promises this in place of
    /// [`Cleanup`](Self::Cleanup).
    SessionCleanup,
    /// A session's commands cannot trace each other, or reach each other's memory, descriptors or files.
    CommandIsolation,
    /// A session's commands cannot read a secret that is saved while they run.
    NewSecrets,
}

/// How long a command's processes may live, and so what it shares with the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Command,
    Session,
}

impl Guarantee {
    /// The guarantees that every spec asks for, followed by one for each of its limits.
    pub(super) fn all_of(spec: &SandboxSpec, scope: Scope) -> impl Iterator<Item = Self> {
        use Guarantee::*;
        let limits = spec.limits().map(|(limit, _)| match limit {
            Limit::MemoryMb => MemoryLimit,
            Limit::CpuSeconds => CpuLimit,
            Limit::Processes => ProcessLimit,
            Limit::FileSizeMb => FileSizeLimit,
        });
        let files = [Writes, Reads, DeniedPaths, ReadOnlyPaths, Metadata];
        let host = [
            Network,
            HostSockets,
            HostEnvironment,
            HostProcesses,
            Signals,
        ];
        let lifetime: &[Self] = match scope {
            Scope::Command => &[Cleanup],
            Scope::Session => &[SessionCleanup, CommandIsolation, NewSecrets],
        };
        let always = files.into_iter().chain(host);
        always.chain(lifetime.iter().copied()).chain(limits)
    }
}

/// Whether one guarantee holds, and why.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// The guarantee in question.
    pub guarantee: Guarantee,
    /// Whether the kernel enforces it.
    pub enforced: bool,
    /// The mechanism if it does; otherwise what commands can do, and what is missing.
    pub reason: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = if self.enforced {
            "enforced"
        } else {
            "not enforced"
        };
        write!(f, "{:?} is {verdict}: {}", self.guarantee, self.reason)
    }
}

/// Every guarantee that a spec asks for, as found by really starting a confined process.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub(super) tier: Tier,
    pub(super) findings: Vec<Finding>,
}

impl Report {
    /// The set of mechanisms in use.
    pub fn tier(&self) -> Tier {
        self.tier
    }

    /// One finding for each guarantee. A limit that the spec does not set has none.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// The guarantees that are not enforced.
    pub fn gaps(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| !finding.enforced)
    }

    /// Whether the kernel enforces `guarantee`.
    pub fn enforces(&self, guarantee: Guarantee) -> bool {
        self.findings
            .iter()
            .any(|finding| finding.guarantee == guarantee && finding.enforced)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tier: {:?}", self.tier)?;
        self.findings
            .iter()
            .try_for_each(|finding| write!(f, "\n{finding}"))
    }
}
