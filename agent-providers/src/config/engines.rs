//! The set of engines, and which of them is the default.

use std::collections::BTreeMap;

use super::{ConfigError, Engine, EngineStatus, NoTools};

/// Every engine of a [`Config`](super::Config), ready to run. They share an HTTP client where their settings allow.
#[derive(Debug, Clone)]
pub struct Engines<T = NoTools> {
    engines: BTreeMap<String, Engine<T>>,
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
