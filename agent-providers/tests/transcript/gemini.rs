use agent_providers::transcript::Format::Gemini;
use serde_json::{Value, json};

use crate::{mapper, story, with};

pub fn said(id: &str, kind: &str, content: impl Into<Value>) -> Value {
    json!({ "id": id, "type": kind, "content": content.into() })
}

fn calling(status: &str, response: Value) -> Value {
    let call = json!({
        "id": "c", "name": "run_shell_command", "args": { "command": "make" }, "status": status,
        "result": [{ "functionResponse": { "response": response } }],
    });
    with(
        said("g", "gemini", "On it."),
        json!({ "toolCalls": [call] }),
    )
}

#[test]
fn a_rewritten_message_gives_only_what_is_new() {
    let done = calling("success", json!({ "output": "built" }));
    let records = [
        said("u", "user", json!([{ "text": "build" }])),
        with(
            said("g", "gemini", "On"),
            json!({ "thoughts": [{ "subject": "Plan" }] }),
        ),
        calling("scheduled", json!({})),
        calling("awaiting_approval", json!({})),
        calling("awaiting_approval", json!({})),
        done.clone(),
        json!({ "$set": { "messages": [said("u", "user", "build"), done, said("v", "user", "next")] } }),
    ];
    let expected = "prompt: build|thinking: Plan|message: On|message: it.|call run_shell_command: make|\
                    approval needed: make|result ok: built|prompt: next";
    assert_eq!(story(Gemini, &records).join("|"), expected);
}

#[test]
fn failures_are_seen() {
    for (record, expected) in [
        (
            calling("error", json!({ "error": "denied" })),
            "result failed: denied",
        ),
        (calling("cancelled", json!({})), "result failed"),
        (
            calling("success", json!({ "output": "Output: no\nExit Code: 2" })),
            "result failed (exit 2): Output: no …",
        ),
        (said("e", "error", "quota"), "error: quota"),
        (said("i", "info", "Request cancelled."), "turn_end"),
        (json!({ "$rewindTo": "u" }), r#"unknown: {"$rewindTo":"u"}"#),
    ] {
        assert_eq!(story(Gemini, &[record]).pop().unwrap(), expected);
    }
}

#[test]
fn context_and_tool_responses_are_no_prompts() {
    let records = [
        said("1", "user", json!([{ "text": "<session_context>\nx" }])),
        said("2", "user", json!([{ "functionResponse": { "id": "c" } }])),
        said("3", "info", "An update is available."),
        said("4", "user", json!({ "text": "one part" })),
        said("5", "user", json!([{ "inlineData": { "data": "AA" } }])),
    ];
    assert_eq!(
        story(Gemini, &records),
        ["prompt: one part", "prompt: [image]"]
    );
}

#[test]
fn an_older_session_is_one_indented_object() {
    let session = json!({ "sessionId": "s1", "messages": [said("u", "user", "hi"), said("g", "gemini", "hello")] });
    let crlf = format!("\u{feff}{session:#}").replace('\n', "\r\n");
    for text in [format!("{session:#}"), crlf, format!("{session}\n")] {
        let mut mapper = mapper(Gemini);
        let events = text
            .as_bytes()
            .chunks(7)
            .flat_map(|piece| mapper.push(piece))
            .count();
        assert_eq!(
            (events, mapper.session_id(), mapper.counts().bad),
            (2, Some("s1"), 0)
        );
    }
}

#[test]
fn a_compacted_or_trimmed_history_gives_no_prompt_that_was_not_typed() {
    let history = |ids: &str| {
        let texts = [
            ("user", "<session_context>x"),
            ("user", "A summary."),
            ("gemini", "Got it. Thanks for the additional context!"),
            ("user", "again"),
            ("gemini", "ok"),
        ];
        Vec::from_iter(texts.iter().enumerate().map(|(index, (kind, text))| {
            said(&format!("{ids}{index}"), kind, json!([{ "text": text }]))
        }))
    };
    let set = |ids| json!({ "$set": { "messages": history(ids) } });
    let mut records = vec![
        said("u", "user", "again"),
        said("g", "gemini", "ok"),
        set("a"),
        set("a"),
    ];
    records.extend(history("b"));
    records.extend([set("b"), said("v", "user", "again")]);
    assert_eq!(
        story(Gemini, &records),
        ["prompt: again", "message: ok", "compact", "prompt: again"]
    );
    assert_eq!(
        story(Gemini, &[set("a")]),
        ["compact", "prompt: again", "message: ok"]
    );
}
