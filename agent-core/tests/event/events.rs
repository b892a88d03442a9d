use std::time::SystemTime;

use agent_core::event::{Event, EventKind, MAX_PAYLOAD_BYTES, Phase, Role, ToolKind};
use agent_core::text::Redactor;
use serde_json::{Value, json};

use crate::{call, error, message, prompt};

const SECRET: &str = "violet-canary-2291";

fn redactor() -> Redactor {
    let redactor = Redactor::new();
    redactor.register(SECRET);
    redactor
}

fn payload(event: &Event) -> Value {
    json!(event)["payload"].take()
}

#[test]
fn no_constructor_lets_a_secret_through() {
    let r = &redactor();
    let text = &format!("use {SECRET} here");
    for event in [
        Event::prompt(r, text),
        Event::message(r, text),
        Event::thinking(r, text),
        Event::tool_call(
            r,
            "c",
            text,
            json!({ "command": text, "env": [{ text: text }] }),
        ),
        Event::tool_call(r, "c", "t", Value::Null).with_display(r, text),
        Event::tool_result(r, "c", true, None, text),
        Event::approval_request(r, None, text, text, Some(text)),
        Event::error(r, text, true),
        Event::unknown(r, json!([text])),
    ] {
        let written = json!(event).to_string();
        assert!(
            !written.contains("canary") && written.contains("[REDACTED]"),
            "{written}"
        );
    }
}

#[test]
fn a_secret_across_a_cut_leaves_no_piece() {
    for padding in (180..200).chain(4060..4100).chain(4330..4360) {
        let text = format!(
            "{}{SECRET}{}",
            " x".repeat(padding).split_at(padding).0,
            "y".repeat(9000)
        );
        let call = Event::tool_call(&redactor(), "c", "t", json!({ "command": text }));
        let result = Event::tool_result(&redactor(), "c", true, None, &text);
        assert!(
            !json!([call, result]).to_string().contains("viol"),
            "after {padding} bytes"
        );
    }
}

#[test]
fn an_output_is_capped_with_its_marker_and_keeps_its_size() {
    let output = |text: &str| payload(&Event::tool_result(&redactor(), "c", true, None, text));
    let fits = "a".repeat(MAX_PAYLOAD_BYTES);
    assert_eq!(output(&fits)["output"], fits);

    let cut = output(&"é".repeat(3000));
    assert_eq!(cut["output"], "é".repeat(2040) + "\n…[truncated]");
    assert_eq!(cut["output_bytes"], 6000);
}

#[test]
fn a_small_input_keeps_its_structure_and_a_large_one_becomes_text() {
    assert_eq!(
        payload(&call("c", "ls"))["input"],
        json!({ "command": "ls" })
    );

    let large = json!({ "content": "x".repeat(5000), "file_path": "a.rs" });
    let large = payload(&Event::tool_call(&redactor(), "c", "Write", large));
    let input = large["input"].as_str().unwrap();
    assert!(input.starts_with(r#"{"content":"xx"#) && input.ends_with("[truncated]"));
    assert_eq!(
        (input.len(), &large["display"]),
        (MAX_PAYLOAD_BYTES, &json!("a.rs"))
    );

    let raw = payload(&Event::unknown(&redactor(), json!(vec![1; 5000])));
    assert_eq!(raw["raw"].as_str().unwrap().len(), MAX_PAYLOAD_BYTES);
}

#[test]
fn prompts_and_replies_are_whole() {
    let text = "word ".repeat(5000);
    assert_eq!(payload(&prompt(&text))["text"], text);
    assert_eq!(payload(&message(&text))["text"], text);
}

#[test]
fn the_display_line_names_the_subject() {
    for (input, expected) in [
        (
            json!({ "description": "d", "command": "make\nmake test" }),
            "make".to_owned(),
        ),
        (json!({ "command": "", "path": "src" }), "src".into()),
        (
            json!({ "command": "git", "args": ["status", "-s"] }),
            "git status -s".into(),
        ),
        (
            json!({ "command": ["zsh", "-lc", "ls | wc"] }),
            "ls | wc".into(),
        ),
        (
            json!({ "command": ["grep", "-c", "x"] }),
            "grep -c x".into(),
        ),
        (json!("free text"), "free text".into()),
        (json!({ "other": 1 }), "tool".into()),
        (json!({ "query": "q".repeat(200) }), "q".repeat(200)),
        (json!({ "query": "q".repeat(201) }), "q".repeat(197) + "..."),
    ] {
        assert_eq!(
            payload(&Event::tool_call(&redactor(), "c", "tool", input))["display"],
            expected
        );
    }
}

#[test]
fn tool_kinds_go_by_exact_name_and_then_by_word() {
    for (kind, names) in [
        (
            ToolKind::Shell,
            "run_command run_shell Bash write_stdin exec_command PowerShell",
        ),
        (ToolKind::FileRead, "read_file stat_file list_dir LS Read"),
        (ToolKind::FileWrite, "write_file Write create_file"),
        (ToolKind::Edit, "edit_file multi_edit apply_patch replace"),
        (ToolKind::Search, "search_files Grep findSymbol"),
        (ToolKind::Web, "web_fetch WebSearch google_web_search"),
        (ToolKind::Mcp, "mcp__db__run_query"),
        (ToolKind::Task, "Task Agent spawn_agent"),
        (
            ToolKind::Other,
            "TodoWrite TaskCreate send_notification prune héllo",
        ),
    ] {
        for name in names.split(' ') {
            assert_eq!(ToolKind::of(name), kind, "{name}");
        }
    }
}

#[test]
fn an_event_prints_as_one_harmless_line() {
    let failed = Event::tool_result(
        &redactor(),
        "c",
        false,
        Some(2),
        "\x1b[2Jno\rsuch file\nmore",
    );
    assert_eq!(
        failed.to_string(),
        r"result failed (exit 2): \u{1b}[2Jno\rsuch file …"
    );
    assert_eq!(error("boom", true).to_string(), "fatal error: boom");
    assert_eq!(Event::lifecycle(Phase::TurnEnd).to_string(), "turn_end");
}

#[test]
fn only_a_prompt_is_the_owners() {
    assert_eq!(
        (prompt("p").role(), message("m").role()),
        (Role::Owner, Role::Agent)
    );
    assert!(matches!(prompt("p").into_kind(), EventKind::UserPrompt { text, .. } if text == "p"));
}

#[test]
fn empty_details_are_left_out() {
    let event = prompt("p")
        .with_time(SystemTime::UNIX_EPOCH)
        .with_model("")
        .with_turn_id("");
    assert_eq!(event, prompt("p"));
}
