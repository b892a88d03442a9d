//! Each call has an audit record, and a sink that fails does not go unnoticed.

use std::io;
use std::time::Duration;

use agent_core::audit::{AuditRecord, JsonLinesSink, MemorySink, TracingSink};
use agent_core::message::{JsonObject, ToolCall};
use agent_core::testing::ScriptedProvider;
use agent_core::tool::{FnTool, ToolError, ToolOutput};
use agent_core::{Agent, AuditSink, Status, TenantScope, Toolbox, Update, async_trait};
use futures_util::FutureExt;
use serde_json::{Value, json};

use crate::support::{Effects, Logs, codes, turn, work};

#[tokio::test(start_paused = true)]
async fn a_record_holds_these_fields_and_no_output() {
    let tool = FnTool::new("get", "Gets.", |_: JsonObject, _| async {
        tokio::time::sleep(Duration::from_millis(250)).await;
        let output = ToolOutput::new("privé")
            .with_truncated(true)
            .with_exit_code(2)
            .with_http_status(404);
        Err::<&str, _>(ToolError::new("missing", output))
    });
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("audit.jsonl");
    let toolbox = Toolbox::new()
        .with_tool(tool)
        .unwrap()
        .with_audit(JsonLinesSink::open(&path).unwrap());

    toolbox
        .call(&ToolCall::new("get", json!({"path": "a\nb"})).with_id("c1"))
        .await;

    let written = std::fs::read_to_string(&path).unwrap();
    let released = include_str!("samples/audit-1.jsonl");
    let time = &serde_json::from_str::<Value>(&written).unwrap()["time"];
    let added = format!(r#","time":{time},"call_id":"c1","decided_by":{{"by":"default"}}}}"#);
    assert_eq!(written, released.replace("}\n", &(added + "\n")));
    assert!(time.as_str().unwrap().ends_with('Z'), "{time}");

    let [record, old] =
        [&*written, released].map(|line| serde_json::from_str::<AuditRecord>(line).unwrap());
    assert!(record.time.unwrap().elapsed().unwrap() < Duration::from_secs(600));
    assert_eq!(
        (old.http_status, old.time, old.decided_by),
        (Some(404), None, None)
    );
}

#[tokio::test]
async fn a_torn_line_does_not_swallow_the_next_record() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, r#"{"tool":"to"#).unwrap();
    Toolbox::new()
        .with_audit(JsonLinesSink::open(&file).unwrap())
        .call(&work("next", "a", 0))
        .await;
    let written = std::fs::read_to_string(&file).unwrap();
    assert_eq!(
        serde_json::from_str::<AuditRecord>(written.lines().nth(1).unwrap())
            .unwrap()
            .tool,
        "next"
    );
}

#[tokio::test]
async fn every_call_has_one_record_failed_ones_too() {
    let audit = MemorySink::new();
    let calls = [
        work("write", "a", 0),
        work("write", "fail", 0),
        work("nope", "b", 0),
        work("write", "panic", 0),
    ];
    let agent = Agent::new(ScriptedProvider::new().turn(turn(calls)).say("Done."));

    let outcome = agent
        .with_toolbox(Effects::default().toolbox().with_audit(audit.clone()))
        .run("Go.")
        .await;

    let records = audit.records();
    let recorded: Vec<_> = records
        .iter()
        .map(|record| record.error.as_ref().map_or("ok", |c| c.as_str()))
        .collect();
    assert_eq!(recorded, codes(&outcome.history));
}

#[tokio::test(start_paused = true)]
async fn a_call_whose_future_is_dropped_is_recorded() {
    let audit = MemorySink::new();
    let toolbox = Effects::default().toolbox().with_audit(audit.clone());
    tokio::time::timeout(
        Duration::from_secs(1),
        toolbox.call(&work("write", "a", 60)),
    )
    .await
    .unwrap_err();
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(
        audit.records()[0].error.as_ref().unwrap().as_str(),
        "cancelled"
    );
}

#[derive(Clone, Copy)]
enum Broken {
    Fails,
    Panics,
    Hangs,
}

#[async_trait]
impl AuditSink for Broken {
    async fn record(&self, _: &AuditRecord) -> io::Result<()> {
        match self {
            Self::Fails => Err(io::Error::other("disk full")),
            Self::Panics => panic!("sink bug"),
            Self::Hangs => std::future::pending().await,
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_broken_sink_shows_in_the_updates_the_outcome_and_a_warning() {
    for (sink, cause) in [
        (Broken::Fails, "disk full"),
        (Broken::Panics, "sink bug"),
        (Broken::Hangs, "within 5s"),
    ] {
        let logs = Logs::capture();
        let next = MemorySink::new();
        let toolbox = Effects::default()
            .toolbox()
            .with_audit(sink)
            .with_audit(next.clone());
        let model = ScriptedProvider::new()
            .turn(turn([work("write", "a", 0)]))
            .say("Done.");

        let mut told = Vec::new();
        let keep = |update| {
            if let Update::AuditFailure { cause, .. } = update {
                told.push(cause);
            }
        };
        let outcome = Agent::new(model)
            .with_toolbox(toolbox)
            .run("Go.")
            .on_update(keep)
            .await;

        let failure = outcome.audit_failure.unwrap();
        assert!(failure.first_cause.contains(cause), "{failure}");
        assert_eq!(
            (outcome.status, failure.calls, told),
            (Status::Ok, 1, vec![failure.first_cause])
        );
        let logs = logs.text();
        let warning = logs.lines().find(|line| line.contains("WARN")).unwrap();
        assert!(
            warning.contains(r#" tool="write""#) && warning.contains(cause),
            "{warning}"
        );
        assert_eq!(next.records().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn with_required_audit_a_call_that_cannot_be_recorded_does_not_run() {
    for sink in [
        Some(Broken::Fails),
        Some(Broken::Panics),
        Some(Broken::Hangs),
        None,
    ] {
        let effects = Effects::default();
        let toolbox = sink
            .into_iter()
            .fold(effects.toolbox().with_required_audit(), Toolbox::with_audit);
        let model =
            ScriptedProvider::new().turn(turn([work("write", "a", 0), work("read", "b", 0)]));

        let outcome = Agent::new(model).with_toolbox(toolbox).run("Go.").await;

        assert_eq!(
            (outcome.status.name(), codes(&outcome.history)),
            ("audit_error", vec!["audit_failed", "not_run"])
        );
        assert!(effects.all().is_empty() && outcome.audit_failure.is_some());
    }
}

#[tokio::test]
async fn a_run_that_a_failed_sink_stopped_goes_on_once_records_are_kept() {
    let effects = Effects::default();
    let agent =
        |model, toolbox: Toolbox| Agent::new(model).with_toolbox(toolbox.with_required_audit());
    let write = || ScriptedProvider::new().turn(turn([work("write", "a", 0)]));
    let failing = effects.toolbox().with_audit(Broken::Fails);
    let stopped = agent(write(), failing).run("Go.").await.stopped.unwrap();

    let mended = effects.toolbox().with_audit(MemorySink::new());
    let outcome = agent(write().say("Done."), mended).drive(*stopped).await;

    assert_eq!(outcome.text, "Done.");
    assert_eq!(codes(&outcome.history), ["audit_failed", "ok"]);
}

#[tokio::test]
async fn with_required_audit_the_start_is_on_record_before_the_call_runs() {
    let audit = MemorySink::new();
    let seen = audit.clone();
    let tool = FnTool::new("look", "Looks.", move |(), _| {
        std::future::ready(Ok(json!(seen.records()).to_string()))
    });
    let toolbox = Toolbox::new()
        .with_tool(tool)
        .unwrap()
        .with_audit(audit.clone())
        .with_required_audit();

    let during: Vec<AuditRecord> =
        serde_json::from_str(toolbox.call(&ToolCall::new("look", json!({}))).await.text()).unwrap();

    let [start, end] = <[_; 2]>::try_from(audit.records()).unwrap();
    assert_eq!(
        (start.is_start, end.is_start, &end.error, &start.call_id),
        (true, false, &None, &end.call_id)
    );
    assert_eq!(during, [start]);
}

#[tokio::test]
async fn a_record_says_for_whom_and_in_which_run() {
    let audit = MemorySink::new();
    let toolbox = Effects::default().toolbox().with_audit(audit.clone());
    let agent = Agent::new(
        ScriptedProvider::new()
            .turn(turn([work("read", "a", 0).with_id("c1")]))
            .say("Done."),
    )
    .with_toolbox(
        toolbox
            .with_scope(TenantScope::new("acme", "site"))
            .with_user("u7"),
    );

    let _ = agent
        .drive(agent.new_run("Go.").with_id("r1").with_session_id("s1"))
        .await;

    let record = json!(audit.records()[0]);
    let fields =
        ["session", "run", "call_id", "tenant", "workspace", "user"].map(|name| &record[name]);
    assert_eq!(fields, ["s1", "r1", "c1", "acme", "site", "u7"]);
}

#[tokio::test]
async fn a_name_cannot_forge_a_log_line() {
    let logs = Logs::capture();
    Toolbox::new()
        .with_audit(TracingSink)
        .call(&work("x\nforged", "y\nforged", 0).with_id("z\nforged"))
        .await;
    let logs = logs.text();
    assert!(
        logs.contains("tool call") && !logs.lines().any(|line| line.starts_with("forged")),
        "{logs}"
    );
}

#[test]
fn a_record_that_no_runtime_can_deliver_is_a_warning() {
    let logs = Logs::capture();
    let toolbox = Toolbox::new().with_audit(MemorySink::new());
    toolbox.call(&work("write", "a", 0)).now_or_never().unwrap();
    let logs = logs.text();
    assert!(
        logs.lines()
            .any(|line| line.contains("WARN") && line.contains(r#" tool="write""#)),
        "{logs}"
    );
}
