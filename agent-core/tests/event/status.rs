use agent_core::event::{Event, Phase, State, StatusMachine};
use agent_core::text::Redactor;

use crate::{at, call, error, message, prompt, result};

/// What each event emits: a status and its active call, or `-`.
fn emitted(events: impl IntoIterator<Item = Event>) -> Vec<String> {
    let mut machine = StatusMachine::new();
    let line = |event| match machine.observe(&event, at(0)) {
        Some(status) => format!(
            "{status} {}",
            status.active_call_id.as_deref().unwrap_or("")
        )
        .trim()
        .into(),
        None => "-".into(),
    };
    events.into_iter().map(line).collect()
}

fn after(events: impl IntoIterator<Item = Event>) -> StatusMachine {
    let mut machine = StatusMachine::new();
    for event in events {
        machine.observe(&event, at(0));
    }
    machine
}

fn state_at(machine: &mut StatusMachine, seconds: u64) -> Option<State> {
    machine.tick(at(seconds)).map(|status| status.state)
}

#[test]
fn only_changes_are_emitted() {
    let events = [
        Event::lifecycle(Phase::SessionStart),
        prompt("go"),
        Event::lifecycle(Phase::TurnStart),
        Event::thinking(&Redactor::new(), ""),
        message("a"),
        message("b"),
        Event::unknown(&Redactor::new(), 1.into()),
        Event::lifecycle(Phase::Compact),
        Event::lifecycle(Phase::TurnEnd),
        Event::lifecycle(Phase::SessionEnd),
    ];
    let expected = "-|running: working|-|running: thinking|running: replying|-|-|running: compacting|\
                    idle: idle|stopped: stopped";
    assert_eq!(emitted(events).join("|"), expected);
}

#[test]
fn a_result_leaves_parallel_calls_running() {
    let events = [
        call("a", "one"),
        call("b", "two"),
        message("hm"),
        result("b", true),
        result("a", true),
    ];
    let one = "running_tool: running Bash: one a";
    let two = "running_tool: running Bash: two b";
    assert_eq!(emitted(events), [one, two, "-", one, "running: processing"]);
}

#[test]
fn an_approval_outlasts_other_calls() {
    let by_id = call("a", "rm x").to_approval_request().unwrap();
    let by_display = call("", "rm x").to_approval_request().unwrap();
    for request in [by_id, by_display] {
        let events = [
            call("a", "rm x"),
            request,
            call("b", "ls"),
            result("b", true),
            result("a", false),
        ];
        let waiting = "waiting_approval: awaiting approval: rm x a";
        assert_eq!(
            emitted(events)[1..],
            [waiting, "-", "-", "running: processing"]
        );
    }
}

#[test]
fn a_call_without_a_result_ends_with_its_turn() {
    for end in [
        Event::lifecycle(Phase::TurnEnd),
        prompt("again"),
        error("gone", true),
    ] {
        assert_eq!(
            after([call("a", "ls"), end, message("hi")]).status().state,
            State::Running
        );
    }
}

#[test]
fn a_fatal_error_shows_until_the_next_turn() {
    let events = [
        error("retry", false),
        error("quota\nmore", true),
        Event::lifecycle(Phase::TurnEnd),
        prompt("p"),
    ];
    assert_eq!(
        emitted(events),
        ["running: retry", "errored: quota", "-", "running: working"]
    );
}

#[test]
fn the_detail_is_clipped() {
    assert_eq!(
        after([error(&"e".repeat(121), true)]).status().detail,
        "e".repeat(119) + "…"
    );
}

#[test]
fn silence_turns_to_idle_and_heartbeats_go_on() {
    let mut machine = after([prompt("go")]);
    let ticks = [14, 15, 29, 30, 31, 45].map(|seconds| state_at(&mut machine, seconds));
    assert_eq!(
        ticks,
        [
            None,
            Some(State::Running),
            None,
            Some(State::Idle),
            None,
            Some(State::Idle)
        ]
    );
    assert_eq!(state_at(&mut StatusMachine::new(), 0), Some(State::Idle));
}

#[test]
fn an_open_call_or_approval_never_ages() {
    assert_eq!(
        state_at(&mut after([call("a", "sleep")]), 9999),
        Some(State::RunningTool)
    );
    let request = Event::approval_request(&Redactor::new(), None, "", "allow?", None);
    assert_eq!(
        state_at(&mut after([request]), 9999),
        Some(State::WaitingApproval)
    );
}

#[test]
fn age_counts_from_the_events_time_or_else_its_receipt() {
    let state_after = |events: &[Event], seconds| {
        let mut machine = StatusMachine::new();
        for event in events {
            machine.observe(event, at(100));
        }
        machine.tick(at(seconds));
        machine.status().state
    };
    assert_eq!(
        state_after(&[prompt("old").with_time(at(0))], 100),
        State::Idle
    );
    assert_eq!(state_after(&[prompt("undated")], 129), State::Running);
    assert_eq!(
        state_after(&[prompt("future").with_time(at(9999))], 130),
        State::Idle
    );
    assert_eq!(
        state_after(
            &[prompt("p"), message("clock stepped back").with_time(at(0))],
            129
        ),
        State::Running
    );
}

#[test]
fn a_clock_that_steps_back_does_not_silence_heartbeats() {
    let mut machine = StatusMachine::new();
    machine.tick(at(5000));
    assert_eq!(
        [0, 1, 15].map(|seconds| machine.tick(at(seconds)).is_some()),
        [true, false, true]
    );
}
