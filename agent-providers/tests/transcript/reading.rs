//! What holds for every format, and the relay.

use std::time::SystemTime;

use agent_core::text::Redactor;
use agent_providers::transcript::{Format, Mapper, Relay};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::{assistant, lines, mapper, tool_result, tool_use, user, with};

const FORMATS: [Format; 4] = [
    Format::Claude,
    Format::ClaudeHook,
    Format::Codex,
    Format::Gemini,
];

/// Every format finds a prompt, a call and a result in these, each holding `text`.
fn mixed(text: &str) -> String {
    let input = json!({ "command": text });
    let codex = |payload| json!({ "type": "response_item", "payload": payload });
    let gemini_call = json!({ "id": "c", "args": input, "status": "success", "result": text });
    lines(&[
        user(text),
        tool_use("c", "Bash", input.clone()),
        tool_result("c", text, false),
        json!({ "hook_event_name": "UserPromptSubmit", "prompt": text }),
        json!({ "hook_event_name": "PreToolUse", "tool_input": input }),
        json!({ "hook_event_name": "PostToolUse", "tool_response": text }),
        codex(json!({ "type": "user_message", "message": text })),
        codex(json!({ "type": "function_call", "arguments": input.to_string() })),
        codex(json!({ "type": "function_call_output", "output": text })),
        json!({ "id": "u", "type": "user", "content": text }),
        json!({ "id": "g", "type": "gemini", "toolCalls": [gemini_call] }),
    ])
}

#[test]
fn every_format_redacts() {
    let redactor = Redactor::new();
    redactor.register("violet-canary-2291");
    for format in FORMATS {
        let mapped =
            Mapper::new(format, redactor.clone()).push(mixed("violet-canary-2291").as_bytes());
        let written = format!("{mapped:?}");
        assert!(
            !written.contains("canary") && written.matches("[REDACTED]").count() >= 4,
            "{written}"
        );
    }
}

#[test]
fn bad_lines_are_counted_and_the_rest_is_read() {
    let deep = format!(r#"{{"error":{}"#, "[".repeat(100_000));
    let text = [
        lines(&[user("a")]).as_bytes(),
        b"\n{torn\n[1]\n{\"a\":\"\xff\"}\n",
        deep.as_bytes(),
        b"\n",
    ]
    .concat();
    let mut mapper = mapper(Format::Claude);
    mapper.push(&text);
    assert_eq!(mapper.push(lines(&[user("b")]).as_bytes())[0].line, 6);
    let counts = mapper.counts();
    assert_eq!(
        (
            counts.records,
            counts.events,
            counts.bad,
            counts.first_skipped
        ),
        (6, 2, 4, Some(2))
    );
}

#[test]
fn an_oversized_record_is_skipped_however_it_arrives() {
    let text = lines(&[user("x".repeat(500)), user("next")]);
    for piece in [1, 64, text.len()] {
        let mut mapper = mapper(Format::Claude).with_max_record_bytes(200);
        let events: Vec<_> = text
            .as_bytes()
            .chunks(piece)
            .flat_map(|bytes| mapper.push(bytes))
            .collect();
        assert_eq!(
            (events.len(), mapper.counts().oversized, mapper.counts().bad),
            (1, 1, 0)
        );
    }
}

#[test]
fn half_an_emoji_does_not_cost_the_record() {
    let line = user("cut HALF").to_string().replace("HALF", r"\ud83d");
    assert_eq!(
        mapper(Format::Claude).push_last(line.as_bytes())[0]
            .event
            .to_string(),
        "prompt: cut \u{fffd}"
    );
}

#[test]
fn an_unknown_format_names_the_known_ones() {
    assert_eq!(
        ["claude", "hook", "codex", "gemini"].map(|name| name.parse::<Format>().unwrap()),
        FORMATS
    );
    assert!(
        "aider"
            .parse::<Format>()
            .unwrap_err()
            .to_string()
            .contains("claude, codex, gemini or hook")
    );
}

#[test]
fn a_relay_frames_events_and_puts_each_status_after_its_cause() {
    let records = [
        user("early"),
        with(
            user("go"),
            json!({ "sessionId": "s1", "cwd": "/home/me/app" }),
        ),
        assistant(
            json!({ "type": "thinking", "thinking": "", "signature": "x" }),
            None,
        ),
    ];
    let mut relay = Relay::new(mapper(Format::Claude)).with_source("/logs/stem.jsonl".as_ref());
    let envelopes = relay.push(lines(&records).as_bytes(), SystemTime::now());
    let told = envelopes.iter().map(|envelope| {
        let seq = envelope.seq().unwrap();
        let session = &envelope.scope().harness_session_id;
        format!(
            "{seq} {session} {} {}",
            envelope.source().record_type,
            envelope.event().unwrap()
        )
    });
    let expected = [
        "0 stem user:prompt prompt: early",
        "1 stem derived:status status running: working",
        "2 s1 user:prompt prompt: go",
        "3 s1 derived:status status running: thinking",
    ];
    assert_eq!(told.collect::<Vec<_>>(), expected);
    assert_eq!(
        (&*envelopes[3].scope().key, &*envelopes[3].source().path),
        ("app-fd865ce82eb8", "/logs/stem.jsonl")
    );
}

/// Replaces the value that `path` leads to.
fn replace(value: &mut Value, path: &[Index], odd: &Value) {
    let mut inner: Vec<_> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    match path {
        [step, rest @ ..] if !inner.is_empty() => {
            replace(inner.swap_remove(step.index(inner.len())), rest, odd)
        }
        _ => *value = odd.clone(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn pieces_boms_and_line_endings_change_nothing(
        format in select(&FORMATS[..]),
        text in "\\PC{1,20}",
        bom in select(&["", "\u{feff}"][..]),
        ending in select(&["\n", "\r\n", "\n\n", " \r\n \r\n"][..]),
        piece in 1..200usize,
    ) {
        let clean = mixed(&text);
        let saved = format!("{bom}{}", clean.trim_end().replace('\n', ending));
        let mut pieces = mapper(format);
        let mut events: Vec<_> = saved.as_bytes().chunks(piece).flat_map(|bytes| pieces.push(bytes)).collect();
        events.extend(pieces.push_last(&[]));
        prop_assert_eq!(events, mapper(format).push(clean.as_bytes()));
    }

    #[test]
    fn a_field_of_the_wrong_type_does_not_make_a_line_bad(
        format in select(&FORMATS[..]),
        path in vec(any::<Index>(), 1..6),
        odd in select(vec![json!(null), json!(true), json!(-1.5), json!(u64::MAX), json!(""), json!([[], 1]), json!({})]),
    ) {
        let mut records: Vec<Value> = mixed("x").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        records.iter_mut().for_each(|record| replace(record, &path, &odd));
        let mut mapper = mapper(format);
        mapper.push(lines(&records).as_bytes());
        prop_assert_eq!((mapper.counts().records, mapper.counts().bad), (11, 0));
    }

    #[test]
    fn noise_does_not_spoil_the_lines_after_it(format in select(&FORMATS[..]), noise in vec(any::<u8>(), 0..60)) {
        let mut spoiled = mapper(format);
        spoiled.push(&[b"x", &noise[..], b"\n"].concat());
        let text = mixed("x");
        prop_assert_eq!(spoiled.push(text.as_bytes()).len(), mapper(format).push(text.as_bytes()).len());
    }
}
