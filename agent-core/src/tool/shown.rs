//! Marks for what the model has been shown and can still see.

use super::{ToolContext, ToolError};

/// Begins the key of a mark in the tool state. Its value is the id of the call that made it.
pub(crate) const MARK_PREFIX: &str = "in_context:";

impl ToolContext {
    /// Notes that this call's result shows the model `subject`, such as a file of instructions.
    ///
    /// The mark is kept in the [state](Self::state) until compaction cuts or drops that result.
    pub fn mark_shown(&self, subject: &str) -> Result<(), ToolError> {
        let key = format!("{MARK_PREFIX}{subject}");
        self.state.set(key, &self.call_id)
    }

    /// Whether a result that [showed](Self::mark_shown) `subject` is still whole in the history.
    pub fn is_shown(&self, subject: &str) -> bool {
        let key = format!("{MARK_PREFIX}{subject}");
        self.state.get::<String>(&key).is_some()
    }
}
