//! Tools mark what they have shown the model. This removes a mark once compaction has cut its result.

use std::collections::HashMap;

use super::compaction::SHRUNK_RESULT;
use super::{Run, history};
use crate::tool::MARK_PREFIX;

impl Run {
    /// Removes each mark whose result has been cut or dropped.
    pub(super) fn forget_lost_marks(&mut self) {
        let from_first = self.tool_state.range(MARK_PREFIX.to_owned()..);
        let marks = from_first.take_while(|(key, _)| key.starts_with(MARK_PREFIX));
        let mut marks = marks.peekable();
        if marks.peek().is_none() {
            return;
        }
        let results: HashMap<_, _> = history::results(&self.history)
            .map(|result| (result.call_id().as_str(), result))
            .collect();
        let is_whole = |call_id: &serde_json::Value| {
            let result = call_id.as_str().and_then(|id| results.get(id));
            result.is_some_and(|result| !result.peek_text().contains(SHRUNK_RESULT))
        };
        let lost = marks.filter(|(_, call_id)| !is_whole(call_id));
        for key in lost.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.tool_state.set(key, None);
        }
    }
}
