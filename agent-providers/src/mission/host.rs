use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agent_core::text::Secret;

use super::Manifest;

/// What the host supplies for manifests to refer to.
#[derive(Clone, Default)]
pub(super) struct Host {
    /// By id or alias.
    pub credentials: BTreeMap<String, Secret>,
    /// The folder that `~/` stands for.
    pub home: Option<PathBuf>,
}

impl Host {
    pub fn credential(&self, manifest: &Manifest, id: &str) -> Option<&Secret> {
        credential_names(manifest, id)
            .filter_map(|name| self.credentials.get(name))
            .find(|value| !value.expose().is_empty())
    }

    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.credentials.values()
    }

    pub fn home(&self) -> Option<&Path> {
        self.home.as_deref()
    }
}

/// A credential's id, and then its aliases.
pub(super) fn credential_names<'a>(
    manifest: &'a Manifest,
    id: &'a str,
) -> impl Iterator<Item = &'a str> {
    let aliases = manifest
        .document()
        .credential_aliases
        .iter()
        .filter(move |(_, target)| *target == id);
    [id].into_iter()
        .chain(aliases.map(|(alias, _)| alias.as_str()))
}
