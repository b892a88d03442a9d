use agent_providers::transcript::Format::ClaudeHook;
use serde_json::{Value, json};

use crate::{map, mapper, story, with};

fn hook(name: &str, fields: Value) -> Value {
    with(
        json!({ "hook_event_name": name, "session_id": "s1", "cwd": "/app" }),
        fields,
    )
}

#[test]
fn each_hook_gives_its_events() {
    let bash = || json!({ "tool_name": "Bash", "tool_input": { "command": "ls" } });
    for (name, fields, expected) in [
        (
            "SessionStart",
            json!({ "source": "startup" }),
            "session_start",
        ),
        ("SessionStart", json!({ "source": "compact" }), "compact"),
        ("SessionEnd", json!({}), "session_end"),
        ("UserPromptSubmit", json!({ "prompt": "go" }), "prompt: go"),
        ("UserPromptSubmit", json!({ "prompt": "" }), ""),
        (
            "UserPromptSubmit",
            json!({ "prompt": "wake", "source": "system" }),
            "turn_start",
        ),
        ("PreToolUse", bash(), "call Bash: ls"),
        (
            "PreToolUse",
            with(bash(), json!({ "agent_id": "a" })),
            "call Bash: ls",
        ),
        ("PermissionRequest", bash(), "approval needed: ls"),
        (
            "PostToolUseFailure",
            json!({ "error": "Exit code 2" }),
            "result failed (exit 2): Exit code 2",
        ),
        (
            "PostToolUseFailure",
            json!({ "is_interrupt": true }),
            "result failed|turn_end",
        ),
        (
            "PermissionDenied",
            json!({ "reason": "policy" }),
            "result failed: policy",
        ),
        ("PostToolBatch", json!({}), ""),
        (
            "Elicitation",
            json!({ "mcp_server_name": "db", "message": "Log in" }),
            "approval needed: Log in",
        ),
        (
            "Notification",
            json!({ "notification_type": "permission_prompt" }),
            "approval needed: permission requested",
        ),
        (
            "Notification",
            json!({ "message": "Please APPROVE" }),
            "approval needed: Please APPROVE",
        ),
        (
            "Stop",
            json!({ "last_assistant_message": "done" }),
            "message: done|turn_end",
        ),
        ("Stop", json!({ "agent_id": "a" }), ""),
        ("SubagentStop", json!({}), ""),
        (
            "StopFailure",
            json!({ "error": "rate_limit", "error_details": "429" }),
            "fatal error: rate_limit: 429|turn_end",
        ),
        ("Interrupt", json!({}), "turn_end"),
        ("PreCompact", json!({}), "compact"),
        ("PostCompact", json!({}), ""),
    ] {
        let records = [hook(name, fields)];
        assert_eq!(
            story(ClaudeHook, &records).join("|"),
            expected,
            "{records:?}"
        );
        assert!(
            map(ClaudeHook, &records)
                .iter()
                .all(|mapped| mapped.record_type == format!("hook:{name}"))
        );
    }
}

#[test]
fn a_tools_response_may_have_any_shape() {
    for (response, expected) in [
        (json!("plain"), "result ok: plain"),
        (
            json!(["", { "type": "text", "text": "block" }]),
            "result ok: block",
        ),
        (
            json!({ "content": "inner", "isError": true }),
            "result failed: inner",
        ),
        (
            json!({ "stdout": "", "stderr": "warn", "error": "" }),
            "result ok: warn",
        ),
        (
            json!({ "stdout": "half", "interrupted": true }),
            "result failed: half",
        ),
        (
            json!({ "success": false }),
            r#"result failed: {"success":false}"#,
        ),
        (json!({ "error": 1 }), r#"result failed: {"error":1}"#),
        (json!(7), "result ok: 7"),
    ] {
        assert_eq!(
            story(
                ClaudeHook,
                &[hook("PostToolUse", json!({ "tool_response": response }))]
            ),
            [expected]
        );
    }
}

#[test]
fn what_is_not_understood_is_passed_on() {
    let mut mapper = mapper(ClaudeHook);
    for (payload, record_type, raw) in [
        (
            r#"{"hook_event_name":"New"}"#,
            "hook:New",
            json!({ "hook_event_name": "New" }),
        ),
        ("{}", "hook:unknown", json!({})),
        ("[1]", "hook:unknown", json!([1])),
        ("{oops", "hook:unparseable", json!("{oops")),
    ] {
        let mapped = &mapper.push_last(payload.as_bytes())[0];
        assert_eq!(
            (&*mapped.record_type, &json!(mapped.event)["payload"]["raw"]),
            (record_type, &raw)
        );
    }
    assert_eq!(mapper.counts().bad, 2);
}

#[test]
fn an_indented_payload_is_one_record() {
    let mut mapper = mapper(ClaudeHook);
    let payload = format!("{:#}\n", hook("Stop", json!({ "nested": { "a": [1] } })));
    assert_eq!(mapper.push(payload.repeat(2).as_bytes()).len(), 2);
    assert_eq!(
        (mapper.counts().records, mapper.session_id(), mapper.cwd()),
        (2, Some("s1"), Some("/app"))
    );
}

#[test]
fn an_indented_payload_ends_in_one_place_however_it_arrives() {
    let stop = format!("{:#}", hook("Stop", json!({})));
    let long = format!("{:#}", hook("Stop", json!({ "list": vec![0; 100] })));
    let torn = &stop[..stop.len() - 1];
    for (text, bad, oversized) in [
        (format!("{stop}{stop}"), 0, 0),
        (format!("{torn}{stop}"), 1, 0),
        (format!("{long}\n{stop}"), 0, 1),
    ] {
        for piece in [1, 7, text.len()] {
            let mut mapper = mapper(ClaudeHook).with_max_record_bytes(300);
            let events: Vec<_> = text
                .as_bytes()
                .chunks(piece)
                .flat_map(|bytes| mapper.push(bytes))
                .collect();
            assert_eq!(events.last().unwrap().event.to_string(), "turn_end");
            let counts = mapper.counts();
            assert_eq!(
                (counts.records, counts.bad, counts.oversized),
                (2, bad, oversized),
                "{text}"
            );
        }
    }
}

#[test]
fn a_giant_name_is_not_repeated_on_every_event() {
    let stop = |model: &str| hook("Stop", json!({ "model": model }));
    let mapped = crate::map(ClaudeHook, &[stop("m1"), stop(&"m".repeat(5000))]);
    assert_eq!(mapped[1].event.model(), Some("m1"));
}
