//! Sessions recorded from the real programs.

use std::fs;

use agent_core::event::{EventKind, Phase};
use agent_providers::transcript::{Format, Mapped};
use serde_json::Value;

use crate::mapper;

/// Each file's prompts, failed calls, ends of turns, compactions and errors.
const EXPECTED: [(&str, [usize; 5]); 15] = [
    ("claude-api-error", [3, 0, 2, 0, 10]),
    ("claude-background-subagents", [3, 0, 7, 0, 0]),
    ("claude-compaction", [3, 0, 2, 1, 0]),
    ("claude-denial-interrupt", [4, 1, 3, 0, 0]),
    ("claude-edits", [1, 0, 1, 0, 0]),
    ("claude-inline-sidechains", [1, 2, 0, 0, 0]),
    ("claude-thinking", [1, 0, 0, 0, 0]),
    ("codex-0.177-code-mode", [1, 1, 1, 0, 0]),
    ("codex-0.177-tools-mcp-error", [2, 2, 2, 0, 1]),
    ("codex-apply-patch", [3, 0, 2, 0, 0]),
    ("codex-compaction", [1, 0, 2, 1, 0]),
    ("codex-failed-command", [1, 1, 1, 0, 0]),
    ("codex-interrupted", [2, 0, 2, 0, 0]),
    ("codex-paginated", [1, 1, 0, 0, 0]),
    ("gemini-tool-calls", [1, 0, 0, 0, 0]),
];

/// The name, format and text of every recording.
fn recordings() -> Vec<(String, Format, String)> {
    let entries = fs::read_dir(test_support::shared_dir().join("data/transcripts")).unwrap();
    let found: Vec<_> = entries
        .filter_map(|entry| {
            let path = entry.unwrap().path();
            let name = path.file_name()?.to_str()?.strip_suffix(".jsonl")?;
            let format = name.split('-').next()?.parse().unwrap();
            Some((name.to_owned(), format, fs::read_to_string(&path).unwrap()))
        })
        .collect();
    assert_eq!(found.len(), EXPECTED.len());
    found
}

fn map(format: Format, text: &str) -> Vec<Mapped> {
    let mut mapper = mapper(format);
    let mapped = mapper.push_last(text.as_bytes());
    assert_eq!(mapper.counts().first_skipped, None);
    assert!(mapper.session_id().is_some());
    mapped
}

/// The calls, the results, the calls left open and the failed results.
fn pairs(mapped: &[Mapped]) -> [u64; 4] {
    let mut open = Vec::new();
    let mut calls = 0;
    let mut results = 0;
    let mut failed = 0;
    for mapped in mapped {
        match mapped.event.kind() {
            EventKind::ToolCall { call_id, .. } => {
                open.push(call_id);
                calls += 1;
            }
            EventKind::ToolResult { call_id, ok, .. } => {
                open.remove(
                    open.iter()
                        .position(|id| *id == call_id)
                        .expect("a result follows its call"),
                );
                results += 1;
                failed += u64::from(!ok);
            }
            _ => {}
        }
    }
    [calls, results, open.len() as u64, failed]
}

#[test]
#[ignore = "needs the recorded transcripts"]
fn calls_and_results_agree_with_the_raw_counts() {
    let counts = fs::read(test_support::shared_dir().join("data/transcripts/counts.json")).unwrap();
    let counts: Value = serde_json::from_slice(&counts).unwrap();
    for (name, format, text) in recordings() {
        // The raw counts include subagents' records, which the mapper leaves out.
        let found = pairs(&map(
            format,
            &text.replace(r#""isSidechain":true"#, r#""isSidechain":false"#),
        ));
        if format == Format::Gemini {
            assert_eq!(found, [2, 2, 0, 0]);
            continue;
        }
        let sum = |keys: &[&str]| {
            keys.iter()
                .map(|key| counts[format!("{name}.jsonl")][key].as_u64().unwrap())
                .sum::<u64>()
        };
        let calls = sum(&[
            "tool_use",
            "function_call",
            "custom_tool_call",
            "web_search_call",
        ]);
        let results = sum(&[
            "tool_result",
            "function_call_output",
            "custom_tool_call_output",
            "web_search_call",
        ]);
        assert_eq!(
            found[..3],
            [calls, results, sum(&["calls_without_result"])],
            "{name}"
        );
        if format == Format::Claude {
            assert_eq!(found[3], sum(&["tool_result_errors"]), "{name}");
        }
        let subagent_calls = if name == "claude-inline-sidechains" {
            8
        } else {
            0
        };
        assert_eq!(
            pairs(&map(format, &text))[..2],
            [calls - subagent_calls, results - subagent_calls],
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs the recorded transcripts"]
fn prompts_failures_and_interrupts_are_seen() {
    for (name, format, text) in recordings() {
        let mapped = map(format, &text);
        let mut found = [0; 5];
        for mapped in &mapped {
            match mapped.event.kind() {
                EventKind::UserPrompt { text, .. } => {
                    assert!(!text.starts_with(['<', '[']), "{name}: {text}");
                    found[0] += 1;
                }
                EventKind::ToolResult { ok: false, .. } => found[1] += 1,
                EventKind::Lifecycle {
                    phase: Phase::TurnEnd,
                    ..
                } => found[2] += 1,
                EventKind::Lifecycle {
                    phase: Phase::Compact,
                    ..
                } => found[3] += 1,
                EventKind::Error { .. } => found[4] += 1,
                _ => {}
            }
        }
        assert!(EXPECTED.contains(&(&name, found)), "{name} gave {found:?}");
        let written = ["[Request interrupted by user", r#""type":"turn_aborted""#]
            .map(|sign| text.matches(sign).count());
        let seen = ["user:interrupt", "event_msg:turn_aborted"].map(|record_type| {
            mapped
                .iter()
                .filter(|mapped| mapped.record_type == record_type)
                .count()
        });
        assert_eq!(seen, written, "{name}");
    }
}

#[test]
#[ignore = "needs the recorded transcripts"]
fn a_bom_crlf_or_blank_lines_give_the_same_events() {
    for (name, format, text) in recordings() {
        let clean = map(format, &text);
        for saved in [
            format!("\u{feff}{text}"),
            text.replace('\n', "\r\n"),
            format!("\n{}", text.replace('\n', "\n\n")),
        ] {
            assert_eq!(map(format, &saved), clean, "{name}");
        }
    }
}
