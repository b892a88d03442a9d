//! A manifest as it is written. The doc comments here are the descriptions in the published schema.

use std::collections::{BTreeMap, BTreeSet};

use agent_jail::net::HostPattern;
use schemars::JsonSchema;
use serde::Deserialize;

/// What a mission provider does, and the most that it may reach.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Mission provider manifest, version 1", extend("$id" = "urn:agent-providers:manifest:1"))]
pub(in crate::mission) struct Document {
    /// Where an editor finds this schema.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// The version of this format.
    #[serde(rename = "schema_version")]
    #[schemars(extend("const" = 1))]
    _version: u64,
    /// The provider's id, which is also the name of the file.
    #[schemars(regex(pattern = r"^[a-z0-9][a-z0-9-]{2,39}$"))]
    pub id: String,
    /// The provider's name for people.
    #[schemars(length(min = 1, max = 60))]
    pub display_name: String,
    /// The name under which the host registered the adapter.
    #[schemars(length(min = 1))]
    pub adapter: String,
    /// The kinds of work that it performs.
    #[schemars(length(min = 1))]
    pub capabilities: Vec<String>,
    /// The variables that carry its credentials: names, never values.
    #[serde(default)]
    #[schemars(inner(regex(pattern = r"^[A-Z][A-Z0-9_]{1,63}$")))]
    pub credential_ids: Vec<String>,
    /// Other names under which a host may hold a credential, each mapped to one of `credential_ids`.
    #[serde(default)]
    pub credential_aliases: BTreeMap<String, String>,
    /// The variables that the adapter may set to values that are no secret.
    #[serde(default)]
    #[schemars(inner(regex(pattern = r"^[A-Z][A-Z0-9_]{1,63}$")))]
    pub settings: Vec<String>,
    /// Whether its programs reach any host.
    pub network_policy: NetworkPolicy,
    /// The hosts, such as `example.org`, `*.example.org` or `example.org:443`.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub egress_allowlist: Vec<HostPattern>,
    /// The sandbox of its programs.
    pub sandbox_profile: Profile,
    /// The programs that it may start, by the names that the adapter uses for them.
    #[serde(default)]
    pub executables: BTreeMap<String, Executable>,
    /// Anything for people to read.
    #[serde(rename = "notes")]
    _notes: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(in crate::mission) enum NetworkPolicy {
    /// No host. `egress_allowlist` must be empty.
    None,
    /// Only the hosts of `egress_allowlist`, which must name at least one.
    Allowlist,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::mission) struct Profile {
    /// Whether the workspace may be changed.
    pub workspace_mode: Mode,
    /// MiB of private memory in each process.
    #[schemars(range(min = 16, max = 1_048_576))]
    pub memory_mb: u64,
    /// Seconds of CPU time for each process.
    #[schemars(range(min = 1, max = 604_800))]
    pub cpu_seconds: u64,
    /// Processes and threads alive at once.
    #[schemars(range(min = 1, max = 65_536))]
    pub processes: u64,
    /// Further paths to read, each absolute or beginning with `~/`.
    #[serde(default)]
    pub read_grants: BTreeSet<String>,
    /// Paths to hide, each absolute, beginning with `~/` or relative to the workspace.
    #[serde(default)]
    pub masked_paths: BTreeSet<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(in crate::mission) enum Mode {
    ReadOnly,
    WorkspaceWrite,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::mission) struct Executable {
    /// Paths, each absolute or beginning with `~/`, in which `*` matches within a name. The first trusted match wins.
    #[schemars(length(min = 1))]
    pub candidates: Vec<String>,
    /// Who may have installed it. The default is `system`.
    #[serde(default)]
    pub trust: Installer,
    /// Folder names. The nearest folder above the program that has one of them is made readable.
    #[serde(default)]
    pub runtime_roots: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(in crate::mission) enum Installer {
    /// Root, under `/usr`, `/opt` or the like.
    #[default]
    System,
    /// Root or the current user, anywhere.
    UserRuntime,
}
