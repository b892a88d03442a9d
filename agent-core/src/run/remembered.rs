//! The values that a host stores with a run, and that tools and policies can only read.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Run;
use crate::tool::{REMEMBERED, StateMap, ToolError, ToolState, storable};

impl Run {
    /// Stores `value` with the run, in place of any under `key`. It may have 1 MiB of JSON that nests 64 deep.
    ///
    /// Calls that are handed out from now on get it from [`ToolState::remembered`]. No tool can change it, so it can
    /// hold what a person decided, such as "always allow this". A journal has it once the run is driven again.
    pub fn remember(&mut self, key: &str, value: &impl Serialize) -> Result<(), ToolError> {
        let mut value = storable(key, value)?;
        self.secrets.redactor.mask_registered_in_json(&mut value);
        let key = format!("{REMEMBERED}{key}");
        self.tool_state.set(key, Some(value));
        Ok(())
    }

    /// The value that is [remembered](Self::remember) under `key`, if there is one and it is a `T`.
    pub fn remembered<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        ToolState::new(self.tool_state.snapshot()).remembered(key)
    }

    /// Replaces this sub-agent's remembered values with its parent's.
    pub(crate) fn inherit_remembered(&mut self, parent: &ToolState) {
        let own = self.tool_state.snapshot();
        for key in remembered_keys(&own).chain(remembered_keys(parent.stored())) {
            let inherited = parent.stored().get(key);
            if own.get(key) != inherited {
                self.tool_state.set(key.clone(), inherited.cloned());
            }
        }
    }
}

fn remembered_keys(state: &StateMap) -> impl Iterator<Item = &String> {
    let keys = state.range(REMEMBERED.to_owned()..).map(|(key, _)| key);
    keys.take_while(|key| key.starts_with(REMEMBERED))
}
