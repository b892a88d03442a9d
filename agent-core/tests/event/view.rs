use agent_core::event::{Envelope, EnvelopeBuilder, Event, Phase, SessionView, State};
use serde_json::json;

use crate::{at, call, error, message, prompt, result};

fn run(
    wrapper: &str,
    session: &str,
    time: u64,
    events: impl IntoIterator<Item = Event>,
) -> Vec<Envelope> {
    let mut builder = EnvelopeBuilder::new("codex")
        .with_wrapper_session_id(wrapper)
        .with_harness_session_id(session);
    events
        .into_iter()
        .map(|event| builder.wrap(event, "r", at(time)))
        .collect()
}

fn fold<'a>(envelopes: impl IntoIterator<Item = &'a Envelope>) -> SessionView {
    let mut view = SessionView::new();
    view.apply_batch(envelopes);
    view
}

fn feed(view: &SessionView) -> Vec<&str> {
    view.feed.iter().map(|entry| entry.text.as_str()).collect()
}

#[test]
fn the_view_serializes_as_receivers_expect() {
    let empty =
        json!({ "status": "idle", "currentTask": "idle", "lastSeq": -1, "tools": [], "feed": [] });
    assert_eq!(json!(SessionView::new()), empty);

    let envelopes = run(
        "w",
        "h",
        0,
        [call("a", "ls"), result("a", false), call("b", "pwd")],
    );
    let ts = "2026-03-01T09:15:30.250Z";
    let expected = json!({
        "provider": "codex", "wrapperSessionId": "w", "harnessSessionId": "h",
        "status": "running_tool", "currentTask": "Bash: pwd",
        "lastSeq": 2, "lastEventId": envelopes[2].id(), "lastActivityTs": ts,
        "tools": [
            { "callId": "a", "toolName": "Bash", "toolKind": "shell", "display": "ls", "startedSeq": 0,
              "done": true, "ok": false, "isError": true, "outputBytes": 3 },
            { "callId": "b", "toolName": "Bash", "toolKind": "shell", "display": "pwd", "startedSeq": 2,
              "done": false },
        ],
        "feed": [
            { "seq": 0, "ts": ts, "role": "agent", "kind": "tool_call", "text": "ls" },
            { "seq": 1, "ts": ts, "role": "agent", "kind": "tool_result", "text": "error" },
            { "seq": 2, "ts": ts, "role": "agent", "kind": "tool_call", "text": "pwd" },
        ],
    });
    assert_eq!(json!(fold(&envelopes)), expected);
}

#[test]
fn approvals_errors_and_the_end_set_the_status() {
    let status = |event| {
        let view = fold(&run("w", "h", 0, [event]));
        (view.status, view.current_task)
    };
    let request = call("a", "rm x").to_approval_request().unwrap();
    assert_eq!(
        status(request),
        (State::WaitingApproval, "approval: rm x".into())
    );
    assert_eq!(status(error("e", false)).0, State::Idle);
    assert_eq!(status(error("e", true)).0, State::Errored);
    assert_eq!(
        status(Event::lifecycle(Phase::SessionEnd)),
        (State::Stopped, "stopped".into())
    );
}

#[test]
fn v1_repeats_and_other_sessions_are_ignored_and_gaps_are_not() {
    let ours = run("w", "h", 0, [prompt("a"), prompt("b"), prompt("c")]);
    let theirs = run("x", "other", 0, vec![prompt("z"); 9]);
    let v1 = EnvelopeBuilder::new("codex")
        .wrap_v1(&prompt("v1"), "user", 1, at(0))
        .unwrap();
    let mut view = SessionView::new();
    let counted = [&v1, &ours[0], &ours[0], &theirs[8], &ours[2], &ours[1]]
        .map(|envelope| view.apply(envelope));
    assert_eq!(
        (counted, feed(&view)),
        ([false, true, false, false, true, false], vec!["a", "c"])
    );
}

#[test]
fn a_restarted_producer_is_followed_at_once() {
    let old = run(
        "z-old",
        "h",
        0,
        [prompt("a"), message("b"), message("late")],
    );
    let new = run("a-new", "h", 60, [prompt("c")]);
    let mut view = fold(&old[..2]);
    assert!(view.apply(&new[0]) && !view.apply(&old[2]));
    assert_eq!(feed(&view), ["a", "b", "c"]);
    assert_eq!(feed(&fold(new.iter().chain(&old))), ["a", "b", "late", "c"]);
}

#[test]
fn only_the_newest_entries_are_kept() {
    let envelopes = run(
        "w",
        "h",
        0,
        (0..300).map(|n| call(&n.to_string(), &n.to_string())),
    );
    let view = fold(&envelopes);
    assert_eq!((view.tools.len(), view.tools[0].started_seq), (50, 250));
    assert_eq!((view.feed.len(), view.feed[0].seq), (200, 100));

    let mut small = SessionView::with_limits(0, 1);
    small.apply_batch(envelopes);
    assert_eq!((small.tools.len(), feed(&small)), (0, vec!["299"]));
}
