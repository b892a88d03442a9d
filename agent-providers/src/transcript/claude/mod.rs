//! Claude Code: its transcripts, its hook payloads, and the conventions that they share.

mod hooks;
mod transcript;

use std::borrow::Cow;

use agent_core::event::Event;
pub(super) use hooks::Hooks;
use serde_json::Value;
pub(super) use transcript::Transcript;

use super::context::Context;

/// Text that Claude Code itself puts into a user's turn begins with one of these.
const INJECTED: [&str; 9] = [
    "<local-command-stdout>",
    "<local-command-stderr>",
    "<local-command-caveat>",
    "<task-notification>",
    "<bash-stdout>",
    "<bash-stderr>",
    "<ide_opened_file>",
    "<ide_selection>",
    "<user-prompt-submit-hook>",
];

/// What the user typed to produce `text`, which is empty if they typed nothing.
fn user_input(text: &str) -> Cow<'_, str> {
    let mut start = text.trim_start();
    while let Some((_, rest)) = start
        .strip_prefix("<system-reminder>")
        .and_then(|rest| rest.split_once("</system-reminder>"))
    {
        start = rest.trim_start();
    }
    let inside = |tag: &str| {
        let (_, rest) = start.split_once(&format!("<{tag}>"))?;
        rest.rsplit_once(&format!("</{tag}>"))
            .map(|(inside, _)| inside.trim())
    };
    if INJECTED.iter().any(|tag| start.starts_with(tag)) {
        "".into()
    } else if start.starts_with("<command-")
        && let Some(name) = inside("command-name")
    {
        let name = name.trim_start_matches('/');
        let args = inside("command-args").unwrap_or_default();
        format!("/{name} {args}").trim_end().to_owned().into()
    } else if start.starts_with("<bash-input>")
        && let Some(command) = inside("bash-input")
    {
        format!("!{command}").into()
    } else if start.len() < text.trim_start().len() {
        start.into()
    } else {
        text.into()
    }
}

/// The output of a failed command begins with its exit code.
fn exit_code(output: &str) -> Option<i32> {
    output
        .strip_prefix("Exit code ")?
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}

fn call(cx: &mut Context, record_type: &'static str, id: &str, name: &str, input: Value) {
    let question = input["questions"][0]["question"]
        .as_str()
        .map(str::to_owned);
    let mut call = Event::tool_call(&cx.redactor, id, name, input);
    if let Some(question) = question {
        call = call.with_display(&cx.redactor, &question);
    }
    cx.call(
        record_type,
        call,
        matches!(name, "AskUserQuestion" | "ExitPlanMode"),
    );
}
