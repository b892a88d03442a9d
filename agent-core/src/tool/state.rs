//! What tools keep with a run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::ToolError;
use crate::message::{ErrorCode, fits};

const MAX_KEYS: usize = 100_000;
const MAX_ENTRY_BYTES: usize = 1 << 20;
const MAX_NESTING: usize = 64;
/// Starts the keys of the values that only the host may set.
pub(crate) const REMEMBERED: &str = "\u{1}host:";
/// The key that marks a run whose state is kept and rewound together with its history.
pub(crate) const IS_LASTING: &str = "state is lasting";

/// Values by key. Among changes, `null` stands for a removal.
pub(crate) type StateMap = BTreeMap<String, Value>;

/// Values that a run's tools share, and that are stored and resumed with it. Start each key with a name of your own.
///
/// A call sees the state as it was when the run handed the call out, and its changes land together with its result.
/// Outside a run, and while preparing, changes last only for that call.
#[derive(Debug, Clone, Default)]
pub struct ToolState {
    stored: Arc<StateMap>,
    changes: Arc<Mutex<StateMap>>,
}

impl ToolState {
    pub(crate) fn new(stored: Arc<StateMap>) -> Self {
        Self {
            stored,
            changes: Arc::default(),
        }
    }

    pub(crate) fn with_changes(stored: Arc<StateMap>, changes: StateMap) -> Self {
        Self {
            stored,
            changes: Arc::new(Mutex::new(changes)),
        }
    }

    /// The value under `key`, if there is one and it is a `T`.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let changes = self.changes();
        let value = changes.get(key).or_else(|| self.stored.get(key));
        T::deserialize(value.filter(|value| !value.is_null())?).ok()
    }

    /// What the host gave to [`Run::remember`](crate::run::Run::remember) under `key`. No tool can change it.
    pub fn remembered<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.get(&format!("{REMEMBERED}{key}"))
    }

    /// Whether the state goes wherever the history goes, as in a [`Conversation`](crate::Conversation): to the next
    /// task, and back with a rewind. A tool should then know nothing of the model that the state does not say.
    pub fn is_lasting(&self) -> bool {
        self.remembered(IS_LASTING) == Some(true)
    }

    /// Keeps `value` under `key`. A run holds 100,000 keys, each with up to 1 MiB of JSON that nests up to 64 deep.
    pub fn set(&self, key: impl Into<String>, value: &impl Serialize) -> Result<(), ToolError> {
        let key = key.into();
        if key.starts_with(REMEMBERED) {
            return Err(refusal("that key is the host's"));
        }
        let value = storable(&key, value)?;
        let mut changes = self.changes();
        let is_new = !self.stored.contains_key(&key) && !changes.contains_key(&key);
        if is_new && self.stored.len() + changes.len() >= MAX_KEYS {
            return Err(refusal("a run may hold 100,000 keys"));
        }
        changes.insert(key, value);
        Ok(())
    }

    /// Forgets the value under `key`.
    pub fn remove(&self, key: &str) {
        if key.starts_with(REMEMBERED) {
            return;
        }
        match self.stored.contains_key(key) {
            true => self.changes().insert(key.to_owned(), Value::Null),
            false => self.changes().remove(key),
        };
    }

    /// Each `T` whose key starts with `prefix`, under the rest of its key and in that order.
    pub(crate) fn under<T: DeserializeOwned>(&self, prefix: &str) -> Vec<(String, T)> {
        let rests_in = |map: &StateMap| -> BTreeSet<String> {
            let keys = map.range(prefix.to_owned()..).map(|(key, _)| key);
            let rests = keys.map_while(|key| key.strip_prefix(prefix));
            rests.map(str::to_owned).collect()
        };
        let mut rests = rests_in(&self.stored);
        rests.append(&mut rests_in(&self.changes()));
        let entry = |rest| {
            let value = self.get(&format!("{prefix}{rest}"))?;
            Some((rest, value))
        };
        rests.into_iter().filter_map(entry).collect()
    }

    pub(crate) fn stored(&self) -> &StateMap {
        &self.stored
    }

    pub(crate) fn take_changes(&self) -> StateMap {
        std::mem::take(&mut self.changes())
    }

    fn changes(&self) -> MutexGuard<'_, StateMap> {
        self.changes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `value` as JSON, if it is within the limits of one entry.
pub(crate) fn storable(key: &str, value: &impl Serialize) -> Result<Value, ToolError> {
    let value = serde_json::to_value(value).map_err(|error| refusal(&error.to_string()))?;
    if !fits(&value, MAX_NESTING) || key.len() + value.to_string().len() > MAX_ENTRY_BYTES {
        return Err(refusal("a value may have 1 MiB and nest 64 deep"));
    }
    Ok(value)
}

fn refusal(cause: &str) -> ToolError {
    let text = format!("The state could not be kept: {cause}.");
    ToolError::new(ErrorCode::TOOL_EXCEPTION, text)
}
