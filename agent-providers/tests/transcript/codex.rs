use agent_providers::transcript::Format::Codex;
use serde_json::{Value, json};

use crate::{lines, map, mapper, payloads, story, with};

fn response(kind: &str, fields: Value) -> Value {
    json!({ "type": "response_item", "payload": with(json!({ "type": kind }), fields) })
}

fn event(kind: &str, fields: Value) -> Value {
    with(response(kind, fields), json!({ "type": "event_msg" }))
}

fn item(kind: &str, fields: Value) -> Value {
    event(
        "item_completed",
        json!({ "item": with(json!({ "type": kind }), fields) }),
    )
}

fn message(role: &str, text: &str) -> Value {
    response(
        "message",
        json!({ "role": role, "content": [{ "type": "output_text", "text": text }] }),
    )
}

fn call(name: &str, arguments: &str) -> Value {
    response(
        "function_call",
        json!({ "call_id": "c", "name": name, "arguments": arguments }),
    )
}

fn output(output: impl Into<Value>) -> Value {
    response(
        "function_call_output",
        json!({ "call_id": "c", "output": output.into() }),
    )
}

#[test]
fn the_paginated_layout_tells_each_thing_once() {
    let records = [
        json!({ "type": "session_meta", "payload": { "id": "s1", "cwd": "/app" } }),
        event("task_started", json!({ "turn_id": "t1" })),
        json!({ "type": "turn_context", "payload": { "model": "m1" } }),
        message("developer", "rules"),
        message("user", "go"),
        item(
            "UserMessage",
            json!({ "content": [{ "type": "text", "text": "go" }] }),
        ),
        item("Reasoning", json!({ "summary_text": ["hm"] })),
        response(
            "reasoning",
            json!({ "summary": [{ "type": "summary_text", "text": "hm" }] }),
        ),
        item(
            "AgentMessage",
            json!({ "content": [{ "type": "Text", "text": "done" }] }),
        ),
        message("assistant", "done"),
        json!({ "type": "session_meta", "payload": { "id": "parent" } }),
        event(
            "task_complete",
            json!({ "last_agent_message": "done", "error": null }),
        ),
    ];
    assert_eq!(
        story(Codex, &records),
        [
            "turn_start",
            "prompt: go",
            "thinking: hm",
            "message: done",
            "turn_end"
        ]
    );
    let mut mapper = mapper(Codex);
    let reply = &mapper.push(lines(&records).as_bytes())[3].event;
    assert_eq!((reply.turn_id(), reply.model()), (Some("t1"), Some("m1")));
    assert_eq!(
        (mapper.session_id(), mapper.cwd()),
        (Some("s1"), Some("/app"))
    );
}

#[test]
fn the_legacy_layouts_twins_are_paired_by_adjacency() {
    let reply = [
        event("agent_message", json!({ "message": "ok" })),
        event("token_count", json!({})),
        message("assistant", "ok"),
    ];
    let prompt = event(
        "user_message",
        json!({ "message": "", "images": ["data:image/png"] }),
    );
    let records = [&reply[..], &reply[..1], &[prompt], &reply[2..]].concat();
    assert_eq!(
        story(Codex, &records),
        [
            "message: ok",
            "message: ok",
            "prompt: [image]",
            "message: ok"
        ]
    );
}

#[test]
fn the_flat_layout_is_read() {
    let bare = [
        message("user", "<environment_context>x</environment_context>"),
        message("user", "go"),
        call("shell", r#"{"command":["zsh","-lc","false"]}"#),
        output(r#"{"output":"no","metadata":{"exit_code":1,"duration_seconds":0.1}}"#),
        message("assistant", "failed"),
    ];
    let head = [
        json!({ "id": "s0", "instructions": null }),
        json!({ "record_type": "state" }),
    ];
    let records = [
        head.to_vec(),
        bare.map(|record| record["payload"].clone()).to_vec(),
    ]
    .concat();
    assert_eq!(
        story(Codex, &records),
        [
            "prompt: go",
            "call shell: false",
            "result failed (exit 1): no",
            "message: failed"
        ]
    );
    let mut mapper = mapper(Codex);
    mapper.push(lines(&records).as_bytes());
    assert_eq!(mapper.session_id(), Some("s0"));
}

#[test]
fn string_arguments_become_structured() {
    let inputs = payloads(
        Codex,
        &[
            call("t", r#" {"cmd": "ls"}"#),
            call("t", "{cut off"),
            call("t", "7"),
        ],
    );
    assert_eq!(
        inputs.iter().map(|call| &call["input"]).collect::<Vec<_>>(),
        [&json!({ "cmd": "ls" }), &json!("{cut off"), &json!("7")]
    );
}

#[test]
fn the_outcome_is_read_from_the_header_only() {
    for (text, ok, code) in [
        (
            json!("Wall time: 1 seconds\nProcess exited with code 2\nOutput:\nx"),
            false,
            json!(2),
        ),
        (json!("Exit code: -1\nOutput:\n"), false, json!(-1)),
        (
            json!("Process exited with code 0\nOutput:\nExit code: 1\nOutput:\n"),
            true,
            json!(0),
        ),
        (
            json!("Process running with session ID 5\nOutput:\n"),
            true,
            json!(null),
        ),
        (
            json!("Exit code: 1 is what the manual says"),
            true,
            json!(null),
        ),
        (
            json!([{ "type": "input_text", "text": "Script failed\nOutput:\n" }]),
            false,
            json!(null),
        ),
        (
            json!("apply_patch verification failed: no such line"),
            false,
            json!(null),
        ),
        (
            json!("Wall time: 3.0 seconds\naborted by user"),
            false,
            json!(null),
        ),
        (
            json!({ "content": "no", "success": false }),
            false,
            json!(null),
        ),
    ] {
        let result = &payloads(Codex, &[output(text.clone())])[0];
        assert_eq!(
            (&result["ok"], &result["exit_code"]),
            (&json!(ok), &code),
            "{text}"
        );
        assert_ne!(result["output"], "");
    }
}

#[test]
fn a_patch_shows_its_files() {
    let patch = "*** Begin Patch\n*** Add File: a\n+x\n*** Delete File: b\n*** End Patch";
    let records = [
        response(
            "custom_tool_call",
            json!({ "call_id": "c", "name": "apply_patch", "input": patch }),
        ),
        event(
            "patch_apply_end",
            json!({ "call_id": "c", "success": false }),
        ),
        response(
            "custom_tool_call_output",
            json!({ "call_id": "c", "output": "no" }),
        ),
    ];
    assert_eq!(
        story(Codex, &records),
        ["call apply_patch: a, b", "result failed: no"]
    );
}

#[test]
fn a_script_fails_when_one_of_its_commands_does() {
    let command = |code: i32| {
        item(
            "CommandExecution",
            json!({ "id": "exec-1", "exit_code": code }),
        )
    };
    let outcome = |commands: &[Value]| {
        let records = [
            &[call("exec", "run()")],
            commands,
            &[output("Script completed\nOutput:\n")],
        ]
        .concat();
        story(Codex, &records).remove(1)
    };
    assert_eq!(outcome(&[command(0)]), "result ok: Script completed …");
    assert_eq!(
        outcome(&[command(0), command(4), command(0)]),
        "result failed (exit 4): Script completed …"
    );
}

#[test]
fn an_mcp_call_has_its_kind_and_one_true_result() {
    let call = response(
        "function_call",
        json!({ "call_id": "c", "name": "get", "namespace": "mcp__db" }),
    );
    let end = |result| {
        event(
            "mcp_tool_call_end",
            json!({ "call_id": "c", "invocation": { "tool": "get" }, "result": result }),
        )
    };
    let failed =
        json!({ "Ok": { "content": [{ "type": "text", "text": "no" }], "isError": true } });
    for records in [
        vec![
            call.clone(),
            item(
                "McpToolCall",
                json!({ "id": "c", "result": { "isError": true } }),
            ),
            output("no"),
        ],
        vec![call.clone(), end(failed.clone()), output("no")],
        vec![
            call,
            output(json!({ "content": "no", "is_error": true })),
            end(failed.clone()),
        ],
        vec![
            event(
                "mcp_tool_call_begin",
                json!({ "call_id": "c", "tool": "get" }),
            ),
            end(failed),
        ],
        vec![end(json!({ "Err": "no" }))],
    ] {
        assert_eq!(
            story(Codex, &records),
            ["call get", "result failed: no"],
            "{records:?}"
        );
        assert_eq!(payloads(Codex, &records)[0]["tool_kind"], "mcp");
    }
}

#[test]
fn the_rarer_calls_pair_with_results() {
    let records = [
        response(
            "web_search_call",
            json!({ "status": "completed", "action": { "type": "search", "query": "q" } }),
        ),
        response(
            "image_generation_call",
            json!({ "id": "i", "status": "failed", "revised_prompt": "cat", "result": "AA" }),
        ),
        response(
            "local_shell_call",
            json!({ "call_id": "c", "action": { "command": ["ls", "-l"] } }),
        ),
        output("total 0"),
        response(
            "tool_search_call",
            json!({ "call_id": "s", "arguments": { "query": "db" } }),
        ),
        response(
            "tool_search_output",
            json!({ "call_id": "s", "tools": [{ "name": "get" }] }),
        ),
    ];
    let expected = "call web_search: q|result ok|call image_generation: cat|result failed|\
                    call local_shell: ls -l|result ok: total 0|call tool_search: db|result ok: get";
    assert_eq!(story(Codex, &records).join("|"), expected);
    for pair in payloads(Codex, &records).chunks(2) {
        assert!(pair[0]["call_id"] == pair[1]["call_id"] && pair[0]["call_id"] != "");
    }
}

#[test]
fn aborts_failures_and_compaction_are_seen_once() {
    let records = [
        event("turn_aborted", json!({ "reason": "interrupted" })),
        json!({ "type": "compacted", "payload": { "replacement_history": [message("assistant", "old")["payload"]] } }),
        event("context_compacted", json!({})),
        event("error", json!({ "message": "quota" })),
        event("task_complete", json!({ "error": { "message": "quota" } })),
        event(
            "task_complete",
            json!({ "error": { "message": r#"{"error":{"message":"bad"}}"# } }),
        ),
    ];
    let expected = [
        "turn_end",
        "compact",
        "fatal error: quota",
        "turn_end",
        "fatal error: bad",
        "turn_end",
    ];
    assert_eq!(story(Codex, &records), expected);
    assert_eq!(
        map(Codex, &records)[0].record_type,
        "event_msg:turn_aborted"
    );
}

#[test]
fn a_torn_token_count_is_still_a_bad_line() {
    let record = |payload| json!({ "type": "event_msg", "payload": payload }).to_string();
    let count = record(json!({ "type": "token_count", "info": { "totals": vec![0; 100] } }));
    let torn = &count[..200];
    let next = record(json!({ "type": "task_started" }));
    let mut mapper = crate::mapper(Codex);
    mapper.push(format!("{count}\n{torn}\n{torn}{next}\n").as_bytes());
    assert_eq!(
        (mapper.counts().bad, mapper.counts().first_skipped),
        (2, Some(2))
    );
}

#[test]
fn half_an_emoji_in_a_result_does_not_repeat_its_call() {
    let end =
        r#"{"payload":{"type":"mcp_tool_call_end","call_id":"c","result":{"Err":"cut \ud83d"}}}"#;
    let mapped = crate::mapper(Codex).push_last(end.as_bytes());
    let story = Vec::from_iter(mapped.iter().map(|mapped| mapped.event.to_string()));
    assert_eq!(story, ["call mcp", "result failed: cut \u{fffd}"]);
}

#[test]
fn a_long_restated_output_does_not_hide_the_exit_code() {
    let output = "say \"hi\" \\".repeat(300);
    let item = json!({ "type": "CommandExecution", "id": "c", "aggregated_output": output, "exit_code": 3 });
    let records = [
        response(
            "function_call",
            json!({ "call_id": "c", "name": "exec_command" }),
        ),
        json!({ "type": "event_msg", "payload": { "type": "item_completed", "item": item } }),
        response(
            "function_call_output",
            json!({ "call_id": "c", "output": "no" }),
        ),
    ];
    assert_eq!(
        story(Codex, &records),
        ["call exec_command", "result failed (exit 3): no"]
    );
}
