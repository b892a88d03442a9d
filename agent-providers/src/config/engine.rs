//! One engine that has been built.

use std::fmt;
use std::sync::Arc;

use agent_core::provider::Settings;
use agent_core::{Agent, Limits, Provider, Toolbox};
use serde::Serialize;

use super::NoTools;
use crate::model::{Model, Protocol};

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
        for provider in self.siblings.iter() {
            provider.register_secrets(toolbox.redactor());
        }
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
