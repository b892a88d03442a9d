//! Many tasks with one history.

use std::sync::Arc;

use agent_core::conversation::ConversationError;
use agent_core::message::{Message, Opaque};
use agent_core::provider::{ErrorKind, ProviderError, Settings};
use agent_core::store::{LogId, MemoryStore};
use agent_core::testing::ScriptedProvider;
use agent_core::{Agent, Conversation, Limits, Status};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn each_task_sees_the_ones_before_and_their_tools_state_also_after_a_restart() {
    let store = MemoryStore::new();
    let counting = |model: ScriptedProvider| model.call("count", json!({})).say("Counted.");
    let model = counting(counting(counting(ScriptedProvider::new())));
    let chat = open(agent(model.clone()), &store).await;
    let first = ask(&chat, "One.").await;
    let second = ask(&chat, "Two.").await;
    assert_eq!((first.turns, second.turns), (2, 2));

    let reopened = open(agent(model.clone()), &store).await;
    assert_eq!(reopened.history().await.unwrap(), second.history);
    assert_eq!(reopened.tasks(), chat.tasks());
    let third = ask(&reopened, "Three.").await;

    let expected = "One. count() 1 Counted. Two. count() 2 Counted. Three. count() 3";
    assert_eq!(last_request(&model).join(" "), expected);
    assert_eq!(
        [&*first.session_id, &third.session_id],
        [chat.session_id(); 2]
    );
    assert_eq!(reopened.tool_state().await.unwrap().get("count"), Some(3));
    let titles: Vec<_> = reopened
        .tasks()
        .into_iter()
        .map(|task| task.title)
        .collect();
    assert_eq!(titles, ["One.", "Two.", "Three."]);
}

#[tokio::test]
async fn the_model_the_prompt_and_the_settings_change_between_tasks() {
    let first = script(&["A."]);
    let second = script(&["B.", "C."]);
    let settings = Settings::default().with_model("large");
    let store = MemoryStore::new();
    let chat = open(
        Agent::new(first)
            .with_system("Old.")
            .with_settings(settings),
        &store,
    )
    .await;
    ask(&chat, "One.").await;

    chat.set_agent(Agent::new(second.clone()).with_system("New."));
    ask(&chat, "Two.").await;
    ask(&open(Agent::new(second.clone()), &store).await, "Three.").await;

    let requests = second.requests();
    assert_eq!(lines(&requests[0].messages), ["One.", "A.", "Two."]);
    assert_eq!(requests[0].settings.model, None);
    assert_eq!(requests[0].system.as_deref(), Some("New."));
    assert_eq!(requests[1].system, None);
}

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Total {
    total: u32,
}

#[tokio::test]
async fn a_typed_answer_is_mended_and_binds_only_its_own_task() {
    let chat = fresh(agent(script(&[
        "Three.",
        r#"{"total": 3}"#,
        "Prose again.",
    ])))
    .await;
    let (total, outcome) = chat.send("Count.").output::<Total>().await.unwrap();
    assert_eq!((total, outcome.turns), (Some(Total { total: 3 }), 2));
    assert_eq!(chat.tasks()[0].title, "Count.");
    assert_eq!(ask(&chat, "Chat.").await.text, "Prose again.");
}

#[tokio::test]
async fn a_typed_answer_survives_an_approval_and_a_restart() {
    let store = MemoryStore::new();
    let model = ScriptedProvider::new()
        .call("pay", json!({}))
        .say("Paid.")
        .say(r#"{"total": 1}"#);
    let chat = open(agent(model.clone()), &store).await;
    let (total, outcome) = chat.send("Pay.").output::<Total>().await.unwrap();
    assert_eq!((total, outcome.status), (None, Status::Suspended));

    let chat = open(agent(model), &store).await;
    chat.approve(&chat.waiting().await.unwrap()[0].call.id)
        .await
        .unwrap();
    let (total, _) = chat.resume().output::<Total>().await.unwrap();
    assert_eq!(total, Some(Total { total: 1 }));
}

#[tokio::test]
async fn a_task_goes_on_after_an_outage_or_a_raised_limit() {
    let outage = ProviderError::new(ErrorKind::Retryable, "overloaded");
    let model = ScriptedProvider::new()
        .fail(outage)
        .call("count", json!({}))
        .say("Done.");
    let limited = agent(model.clone()).with_limits(Limits::default().with_max_turns(2));
    let chat = fresh(limited).await;

    assert_eq!(
        chat.send("Count.").await.unwrap().status.name(),
        "provider_error"
    );
    assert!(!chat.has_work());
    assert_eq!(chat.resume().await.unwrap().status, Status::MaxTurns);
    chat.set_agent(agent(model));
    assert_eq!(chat.resume().await.unwrap().text, "Done.");

    assert_eq!(said(&chat).await, ["Count.", "count()", "1", "Done."]);
    assert_eq!(chat.tasks()[0].status, Some(Status::Ok));
    assert!(matches!(
        chat.resume().await,
        Err(ConversationError::NothingToDo(_))
    ));
}

#[tokio::test]
async fn an_empty_or_huge_message_is_refused_and_nothing_is_stored() {
    let store = Watched::default();
    let chat = open(agent(script(&[])), &store).await;
    for (message, cause) in [
        (" \r\n".to_owned(), "empty"),
        ("x".repeat(33 << 20), "32 MiB"),
    ] {
        let errors = [
            chat.send(message.clone()).await.unwrap_err(),
            chat.steer(message.clone()).await.unwrap_err(),
            chat.queue(message).await.unwrap_err(),
        ];
        assert!(errors.iter().all(|error| error.to_string().contains(cause)));
    }
    assert_eq!(store.appends(), 0);
}

#[tokio::test]
async fn a_look_during_a_task_follows_earlier_tasks_and_rewinds() {
    let chat = fresh(agent(script(&[]))).await;
    let look_during = async |message: &str| {
        let gate = Gate::new();
        chat.set_agent(agent(Gated(script(&["Done."]), gate.clone())));
        let look = async {
            gate.reached().await;
            let seen = said(&chat).await;
            gate.open();
            seen
        };
        tokio::join!(look, ask(&chat, message)).0
    };
    assert_eq!(look_during("A").await, ["A"]);
    assert_eq!(look_during("B").await, ["A", "Done.", "B"]);
    chat.rewind_messages(chat.tasks()[1].id).await.unwrap();
    assert_eq!(look_during("C").await, ["A", "Done.", "C"]);
    chat.rewind_messages(chat.tasks()[0].id).await.unwrap();
    assert_eq!(look_during("D").await, ["D"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn several_conversations_run_at_once_on_one_agent_and_one_store() {
    let store = Arc::new(MemoryStore::new());
    let agent = agent(Model(|request: agent_core::provider::Request<'_>| {
        Ok(reply(lines(request.messages)[0].clone()))
    }));
    let sessions = (0..8).map(|number| {
        let opening = Conversation::open(
            agent.clone(),
            store.clone(),
            LogId::new("acme", number.to_string()),
        );
        tokio::spawn(async move {
            let chat = opening.await.unwrap();
            ask(&chat, &number.to_string()).await;
            assert_eq!(ask(&chat, "Which?").await.text, number.to_string());
        })
    });
    for session in Vec::from_iter(sessions) {
        session.await.unwrap();
    }
}

#[tokio::test]
async fn signed_reasoning_stays_valid_from_task_to_task() {
    let mut signed = reply("A.");
    signed.message.opaque = Some(Opaque::new("maker", json!({"signature": "s"})));
    let model = ScriptedProvider::new().reply(signed.clone()).say("B.");
    let store = MemoryStore::new();
    ask(&open(agent(model.clone()), &store).await, "One.").await;

    let chat = open(agent(model.clone()), &store).await;
    chat.steer("Late.").await.unwrap();
    ask(&chat, "Two.").await;

    assert_eq!(
        model.requests()[1].messages[1],
        Message::Assistant(signed.message)
    );
}

#[tokio::test]
async fn a_server_can_spawn_whatever_it_does_with_a_conversation() {
    let chat = fresh(agent(script(&["1", "Summary."]))).await;
    let session = tokio::spawn(async move {
        let (number, _) = chat.send("Count.").output::<u32>().await?;
        let task = chat.tasks()[0].id;
        chat.remember("number", &number).await?;
        assert!(chat.compact("").await?.status.is_ok());
        assert_eq!(chat.transcript(task).await?.len(), 2);
        let fork = chat.fork(task, "fork").await?;
        chat.preview_rewind(task).await?;
        chat.rewind(task).await?;
        chat.undo_rewind().await?;
        chat.prune_checkpoints(1).await?;
        assert!(chat.withdraw().await?.is_empty());
        assert_eq!(chat.cost().await?.usd, 0.0);
        fork.remembered::<u32>("number").await
    });
    assert_eq!(session.await.unwrap().unwrap(), Some(1));
}
