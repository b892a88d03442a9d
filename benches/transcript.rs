//! Mapping a transcript to events, beside parsing its lines into `serde_json::Value`.
//!
//! The transcripts are generated in the shape of real ones. To measure one of your own, pass its format and
//! path: `cargo bench -p benches --bench transcript -- claude FILE`.

use std::fs::File;
use std::hint::black_box;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use agent_core::text::Redactor;
use agent_providers::transcript::{Counts, Format, Mapper};
use benches::{SCALES, Target, peak_memory_growth, report, side_by_side};
use fastrand::Rng;
use serde_json::{Value, json};

const USUAL_BYTES: usize = 100_000_000;
const BUFFER: usize = 64 << 10;
const TIME: &str = "2026-03-01T09:15:30.250Z";
const CWD: &str = "/home/user/projects/inventory-service";

fn main() {
    let arguments: Vec<_> = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();
    if let [format, path] = &arguments[..] {
        measure(format.parse().expect("a format"), Path::new(path), 5);
        return;
    }
    for scale in SCALES {
        for (format, step) in [
            (Format::Claude, claude_step as Step),
            (Format::Codex, codex_step),
        ] {
            let file = tempfile::NamedTempFile::new().expect("create a file");
            let events = generate(file.as_file(), USUAL_BYTES * scale, step);
            let counts = measure(format, file.path(), if scale == 1 { 7 } else { 3 });
            assert_eq!((counts.events, counts.first_skipped), (events, None));
        }
    }
}

fn measure(format: Format, path: &Path, rounds: usize) -> Counts {
    let what = format!("Mapping a {} transcript", format.provider());
    let size = format!(
        "{:.0} MB",
        path.metadata().expect("a file").len() as f64 / 1e6
    );
    let mut counts = Counts::default();
    let memory = peak_memory_growth(|| counts = map(format, path));
    let (ours, baseline) = side_by_side(rounds, || _ = map(format, path), || parse_values(path));
    let (ratio, times) = (
        baseline.div_duration_f64(ours),
        format!("{ours:.2?} against {baseline:.2?}"),
    );
    report(
        &format!("{what}, speed against `Value`"),
        &size,
        ratio,
        "×",
        Target::AtLeast(1.5),
        &times,
    );
    let events = format!("{} events", counts.events);
    report(
        &format!("{what}, added memory"),
        &size,
        memory as f64 / 1e6,
        " MB",
        Target::AtMost(32.0),
        &events,
    );
    counts
}

fn map(format: Format, path: &Path) -> Counts {
    let (mut file, mut buffer) = (File::open(path).expect("open"), vec![0; BUFFER]);
    let mut mapper = Mapper::new(format, Redactor::new());
    while let length @ 1.. = file.read(&mut buffer).expect("read") {
        black_box(mapper.push(&buffer[..length]));
    }
    black_box(mapper.push_last(&[]));
    mapper.counts()
}

fn parse_values(path: &Path) {
    let (mut file, mut line) = (
        BufReader::with_capacity(BUFFER, File::open(path).expect("open")),
        String::new(),
    );
    while file.read_line(&mut line).expect("read") > 0 {
        black_box(serde_json::from_str::<Value>(&line).expect("JSON"));
        line.clear();
    }
}

/// The records of one round with the model, and how many events they hold.
type Step = fn(&mut Rng, usize) -> (Vec<Value>, u64);

fn generate(file: &File, bytes: usize, step: Step) -> u64 {
    let (mut out, mut rng) = (BufWriter::new(file), Rng::with_seed(7));
    let (mut written, mut events) = (0, 0);
    for round in 0.. {
        let (records, count) = step(&mut rng, round);
        for line in records.iter().map(|record| format!("{record}\n")) {
            out.write_all(line.as_bytes()).expect("write");
            written += line.len();
        }
        events += count;
        if written >= bytes {
            break;
        }
    }
    out.flush().expect("write");
    events
}

/// Claude Code writes a record for each block, with the usage on each, and every result twice.
fn claude_step(rng: &mut Rng, round: usize) -> (Vec<Value>, u64) {
    let (call, path) = (
        format!("toolu_{}", opaque(rng, 24)),
        format!("{CWD}/src/stock/{}.rs", opaque(rng, 6)),
    );
    let text = output(rng);
    let (name, input, shown, copy) = match rng.usize(..10) {
        0..4 => {
            let numbered: String = text
                .lines()
                .zip(1..)
                .map(|(line, n)| format!("{n:6}→{line}\n"))
                .collect();
            let file = json!({ "filePath": path, "content": text, "startLine": 1, "numLines": text.lines().count() });
            (
                "Read",
                json!({ "file_path": path }),
                numbered,
                json!({ "type": "text", "file": file }),
            )
        }
        4..8 => {
            let copy =
                json!({ "stdout": text, "stderr": "", "interrupted": false, "isImage": false });
            (
                "Bash",
                json!({ "command": "cargo test --workspace 2>&1 | tail", "description": prose(rng, 6) }),
                text,
                copy,
            )
        }
        _ => {
            let (old, new) = (code(rng, 6), code(rng, 9));
            let hunk = json!({ "oldStart": 4, "newStart": 4, "lines": old.lines().chain(new.lines()).collect::<Vec<_>>() });
            let copy = json!({
                "filePath": path, "oldString": old, "newString": new, "originalFile": text, "structuredPatch": [hunk],
            });
            let input = json!({ "file_path": path, "old_string": old, "new_string": new });
            (
                "Edit",
                input,
                format!("The file {path} has been updated."),
                copy,
            )
        }
    };
    let assistant = |block: Value| {
        let usage = json!({
            "input_tokens": 3, "cache_creation_input_tokens": 1204, "cache_read_input_tokens": 48_113,
            "cache_creation": { "ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 1204 },
            "output_tokens": 187, "service_tier": "standard",
        });
        json!({ "type": "assistant", "requestId": call, "message": {
            "model": "claude-sonnet-4-6", "id": call, "type": "message", "role": "assistant", "content": [block],
            "stop_reason": "tool_use", "stop_sequence": null, "usage": usage,
        }})
    };
    let user = |content: Value| json!({ "type": "user", "message": { "role": "user", "content": content } });
    let mut records = Vec::new();
    if round.is_multiple_of(10) {
        records.push(user(prose(rng, 40).into()));
    }
    if rng.bool() {
        records.push(assistant(
            json!({ "type": "thinking", "thinking": prose(rng, 60), "signature": opaque(rng, 700) }),
        ));
        records.push(assistant(json!({ "type": "text", "text": prose(rng, 40) })));
    }
    records.push(assistant(
        json!({ "type": "tool_use", "id": call, "name": name, "input": input }),
    ));
    let mut result =
        user(json!([{ "tool_use_id": call, "type": "tool_result", "content": shown }]));
    result["toolUseResult"] = copy;
    records.push(result);
    for record in &mut records {
        let common = json!({
            "parentUuid": opaque(rng, 36), "isSidechain": false, "userType": "external", "cwd": CWD,
            "sessionId": "0b5d3c1e-7f4a-4c39-9a55-2d8e6b1f0c77", "version": "2.1.143", "gitBranch": "main",
            "uuid": opaque(rng, 36), "timestamp": TIME,
        });
        record
            .as_object_mut()
            .expect("an object")
            .extend(common.as_object().expect("an object").clone());
    }
    let events = records.len() as u64;
    (records, events)
}

/// Codex's paginated layout restates each step as an item, and counts tokens after each.
fn codex_step(rng: &mut Rng, round: usize) -> (Vec<Value>, u64) {
    let (call, turn) = (
        format!("call_{}", opaque(rng, 24)),
        format!("{:036}", round / 10),
    );
    let record = |kind, payload| json!({ "timestamp": TIME, "ordinal": round, "type": kind, "payload": payload });
    let response = |payload| record("response_item", payload);
    let item = |item: Value| {
        let payload = json!({
            "type": "item_completed", "thread_id": turn, "turn_id": turn, "item": item,
            "started_at_ms": 1_772_356_530_250_u64, "completed_at_ms": 1_772_356_530_950_u64,
        });
        record("event_msg", payload)
    };
    let (mut records, mut events) = (Vec::new(), 3);
    if round.is_multiple_of(10) {
        let (prompt, reply) = (prose(rng, 40), prose(rng, 80));
        records.extend([
            response(json!({ "type": "message", "role": "user", "content": [{ "type": "input_text", "text": prompt }] })),
            item(json!({ "type": "UserMessage", "id": call, "content": [{ "type": "text", "text": prompt }] })),
            item(json!({ "type": "AgentMessage", "id": call, "content": [{ "type": "Text", "text": reply }] })),
            response(json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": reply }] })),
        ]);
        events += 2;
    }
    let (command, text) = ("sed -n 1,200p src/stock/ledger.rs", output(rng));
    let arguments = json!({ "cmd": command, "workdir": CWD, "yield_time_ms": 1000 }).to_string();
    let usage = json!({
        "input_tokens": 48_113, "cached_input_tokens": 46_080, "output_tokens": 187,
        "reasoning_output_tokens": 64, "total_tokens": 48_300,
    });
    let limit = json!({ "used_percent": 4.0, "window_minutes": 300, "resets_at": 1_772_356_530 });
    records.extend([
        item(json!({ "type": "Reasoning", "id": call, "summary_text": [], "raw_content": [] })),
        response(json!({ "type": "reasoning", "summary": [], "encrypted_content": opaque(rng, 1200) })),
        response(json!({ "type": "function_call", "name": "exec_command", "arguments": arguments, "call_id": call })),
        item(json!({
            "type": "CommandExecution", "id": call, "command": ["/bin/bash", "-lc", command], "cwd": CWD,
            "parsed_cmd": [{ "type": "read", "cmd": command }], "status": "completed", "aggregated_output": text,
            "exit_code": 0, "duration": { "secs": 0, "nanos": 8442 },
        })),
        response(json!({
            "type": "function_call_output", "call_id": call,
            "output": format!("Wall time: 0.1 seconds\nProcess exited with code 0\nOutput:\n{text}"),
        })),
        record("event_msg", json!({
            "type": "token_count", "info": { "total_token_usage": usage, "last_token_usage": usage },
            "rate_limits": { "primary": limit, "secondary": limit },
        })),
    ]);
    (records, events)
}

/// Most outputs are short, and most bytes are in the few long ones.
fn output(rng: &mut Rng) -> String {
    let lines = match rng.usize(..20) {
        0..11 => rng.usize(1..15),
        11..18 => rng.usize(15..150),
        _ => rng.usize(150..900),
    };
    code(rng, lines)
}

fn code(rng: &mut Rng, lines: usize) -> String {
    let line = |_| match rng.usize(..6) {
        0 => format!("    // {}\n", prose(rng, 9)),
        1 => format!(
            "        let {} = self.{}.get(\"{}\")?;\n",
            prose(rng, 1),
            prose(rng, 1),
            prose(rng, 2)
        ),
        2 => format!(
            "    pub fn {}(&self, {}: &str) -> Result<Ledger> {{\n",
            prose(rng, 1),
            prose(rng, 1)
        ),
        3 => format!(
            "            {}.push({}.clone());\n",
            prose(rng, 1),
            prose(rng, 1)
        ),
        4 => "    }\n".into(),
        _ => "\n".into(),
    };
    (0..lines).map(line).collect()
}

fn prose(rng: &mut Rng, words: usize) -> String {
    const WORDS: [&str; 16] = [
        "the", "stock", "ledger", "is", "checked", "before", "each", "order", "token", "and",
        "task", "returns", "an", "error", "when", "missing",
    ];
    (0..words)
        .map(|_| WORDS[rng.usize(..WORDS.len())])
        .collect::<Vec<_>>()
        .join(" ")
}

fn opaque(rng: &mut Rng, length: usize) -> String {
    (0..length).map(|_| rng.alphanumeric()).collect()
}
