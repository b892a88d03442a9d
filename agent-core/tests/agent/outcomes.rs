use std::time::Duration;

use agent_core::audit::MemorySink;
use agent_core::message::{AssistantMessage, Message, ToolResult};
use agent_core::provider::{ErrorKind, Finish, ProviderError, Reply, Request, Usage};
use agent_core::run::{Run, Step};
use agent_core::testing::ScriptedProvider;
use agent_core::{Agent, CancellationToken, Limits, Status};

use crate::support::{Effects, Model, codes, paired_results, turn, work};

#[tokio::test(start_paused = true)]
async fn an_outcome_adds_up_every_turn() {
    let reply = |model, message, cost| {
        Reply::new(model, message)
            .with_usage(Usage::new(10, 2))
            .with_cost_usd(cost)
    };
    let model = ScriptedProvider::new()
        .reply(reply("big", turn([work("write", "a", 3)]), 0.5))
        .reply(reply("small", turn([work("write", "b", 4)]), 0.25))
        .reply(reply("big", AssistantMessage::new("Done.", vec![]), 1.0));
    let agent = Agent::new(model.clone())
        .with_system("Be brief.")
        .with_toolbox(Effects::default().toolbox());

    let outcome = agent.run("Go.").await;

    assert_eq!(
        (&outcome.status, outcome.text.as_str(), outcome.turns),
        (&Status::Ok, "Done.", 3)
    );
    assert_eq!(
        (outcome.usage, outcome.cost_usd),
        (Usage::new(30, 6), Some(1.75))
    );
    assert_eq!(outcome.models, ["big", "small"]);
    assert_eq!(outcome.duration, Duration::from_secs(7));
    assert_eq!(model.requests()[2].system.as_deref(), Some("Be brief."));
    assert_eq!(model.requests()[2].messages, outcome.history[..5]);
}

#[tokio::test]
async fn one_unpriced_reply_makes_the_cost_unknown() {
    let model = ScriptedProvider::new()
        .reply(Reply::new("new", turn([work("write", "a", 0)])))
        .say("Done.");
    assert_eq!(Agent::new(model).run("Go.").await.cost_usd, None);
}

#[tokio::test]
async fn a_provider_error_is_typed_and_not_retried() {
    let error = ProviderError::new(ErrorKind::Retryable, "busy").with_status(503);
    let model = ScriptedProvider::new()
        .fail(error.clone())
        .say("Never asked.");
    let outcome = Agent::new(model).run("Go.").await;
    assert_eq!(
        (outcome.status, outcome.turns, outcome.cost_usd),
        (Status::ProviderError(error), 1, None)
    );
}

#[tokio::test]
async fn a_panicking_provider_is_a_provider_error() {
    let outcome = Agent::new(Model(|_: Request<'_>| panic!("bad adapter")))
        .run("Go.")
        .await;
    assert!(
        matches!(outcome.status, Status::ProviderError(error) if error.message.contains("bad adapter"))
    );
}

#[tokio::test]
async fn a_cut_off_or_refused_reply_is_not_ok_and_none_of_its_calls_run() {
    for (finish, status) in [
        (Finish::CutOff, Status::CutOff),
        (Finish::Refused, Status::Refused),
    ] {
        let effects = Effects::default();
        let message = AssistantMessage::new("Half a sen", vec![work("write", "a", 0)]);
        let model = ScriptedProvider::new().reply(Reply::new("m", message).with_finish(finish));

        let outcome = Agent::new(model)
            .with_toolbox(effects.toolbox())
            .run("Go.")
            .await;

        assert_eq!(
            (&outcome.status, outcome.text.as_str()),
            (&status, "Half a sen")
        );
        assert_eq!(codes(&outcome.history), ["not_run"]);
        assert!(
            paired_results(&outcome.history)[0]
                .text()
                .contains(&status.to_string())
        );
        assert!(effects.all().is_empty());
    }
}

#[tokio::test]
async fn a_paused_turn_is_sent_back() {
    let paused =
        Reply::new("m", AssistantMessage::new("So far", vec![])).with_finish(Finish::Paused);
    let outcome = Agent::new(ScriptedProvider::new().reply(paused).say("and the rest."))
        .run("Go.")
        .await;
    assert_eq!((outcome.status, outcome.turns), (Status::Ok, 2));
}

#[tokio::test]
async fn a_call_that_the_server_rejects_is_fed_back_twice() {
    let slip = ProviderError::new(ErrorKind::InvalidToolCall, "unbalanced brace");
    let twice = || {
        ScriptedProvider::new()
            .fail(slip.clone())
            .fail(slip.clone())
    };

    let mended = Agent::new(twice().say("Done.")).run("Go.").await;
    assert!(mended.status.is_ok());
    assert!(
        matches!(&mended.history[1], Message::User(advice) if advice.text.contains("unbalanced brace"))
    );

    let hopeless = Agent::new(twice().fail(slip.clone()).say("Done."))
        .run("Go.")
        .await;
    assert_eq!(hopeless.status, Status::ProviderError(slip));
}

#[tokio::test(start_paused = true)]
async fn the_deadline_interrupts_a_request() {
    let limits = Limits::default().with_timeout(Duration::from_secs(10));
    let outcome = Agent::new(ScriptedProvider::new().hang())
        .with_limits(limits)
        .run("Go.")
        .await;
    assert_eq!(
        (outcome.status, outcome.turns, outcome.duration),
        (Status::Timeout, 1, Duration::from_secs(10))
    );
}

#[tokio::test(start_paused = true)]
async fn a_stop_in_the_second_of_three_calls_leaves_three_results_and_three_records() {
    for status in [Status::Timeout, Status::Cancelled] {
        let effects = Effects::default();
        let audit = MemorySink::new();
        let cancel = CancellationToken::new();
        let calls = [
            work("write", "a", 1),
            work("write", "b", 60),
            work("write", "c", 1),
        ];
        let model = ScriptedProvider::new()
            .turn(turn(calls))
            .say("Carrying on.");
        let timeout = if status == Status::Timeout {
            Duration::from_secs(5)
        } else {
            Duration::MAX
        };
        let agent = Agent::new(model.clone())
            .with_toolbox(effects.toolbox().with_audit(audit.clone()))
            .with_limits(Limits::default().with_timeout(timeout));

        let (outcome, ()) = tokio::join!(
            agent.run("Go.").cancel_on(cancel.clone()).into_future(),
            async {
                tokio::time::sleep(Duration::from_secs(10)).await;
                cancel.cancel();
            }
        );

        assert_eq!(outcome.status, status);
        assert_eq!(codes(&outcome.history), ["ok", "cancelled", "not_run"]);
        assert_eq!(effects.all(), ["+a", "-a", "+b"]);
        assert_eq!(audit.records().len(), 3);

        let continued = agent
            .drive(agent.new_run("Go on.").with_history(outcome.history))
            .await;
        assert_eq!(
            (continued.text.as_str(), continued.turns),
            ("Carrying on.", 1)
        );
        assert_eq!(
            codes(&model.requests()[1].messages),
            ["ok", "cancelled", "not_run"]
        );
    }
}

#[test]
fn a_hosts_own_loop_gets_the_deadline_before_each_request_and_call() {
    let limits = Limits::default().with_timeout(Duration::from_secs(5));
    let late = Duration::from_secs(5);
    let mut run = Run::new("Go.").with_limits(limits);
    assert!(matches!(run.clone().step(&[], late), Step::Done));

    assert!(matches!(run.step(&[], Duration::ZERO), Step::Ask(_)));
    run.replied(Ok(Reply::new("m", turn([work("write", "a", 0)]))));
    let Step::Call(calls) = run.step(&[], late) else {
        panic!("the call needs its result")
    };
    assert_eq!(calls[0].refusal().unwrap().code.as_str(), "not_run");

    let outcome = run.into_outcome();
    assert_eq!(
        (&outcome.status, codes(&outcome.history)),
        (&Status::Timeout, vec!["not_run"])
    );
}

#[tokio::test]
async fn a_cancelled_token_stops_a_run_before_its_first_request() {
    let model = ScriptedProvider::new().say("Never asked.");
    let cancel = CancellationToken::new();
    cancel.cancel();
    let outcome = Agent::new(model.clone()).run("Go.").cancel_on(cancel).await;
    assert_eq!(
        (outcome.status, model.requests().len()),
        (Status::Cancelled, 0)
    );
}

#[tokio::test]
async fn an_earlier_answer_is_not_passed_off_as_this_runs() {
    let agent = Agent::new(ScriptedProvider::new().say("Old answer."));
    let first = agent.run("One.").await;
    assert_eq!(
        agent
            .drive(agent.new_run("Two.").with_history(first.history))
            .await
            .text,
        ""
    );
}

#[test]
fn a_damaged_history_is_mended_before_it_is_sent() {
    let answered = work("write", "a", 0);
    let lost = work("write", "b", 0);
    let stray = work("write", "c", 0);
    let run = Run::new("Go on.").with_history(vec![
        Message::Tool(ToolResult::success(&stray, "no call")),
        Message::Assistant(turn([lost, answered.clone()])),
        Message::user("Never mind."),
        Message::Tool(ToolResult::success(&answered, "late")),
    ]);
    assert_eq!(codes(run.history()), ["unknown_outcome", "ok"]);
    assert_eq!(
        run.history()[3..],
        [Message::user("Never mind."), Message::user("Go on.")]
    );
}

#[tokio::test]
async fn a_run_keeps_its_session_id_or_gets_a_uuid() {
    let agent = Agent::new(ScriptedProvider::new().say("One.").say("Two."));
    assert_eq!(
        agent
            .drive(agent.new_run("Go.").with_session_id("mine"))
            .await
            .session_id,
        "mine"
    );
    assert!(uuid::Uuid::parse_str(&agent.run("Go.").await.session_id).is_ok());
}
