//! What a release stored still opens. Commit 3e8d3e7 wrote the files in `released/3e8d3e7`: never edit them.
//!
//! All but the tailer's come from one task, in which the model reads `notes.txt` and then fixes a typo in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use agent_core::audit::{AuditRecord, JsonLinesSink, verify_chain};
use agent_core::message::ToolCall;
use agent_core::run::{Journal, Run};
use agent_core::testing::{Replay, ScriptedProvider};
use agent_core::text::Redactor;
use agent_core::{Agent, Status, Toolbox};
use agent_jail::fs::Jail;
use agent_providers::mission::Receipts;
use agent_providers::transcript::{Format, Mapper, Relay, Tailer};
use agent_tools::files::FileTools;
use serde_json::{Value, json};
use tempfile::TempDir;

const TASK: &str = "Fix the typo.";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/released/3e8d3e7")
        .join(name)
}

fn read(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap()
}

struct Project(TempDir);

impl Project {
    fn new() -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        fs::write(project.path("notes.txt"), "feed teh cat\n").unwrap();
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn copy(&self, name: &str) -> PathBuf {
        fs::copy(fixture(name), self.path(name)).unwrap();
        self.path(name)
    }

    fn toolbox(&self) -> Toolbox {
        let files = FileTools::new(Jail::open(self.0.path()).unwrap());
        Toolbox::new().with_tools(files.all()).unwrap()
    }

    fn agent(&self) -> Agent {
        Agent::new(ScriptedProvider::new().say("Fixed.")).with_toolbox(self.toolbox())
    }

    fn is_fixed(&self) -> bool {
        fs::read_to_string(self.path("notes.txt")).unwrap() == "feed the cat\n"
    }
}

fn approved(mut run: Run) -> Run {
    let [request] = &run.waiting()[..] else {
        panic!("one call should wait");
    };
    assert_eq!(request.call.name, "edit_file");
    assert_eq!(request.reason, "it writes");
    run.approve(&request.call.id).unwrap();
    run
}

#[tokio::test]
async fn a_suspended_run_finishes() {
    let project = Project::new();
    let run = approved(serde_json::from_str(&read("run.json")).unwrap());

    let outcome = project.agent().drive(run).await;

    assert_eq!((outcome.status, outcome.turns), (Status::Ok, 3));
    assert!(project.is_fixed());
}

#[tokio::test]
async fn a_journal_is_continued_and_opens_again() {
    let project = Project::new();
    let path = project.copy("journal.jsonl");
    let (journal, run) = Journal::open(&path).await.unwrap();

    let run = approved(run.unwrap());
    let outcome = project.agent().drive(run).with_journal(journal).await;

    assert_eq!(outcome.status, Status::Ok);
    assert!(project.is_fixed());
    let (_, run) = Journal::open(&path).await.unwrap();
    assert_eq!(run.unwrap().history(), outcome.history);
    let text = fs::read_to_string(path).unwrap();
    assert!(text.starts_with(&read("journal.jsonl")));
}

#[tokio::test]
async fn a_stored_run_goes_on_in_the_journal_that_it_came_from() {
    let project = Project::new();
    let (journal, _) = Journal::open(project.copy("journal.jsonl")).await.unwrap();
    let run = approved(serde_json::from_str(&read("run.json")).unwrap());

    let outcome = project.agent().drive(run).with_journal(journal).await;

    assert_eq!(outcome.status, Status::Ok);
    assert!(project.is_fixed());
}

#[tokio::test]
async fn a_recording_replays() {
    let project = Project::new();
    let replay = Replay::open(fixture("recording.jsonl")).unwrap();
    let agent = Agent::new(replay).with_toolbox(project.toolbox());

    let outcome = agent.run(TASK).await;

    assert_eq!(outcome.status, Status::Ok);
    assert!(project.is_fixed());
}

#[test]
fn a_plain_audit_log_reads_whole() {
    let log = read("audit.jsonl");
    assert_eq!(log.lines().count(), 2);
    for line in log.lines() {
        let record: AuditRecord = serde_json::from_str(line).unwrap();
        assert_eq!(json!(record), serde_json::from_str::<Value>(line).unwrap());
    }
}

#[tokio::test]
async fn a_chained_audit_log_verifies_and_is_continued() {
    let project = Project::new();
    let path = project.copy("chain.jsonl");
    let before = verify_chain(&path, None).unwrap();

    let sink = JsonLinesSink::open_chained(&path).unwrap();
    let call = ToolCall::new("read_file", json!({"path": "notes.txt"}));
    project.toolbox().with_audit(sink).call(&call).await;

    let after = verify_chain(&path, Some(&before)).unwrap();
    assert_eq!((before.records, after.records), (2, 3));
}

#[test]
fn a_tailer_resumes_from_its_position() {
    let project = Project::new();
    let path = project.path("transcript.jsonl");
    let first = read("transcript.jsonl");
    fs::write(&path, first.clone() + &first.replace("First", "Second")).unwrap();
    let position = serde_json::from_str(&read("position.json")).unwrap();
    let relay = Relay::new(Mapper::new(Format::Claude, Redactor::new()));
    let mut tailer = Tailer::resume(&path, relay, position);

    let mut published = String::new();
    for _ in 0..3 {
        let batch = tailer.poll(SystemTime::now()).unwrap();
        published += &json!(batch.envelopes).to_string();
    }

    assert!(published.contains("Second."), "{published}");
    assert!(!published.contains("First."), "{published}");
}

#[test]
fn a_receipt_reads_whole() {
    let receipts = Receipts::open(fixture("receipts")).unwrap();
    let receipt = receipts.list().unwrap().next().unwrap().unwrap();

    assert!(receipt.status.is_done());
    let stored = read(&format!("receipts/{}.json", receipt.id));
    assert_holds(&json!(receipt), &serde_json::from_str(&stored).unwrap());
}

/// Later releases may add fields, and may change none.
fn assert_holds(now: &Value, stored: &Value) {
    match (now, stored) {
        (Value::Object(_), Value::Object(fields)) => {
            for (name, field) in fields {
                assert_holds(&now[name], field);
            }
        }
        (Value::Array(now), Value::Array(stored)) if now.len() == stored.len() => {
            for (now, stored) in now.iter().zip(stored) {
                assert_holds(now, stored);
            }
        }
        _ => assert_eq!(now, stored),
    }
}
