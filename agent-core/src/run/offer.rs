//! The tools that a run's model is shown, when those can change.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Run;
use crate::tool::{Revision, ToolSpec};
use crate::toolbox::Toolbox;

/// By the name of the tool. A fixed tool has none.
pub(super) type Revisions = BTreeMap<String, Revision>;

impl Run {
    /// The tools for the next [`step`](Self::step): the toolbox's fixed ones, and then those of its
    /// [sources](Toolbox::with_source). If those are too many, it has a search and what this run has loaded.
    ///
    /// Without a source it is [`Toolbox::specs`], and nothing is copied.
    pub fn offered_specs(&self, toolbox: &Toolbox) -> Arc<Vec<ToolSpec>> {
        toolbox.offer(|| self.tool_state())
    }

    /// Holds the open calls to their tools as those were `shown`.
    pub(super) fn pin_tool_revisions(&mut self, mut shown: Revisions) {
        shown.retain(|name, _| self.open_calls().any(|call| call.name == *name));
        self.progress.called_revisions = shown;
    }
}

pub(super) fn revisions(tools: &[ToolSpec]) -> Revisions {
    let revision = |tool: &ToolSpec| {
        let revision = tool.revision.clone()?;
        Some((tool.name.clone(), revision))
    };
    tools.iter().filter_map(revision).collect()
}
