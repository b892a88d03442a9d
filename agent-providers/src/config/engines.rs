//! Engines that have been built.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use agent_core::provider::Settings;
use agent_core::{Agent, Limits, Provider, Toolbox};
use serde::Serialize;

use super::{Config, ConfigError, EnginesBuilder, NoTools};
use crate::model::{Model, Protocol};

/// Every engine of a [`Config`], ready to run. They share their HTTP client wherever their settings allow.
#[derive(Debug, Clone)]
pub struct Engines<T = NoTools> {
    engines: BTreeMap<String, Engine<T>>,
}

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

impl<T> Engines<T> {
    pub(super) fn new(
        engines: BTreeMap<String, Engine<T>>,
        default: Option<String>,
    ) -> Result<Self, ConfigError> {
        let mut all = Self { engines };
        if let Some(name) = &default
            && all.get(name)?.status.test_double
        {
            return Err(ConfigError::DefaultIsTestDouble {
                engine: name.clone(),
            });
        }
        let is_alone = all.engines.len() == 1;
        for (name, Engine { status, .. }) in &mut all.engines {
            status.is_default = default.as_ref() == Some(name) || (is_alone && !status.test_double);
        }
        Ok(all)
    }

    /// The engine of this name.
    pub fn get(&self, name: &str) -> Result<&Engine<T>, ConfigError> {
        let known = || self.engines.keys().cloned().collect();
        self.engines
            .get(name)
            .ok_or_else(|| ConfigError::UnknownEngine {
                name: name.into(),
                known: known(),
            })
    }

    /// The default engine, which is never a test double.
    pub fn default_engine(&self) -> Result<&Engine<T>, ConfigError> {
        self.engines
            .values()
            .find(|engine| engine.status.is_default)
            .ok_or(ConfigError::NoDefault)
    }

    /// What was built, in order of name.
    pub fn status(&self) -> Vec<EngineStatus> {
        self.engines
            .values()
            .map(|engine| engine.status.clone())
            .collect()
    }
}

/// A provider with its system prompt, limits and tool settings.
#[derive(Clone)]
pub struct Engine<T = NoTools> {
    pub(super) status: EngineStatus,
    pub(super) provider: Arc<dyn Provider>,
    pub(super) siblings: Arc<[Arc<dyn Provider>]>,
    pub(super) system: Option<String>,
    pub(super) limits: Limits,
    pub(super) tools: T,
}

impl<T> Engine<T> {
    /// An agent with `toolbox`, whose redactor learns the keys of all the engines: a tool may come across any.
    pub fn agent(&self, toolbox: Toolbox) -> Agent {
        self.siblings
            .iter()
            .for_each(|provider| provider.register_secrets(toolbox.redactor()));
        let agent = Agent::new(self.provider())
            .with_toolbox(toolbox)
            .with_limits(self.limits.clone());
        self.system.iter().fold(agent, Agent::with_system)
    }

    /// Its provider, with any retries and fallbacks.
    pub fn provider(&self) -> Arc<dyn Provider> {
        self.provider.clone()
    }

    /// Its `tools` table.
    pub fn tools(&self) -> &T {
        &self.tools
    }

    /// Its name, server and model.
    pub fn status(&self) -> &EngineStatus {
        &self.status
    }
}

impl<T> fmt::Debug for Engine<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine")
            .field("status", &self.status)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}

/// What an engine is, in a form that is safe to show. It does not say whether the server is up.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct EngineStatus {
    /// Its name.
    pub name: String,
    /// Whether it is the default.
    pub is_default: bool,
    /// Its protocol, unless the host supplied its provider.
    pub protocol: Option<Protocol>,
    /// Where its requests go, without the query.
    pub url: Option<String>,
    /// The model that it asks when a run names none.
    pub model: Option<String>,
    /// Whether it, or a fallback of it, gives scripted or recorded answers.
    pub test_double: bool,
}

impl EngineStatus {
    pub(super) fn new(name: &str, provider: &dyn Provider, built_in: Option<&Model>) -> Self {
        let info = provider.info(&Settings::default());
        Self {
            name: name.into(),
            is_default: false,
            protocol: built_in.map(Model::protocol),
            url: built_in.map(|model| model.url().into()),
            model: Some(info.model).filter(|model| !model.is_empty()),
            test_double: info.test_double,
        }
    }
}
