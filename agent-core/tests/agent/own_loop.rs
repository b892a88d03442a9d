//! A host can do all that `Agent` does, with the public API alone.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::agent::Reporter;
use agent_core::audit::MemorySink;
use agent_core::message::{AssistantMessage, ToolCall};
use agent_core::run::{Run, Step};
use agent_core::testing::ScriptedProvider;
use agent_core::tool::{FnTool, ToolContext};
use agent_core::toolbox::{Proposal, Verdict};
use agent_core::{Agent, CancellationToken, Outcome, Provider, TenantScope, Toolbox, Update};
use serde_json::{Value, json};

use crate::support::{Effects, KEY, codes, work};

/// `Agent`'s own driver, which would not compile here if it used anything private.
#[path = "../../src/agent/drive.rs"]
#[allow(dead_code, reason = "it is only driven to the end here")]
mod drive;

async fn own_loop(
    provider: &dyn Provider,
    toolbox: &Toolbox,
    mut run: Run,
    reporter: &Reporter<'_>,
) -> Outcome {
    let clock = tokio::time::Instant::now();
    let cancel = CancellationToken::new();
    let model = provider.info(run.settings());
    provider.register_secrets(toolbox.redactor());
    run.bind(toolbox).unwrap();
    run.check_model(&model);
    reporter.started(&run, &model);
    loop {
        match run.step_for_review(toolbox.specs(), clock.elapsed()) {
            Step::Ask(request) => match reporter.ask(provider, request, &cancel).await {
                Some(reply) => run.replied(reply),
                None => run.cancel(),
            },
            Step::Call(calls) => {
                calls.iter().for_each(|call| reporter.calling(call));
                for pending in calls {
                    let prepared = toolbox.prepare(pending, &cancel).await;
                    let review = toolbox.review(prepared, &cancel).await;
                    reporter.reviewed(&review);
                    let Some(call) = run.reviewed(review) else {
                        continue;
                    };
                    let started = toolbox.record_start(call, &cancel).await;
                    let executed = started
                        .execute(&cancel, |update| reporter.pass_on(update))
                        .await;
                    let answer = executed.redact().record_end().await;
                    reporter.answered(&answer);
                    run.answered(answer);
                }
            }
            Step::Done => break,
        }
    }
    let outcome = run.into_outcome();
    reporter.ended(&outcome);
    outcome
}

#[derive(Clone, Copy)]
enum Loop {
    Agent,
    Own,
    DriverBuiltOutside,
}

fn model() -> ScriptedProvider {
    let turn = |text, calls: &[ToolCall]| AssistantMessage::new(text, calls.to_vec());
    let first = [
        work("read", "a", 1).with_id("c1"),
        work("read", "fail", 2).with_id("c2"),
        ToolCall::new("build", json!({})).with_id("c3"),
        work("write", "forbidden", 0).with_id("c4"),
        work("nope", "b", 0).with_id("c4"),
    ];
    let second = ["ask-1", "plain", "ask-2"].map(|id| work("write", id, 1).with_id(id));
    ScriptedProvider::new()
        .turn(turn("Let me look.", &first))
        .turn(turn("", &second))
        .say("All done.")
}

fn toolbox(audit: &MemorySink) -> Toolbox {
    let build = FnTool::new("build", "Builds.", |(), cx: ToolContext| async move {
        cx.progress().report(&format!("linking with {KEY}\n"));
        Ok(format!("built with {KEY}"))
    });
    let rules = |call: &Proposal| match call.preparation.arguments.get("id").and_then(Value::as_str)
    {
        Some("forbidden") => Verdict::Deny("Not that one.".into()),
        Some("ask-1" | "ask-2") => Verdict::Ask("It matters.".into()),
        _ => Verdict::Pass,
    };
    let toolbox = Effects::default().toolbox().with_tool(build).unwrap();
    toolbox.redactor().register(KEY);
    toolbox
        .with_policy("rules", rules)
        .with_scope(TenantScope::new("acme", "site"))
        .with_audit(audit.clone())
}

/// The updates and the audit records of a run that is suspended once, without their times.
async fn observe(kind: Loop) -> (Vec<Value>, Vec<Value>) {
    let audit = MemorySink::new();
    let updates = Mutex::new(Vec::new());
    let provider = Arc::new(model());
    let toolbox = toolbox(&audit);
    let listen = |update: Update| updates.lock().unwrap().push(json!(update));
    let drive = async |run| {
        let reporter = Reporter::new(toolbox.redactor()).with_listener(listen);
        let provider = provider.clone();
        let toolbox = toolbox.clone();
        match kind {
            Loop::Agent => {
                Agent::new(provider)
                    .with_toolbox(toolbox)
                    .drive(run)
                    .on_update(listen)
                    .await
            }
            Loop::Own => own_loop(&provider, &toolbox, run, &reporter).await,
            Loop::DriverBuiltOutside => {
                let cancel = CancellationToken::new();
                drive::Driver {
                    provider,
                    toolbox,
                    run,
                    reporter,
                    hooks: Default::default(),
                    steering: None,
                    journal: None,
                    cancel,
                }
                .drive(|_| {})
                .await
            }
        }
    };

    let mut run = *drive(Run::new("Go.").with_id("r1"))
        .await
        .suspended
        .unwrap();
    run.approve_as(&"ask-1".into(), "owner").unwrap();
    run.deny(&"ask-2".into(), "No.").unwrap();
    tokio::time::sleep(Duration::from_secs(60)).await;
    let outcome = drive(run).await;
    assert_eq!(
        codes(&outcome.history).join(" "),
        "ok broken ok denied unknown_tool ok ok denied"
    );

    let mut updates = updates.into_inner().unwrap();
    for event in updates
        .iter_mut()
        .filter_map(|update| update.get_mut("data")?.as_object_mut())
    {
        event.remove("ts");
    }
    let mut records = audit.records();
    records.iter_mut().for_each(|record| record.time = None);
    (
        updates,
        records.iter().map(|record| json!(record)).collect(),
    )
}

#[tokio::test(start_paused = true)]
async fn a_hosts_own_loop_gives_the_same_updates_and_audit_records() {
    let (updates, records) = observe(Loop::Agent).await;
    let progress =
        json!({"type": "progress", "data": {"call_id": "c3", "text": "linking with [REDACTED]\n"}});
    assert!(
        updates.contains(&progress) && updates.len() > 25,
        "{updates:#?}"
    );
    assert_eq!(records.len(), 8);

    for kind in [Loop::Own, Loop::DriverBuiltOutside] {
        assert_eq!(observe(kind).await, (updates.clone(), records.clone()));
    }
}

#[test]
fn that_loop_has_under_60_lines() {
    let lines = include_str!("own_loop.rs")
        .lines()
        .skip_while(|line| !line.starts_with("async fn own_loop"));
    assert!((20..59).contains(&lines.take_while(|line| *line != "}").count()));
}
