//! The JSON that Claude Code writes to a hook's standard input.

use std::borrow::Cow;

use agent_core::event::{Event, Phase};
use serde_json::Value;

use super::{call, exit_code, user_input};
use crate::transcript::context::{Context, IMAGE, set_if_valid};
use crate::transcript::dialect::Dialect;
use crate::transcript::json::join;

#[derive(Debug)]
pub struct Hooks;

impl Dialect for Hooks {
    fn map(&mut self, record: &str, cx: &mut Context) -> serde_json::Result<()> {
        let hook: Value = serde_json::from_str(record)?;
        // The agent may change directory, but its session stays filed where it began.
        if cx.session.cwd.is_empty() || text(&hook, "session_id") != cx.session.id {
            set_if_valid(&mut cx.session.cwd, text(&hook, "cwd"));
        }
        set_if_valid(&mut cx.session.id, text(&hook, "session_id"));
        set_if_valid(&mut cx.session.turn_id, text(&hook, "prompt_id"));
        set_if_valid(&mut cx.session.model, text(&hook, "model"));
        let name = first(&hook, &["hook_event_name"], "unknown").to_owned();
        emit(&name, hook, cx);
        for mapped in &mut cx.events {
            mapped.record_type = format!("hook:{name}").into();
        }
        Ok(())
    }

    fn reject(&mut self, record: &[u8], cx: &mut Context) {
        let (record_type, raw) = match serde_json::from_slice(record) {
            Ok(json) => ("hook:unknown", json),
            Err(_) => ("hook:unparseable", String::from_utf8_lossy(record).into()),
        };
        cx.emit(record_type, Event::unknown(&cx.redactor, raw));
    }
}

/// A placeholder record type, which `map` replaces with the hook's name.
const HOOK: &str = "hook";

fn emit(name: &str, mut hook: Value, cx: &mut Context) {
    // A subagent's calls are the session's work, but its turns are not the session's turns.
    let in_subagent = !text(&hook, "agent_id").is_empty();
    match name {
        "PreToolUse" => {
            let input = hook["tool_input"].take();
            call(
                cx,
                HOOK,
                text(&hook, "tool_use_id"),
                first(&hook, &["tool_name"], "unknown"),
                input,
            );
        }
        "PostToolUse" => {
            let response = &hook["tool_response"];
            result(&hook, !has_failed(response), &output(response), cx);
        }
        "PostToolUseFailure" | "PermissionDenied" => {
            result(&hook, false, first(&hook, &["error", "reason"], ""), cx);
            if hook["is_interrupt"] == true && !in_subagent {
                cx.lifecycle(HOOK, Phase::TurnEnd);
            }
        }
        "PermissionRequest" => {
            let input = hook["tool_input"].take();
            let call = Event::tool_call(
                &cx.redactor,
                text(&hook, "tool_use_id"),
                text(&hook, "tool_name"),
                input,
            );
            if let Some(request) = call.to_approval_request() {
                cx.emit(HOOK, request);
            }
        }
        "Elicitation" => ask(&hook, text(&hook, "mcp_server_name"), "elicitation", cx),
        "Notification" if asks_permission(&hook) => {
            ask(&hook, "", text(&hook, "notification_type"), cx)
        }
        "PostToolBatch" | "PostCompact" | "SubagentStop" => {}
        "UserPromptSubmit" | "Stop" | "StopFailure" | "Interrupt" | "SessionStart"
        | "SessionEnd" | "PreCompact"
            if in_subagent => {}
        "UserPromptSubmit" => match text(&hook, "source") {
            "" | "user" | "sdk" => cx.prompt(HOOK, &user_input(text(&hook, "prompt"))),
            _ => cx.lifecycle(HOOK, Phase::TurnStart),
        },
        "Stop" | "Interrupt" => {
            cx.message(HOOK, text(&hook, "last_assistant_message"));
            cx.lifecycle(HOOK, Phase::TurnEnd);
        }
        "StopFailure" => {
            let code = first(&hook, &["error"], "the turn failed");
            match text(&hook, "error_details") {
                "" => cx.error(HOOK, code, true),
                details => cx.error(HOOK, &format!("{code}: {details}"), true),
            }
            cx.lifecycle(HOOK, Phase::TurnEnd);
        }
        "SessionStart" if hook["source"] != "compact" => cx.lifecycle(HOOK, Phase::SessionStart),
        "SessionStart" | "PreCompact" => cx.lifecycle(HOOK, Phase::Compact),
        "SessionEnd" => cx.lifecycle(HOOK, Phase::SessionEnd),
        _ => cx.emit(HOOK, Event::unknown(&cx.redactor, hook)),
    }
}

fn result(hook: &Value, ok: bool, output: &str, cx: &mut Context) {
    let code = exit_code(output).filter(|_| !ok);
    cx.emit(
        HOOK,
        Event::tool_result(&cx.redactor, text(hook, "tool_use_id"), ok, code, output),
    );
}

fn ask(hook: &Value, tool_name: &str, reason: &str, cx: &mut Context) {
    let display = first(hook, &["message"], "permission requested");
    let reason = Some(reason).filter(|reason| !reason.is_empty());
    cx.emit(
        HOOK,
        Event::approval_request(&cx.redactor, None, tool_name, display, reason),
    );
}

fn asks_permission(notification: &Value) -> bool {
    let message = text(notification, "message").to_lowercase();
    notification["notification_type"] == "permission_prompt"
        || message.contains("permission")
        || message.contains("approv")
}

fn has_failed(response: &Value) -> bool {
    ["is_error", "isError", "interrupted"]
        .iter()
        .any(|flag| response[flag] == true)
        || response["success"] == false
        || !(response["error"].is_null() || response["error"] == "")
}

fn output(response: &Value) -> Cow<'_, str> {
    match response {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        Value::Array(parts) => join(parts.iter().map(|part| match text(part, "type") {
            "text" => text(part, "text"),
            "image" => IMAGE,
            _ => part.as_str().unwrap_or_default(),
        })),
        Value::Object(fields) if fields.contains_key("content") => output(&response["content"]),
        _ => {
            let keys = ["stdout", "stderr", "output", "text", "result", "message"];
            let texts = join(keys.map(|key| text(response, key)));
            if texts.is_empty() {
                response.to_string().into()
            } else {
                texts
            }
        }
    }
}

fn text<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_default()
}

/// The first of `keys` that holds any text, else `otherwise`.
fn first<'a>(object: &'a Value, keys: &[&str], otherwise: &'a str) -> &'a str {
    keys.iter()
        .map(|key| text(object, key))
        .find(|text| !text.is_empty())
        .unwrap_or(otherwise)
}
