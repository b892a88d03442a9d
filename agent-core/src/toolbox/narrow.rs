//! The toolbox of a sub-agent: its parent's, with the same tools or fewer.

use std::sync::Arc;

use super::Toolbox;
use crate::message::CallId;
use crate::tool::{ToolContext, ToolSpec};

/// The call that a toolbox works for.
pub(super) struct Parent {
    pub run_id: Option<String>,
    pub call_id: CallId,
    /// The outermost call belongs to no run, so there is nobody to wait for.
    is_unattended: bool,
    /// The sub-agents that were left out because of their depth.
    too_deep: Vec<String>,
}

impl Toolbox {
    /// This toolbox for the sub-agent of a call, with only the tools to `keep`.
    pub(crate) fn narrowed(
        &self,
        call_id: &CallId,
        cx: &ToolContext,
        may_delegate: bool,
        keep: impl Fn(&ToolSpec) -> bool + Send + Sync + 'static,
    ) -> Self {
        let mut narrowed = Self {
            specs: Arc::default(),
            tools: Vec::new(),
            ..self.clone()
        };
        let mut too_deep = Vec::new();
        for (spec, tool) in self
            .specs
            .iter()
            .zip(&self.tools)
            .filter(|(spec, _)| keep(spec))
        {
            if spec.is_sub_agent && !may_delegate {
                too_deep.push(spec.name.clone());
            } else {
                Arc::make_mut(&mut narrowed.specs).push(spec.clone());
                narrowed.tools.push(tool.clone());
            }
        }
        let may_use = move |spec: &ToolSpec| keep(spec) && (may_delegate || !spec.is_sub_agent);
        narrowed.sources.filters.push(Arc::new(may_use));
        narrowed.parent = Some(Arc::new(Parent {
            run_id: cx.run_id().map(str::to_owned),
            call_id: call_id.clone(),
            is_unattended: cx.run_id().is_none() || self.is_unattended(),
            too_deep,
        }));
        narrowed.with_new_identity()
    }

    pub(super) fn is_unattended(&self) -> bool {
        self.parent
            .as_ref()
            .is_some_and(|parent| parent.is_unattended)
    }

    pub(super) fn is_too_deep_for(&self, tool: &String) -> bool {
        self.parent
            .as_ref()
            .is_some_and(|parent| parent.too_deep.contains(tool))
    }
}
