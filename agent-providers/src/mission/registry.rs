//! Who can do what.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_core::capability::{CodeChange, MediaExport, SourcedReport};
use agent_core::text::Secret;

use super::choice::listed;
use super::host::{Host, credential_names};
use super::support::catch_panic;
use super::{
    AgentProvider, ChoiceError, Description, Gap, Manifest, ManifestError, Readiness, programs,
};

/// An adapter, or why it could not be made.
pub(super) type Adapter = Result<Arc<dyn AgentProvider>, String>;

/// The providers of a host, and the credentials that it holds for them. Clones are independent.
///
/// Register adapters and the host's own capabilities before the manifests that name them.
#[derive(Clone)]
#[must_use]
pub struct ProviderRegistry {
    capabilities: BTreeSet<String>,
    adapters: BTreeMap<String, Adapter>,
    providers: BTreeMap<String, (Manifest, Adapter)>,
    pub(super) host: Host,
}

impl ProviderRegistry {
    /// A registry with no providers, which knows `code_change`, `sourced_report` and `media_export`.
    pub fn new() -> Self {
        Self {
            capabilities: [CodeChange::NAME, SourcedReport::NAME, MediaExport::NAME]
                .map(String::from)
                .into(),
            adapters: BTreeMap::new(),
            providers: BTreeMap::new(),
            host: Host::default(),
        }
    }

    /// Lets manifests name one of the host's own capabilities.
    pub fn with_capability(mut self, name: impl Into<String>) -> Self {
        self.capabilities.insert(name.into());
        self
    }

    /// Registers an adapter for the manifests that are added from now on. Alone it is no provider.
    pub fn with_adapter(
        mut self,
        name: impl Into<String>,
        adapter: impl AgentProvider + 'static,
    ) -> Self {
        self.adapters.insert(name.into(), Ok(Arc::new(adapter)));
        self
    }

    /// Like [`with_adapter`](Self::with_adapter). If `make` fails or panics, its providers show as unavailable.
    pub fn with_adapter_from<A: AgentProvider + 'static, E: Display>(
        mut self,
        name: impl Into<String>,
        make: impl FnOnce() -> Result<A, E>,
    ) -> Self {
        let made = catch_panic(make)
            .and_then(|made| made.map_err(|error| format!("could not be made: {error}")));
        self.adapters
            .insert(name.into(), made.map(|adapter| Arc::new(adapter) as _));
        self
    }

    /// Adds a provider, unless its id is taken or it names an unknown adapter or capability.
    pub fn with_manifest(mut self, manifest: Manifest) -> Result<Self, ManifestError> {
        if self.providers.contains_key(manifest.id()) {
            return Err(manifest.refuse(format!("the id {:?} is already taken", manifest.id())));
        }
        let Some(adapter) = self.adapters.get(manifest.adapter()) else {
            let name = manifest.adapter();
            let known = listed(self.adapters.keys());
            return Err(manifest.refuse(format!(
                "the adapter {name:?} is not registered (registered: {known})"
            )));
        };
        if let Some(name) = manifest
            .capabilities()
            .iter()
            .find(|name| !self.capabilities.contains(*name))
        {
            let known = listed(&self.capabilities);
            return Err(manifest.refuse(format!(
                "the capability {name:?} is unknown (known: {known})"
            )));
        }
        self.providers
            .insert(manifest.id().to_owned(), (manifest, adapter.clone()));
        Ok(self)
    }

    /// Adds a manifest together with the adapter that it names.
    pub fn with_provider(
        self,
        manifest: Manifest,
        adapter: impl AgentProvider + 'static,
    ) -> Result<Self, ManifestError> {
        self.with_adapter(manifest.adapter(), adapter)
            .with_manifest(manifest)
    }

    /// Adds all that [`Manifest::read_folder`] finds.
    pub fn with_folder(self, folder: impl AsRef<Path>) -> Result<Self, ManifestError> {
        Manifest::read_folder(folder)?
            .into_iter()
            .try_fold(self, Self::with_manifest)
    }

    /// Holds a credential under its id or an alias. Only a provider that declares it can have it.
    pub fn with_credential(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.host
            .credentials
            .insert(name.into(), value.into().expose().trim().into());
        self
    }

    /// Sets the folder that `~/` stands for in manifests.
    pub fn with_home(mut self, folder: impl Into<PathBuf>) -> Self {
        self.host.home = Some(folder.into());
        self
    }

    /// Fills in from the environment what is not set: `HOME`, and the credentials of the manifests added so far.
    pub fn with_host_env(mut self) -> Self {
        self.host.home = self.host.home.or_else(std::env::home_dir);
        for (manifest, _) in self.providers.clone().values() {
            for id in &manifest.document().credential_ids {
                if self.host.credential(manifest, id).is_some() {
                    continue;
                }
                for name in credential_names(manifest, id) {
                    if let Ok(value) = std::env::var(name) {
                        self = self.with_credential(name, value);
                    }
                }
            }
        }
        self
    }

    /// The provider `id`, if it performs `capability` and can work now. No other is ever taken in its place.
    ///
    /// This looks for programs, so it blocks briefly.
    pub fn provider_for(&self, capability: &str, id: &str) -> Result<&Manifest, ChoiceError> {
        self.choose(capability, id).map(|(manifest, _)| manifest)
    }

    pub(super) fn choose(
        &self,
        capability: &str,
        id: &str,
    ) -> Result<(&Manifest, &Arc<dyn AgentProvider>), ChoiceError> {
        let Some((manifest, adapter)) = self.providers.get(id) else {
            return Err(ChoiceError::Unknown {
                id: id.into(),
                known: self.providers.keys().cloned().collect(),
            });
        };
        let provider = manifest.display_name().to_owned();
        if !manifest
            .capabilities()
            .iter()
            .any(|name| name == capability)
        {
            return Err(ChoiceError::WrongCapability {
                provider,
                capability: capability.into(),
            });
        }
        match (self.readiness(manifest, adapter), adapter) {
            (readiness, Ok(adapter)) if readiness.is_available() => Ok((manifest, adapter)),
            (readiness, _) => Err(ChoiceError::Unavailable {
                provider,
                readiness,
            }),
        }
    }

    /// Every provider in order of id, for a user interface. It blocks as [`provider_for`](Self::provider_for) does.
    pub fn describe(&self) -> Vec<Description> {
        let describe = |(manifest, adapter): &(Manifest, Adapter)| {
            let readiness = self.readiness(manifest, adapter);
            Description {
                id: manifest.id().into(),
                display_name: manifest.display_name().into(),
                capabilities: manifest.capabilities().into(),
                credential_ids: manifest.document().credential_ids.clone(),
                hosts: manifest
                    .document()
                    .egress_allowlist
                    .iter()
                    .map(ToString::to_string)
                    .collect(),
                available: readiness.is_available(),
                readiness,
            }
        };
        self.providers().map(describe).collect()
    }

    /// The adapters and capabilities that no manifest names, for a host's own tests. It does not depend on the machine.
    pub fn gaps(&self) -> Vec<Gap> {
        let manifests = || self.providers().map(|(manifest, _)| manifest);
        let unnamed = self
            .adapters
            .keys()
            .filter(|name| manifests().all(|manifest| manifest.adapter() != *name));
        let unperformed = self
            .capabilities
            .iter()
            .filter(|name| manifests().all(|manifest| !manifest.capabilities().contains(name)));
        unnamed
            .cloned()
            .map(Gap::UnnamedAdapter)
            .chain(unperformed.cloned().map(Gap::UnperformedCapability))
            .collect()
    }

    fn readiness(&self, manifest: &Manifest, adapter: &Adapter) -> Readiness {
        let mut found = Readiness::ready();
        for (name, executable) in &manifest.document().executables {
            if let Err(fault) = programs::find(name, executable, self.host.home()) {
                found = found.not_installed(fault);
            }
        }
        for id in &manifest.document().credential_ids {
            if self.host.credential(manifest, id).is_none() {
                let names = Vec::from_iter(credential_names(manifest, id)).join(" or ");
                found = found.not_authenticated(format!("the credential {names} is not set"));
            }
        }
        let refined = adapter
            .clone()
            .and_then(|adapter| catch_panic(|| adapter.readiness(found.clone())));
        refined.unwrap_or_else(|fault| found.not_installed(format!("its adapter {fault}")))
    }

    pub(super) fn providers(&self) -> impl Iterator<Item = &(Manifest, Adapter)> {
        self.providers.values()
    }
}

impl Default for ProviderRegistry {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ProviderRegistry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProviderRegistry")
            .field("providers", &self.providers.keys())
            .finish_non_exhaustive()
    }
}
