//! Builds every declared engine, or none.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use agent_core::provider::{Fallback, Provider, Retry, Settings};
use agent_core::text::Secret;

use super::defaults::WithDefaults;
use super::server::Variables;
use super::{Config, ConfigError, Engine, EngineConfig, EngineStatus, Engines, NoTools};
use crate::model::{BuildError, Clients, Model};

impl<T: Default> Engines<T> {
    /// Builds every engine, with keys from the process's environment. It contacts no server.
    pub fn from_env(config: Config<T>) -> Result<Self, ConfigError> {
        Self::builder(config).build_from_env()
    }

    /// For adding a host's own providers, or taking keys from elsewhere.
    pub fn builder(config: Config<T>) -> EnginesBuilder<T> {
        EnginesBuilder {
            config,
            providers: BTreeMap::new(),
        }
    }
}

/// Builds [`Engines`] from a [`Config`] and a host's own providers.
#[must_use]
pub struct EnginesBuilder<T: Default = NoTools> {
    config: Config<T>,
    providers: BTreeMap<String, Arc<dyn Provider>>,
}

/// An engine's provider before its fallbacks are joined to it.
struct BaseProvider {
    provider: Arc<dyn Provider>,
    built_in: Option<Model>,
}

impl<T: Default> EnginesBuilder<T> {
    /// Adds an engine that uses `provider`. An entry of that name in the configuration gives it a model,
    /// limits, tools and the like, and must not describe a server.
    pub fn provider(mut self, name: impl Into<String>, provider: impl Provider + 'static) -> Self {
        let name = name.into();
        self.config.engines.entry(name.clone()).or_default();
        self.providers.insert(name, Arc::new(provider));
        self
    }

    /// Builds the engines with keys from the process's environment. It contacts no server.
    pub fn build_from_env(self) -> Result<Engines<T>, ConfigError> {
        self.build(|name| std::env::var(name).ok().map(Secret::new))
    }

    /// Builds the engines with keys from `variables`, such as a secret store. It contacts no server.
    pub fn build(
        self,
        variables: impl Fn(&str) -> Option<Secret>,
    ) -> Result<Engines<T>, ConfigError> {
        if self.config.engines.is_empty() {
            return Err(ConfigError::NoEngines);
        }
        let mut bases = BTreeMap::new();
        let mut clients = Clients::default();
        for (name, config) in &self.config.engines {
            let base = base_provider(config, self.providers.get(name), &variables, &mut clients)
                .map_err(in_engine(name))?;
            bases.insert(name.clone(), base);
        }
        let siblings: Arc<[_]> = bases.values().map(|base| base.provider.clone()).collect();
        let mut engines = BTreeMap::new();
        for (name, config) in self.config.engines {
            let provider =
                with_fallbacks(&name, &config.fallback, &bases).map_err(in_engine(&name))?;
            let status = EngineStatus::new(&name, &*provider, bases[&name].built_in.as_ref());
            let engine = Engine {
                status,
                provider,
                siblings: siblings.clone(),
                system: config.system,
                limits: config.limits,
                tools: config.tools,
            };
            engines.insert(name, engine);
        }
        Engines::new(engines, self.config.default)
    }
}

fn in_engine(name: &str) -> impl FnOnce(BuildError) -> ConfigError {
    move |cause| ConfigError::Engine {
        engine: name.into(),
        cause,
    }
}

fn base_provider<T: Default>(
    config: &EngineConfig<T>,
    from_host: Option<&Arc<dyn Provider>>,
    variables: Variables<'_>,
    clients: &mut Clients,
) -> Result<BaseProvider, BuildError> {
    let mut base = match from_host {
        Some(_) if config.describes_a_server() => {
            let reason = "the host supplies this engine's provider, so remove the settings that describe a server";
            return Err(BuildError::invalid("server", reason));
        }
        Some(provider) => {
            let mut defaults = Settings::default();
            defaults.model.clone_from(&config.model);
            defaults.temperature = config.temperature;
            defaults.max_output_tokens = config.max_output_tokens;
            BaseProvider {
                provider: Arc::new(WithDefaults {
                    provider: provider.clone(),
                    defaults,
                }),
                built_in: None,
            }
        }
        None => {
            let model = config.build_model(variables, clients)?;
            BaseProvider {
                provider: Arc::new(model.clone()),
                built_in: Some(model),
            }
        }
    };
    if config.retries > 0 {
        base.provider = Arc::new(Retry::new(base.provider).with_retries(config.retries));
    }
    Ok(base)
}

fn with_fallbacks(
    name: &str,
    fallbacks: &[String],
    bases: &BTreeMap<String, BaseProvider>,
) -> Result<Arc<dyn Provider>, BuildError> {
    let mut chain = bases[name].provider.clone();
    for (position, next) in fallbacks.iter().enumerate() {
        let invalid = |reason: &str| {
            Err(BuildError::invalid(
                "`fallback`",
                format!("`{next}` {reason}"),
            ))
        };
        let Some(base) = bases.get(next) else {
            return invalid("is not a declared engine");
        };
        if next == name || fallbacks[..position].contains(next) {
            return invalid("would be asked twice; use `retries` for that");
        }
        if base.built_in.is_some() && base.provider.info(&Settings::default()).model.is_empty() {
            return invalid("needs a `model`, as a run's own is asked only of the first engine");
        }
        chain = Arc::new(Fallback::new(chain, base.provider.clone()));
    }
    Ok(chain)
}

impl<T: Default + fmt::Debug> fmt::Debug for EnginesBuilder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EnginesBuilder")
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
