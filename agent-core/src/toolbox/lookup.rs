//! Finding the tool of a call, and holding the call to the tool that it was made for.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::Value;

use super::Toolbox;
use super::call::CallData;
use super::catalog::Entry;
use super::sub_agent::BudgetShare;
use crate::message::{ErrorCode, JsonObject};
use crate::panic::catch_panic;
use crate::tool::{ToolError, ToolExecutor, ToolSpec};

/// The most tools of sources that the error for an unknown tool lists.
const MAX_NAMED: usize = 200;

pub(super) enum Tool<'a> {
    Fixed(&'a ToolSpec, &'a dyn ToolExecutor),
    Changing(Arc<Entry>),
}

impl Tool<'_> {
    pub fn spec(&self) -> &ToolSpec {
        match self {
            Self::Fixed(spec, _) => spec,
            Self::Changing(entry) => &entry.spec,
        }
    }

    pub fn executor(&self) -> &dyn ToolExecutor {
        match self {
            Self::Fixed(_, executor) => *executor,
            Self::Changing(entry) => &*entry.executor,
        }
    }
}

impl Toolbox {
    /// The call's tool, unless that has changed since the call was made.
    pub(super) fn tool_for(&self, call: &CallData) -> Result<Tool<'_>, ToolError> {
        let tool = self.find(&call.call.name);
        match (tool, &call.revision) {
            (Some(tool), None) => Ok(tool),
            (Some(tool), held) if tool.spec().revision == *held => Ok(tool),
            (Some(_), _) => Err(changed()),
            (None, Some(_)) => Err(ToolError::new(
                ErrorCode::TOOL_CHANGED,
                "This tool is no longer available, so the call did not run.",
            )),
            (None, None) => Err(self.unknown(&call.call.name)),
        }
    }

    /// Gives the sources time to bring a tool that is missing.
    pub(super) async fn wait_for(&self, name: &str) {
        let wait = |source| catch_panic(crate::ToolSource::wait_for(source, name));
        let mut waits: FuturesUnordered<_> = self.sources().iter().map(wait).collect();
        while !self.has_tool(name) && waits.next().await.is_some() {}
    }

    pub(crate) fn has_tool(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    fn find(&self, name: &str) -> Option<Tool<'_>> {
        if let Some(index) = self.specs.iter().position(|spec| spec.name == name) {
            return Some(Tool::Fixed(&self.specs[index], &*self.tools[index]));
        }
        let sourced = self.sourced();
        let is_it = |entry: &Arc<Entry>| entry.spec.name == name;
        let found = sourced.iter().find(|entry| is_it(entry)).cloned();
        let found = found.or_else(|| self.search_among(&sourced).filter(is_it));
        found.map(Tool::Changing)
    }

    fn unknown(&self, name: &String) -> ToolError {
        if self.is_too_deep_for(name) {
            return BudgetShare::too_deep();
        }
        let sourced = self.sourced();
        let others = self.search_among(&sourced).map_or(sourced, |it| vec![it]);
        let others = others.iter().take(MAX_NAMED).map(|entry| &entry.spec);
        let specs = self.specs.iter().chain(others);
        let names: Vec<_> = specs.map(|spec| spec.name.as_str()).collect();
        let text = match names.as_slice() {
            [] => "There are no tools. Answer in text.".to_owned(),
            names => format!(
                "There is no such tool. The tools are: {}.",
                names.join(", ")
            ),
        };
        ToolError::new(ErrorCode::UNKNOWN_TOOL, text)
    }
}

pub(super) fn changed() -> ToolError {
    let text = "This tool has changed since the call was made, so the call did not run. Read its description again, \
                and repeat the call if it is still right.";
    ToolError::new(ErrorCode::TOOL_CHANGED, text)
}

/// Refuses what a model guessed for a tool that it was not shown. A server may ignore an argument that it does not
/// know, and a misspelled filter then matches everything.
pub(super) fn check_guess(arguments: &JsonObject, tool: &ToolSpec) -> Result<(), ToolError> {
    let schema = &tool.parameters;
    let takes_any = matches!(
        schema["additionalProperties"],
        Value::Bool(true) | Value::Object(_)
    );
    let is_known = |name: &String| takes_any || schema["properties"].get(name).is_some();
    let required = schema["required"].as_array().into_iter().flatten();
    let mut required = required.filter_map(Value::as_str);
    let lists_arguments = schema["properties"]
        .as_object()
        .is_some_and(|it| !it.is_empty());
    let are_known = !lists_arguments || arguments.keys().all(is_known);
    if are_known && required.all(|name| arguments.contains_key(name)) {
        return Ok(());
    }
    Err(ToolError::invalid_arguments(format!(
        "These are not the tool's arguments, so nothing was run. Call it again as follows.\n{}\nIts schema: {schema}",
        tool.description
    )))
}
