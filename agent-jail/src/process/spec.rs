//! What commands may reach, as data that can be narrowed and never widened.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::net::HostPattern;

/// What the commands of a [`Sandbox`](super::Sandbox) may reach.
///
/// The default is a writable workspace with `.git` read-only, no network, none of the host's
/// environment and no limits. Relative paths are relative to the workspace.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSpec {
    workspace_mode: WorkspaceMode,
    git_commits: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    relaxed_hiding: bool,
    read_grants: BTreeSet<PathBuf>,
    write_grants: BTreeSet<PathBuf>,
    read_only_paths: BTreeSet<PathBuf>,
    masked_paths: BTreeSet<PathBuf>,
    network: Network,
    inherited_env: BTreeSet<String>,
    limits: BTreeMap<Limit, u64>,
}

/// Whether commands may change the workspace.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum WorkspaceMode {
    /// Commands can only read it.
    ReadOnly,
    /// Commands can read and write it.
    #[default]
    #[serde(alias = "workspace-write")]
    Write,
}

/// Which hosts commands may reach. There is no open network.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Network {
    /// No host at all.
    #[default]
    None,
    /// Only these, through a proxy inside the host process.
    Allowlist(Vec<HostPattern>),
}

impl Network {
    /// The hosts that may be reached.
    pub fn hosts(&self) -> &[HostPattern] {
        match self {
            Self::None => &[],
            Self::Allowlist(hosts) => hosts,
        }
    }
}

/// A resource that can be capped, named with its unit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Limit {
    /// MiB of private, writable memory in each process. Address space that is only reserved is free.
    MemoryMb,
    /// Seconds of CPU time for each process. It then gets SIGXCPU, and SIGKILL a second later.
    CpuSeconds,
    /// Processes and threads alive at once in one command.
    Processes,
    /// MiB in any one file that a command writes.
    FileSizeMb,
}

/// A spec asked for more than its ceiling allows.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{field}` would widen the sandbox: it {change}")]
#[non_exhaustive]
pub struct Widening {
    /// The field, as it is serialized.
    pub field: &'static str,
    /// What was added, dropped or raised.
    pub change: String,
}

impl SandboxSpec {
    /// The default spec.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets whether commands may change the workspace.
    pub fn with_workspace_mode(mut self, mode: WorkspaceMode) -> Self {
        self.workspace_mode = mode;
        self
    }

    /// Lets commands write the repositories of a writable workspace, except their hooks and configuration.
    ///
    /// Commits bear the name and email that git has for the host's user. Along with
    /// [`with_relaxed_hiding`](Self::with_relaxed_hiding), commands get a private copy of the configuration, so
    /// that what rewrites it, such as `git branch -m`, works too.
    pub fn with_git_commits(mut self, allowed: bool) -> Self {
        self.git_commits = allowed;
        self
    }

    /// Leaves a path on the jail's deny list open to commands while it can hold no secret.
    ///
    /// That is so if it equals git's stored copy, or if commands made it and nobody else has written to it
    /// since. A repository that commands made stays theirs to change. Masked paths are hidden regardless.
    pub fn with_relaxed_hiding(mut self, relaxed: bool) -> Self {
        self.relaxed_hiding = relaxed;
        self
    }

    /// Lets commands read and execute a file or folder that they could not otherwise see.
    pub fn with_read_grant(mut self, path: impl Into<PathBuf>) -> Self {
        self.read_grants.insert(path.into());
        self
    }

    /// Lets commands read, execute and write a file or folder.
    pub fn with_write_grant(mut self, path: impl Into<PathBuf>) -> Self {
        self.write_grants.insert(path.into());
        self
    }

    /// Keeps commands from changing a path inside a writable folder, whenever that path exists.
    pub fn with_read_only_path(mut self, path: impl Into<PathBuf>) -> Self {
        self.read_only_paths.insert(path.into());
        self
    }

    /// Hides the contents of a path whenever it exists, whatever grants it.
    pub fn with_masked_path(mut self, path: impl Into<PathBuf>) -> Self {
        self.masked_paths.insert(path.into());
        self
    }

    /// Sets which hosts commands may reach.
    pub fn with_network(mut self, network: Network) -> Self {
        self.network = network;
        self
    }

    /// Passes on one of the host's environment variables, which is read when the sandbox is built.
    pub fn with_inherited_env(mut self, name: impl Into<String>) -> Self {
        self.inherited_env.insert(name.into());
        self
    }

    /// Caps a resource.
    pub fn with_limit(mut self, limit: Limit, value: u64) -> Self {
        self.limits.insert(limit, value);
        self
    }

    /// Whether commands may change the workspace.
    pub fn workspace_mode(&self) -> WorkspaceMode {
        self.workspace_mode
    }

    /// Whether commands may commit.
    pub fn git_commits(&self) -> bool {
        self.git_commits
    }

    /// Whether a denied path is open to commands while it can hold no secret.
    pub fn relaxed_hiding(&self) -> bool {
        self.relaxed_hiding
    }

    /// The extra paths that commands may read.
    pub fn read_grants(&self) -> impl Iterator<Item = &Path> {
        self.read_grants.iter().map(PathBuf::as_path)
    }

    /// The extra paths that commands may write.
    pub fn write_grants(&self) -> impl Iterator<Item = &Path> {
        self.write_grants.iter().map(PathBuf::as_path)
    }

    /// The paths kept read-only inside writable folders.
    pub fn read_only_paths(&self) -> impl Iterator<Item = &Path> {
        self.read_only_paths.iter().map(PathBuf::as_path)
    }

    /// The paths hidden from commands, beside the jail's deny list.
    pub fn masked_paths(&self) -> impl Iterator<Item = &Path> {
        self.masked_paths.iter().map(PathBuf::as_path)
    }

    /// Which hosts commands may reach.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// The names of the host's variables that commands receive.
    pub fn inherited_env(&self) -> impl Iterator<Item = &str> {
        self.inherited_env.iter().map(String::as_str)
    }

    /// The cap on one resource, if there is one.
    pub fn limit(&self, limit: Limit) -> Option<u64> {
        self.limits.get(&limit).copied()
    }

    /// Every cap that is set.
    pub fn limits(&self) -> impl Iterator<Item = (Limit, u64)> {
        self.limits.iter().map(|(limit, value)| (*limit, *value))
    }

    /// Returns `wanted` if it allows nothing that this spec does not.
    ///
    /// Paths are compared as written. One beneath a grant does not count as granted, because it could
    /// be a link that leads elsewhere.
    pub fn narrow(&self, wanted: SandboxSpec) -> Result<SandboxSpec, Widening> {
        // Every field is named, and one left without a rule is an error.
        #![deny(unused_variables)]
        let Self {
            workspace_mode,
            git_commits,
            relaxed_hiding,
            read_grants,
            write_grants,
            read_only_paths,
            masked_paths,
            network,
            inherited_env,
            limits,
        } = &wanted;

        let writes =
            *workspace_mode != self.workspace_mode && *workspace_mode != WorkspaceMode::ReadOnly;
        refuse(
            "workspace_mode",
            "asks for",
            writes.then_some(workspace_mode),
        )?;
        refuse(
            "git_commits",
            "asks for",
            (*git_commits && !self.git_commits).then_some(true),
        )?;
        refuse(
            "relaxed_hiding",
            "asks for",
            (*relaxed_hiding && !self.relaxed_hiding).then_some(true),
        )?;
        let mut new_reads = read_grants.difference(&self.read_grants);
        refuse(
            "read_grants",
            "adds",
            new_reads.find(|path| !self.write_grants.contains(*path)),
        )?;
        refuse(
            "write_grants",
            "adds",
            write_grants.difference(&self.write_grants).next(),
        )?;
        refuse(
            "read_only_paths",
            "drops",
            self.read_only_paths.difference(read_only_paths).next(),
        )?;
        refuse(
            "masked_paths",
            "drops",
            self.masked_paths.difference(masked_paths).next(),
        )?;
        let is_new =
            |host: &&HostPattern| !self.network.hosts().iter().any(|ours| ours.covers(host));
        refuse(
            "network",
            "adds",
            network.hosts().iter().find(is_new).map(ToString::to_string),
        )?;
        refuse(
            "inherited_env",
            "adds",
            inherited_env.difference(&self.inherited_env).next(),
        )?;
        let lifted = self
            .limits()
            .find(|(limit, ours)| limits.get(limit).is_none_or(|value| value > ours));
        refuse("limits", "raises or drops", lifted)?;
        Ok(wanted)
    }
}

fn refuse(field: &'static str, verb: &str, excess: Option<impl Debug>) -> Result<(), Widening> {
    excess.map_or(Ok(()), |excess| {
        Err(Widening {
            field,
            change: format!("{verb} {excess:?}"),
        })
    })
}
