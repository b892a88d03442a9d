use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use agent_core::event::{Envelope, EventKind, SessionView};
use agent_providers::transcript::{Batch, Format, Position, Relay, TailError, Tailer, Timers};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{mpsc, oneshot};

use crate::gemini::said;
use crate::{lines, mapper, tool_result, tool_use, user};

struct Log {
    path: PathBuf,
    _dir: TempDir,
}

impl Log {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self {
            path: dir.path().join("session.jsonl"),
            _dir: dir,
        }
    }

    fn append(&self, text: &str) {
        File::options()
            .create(true)
            .append(true)
            .open(&self.path)
            .unwrap()
            .write_all(text.as_bytes())
            .unwrap();
    }

    fn tailer(&self) -> Tailer {
        Tailer::new(&self.path, Relay::new(mapper(Format::Claude)))
    }

    fn resume(&self, position: &Position) -> Tailer {
        let stored = serde_json::from_value(json!(position)).unwrap();
        Tailer::resume(&self.path, Relay::new(mapper(Format::Claude)), stored)
    }
}

fn prompts(texts: &[&str]) -> String {
    lines(&texts.iter().map(|text| user(*text)).collect::<Vec<_>>())
}

/// Polls to the end, and returns the last batch with the envelopes of all.
fn drain(tailer: &mut Tailer) -> Batch {
    let mut envelopes = Vec::new();
    loop {
        let mut batch = tailer.poll(SystemTime::now()).unwrap();
        envelopes.append(&mut batch.envelopes);
        if batch.caught_up {
            batch.envelopes = envelopes;
            return batch;
        }
    }
}

fn prompted(envelopes: &[Envelope]) -> Vec<String> {
    let text = |envelope: &Envelope| match envelope.event()?.kind() {
        EventKind::UserPrompt { text, .. } => Some(text.clone()),
        _ => None,
    };
    envelopes.iter().filter_map(text).collect()
}

fn news(tailer: &mut Tailer) -> String {
    prompted(&drain(tailer).envelopes).join(" ")
}

#[test]
fn it_waits_for_the_file_and_for_the_end_of_a_line() {
    let log = Log::new();
    let line = prompts(&["one"]);
    let mut tailer = log.tailer();
    assert_eq!(news(&mut tailer), "");
    for piece in [&line[..20], &line[20..line.len() - 1]] {
        log.append(piece);
        let batch = drain(&mut tailer);
        assert_eq!(
            (
                prompted(&batch.envelopes).len(),
                batch.position.offset(),
                batch.counts.bad
            ),
            (0, 0, 0)
        );
    }
    log.append("\n");
    assert_eq!([news(&mut tailer), news(&mut tailer)], ["one", ""]);
}

#[test]
fn a_truncated_file_is_read_again_even_if_it_has_regrown() {
    let log = Log::new();
    let mut tailer = log.tailer();
    let mut view = SessionView::new();
    for texts in [
        &["one", "two"][..],
        &["six"],
        &["ten"],
        &["a", "b", "c"],
        &[],
        &["d"],
    ] {
        fs::write(&log.path, prompts(texts)).unwrap();
        let batch = drain(&mut tailer);
        assert_eq!(prompted(&batch.envelopes), texts);
        assert!(
            batch.envelopes.iter().all(|envelope| view.apply(envelope)),
            "the sequence goes on"
        );
    }
}

#[test]
fn a_rotated_file_is_finished_before_its_successor() {
    let log = Log::new();
    let mut tailer = log.tailer();
    log.append(&prompts(&["one"]));
    assert_eq!(news(&mut tailer), "one");
    log.append(prompts(&["two", "unterminated"]).trim_end());
    fs::rename(&log.path, log.path.with_extension("old")).unwrap();
    log.append(&prompts(&["new"]));
    assert_eq!(news(&mut tailer), "two unterminated new");

    fs::remove_file(&log.path).unwrap();
    assert_eq!(news(&mut tailer), "");
    log.append(&prompts(&["new", "copied"]));
    assert_eq!(news(&mut tailer), "copied");
}

#[test]
fn a_gemini_session_that_is_rewritten_whole_gives_only_its_news() {
    let log = Log::new();
    let mut tailer = Tailer::new(&log.path, Relay::new(mapper(Format::Gemini)));
    let mut messages = Vec::new();
    for text in ["one", "two"] {
        messages.push(said(text, "user", text));
        fs::write(
            &log.path,
            format!("{:#}", json!({ "sessionId": "s", "messages": messages })),
        )
        .unwrap();
        assert_eq!(news(&mut tailer), text);
    }
}

#[test]
fn batches_and_lines_are_bounded() {
    let log = Log::new();
    log.append(&prompts(&[&"x".repeat(700_000)]));
    log.append(&prompts(&[&*"y".repeat(1000); 600]));
    let mut tailer = Tailer::new(
        &log.path,
        Relay::new(mapper(Format::Claude).with_max_record_bytes(2000)),
    );
    let batches: Vec<_> = (0..8)
        .map(|_| tailer.poll(SystemTime::now()).unwrap())
        .collect();
    let sizes: Vec<_> = batches
        .iter()
        .map(|batch| prompted(&batch.envelopes).len())
        .collect();
    assert!(
        sizes.iter().sum::<usize>() == 600 && sizes.iter().all(|size| *size < 300),
        "{sizes:?}"
    );
    assert_eq!(
        (batches[7].counts.oversized, batches[7].position.offset()),
        (1, log.path.metadata().unwrap().len())
    );
}

#[test]
fn resuming_at_any_byte_repeats_and_loses_nothing() {
    let call = |id| tool_use(id, "Bash", json!({ "command": id }));
    let text = lines(&[
        user("go"),
        call("a"),
        call("b"),
        tool_result("b", "", false),
        user("end"),
    ]);
    let outline = |envelopes: Vec<Envelope>| {
        let mut view = SessionView::new();
        assert!(envelopes.iter().all(|envelope| view.apply(envelope)));
        let mut lines: Vec<_> = envelopes
            .iter()
            .map(|envelope| envelope.event().unwrap().to_string())
            .collect();
        lines.retain(|line| line != "status idle: idle");
        lines.dedup_by(|a, b| a == b && a.starts_with("status"));
        lines
    };
    let whole =
        outline(Relay::new(mapper(Format::Claude)).push(text.as_bytes(), SystemTime::now()));
    for cut in (0..text.len()).step_by(13) {
        let log = Log::new();
        log.append(&text[..cut]);
        let first = drain(&mut log.tailer());
        log.append(&text[cut..]);
        let second = drain(&mut log.resume(&first.position));
        assert_eq!(
            outline([first.envelopes, second.envelopes].concat()),
            whole,
            "cut at {cut}"
        );
    }
}

#[test]
fn a_heartbeat_after_the_last_save_costs_no_event() {
    let log = Log::new();
    let mut view = SessionView::new();
    log.append(&prompts(&["one"]));
    let mut tailer = log.tailer();
    let saved = drain(&mut tailer);
    let unsaved = tailer
        .poll(SystemTime::now() + Duration::from_secs(20))
        .unwrap();
    assert_eq!(unsaved.envelopes.len(), 1);
    log.append(&prompts(&["two"]));
    let resumed = drain(&mut log.resume(&saved.position));
    view.apply_batch([saved.envelopes, unsaved.envelopes, resumed.envelopes].concat());
    assert_eq!(view.feed.back().unwrap().text, "two");
}

#[test]
fn a_stored_position_still_resumes_and_only_in_its_own_file() {
    let stored = include_str!("samples/position-v1.json");
    let position: Position = serde_json::from_str(stored).unwrap();
    assert_eq!(
        json!(position),
        serde_json::from_str::<Value>(stored).unwrap()
    );
    let long = "x".repeat(3000);
    for (first, expected) in [
        (&*long, vec!["two"]),
        (&*long.to_uppercase(), vec![&*long.to_uppercase(), "two"]),
        ("s", vec!["s", "two"]),
    ] {
        let log = Log::new();
        log.append(&prompts(&[first, "two"]));
        let envelopes = drain(&mut log.resume(&position)).envelopes;
        assert_eq!(prompted(&envelopes), expected);
        assert_eq!(
            (envelopes[0].seq(), envelopes[0].session_key()),
            (Some(2), "w1")
        );
    }
    let later =
        serde_json::from_str::<Position>(&stored.replace(r#""version":1"#, r#""version":2"#));
    assert!(later.unwrap_err().to_string().contains("newer release"));
}

#[test]
fn a_directory_is_refused_by_name() {
    let log = Log::new();
    fs::create_dir(&log.path).unwrap();
    let error = log
        .tailer()
        .poll(SystemTime::now())
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("session.jsonl") && error.contains("regular file"),
        "{error}"
    );
}

#[test]
fn no_timer_setting_stops_the_tick_or_makes_it_spin() {
    for setting in ["", " ", "0", "-5", "-0", "fast", "NaN", "inf", "1e400"] {
        assert_eq!(
            Timers::from_settings(setting, setting, setting),
            Timers::default(),
            "{setting:?}"
        );
    }
    let poll = |duration| Timers::default().with_poll(duration);
    assert_eq!(
        Timers::from_settings(" 250 ", "", ""),
        poll(Duration::from_millis(250))
    );
    assert_ne!(poll(Duration::from_millis(250)), Timers::default());
    assert_eq!(poll(Duration::ZERO), Timers::default());
    assert_eq!(
        poll(Duration::from_nanos(1)),
        poll(Duration::from_millis(10))
    );
    assert_eq!(poll(Duration::MAX), poll(Duration::from_secs(86_400)));
}

#[tokio::test]
async fn following_publishes_news_and_ages_the_session_until_stopped() {
    let log = Log::new();
    let (batches, mut received) = mpsc::channel::<Batch>(1);
    let (stop, stopped) = oneshot::channel::<()>();
    let sink = move |batch| {
        let batches = batches.clone();
        async move { batches.send(batch).await }
    };
    let timers = Timers::from_settings("10", "20", "3600000");
    let task = tokio::spawn(log.tailer().with_timers(timers).follow(sink, stopped));

    let mut next = async || {
        let batch = received.recv().await.unwrap();
        batch
            .envelopes
            .iter()
            .map(|envelope| envelope.event().unwrap().to_string())
            .collect::<Vec<_>>()
    };
    assert_eq!(next().await, ["status idle: idle"]);
    log.append(&prompts(&["go"]));
    assert_eq!(next().await, ["prompt: go", "status running: working"]);
    assert_eq!(next().await, ["status idle: idle"]);
    stop.send(()).unwrap();
    assert_eq!(
        task.await.unwrap().unwrap().offset(),
        log.path.metadata().unwrap().len()
    );
}

#[tokio::test]
async fn a_failing_sink_ends_the_following() {
    let log = Log::new();
    let sink = |_| async { Err(io::Error::other("full")) };
    let ended = log
        .tailer()
        .follow(sink, std::future::pending::<()>())
        .await;
    assert!(matches!(ended, Err(TailError::Sink(error)) if error.to_string() == "full"));
}
