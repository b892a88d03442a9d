//! Runs that meet an empty or cut reply, an outage or a limit, and go on or say so.

use std::time::Duration;

use agent_core::message::{AssistantMessage, Message, ToolCall, UserMessage};
use agent_core::provider::{
    Delta, ErrorKind, Finish, ModelInfo, OnDelta, ProviderError, Purpose, Rate, Reply, Request,
    Retry, Settings, Usage, Waste,
};
use agent_core::run::{Journal, Run, Step};
use agent_core::testing::ScriptedProvider;
use agent_core::tool::{FnTool, ToolError};
use agent_core::{
    Agent, CancellationToken, Limits, Provider, Status, Toolbox, Update, async_trait,
};
use serde_json::json;

use crate::support::{Effects, Model, codes, paired_results, turn, work};

fn saying(text: &str) -> Reply {
    Reply::new("m", AssistantMessage::new(text, vec![]))
}

fn outage() -> ProviderError {
    ProviderError::new(ErrorKind::Retryable, "down")
}

#[tokio::test]
async fn an_empty_reply_is_asked_for_again_and_never_ok() {
    let empty = || saying("").with_finish(Finish::Empty);
    let outcome = Agent::new(ScriptedProvider::new().reply(empty()).say("Here."))
        .run("Go.")
        .await;
    assert_eq!(
        (outcome.status, outcome.text.as_str()),
        (Status::Ok, "Here.")
    );

    let outcome = Agent::new(Model(move |_: Request<'_>| Ok(empty())))
        .run("Go.")
        .await;
    assert_eq!((outcome.status.name(), outcome.turns), ("unfinished", 3));
}

#[tokio::test]
async fn calls_that_were_cut_off_never_run_and_are_asked_for_in_parts() {
    let effects = Effects::default();
    let cut = |id| Reply::new("m", turn([work("write", id, 0)])).with_finish(Finish::CutOff);
    let model = ScriptedProvider::new()
        .reply(cut("a"))
        .turn(turn([work("write", "b", 0)]))
        .reply(cut("c"))
        .reply(cut("d"));
    let agent = Agent::new(model).with_toolbox(effects.toolbox());
    let outcome = agent
        .with_limits(Limits::default().with_max_cut_off_retries(1))
        .run("Go.")
        .await;

    assert_eq!(
        (&outcome.status, effects.all()),
        (&Status::CutOff, vec!["+b".into(), "-b".into()])
    );
    assert_eq!(
        codes(&outcome.history),
        ["not_run", "ok", "not_run", "not_run"]
    );
    assert!(
        paired_results(&outcome.history)[0]
            .text()
            .contains("smaller parts")
    );
}

#[tokio::test]
async fn a_result_says_what_is_wrong_with_the_arguments_and_where() {
    let nested = |levels| format!(r#"{{"id":{}{}}}"#, "[".repeat(levels), "]".repeat(levels));
    for (arguments, words) in [
        (
            r#"{"id": "\d+"}"#.to_owned(),
            r#"invalid escape at line 1 column 10, near `{"id": "\d+"}`"#,
        ),
        ("{\"id\": \"é\nb\"}".into(), "control character"),
        (r#"{"id": "a"#.into(), "cut off"),
        ("[1]".into(), "not an object"),
        (nested(64), "limit of 64"),
        (nested(130), "limit of 64"),
    ] {
        let model = ScriptedProvider::new()
            .call("write", json!(arguments))
            .say("Done.");
        let outcome = Agent::new(model)
            .with_toolbox(Effects::default().toolbox())
            .run("Go.")
            .await;
        let text = paired_results(&outcome.history)[0].text();
        assert!(outcome.status.is_ok() && text.contains(words), "{text}");
    }
}

#[tokio::test]
async fn a_failure_repeats_whatever_time_it_prints_but_not_while_it_counts_down() {
    for (pattern, status) in [
        ("12:30:N failed", Status::Repeating),
        ("[2026-01-01T00:00:00.NZ] failed", Status::Repeating),
        ("17672256N failed in 0mN.5s (pid 41N)", Status::Repeating),
        ("N jobs are left", Status::MaxTurns),
    ] {
        let count = std::sync::atomic::AtomicU32::new(10);
        let failing = move |(): (), _| {
            let number = count
                .fetch_add(1, std::sync::atomic::Ordering::Relaxed)
                .to_string();
            async move { Err::<String, _>(ToolError::new("failed", pattern.replace('N', &number))) }
        };
        let model =
            Model(|_: Request<'_>| Ok(Reply::new("m", turn([ToolCall::new("make", json!({}))]))));
        let agent = Agent::new(model).with_toolbox(
            Toolbox::new()
                .with_tool(FnTool::new("make", "Fails.", failing))
                .unwrap(),
        );
        assert_eq!(
            agent
                .with_limits(Limits::default().with_max_turns(9))
                .run("Go.")
                .await
                .status,
            status,
            "{pattern}"
        );
    }
}

#[tokio::test]
async fn a_journaled_run_goes_on_after_an_outage_and_after_its_limit_is_raised() {
    let folder = tempfile::tempdir().unwrap();
    let effects = Effects::default();
    let step = |id| turn([work("write", id, 0)]);
    let model = ScriptedProvider::new()
        .turn(step("a"))
        .fail(outage())
        .turn(step("b"))
        .say("Done.");
    let agent = Agent::new(model).with_toolbox(effects.toolbox());
    let mut statuses = Vec::new();
    for max_turns in [3, 3, 3, 4, 9] {
        let (journal, saved) = Journal::open(folder.path().join("journal")).await.unwrap();
        let run = saved
            .unwrap_or_else(|| agent.new_run("Go."))
            .with_limits(Limits::default().with_max_turns(max_turns));
        let outcome = agent.drive(run).with_journal(journal).await;
        statuses.push((outcome.status.name(), outcome.stopped.is_some()));
    }
    let stopped = [
        ("provider_error", true),
        ("max_turns", true),
        ("max_turns", true),
    ];
    assert_eq!(statuses, [&stopped[..], &[("ok", false); 2]].concat());
    assert_eq!(effects.all(), ["+a", "-a", "+b", "-b"]);
}

#[tokio::test]
async fn the_last_turn_can_be_kept_for_the_answer() {
    let model = Model(
        |request: Request<'_>| match (request.tools, request.messages.last()) {
            ([], Some(Message::User(note))) if note.is_note => Ok(saying("Half done.")),
            _ => Ok(Reply::new("m", turn([work("read", "a", 0)]))),
        },
    );
    let limits = Limits::default()
        .with_max_turns(3)
        .with_answer_on_last_turn(true);
    let outcome = Agent::new(model)
        .with_toolbox(Effects::default().toolbox())
        .with_limits(limits)
        .run("Go.")
        .await;
    assert_eq!(
        (outcome.status, outcome.turns, outcome.text.as_str()),
        (Status::Ok, 3, "Half done.")
    );
}

#[tokio::test]
async fn compaction_keeps_the_users_words_and_needs_no_summary() {
    let model = Model(|request: Request<'_>| match request.purpose {
        Purpose::Summary => Ok(saying(" ")),
        _ => Ok(saying("Done.")),
    });
    let rule = format!("{0} Never touch vendor/. {0}", "log ".repeat(200));
    let chat = |text: &str| {
        [
            Message::user(text),
            Message::Assistant(AssistantMessage::new("w".repeat(9_000), vec![])),
        ]
    };
    let earlier = [
        chat("Hello."),
        chat(&rule),
        chat("Use tabs."),
        chat("More."),
    ]
    .concat();
    let run = Run::new("Go.")
        .with_history(earlier)
        .with_limits(Limits::default().with_context_window(8_000));
    let outcome = Agent::new(model).drive(run).await;

    assert_eq!((outcome.status, outcome.turns), (Status::Ok, 3));
    assert_eq!(
        outcome.history[..4],
        ["Hello.", &rule, "Use tabs.", "More."].map(Message::user)
    );
    assert!(matches!(
        &outcome.history[4],
        Message::User(UserMessage { is_note: true, .. })
    ));
}

/// Says a few words and never ends.
struct Endless;

#[async_trait]
impl Provider for Endless {
    async fn complete(
        &self,
        _: Request<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<Reply, ProviderError> {
        on_delta(Delta::Text("So far.\n"));
        std::future::pending().await
    }
}

#[tokio::test]
async fn a_cancelled_reply_keeps_its_text_and_leaves_the_cost_open() {
    let effects = Effects::default();
    let cancel = CancellationToken::new();
    let first = ScriptedProvider::new()
        .reply(Reply::new("m", turn([work("read", "a", 0)])).with_cost_usd(0.5));
    let agent = Agent::new(agent_core::provider::Fallback::new(first, Endless))
        .with_toolbox(effects.toolbox());
    let interrupt = |update| {
        if matches!(update, Update::Text(_)) {
            cancel.cancel();
        }
    };
    let outcome = agent
        .run("Go.")
        .cancel_on(cancel.clone())
        .on_update(interrupt)
        .await;
    assert_eq!(
        (outcome.status, outcome.text.as_str()),
        (Status::Cancelled, "So far.\n")
    );
    assert_eq!((outcome.cost_usd, outcome.known_cost_usd), (None, 0.5));
}

#[tokio::test(start_paused = true)]
async fn failed_attempts_count_towards_the_cost() {
    for (is_incomplete, cost) in [(false, Some(1.5)), (true, None)] {
        let mut error = outage();
        let mut waste = Waste::default();
        waste.usage = Usage::new(7, 0);
        waste.cost_usd = 0.25;
        waste.is_incomplete = is_incomplete;
        error.waste = Some(waste.into());
        let model = ScriptedProvider::new()
            .fail(error.clone())
            .fail(error)
            .reply(saying("Done.").with_cost_usd(1.0));
        let outcome = Agent::new(Retry::new(model)).run("Go.").await;
        assert_eq!(
            (
                outcome.cost_usd,
                outcome.known_cost_usd,
                outcome.usage.input_tokens
            ),
            (cost, 1.5, 14)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_default_waits_outlast_a_limit_by_the_minute() {
    for retries in 1..6 {
        let started = tokio::time::Instant::now();
        let model =
            Model(
                move |_: Request<'_>| match started.elapsed() < Duration::from_secs(60) {
                    true => Err(ProviderError::new(ErrorKind::RateLimited, "wait")),
                    false => Ok(saying("Done.")),
                },
            );
        assert!(
            Agent::new(Retry::new(model).with_retries(retries))
                .run("Go.")
                .await
                .status
                .is_ok()
        );
        assert!(started.elapsed() < Duration::from_secs(70));
    }
}

#[test]
fn no_request_can_pass_a_hard_budget() {
    let mut info = ModelInfo::new("house", "m");
    info.rates = vec![Rate::new(0, 10.0, 50.0)];
    let settings = Settings::default().with_max_output_tokens(8_000);
    let new = || {
        Run::new("Go.")
            .with_settings(settings.clone())
            .with_limits(Limits::default().with_hard_cost_usd(1.0))
    };
    let mut run = new();
    let mut caps = Vec::new();
    run.check_model(&info);
    while let Step::Ask(request) = run.step(&[], Duration::ZERO) {
        let cap = request.settings.max_output_tokens.unwrap();
        caps.push(cap);
        run.replied(Ok(saying("More.")
            .with_finish(Finish::Paused)
            .with_cost_usd(0.01 + f64::from(cap) * 50e-6)));
    }
    let outcome = run.into_outcome();
    assert!(matches!(caps[..], [8_000, 8_000, 3_000..4_000]), "{caps:?}");
    assert!(outcome.status == Status::MaxCost && outcome.known_cost_usd <= 1.0);

    let mut unpriced = new();
    unpriced.check_model(&ModelInfo::new("house", "m"));
    assert!(matches!(unpriced.step(&[], Duration::ZERO), Step::Done));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_timed_out_in_a_reply_goes_on_with_the_users_turn() {
    let outcome = Agent::new(Endless).run("Go.").await;
    assert_eq!(outcome.status, Status::Timeout);
    let mut run = outcome
        .stopped
        .unwrap()
        .with_limits(Limits::default().with_timeout(Duration::MAX));
    run.reopen();
    let Step::Ask(request) = run.step(&[], Duration::ZERO) else {
        panic!("it stayed stopped")
    };
    assert!(matches!(
        request.messages,
        [_, Message::Assistant(_), Message::User(_)]
    ));
}
