use agent_providers::transcript::Format::Claude;
use serde_json::{Value, json};

use crate::{assistant, lines, map, mapper, payloads, story, tool_result, tool_use, user, with};

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn system(subtype: &str) -> Value {
    json!({ "type": "system", "subtype": subtype })
}

#[test]
fn a_turn_is_told_once_with_its_time_turn_and_model() {
    let records = [
        with(
            user("fix it"),
            json!({ "promptId": "p1", "timestamp": "2026-03-01T10:15:30.25+01:00" }),
        ),
        assistant(
            json!({ "type": "thinking", "thinking": "hm" }),
            Some("end_turn"),
        ),
        with(
            assistant(text("done"), Some("end_turn")),
            json!({ "timestamp": "yesterday" }),
        ),
        system("turn_duration"),
    ];
    assert_eq!(
        story(Claude, &records),
        [
            "prompt: fix it",
            "thinking: hm",
            "message: done",
            "turn_end"
        ]
    );
    let mapped = map(Claude, &records);
    assert_eq!(json!(mapped[0].event)["ts"], "2026-03-01T09:15:30.250Z");
    let reply = &mapped[2];
    assert_eq!(
        (
            reply.event.turn_id(),
            reply.event.model(),
            reply.event.time()
        ),
        (Some("p1"), Some("m1"), None)
    );
    assert_eq!((&*reply.record_type, reply.line), ("assistant:text", 3));
}

#[test]
fn a_turn_also_ends_by_its_duration_or_an_interrupt() {
    let records = [
        assistant(text("a"), None),
        system("turn_duration"),
        user("b"),
        user(json!([text("[Request interrupted by user for tool use]")])),
    ];
    assert_eq!(
        story(Claude, &records),
        ["message: a", "turn_end", "prompt: b", "turn_end"]
    );
}

#[test]
fn what_no_human_typed_is_no_prompt() {
    let records = [
        with(user("meta"), json!({ "isMeta": true })),
        with(user("summary"), json!({ "isCompactSummary": true })),
        with(
            user("wake up"),
            json!({ "origin": { "kind": "task-notification" } }),
        ),
        user("<local-command-stdout>ok</local-command-stdout>"),
        user("<task-notification>x</task-notification>"),
        user(json!([text("<system-reminder>x</system-reminder>")])),
        json!({ "type": "queue-operation", "content": "echo" }),
        json!({ "type": "attachment", "attachment": { "type": "queued_command", "commandMode": "other", "prompt": "x" } }),
        json!({ "type": "user", "message": { "role": "assistant", "content": "mismatch" } }),
        json!({ "type": "some-future-type", "message": 7, "cwd": [] }),
        with(user("typed"), json!({ "origin": { "kind": "human" } })),
    ];
    assert_eq!(story(Claude, &records), ["prompt: typed"]);
}

#[test]
fn commands_queued_prompts_and_pictures_are_prompts() {
    let picture = json!({ "type": "image", "source": { "data": "AAAA" } });
    let records = [
        user(
            "<command-message>r</command-message>\n<command-name>/review</command-name><command-args>42</command-args>",
        ),
        user("<bash-input>git status</bash-input>"),
        json!({ "type": "attachment", "attachment": { "type": "queued_command", "commandMode": "prompt", "prompt": "also" } }),
        user(json!([picture])),
        user(json!([picture, text("what is this?")])),
    ];
    let expected = [
        "/review 42",
        "!git status",
        "also",
        "[image]",
        "what is this?",
    ];
    assert_eq!(
        story(Claude, &records),
        expected.map(|text| format!("prompt: {text}"))
    );
}

#[test]
fn results_keep_their_outcome_and_their_parts() {
    let parts =
        json!([text("a"), { "type": "image" }, { "type": "tool_reference", "tool_name": "Grep" }]);
    let records = [
        tool_result("1", "Exit code 127\nno", true),
        tool_result("2", "Exit code 3", false),
        tool_result("3", parts, false),
    ];
    let results = payloads(Claude, &records);
    assert_eq!(
        (
            &results[0]["call_id"],
            &results[0]["ok"],
            &results[0]["exit_code"]
        ),
        (&json!("1"), &json!(false), &json!(127))
    );
    assert_eq!(results[1]["exit_code"], Value::Null);
    assert_eq!(results[2]["output"], "a\n[image]\nGrep");
}

#[test]
fn a_question_waits_on_the_user() {
    let records = [tool_use(
        "q",
        "AskUserQuestion",
        json!({ "questions": [{ "question": "Which?" }] }),
    )];
    assert_eq!(
        story(Claude, &records),
        ["call AskUserQuestion: Which?", "approval needed: Which?"]
    );
    assert_eq!(payloads(Claude, &records)[1]["call_id"], "q");
}

#[test]
fn retries_failures_and_compaction_are_seen() {
    let records = [
        with(
            system("api_error"),
            json!({ "error": { "status": 529, "error": { "error": { "message": "busy" } } } }),
        ),
        system("compact_boundary"),
        with(
            assistant(text("API Error: 400"), Some("stop_sequence")),
            json!({ "isApiErrorMessage": true }),
        ),
    ];
    assert_eq!(
        story(Claude, &records),
        [
            "error: API error 529: busy",
            "compact",
            "fatal error: API Error: 400",
            "turn_end"
        ]
    );
}

#[test]
fn a_subagent_is_read_from_its_own_file_only() {
    let side = with(
        user("subtask"),
        json!({ "isSidechain": true, "agentId": "a1" }),
    );
    assert_eq!(
        story(Claude, &[user("task"), side.clone()]),
        ["prompt: task"]
    );
    assert_eq!(story(Claude, &[side]), ["prompt: subtask"]);
}

#[test]
fn a_record_written_again_is_told_once() {
    let [a, b] = ["a", "b"].map(|uuid| with(user("same"), json!({ "uuid": uuid })));
    assert_eq!(story(Claude, &[a.clone(), b, a]).len(), 2);
}

#[test]
fn the_session_is_that_of_the_first_record_with_a_directory() {
    let mut mapper = mapper(Claude);
    mapper.push(lines(&[json!({ "sessionId": "early" })]).as_bytes());
    assert_eq!((mapper.session_id(), mapper.cwd()), (Some("early"), None));
    mapper.push(
        lines(&[
            json!({ "sessionId": "s", "cwd": "/a" }),
            json!({ "sessionId": "t", "cwd": "/b" }),
        ])
        .as_bytes(),
    );
    assert_eq!((mapper.session_id(), mapper.cwd()), (Some("s"), Some("/a")));
}

#[test]
fn only_the_copy_of_a_long_result_is_passed_over() {
    let text = "say \"hi\" \\".repeat(200);
    let result = tool_result("c", &*text, false);
    let copy = json!({ "toolUseResult": { "stdout": text } });
    let input = json!({ "tool_use_id": "x", "toolUseResult": text });
    let records = [
        with(result.clone(), copy.clone()),
        with(copy, result),
        tool_use("d", "Save", input.clone()),
    ];
    let found = payloads(Claude, &records);
    assert_eq!(
        json!([found[0]["output"], found[1]["output"], found[2]["input"]]),
        json!([text, text, input])
    );
}
