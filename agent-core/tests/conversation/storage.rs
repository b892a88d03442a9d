//! Two writers, a store that fails, logs that cannot be read, and secrets.

use std::sync::Arc;

use agent_core::conversation::ConversationError;
use agent_core::provider::Request;
use agent_core::run::Journal;
use agent_core::store::{LogId, LogState, MemoryStore};
use agent_core::testing::ScriptedProvider;
use agent_core::{Agent, Conversation, Store, TenantScope, Toolbox};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn no_conversation_or_fork_takes_the_name_of_a_log_of_checkpoints() {
    let store = MemoryStore::new();
    let chat = open(agent(script(&["Hello."])), &store).await;
    ask(&chat, "Hi.").await;
    let id = LogId::new("acme", "checkpoints:contents");
    let opened = Conversation::open(chat.agent(), Arc::new(store.clone()), id.clone()).await;
    let forked = chat.fork(chat.tasks()[0].id, id.name()).await;
    for refused in [opened, forked] {
        assert!(matches!(refused, Err(ConversationError::Invalid(_))));
    }
    assert!(store.load(&id, 0).await.unwrap().is_empty());
}

#[tokio::test]
async fn the_second_writer_is_refused_before_it_does_anything() {
    let store = MemoryStore::new();
    let first = open(agent(script(&["A.", "B."])), &store).await;
    ask(&first, "One.").await;
    let model = script(&["Never."]);
    let second = open(agent(model.clone()), &store).await;
    ask(&first, "Two.").await;

    for error in [
        second.send("Mine.").await.unwrap_err(),
        second.queue("Mine.").await.unwrap_err(),
        second.compact("").await.unwrap_err(),
        second.rewind(second.tasks()[0].id).await.unwrap_err(),
    ] {
        assert!(matches!(error, ConversationError::OtherWriter), "{error}");
    }
    assert!(model.requests().is_empty());
    assert_eq!(
        said(&open(agent(model), &store).await).await,
        ["One.", "A.", "Two.", "B."]
    );
}

#[tokio::test]
async fn of_two_hosts_that_resume_an_approved_call_one_makes_it() {
    let store = MemoryStore::new();
    let model = ScriptedProvider::new().call("pay", json!({})).say("Done.");
    let first = open(agent(model.clone()), &store).await;
    let _ = first.send("Pay.").await.unwrap();
    first
        .approve(&first.waiting().await.unwrap()[0].call.id)
        .await
        .unwrap();
    let second = open(agent(model.clone()), &store).await;

    let (first, second) = tokio::join!(first.resume(), second.resume());

    assert!(first.is_ok() && matches!(second, Err(ConversationError::OtherWriter)));
    assert_eq!(model.requests().len(), 2);
}

#[tokio::test]
async fn whichever_append_fails_the_same_handle_goes_on_and_nothing_is_lost_or_doubled() {
    let model = |request: Request<'_>| {
        let call = agent_core::message::ToolCall::new("count", json!({}));
        let mut reply = reply("Done.");
        if !lines(request.messages).contains(&"count()".into()) {
            reply.message.calls.push(call);
        }
        Ok(reply)
    };
    for fault in [Fault::Lost, Fault::Unconfirmed] {
        let mut failures = 0;
        for appends in 0..20 {
            let store = Watched::default();
            let chat = open(agent(Model(model)), &store).await;
            chat.agent().redactor().register(KEY);
            chat.queue("Count.").await.unwrap();
            chat.steer("Quickly.").await.unwrap();
            store.fail_after(appends, fault);
            while chat.has_work() {
                match chat.resume().await {
                    Ok(_) | Err(ConversationError::NothingToDo(_)) => {}
                    Err(error) => {
                        let error = error.to_string();
                        assert!(
                            error.contains("no connection") && !error.contains(KEY),
                            "{error}"
                        );
                        failures += 1;
                    }
                }
            }

            let history = said(&chat).await;
            assert_eq!(history[..3], ["Count.", "Quickly.", "count()"]);
            assert!(["1", "unknown_outcome"].contains(&&*history[3]));
            assert_eq!(history[4..], ["Done."]);
            assert_eq!(said(&open(chat.agent(), &store).await).await, history);
        }
        assert!(failures >= 6, "{failures}");
    }
}

#[tokio::test]
async fn a_dropped_task_is_resumed_and_its_call_does_not_run_again() {
    let gate = Gate::new();
    let model = ScriptedProvider::new().call("wait", json!({})).say("Done.");
    let chat = fresh(Agent::new(model).with_toolbox(toolbox(&gate))).await;
    tokio::select! {
        _ = chat.send("Work.") => panic!("the gate is shut"),
        () = gate.reached() => {}
    }
    assert!(chat.has_work());
    assert_eq!(chat.tasks()[0].status, None);
    let outcome = chat.resume().await.unwrap();
    assert_eq!(
        lines(&outcome.history),
        ["Work.", "wait()", "unknown_outcome", "Done."]
    );
}

async fn refusal(store: &MemoryStore) -> String {
    let opened = Conversation::open(agent(script(&[])), Arc::new(store.clone()), id());
    opened.await.unwrap_err().to_string()
}

#[tokio::test]
async fn a_newer_a_damaged_and_a_foreign_log_are_each_refused_by_name() {
    for (entry, cause) in [
        (
            r#"{"conversation":2,"change":"novel"}"#,
            "conversation has format version 2",
        ),
        (r#"{"conversation":1,"change":"unrewound"}"#, "is missing"),
        ("[]", "no conversation's record"),
    ] {
        let store = MemoryStore::new();
        store
            .append(&id(), 0, LogState::Ended, entry)
            .await
            .unwrap();
        let refusal = refusal(&store).await;
        assert!(
            refusal.contains(cause) && refusal.contains("\"chat\""),
            "{refusal}"
        );
    }

    let store = MemoryStore::new();
    let (journal, _) = Journal::load(Arc::new(store.clone()), id()).await.unwrap();
    let _ = agent(script(&["Hi."]))
        .run("Hi.")
        .with_journal(journal)
        .await;
    assert!(refusal(&store).await.contains("no conversation's record"));
}

#[tokio::test]
async fn another_workspaces_toolbox_can_neither_open_nor_continue_it() {
    let scoped = |workspace| {
        let toolbox = Toolbox::new().with_scope(TenantScope::new("acme", workspace));
        Agent::new(script(&["Hi."])).with_toolbox(toolbox)
    };
    let store = MemoryStore::new();
    let chat = open(scoped("site"), &store).await;
    ask(&chat, "Hi.").await;

    let opened = Conversation::open(scoped("shop"), Arc::new(store), id()).await;
    assert!(matches!(opened, Err(ConversationError::WrongScope(_))));
    chat.set_agent(scoped("shop"));
    assert!(matches!(
        chat.send("Hi.").await,
        Err(ConversationError::WrongScope(_))
    ));
    chat.set_agent(scoped("site"));
    assert_eq!(ask(&chat, "Again.").await.history.len(), 4);
}

#[tokio::test]
async fn a_registered_secret_reaches_the_store_by_no_path() {
    let store = Watched::default();
    let model = ScriptedProvider::new()
        .call("pay", json!({}))
        .say(KEY)
        .say(KEY)
        .say(KEY);
    let chat = open(agent(model.clone()).with_system(KEY), &store).await;
    chat.agent().redactor().register(KEY);
    // The title is cut in the middle of it.
    let _ = chat
        .send(format!("{}{KEY}", " x".repeat(92)))
        .await
        .unwrap();
    chat.steer(KEY).await.unwrap();
    chat.queue(KEY).await.unwrap();
    chat.remember("key", &KEY).await.unwrap();
    chat.deny(&chat.waiting().await.unwrap()[0].call.id, KEY)
        .await
        .unwrap();
    while chat.has_work() {
        assert!(chat.resume().await.unwrap().status.is_ok());
    }
    assert!(chat.compact(KEY).await.unwrap().status.is_ok());
    chat.fork(chat.tasks()[1].id, "fork").await.unwrap();

    assert!(!store.contents().contains(&KEY[..10]));
    assert!(!format!("{:?}", model.requests()).contains(&KEY[..10]));
}

#[tokio::test]
async fn a_secret_that_is_registered_late_is_masked_in_what_is_read_back() {
    let store = MemoryStore::new();
    let chat = open(agent(script(&[KEY])), &store).await;
    ask(&chat, KEY).await;
    chat.queue(KEY).await.unwrap();
    chat.agent().redactor().register(KEY);

    let transcript = chat.transcript(chat.tasks()[0].id).await.unwrap();
    let read = format!(
        "{:?}",
        (said(&chat).await, transcript, chat.tasks(), chat.pending())
    );
    assert!(!read.contains(KEY), "{read}");
}

#[tokio::test]
async fn a_log_with_any_entry_missing_or_repeated_opens_or_is_refused_without_a_panic() {
    let store = MemoryStore::new();
    let chat = open(crate::compaction::reader(), &store).await;
    for _ in 0..7 {
        ask(&chat, "Read.").await;
    }
    chat.rewind(chat.tasks()[5].id).await.unwrap();
    chat.undo_rewind().await.unwrap();
    let entries = store.load(&id(), 0).await.unwrap();

    let mut refusals = 0;
    for (index, copies) in (0..entries.len()).flat_map(|index| [(index, 0), (index, 2)]) {
        let mut damaged = entries.clone();
        damaged.splice(index..=index, vec![entries[index].clone(); copies]);
        let store = MemoryStore::new();
        for (position, entry) in (0..).zip(&damaged) {
            store
                .append(&id(), position, LogState::Ended, entry)
                .await
                .unwrap();
        }
        match Conversation::open(chat.agent(), Arc::new(store), id()).await {
            Ok(opened) => drop(ask(&opened, "Read.").await),
            Err(error) => {
                assert!(error.to_string().contains("from a backup"), "{error}");
                refusals += 1;
            }
        }
    }
    assert!(refusals > 10, "{refusals}");
}
