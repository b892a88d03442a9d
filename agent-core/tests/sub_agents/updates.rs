//! What a host sees of a sub-agent.

use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use agent_core::event::{
    Envelope, EnvelopeBuilder, Event, EventKind, SessionView, State, StatusMachine,
};
use agent_core::message::ToolCall;
use agent_core::tool::{FnTool, ToolContext, ToolSpec};
use agent_core::toolbox::Approval;
use agent_core::{Limits, Outcome, Update};
use serde_json::{Value, json};

use crate::support::*;

async fn watch(script: Value) -> (Vec<Update>, Outcome) {
    let report = FnTool::new("report", "Reports.", |_: (), cx: ToolContext| async move {
        cx.progress().report("halfway\n");
        Ok("done")
    });
    let world = World::new();
    let agent = world.agent_with(world.toolbox().with_tool(report).unwrap());
    let agent = agent.with_limits(Limits::default().with_max_sub_agent_depth(2));
    let mut updates = Vec::new();
    let outcome = agent
        .run(script.to_string())
        .on_update(|update| updates.push(update))
        .await;
    (updates, outcome)
}

/// The calls that an update is nested under, and the update itself.
fn unnested(update: &Update) -> (String, &Update) {
    let Update::Nested { call_id, update } = update else {
        return (String::new(), update);
    };
    let (path, update) = unnested(update);
    (format!("{call_id}/{path}"), update)
}

fn events(updates: &[Update]) -> impl Iterator<Item = &Event> {
    updates
        .iter()
        .filter_map(|update| match unnested(update).1 {
            Update::Event(event) => Some(event),
            _ => None,
        })
}

#[tokio::test(start_paused = true)]
async fn its_news_is_nested_under_its_call_and_is_never_the_answer() {
    let (updates, _) = watch(json!([[
        read("r"),
        delegate(json!([[delegate(json!([[["report", {}]]]))]]))
    ]]))
    .await;
    let mut lines = Vec::new();
    for (path, update) in updates.iter().map(unnested) {
        match update {
            Update::Text(text) => lines.push(format!("{path}{text}")),
            Update::Progress { call_id, text } => lines.push(format!("{path}{call_id} {text}")),
            Update::Event(event) => assert_eq!(
                event.parent_call_id(),
                path.split_terminator('/').next_back()
            ),
            _ => {}
        }
    }
    let expected = "turn 0t0c1/turn 0t0c1/t0c0/turn 0t0c1/t0c0/t0c0 halfway\nt0c1/t0c0/(done)t0c1/((done))(r ((done)))";
    assert_eq!(lines.concat(), expected);

    let nested = updates
        .iter()
        .find(|update| matches!(update, Update::Nested { .. }));
    let json = json!(nested);
    assert_eq!(
        (&json["type"], &json["data"]["call_id"]),
        (&json!("nested"), &json!("t0c1"))
    );
    assert_eq!(json["data"]["update"]["data"]["parent_call_id"], "t0c1");
}

#[tokio::test(start_paused = true)]
async fn nested_events_travel_in_envelopes_and_leave_the_sessions_status_alone() {
    let (updates, _) = watch(json!([[delegate(json!([[write("w")], "fail"]))]])).await;
    let mut builder = EnvelopeBuilder::new("test");
    let now = SystemTime::now();
    let mut machine = StatusMachine::new();
    let mut view = SessionView::new();
    let mut nested = 0;
    for event in events(&updates) {
        let envelope = Envelope::parse(
            builder
                .wrap(event.clone(), "loop", now)
                .to_json()
                .as_bytes(),
        )
        .unwrap();
        assert_eq!(
            envelope.event().unwrap().parent_call_id(),
            event.parent_call_id()
        );
        machine.observe(event, now);
        view.apply(&envelope);
        if event.parent_call_id().is_some() {
            nested += 1;
            assert_eq!(
                [machine.status().state, view.status],
                [State::RunningTool; 2]
            );
            assert!(view.tools.len() == 1 && !view.tools[0].done);
            assert!(builder.wrap_v1(event, "loop", 1, now).is_none());
        }
    }
    assert_eq!(nested, 7);
}

#[tokio::test(start_paused = true)]
async fn a_question_is_reported_once_at_the_top_with_the_id_that_answers_it() {
    let asking = explore(json!([[explore(json!([[read("?a")]]))]]));
    let (updates, outcome) = watch(json!([[asking, explore(json!([[read("b")]]))]])).await;
    let question = |event: &Event| match event.kind() {
        EventKind::ApprovalRequest { call_id, .. } => call_id.clone(),
        _ => None,
    };
    let asked: Vec<_> = events(&updates).filter_map(question).collect();
    assert_eq!(asked, [suspended(outcome).waiting()[0].call.id.as_str()]);

    let mut machine = StatusMachine::new();
    for update in &updates {
        if let Update::Event(event) = update {
            machine.observe(event, SystemTime::now());
        }
    }
    assert_eq!(machine.status().state, State::WaitingApproval);
}

#[tokio::test(start_paused = true)]
async fn the_host_hears_of_a_call_before_it_is_asked_about_it() {
    let world = World::new();
    let log = Arc::new(Mutex::new(Vec::new()));
    let asked = log.clone();
    let toolbox = world
        .toolbox()
        .with_approval(move |call: &ToolCall, _: &ToolSpec| {
            asked.lock().unwrap().push(format!("{}?", call.name));
            Approval::Allow
        });
    let agent = world
        .agent_with(toolbox)
        .with_limits(Limits::default().with_max_sub_agent_depth(2));
    let script = json!([[delegate(json!([[explore(json!([[read("r")]]))]]))]]);
    let hear = |update| {
        if let Update::Event(event) = unnested(&update).1
            && let EventKind::ToolCall { tool_name, .. } = event.kind()
        {
            log.lock().unwrap().push(tool_name.clone());
        }
    };
    assert!(
        agent
            .run(script.to_string())
            .on_update(hear)
            .await
            .status
            .is_ok()
    );
    assert_eq!(
        log.lock().unwrap().join(" "),
        "delegate delegate? explore explore? read read?"
    );
}
