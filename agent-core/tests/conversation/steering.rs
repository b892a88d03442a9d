//! Talking to a task while it runs.

use std::sync::Arc;

use agent_core::conversation::ConversationError;
use agent_core::event::EventKind;
use agent_core::provider::Request;
use agent_core::store::{LogState, MemoryStore};
use agent_core::testing::ScriptedProvider;
use agent_core::{Agent, CancellationToken, Limits, Status, Update};
use serde_json::json;

use crate::support::*;

fn waiting_model() -> ScriptedProvider {
    ScriptedProvider::new()
        .call("wait", json!({}))
        .say("Done.")
        .say("Next.")
        .say("Last.")
}

#[tokio::test]
async fn steering_during_a_call_reaches_the_next_turn_in_order_and_the_queue_waits() {
    let gate = Gate::new();
    let model = waiting_model();
    let chat = fresh(Agent::new(model.clone()).with_toolbox(toolbox(&gate))).await;
    let mut prompts = Vec::new();
    let work = chat.send("Work.").on_update(|update| {
        if let Update::Event(event) = update
            && let EventKind::UserPrompt { text, .. } = event.into_kind()
        {
            prompts.push(text);
        }
    });
    let (outcome, ()) = tokio::join!(work, async {
        gate.reached().await;
        chat.queue("Then test.").await.unwrap();
        chat.steer("Use tabs.").await.unwrap();
        chat.steer("Be brief.").await.unwrap();
        assert_eq!(said(&chat).await, ["Work.", "wait()"]);
        assert!(chat.is_running() && !chat.has_work());
        gate.open();
    });

    assert_eq!(outcome.unwrap().text, "Done.");
    assert_eq!(
        last_request(&model),
        ["Work.", "wait()", "waited", "Use tabs.", "Be brief."]
    );
    assert_eq!(prompts, ["Work.", "Use tabs.", "Be brief."]);
    assert!(chat.has_work());
    assert_eq!(chat.resume().await.unwrap().text, "Next.");
    assert_eq!(last_request(&model).last().unwrap(), "Then test.");
    assert_eq!((chat.has_work(), chat.tasks().len()), (false, 2));
}

#[tokio::test]
async fn steering_that_comes_with_the_last_answer_has_the_model_asked_again() {
    let gate = Gate::new();
    let model = script(&["Spaces it is.", "Tabs it is."]);
    let chat = fresh(agent(Gated(model.clone(), gate.clone()))).await;
    let (outcome, ()) = tokio::join!(chat.send("Indent."), async {
        gate.reached().await;
        chat.steer("Use tabs.").await.unwrap();
        gate.open();
    });
    assert_eq!(outcome.unwrap().text, "Tabs it is.");
    assert_eq!(
        last_request(&model),
        ["Indent.", "Spaces it is.", "Use tabs."]
    );
    assert_eq!((chat.pending().len(), chat.tasks().len()), (0, 1));
}

#[tokio::test]
async fn steering_that_no_turn_is_left_for_becomes_the_next_task() {
    let gate = Gate::new();
    let model = script(&["First.", "Second."]);
    let limits = Limits::default().with_max_turns(1);
    let chat = fresh(agent(Gated(model, gate.clone())).with_limits(limits)).await;
    let (outcome, ()) = tokio::join!(chat.send("Go."), async {
        gate.reached().await;
        chat.steer("More.").await.unwrap();
        gate.open();
    });
    assert_eq!(outcome.unwrap().status, Status::Ok);
    assert_eq!(chat.resume().await.unwrap().text, "Second.");
    assert_eq!(said(&chat).await, ["Go.", "First.", "More.", "Second."]);
}

#[tokio::test]
async fn an_interrupt_keeps_the_calls_the_half_reply_and_the_pending_messages() {
    let gate = Gate::new();
    let model = ScriptedProvider::new()
        .call("count", json!({}))
        .call("wait", json!({}))
        .say("Half a");
    let chat = fresh(Agent::new(model.clone()).with_toolbox(toolbox(&gate))).await;
    let (outcome, ()) = tokio::join!(chat.send("Work."), async {
        gate.reached().await;
        chat.steer("Use tabs.").await.unwrap();
        chat.interrupt();
    });
    assert_eq!(outcome.unwrap().status, Status::Cancelled);
    assert_eq!(chat.pending().len(), 1);

    chat.set_agent(agent(Gated(model, gate.clone())));
    let token = CancellationToken::new();
    let (outcome, ()) = tokio::join!(chat.send("No, spaces.").cancel_on(token.clone()), async {
        gate.reached().await;
        token.cancel();
    });
    assert_eq!(outcome.unwrap().status, Status::Cancelled);

    chat.set_agent(agent(script(&["Fine."])));
    ask(&chat, "Go on.").await;
    let expected = "Work.|count()|1|wait()|cancelled|Use tabs.|No, spaces.|Half a|Go on.|Fine.";
    assert_eq!(said(&chat).await.join("|"), expected);
}

#[tokio::test]
async fn an_interrupt_stops_work_that_is_not_yet_polled_and_no_later_work() {
    let model = script(&["Hello."]);
    let chat = fresh(agent(model.clone())).await;
    let work = chat.send("Early.");
    chat.interrupt();
    assert_eq!(work.await.unwrap().status, Status::Cancelled);
    assert!(model.requests().is_empty());
    assert_eq!(ask(&chat, "Late.").await.text, "Hello.");
}

#[tokio::test]
async fn while_a_task_runs_other_changes_are_refused() {
    let gate = Gate::new();
    let chat = fresh(Agent::new(waiting_model()).with_toolbox(toolbox(&gate))).await;
    let (outcome, ()) = tokio::join!(chat.send("Work."), async {
        gate.reached().await;
        let task = chat.tasks()[0].id;
        for error in [
            chat.send("Again.").await.unwrap_err(),
            chat.resume().await.unwrap_err(),
            chat.compact("").await.unwrap_err(),
            chat.rewind(task).await.unwrap_err(),
            chat.fork(task, "fork").await.unwrap_err(),
        ] {
            assert!(matches!(error, ConversationError::Busy), "{error}");
        }
        assert!(chat.is_running());
        gate.open();
    });
    assert_eq!(outcome.unwrap().history.len(), 4);
}

#[tokio::test]
async fn pending_messages_outlive_a_restart_until_they_are_withdrawn() {
    let store = MemoryStore::new();
    let chat = open(agent(script(&[])), &store).await;
    chat.queue("One.").await.unwrap();
    chat.steer("Two.").await.unwrap();
    assert_eq!(state(&store).await, LogState::Running);

    let chat = open(agent(script(&[])), &store).await;
    assert_eq!(
        chat.withdraw().await.unwrap(),
        ["One.".into(), "Two.".into()]
    );
    assert_eq!(state(&store).await, LogState::Ended);
    assert!(!open(agent(script(&[])), &store).await.has_work());
}

#[tokio::test]
async fn the_queue_is_bounded() {
    let chat = fresh(agent(script(&[]))).await;
    for _ in 0..1000 {
        chat.queue("More.").await.unwrap();
    }
    assert!(
        chat.steer("More.")
            .await
            .unwrap_err()
            .to_string()
            .contains("1000")
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn however_they_race_each_message_is_either_read_once_or_withdrawn() {
    let chat = fresh(agent(Model(|_: Request<'_>| Ok(reply("Yes."))))).await;
    let finished = Arc::new(std::sync::atomic::AtomicBool::new(false));
    let worker = tokio::spawn({
        let chat = chat.clone();
        let finished = finished.clone();
        async move {
            while !finished.load(std::sync::atomic::Ordering::SeqCst) || chat.has_work() {
                match chat.resume().await {
                    Ok(_) | Err(ConversationError::NothingToDo(_)) => {
                        tokio::task::yield_now().await
                    }
                    Err(error) => panic!("{error}"),
                }
            }
        }
    });
    let mut accounted = Vec::new();
    for number in 0..300 {
        match number % 3 {
            0 => chat.queue(number.to_string()).await.unwrap(),
            _ => chat.steer(number.to_string()).await.unwrap(),
        }
        if number % 7 == 0 {
            accounted.extend(chat.withdraw().await.unwrap().into_iter().map(|it| it.text));
        }
    }
    finished.store(true, std::sync::atomic::Ordering::SeqCst);
    worker.await.unwrap();

    accounted.extend(said(&chat).await);
    let mut numbers: Vec<u32> = accounted
        .iter()
        .filter_map(|text| text.parse().ok())
        .collect();
    numbers.sort();
    assert_eq!(numbers, Vec::from_iter(0..300));
}

#[tokio::test]
async fn steering_that_comes_after_a_send_follows_it_though_the_task_had_not_begun() {
    let model = script(&["Done."]);
    let chat = fresh(agent(model.clone())).await;
    chat.steer("Before.").await.unwrap();
    let work = chat.send("Work.");
    chat.steer("After.").await.unwrap();

    assert!(work.await.unwrap().status.is_ok());
    assert_eq!(last_request(&model), ["Before.", "Work.", "After."]);
}
