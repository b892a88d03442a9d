//! Pairs Codex's calls with their results.

use std::collections::VecDeque;

use agent_core::event::{Event, ToolKind, mend_surrogates};
use serde_json::{Value, json};

use super::outcome::{self, Outcome};
use super::record::{Item, Part};
use crate::transcript::context::Context;
use crate::transcript::json::{Field, Json};

/// Past this, the oldest call is taken to have lost its result.
const MAX_OPEN: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Calls {
    open: VecDeque<OpenCall>,
}

#[derive(Debug)]
struct OpenCall {
    id: String,
    /// A script's commands have ids of their own, and it "completes" even when they fail.
    is_script: bool,
    /// No output record will follow, so the MCP event is the result.
    ends_with_event: bool,
    outcome: Outcome,
}

impl Calls {
    /// Maps `item` if it is about a call.
    pub fn map(&mut self, item: &mut Item<'_>, cx: &mut Context) -> serde_json::Result<()> {
        match item.r#type.str() {
            "function_call" | "custom_tool_call" => self.call(item, "tool", cx),
            "local_shell_call" => self.call(item, "local_shell", cx),
            "tool_search_call" => self.call(item, "tool_search", cx),
            "mcp_tool_call_begin" if self.find(item.call_id()).is_none() => {
                self.call(item, "mcp", cx)
            }
            "web_search_call" => self.hosted_call(item, "web_search", cx),
            "image_generation_call" => self.hosted_call(item, "image_generation", cx),
            "function_call_output" | "custom_tool_call_output" | "tool_search_output" => {
                self.result(item, cx)?
            }
            "mcp_tool_call_end" if self.is_unannounced(item, cx) => {
                self.call(item, "mcp", cx);
                self.result(item, cx)?;
            }
            "mcp_tool_call_end"
                if self
                    .find(item.call_id())
                    .is_some_and(|call| call.ends_with_event) =>
            {
                self.result(item, cx)?;
            }
            "mcp_tool_call_end" | "exec_command_end" | "patch_apply_end" | "CommandExecution"
            | "FileChange" | "McpToolCall" => self.enrich(item)?,
            _ => {}
        }
        Ok(())
    }

    pub fn end_turn(&mut self) {
        self.open.clear();
    }

    fn find(&mut self, id: &str) -> Option<&mut OpenCall> {
        self.open.iter_mut().rfind(|call| call.id == id)
    }

    /// Whether this call has had no earlier record, and is not part of an open script.
    fn is_unannounced(&self, item: &Item<'_>, cx: &mut Context) -> bool {
        !self.open.iter().any(|call| call.is_script) && cx.seen.is_new(item.call_id())
    }

    fn call(&mut self, item: &mut Item<'_>, default_name: &str, cx: &mut Context) {
        let input = take_input(item);
        let invoked = item
            .invocation
            .object()
            .map_or(default_name, |invocation| invocation.tool.or(default_name));
        let name = item.name.or(item.tool.or(invoked));
        let patch = input
            .as_str()
            .or(input["input"].as_str())
            .filter(|_| name == "apply_patch");
        let files = patch.map(patched_files).filter(|files| !files.is_empty());

        let mut call = Event::tool_call(&cx.redactor, item.call_id(), name, input);
        if let Some(files) = files {
            call = call.with_display(&cx.redactor, &files);
        }
        let ends_with_event = item.r#type.str().starts_with("mcp_");
        if ends_with_event || item.namespace.str().starts_with("mcp__") {
            call = call.with_tool_kind(ToolKind::Mcp);
        }
        cx.call(record_type(item), call, name == "request_user_input");

        cx.seen.remember(item.call_id());
        if self.open.len() == MAX_OPEN {
            self.open.pop_front();
        }
        let id = item.call_id().into();
        let is_script = matches!(name, "exec" | "wait");
        self.open.push_back(OpenCall {
            id,
            is_script,
            ends_with_event,
            outcome: Outcome::default(),
        });
    }

    /// The vendor ran it, so there is one record for the call and its result.
    fn hosted_call(&mut self, item: &mut Item<'_>, name: &str, cx: &mut Context) {
        let input = take_input(item);
        let id = if item.call_id().is_empty() {
            format!("{name}_{}", cx.line)
        } else {
            item.call_id().into()
        };
        cx.emit(
            record_type(item),
            Event::tool_call(&cx.redactor, &id, name, input),
        );
        cx.emit(
            record_type(item),
            Event::tool_result(&cx.redactor, id, !Outcome::stated(item).failed, None, ""),
        );
    }

    fn result(&mut self, item: &Item<'_>, cx: &mut Context) -> serde_json::Result<()> {
        let result = Field::<Part<'_>>::read(item.result)?;
        let (mut text, found) = outcome::read(if let Field::Absent = item.output {
            &result
        } else {
            &item.output
        });
        if text.is_empty() {
            text = item.tools.text(|tool| tool.name.str());
        }
        let at = self.open.iter().position(|call| call.id == item.call_id());
        let earlier = at
            .and_then(|at| self.open.remove(at))
            .map(|call| call.outcome)
            .unwrap_or_default();
        let Outcome { failed, exit_code } = found.and(Outcome::stated(item)).and(earlier);
        cx.emit(
            record_type(item),
            Event::tool_result(&cx.redactor, item.call_id(), !failed, exit_code, &text),
        );
        Ok(())
    }

    /// Keeps the outcome that a duplicate record gives, for the result that follows it.
    fn enrich(&mut self, item: &Item<'_>) -> serde_json::Result<()> {
        let outcome = Outcome::stated(item).and(outcome::read(&Field::read(item.result)?).1);
        let call = match self.find(item.call_id()) {
            Some(call) => Some(call),
            None => self
                .open
                .iter_mut()
                .rfind(|call| call.is_script && outcome.failed),
        };
        if let Some(call) = call {
            call.outcome = call.outcome.and(outcome);
        }
        Ok(())
    }
}

fn record_type(item: &Item<'_>) -> String {
    ["response_item:", item.r#type.str()].concat()
}

fn take_input(item: &mut Item<'_>) -> Value {
    if let Field::Object(invocation) = &mut item.invocation {
        return take_input(invocation);
    }
    if let Some(text) = item.arguments.as_str()
        && text.trim_start().starts_with(['{', '['])
        && let Ok(decoded) =
            serde_json::from_str(text).or_else(|_| serde_json::from_str(&mend_surrogates(text)))
    {
        return decoded;
    }
    if item.revised_prompt.is_string() {
        return json!({ "prompt": item.revised_prompt.take() });
    }
    let places = [
        &mut item.arguments,
        &mut item.query,
        &mut item.input,
        &mut item.action,
    ];
    places
        .into_iter()
        .find(|value| !value.is_null())
        .map(Json::take)
        .unwrap_or_default()
}

fn patched_files(patch: &str) -> String {
    let marks = ["*** Add File: ", "*** Update File: ", "*** Delete File: "];
    let files = patch
        .lines()
        .filter_map(|line| marks.iter().find_map(|mark| line.strip_prefix(mark)));
    files.collect::<Vec<_>>().join(", ")
}
