//! Tasks that wait for a person.

use agent_core::audit::MemorySink;
use agent_core::conversation::ConversationError;
use agent_core::store::{LogState, MemoryStore};
use agent_core::testing::ScriptedProvider;
use agent_core::{Agent, Status, SubAgent};
use serde_json::json;

use crate::support::*;

fn payer() -> ScriptedProvider {
    ScriptedProvider::new().call("pay", json!({})).say("Done.")
}

#[tokio::test]
async fn a_question_its_answer_and_steering_each_outlive_a_restart() {
    let store = MemoryStore::new();
    let model = payer();
    let reopen = async || open(agent(model.clone()), &store).await;
    assert_eq!(
        reopen().await.send("Pay.").await.unwrap().status,
        Status::Suspended
    );
    reopen().await.steer("Keep the receipt.").await.unwrap();
    assert_eq!(state(&store).await, LogState::Waiting);

    let chat = reopen().await;
    assert!(!chat.has_work());
    assert_eq!(chat.resume().await.unwrap().status, Status::Suspended);
    let call = chat.waiting().await.unwrap().remove(0).call.id;
    chat.approve_as(&call, "ada").await.unwrap();
    assert!(matches!(
        chat.approve(&call).await,
        Err(ConversationError::NotWaiting(_))
    ));
    assert_eq!(state(&store).await, LogState::Running);

    let chat = reopen().await;
    assert!(chat.has_work());
    assert_eq!(chat.resume().await.unwrap().text, "Done.");
    assert_eq!(
        last_request(&model),
        ["Pay.", "pay()", "1", "Keep the receipt."]
    );
    assert_eq!(state(&store).await, LogState::Ended);
}

#[tokio::test]
async fn a_denial_reaches_the_model() {
    let chat = fresh(agent(payer())).await;
    let _ = chat.send("Pay.").await.unwrap();
    chat.deny(&chat.waiting().await.unwrap()[0].call.id, "Too dear.")
        .await
        .unwrap();
    let outcome = chat.resume().await.unwrap();
    assert_eq!(
        lines(&outcome.history),
        ["Pay.", "pay()", "denied", "Done."]
    );
}

#[tokio::test]
async fn a_new_message_gives_up_the_waiting_call_and_the_audit_log_says_so() {
    let audit = MemorySink::new();
    let toolbox = toolbox(&Gate::new()).with_audit(audit.clone());
    let chat = fresh(Agent::new(payer()).with_toolbox(toolbox)).await;
    let _ = chat.send("Pay.").await.unwrap();

    ask(&chat, "Never mind.").await;

    assert_eq!(
        said(&chat).await,
        ["Pay.", "pay()", "not_run", "Never mind.", "Done."]
    );
    assert_eq!(chat.tasks()[0].status, Some(Status::Cancelled));
    assert_eq!(audit.records().len(), 1);
}

#[tokio::test]
async fn a_waiting_task_cannot_be_forked_so_its_call_cannot_run_twice() {
    let chat = fresh(agent(payer())).await;
    let _ = chat.send("Pay.").await.unwrap();
    let error = chat.fork(chat.tasks()[0].id, "fork").await.unwrap_err();
    assert!(matches!(error, ConversationError::Unfinished(_)));
}

#[tokio::test]
async fn a_sub_agents_question_is_answered_through_the_conversation() {
    let store = MemoryStore::new();
    let toolbox = toolbox(&Gate::new()).with_tool(SubAgent::new("delegate", "Works.", payer()));
    let model = ScriptedProvider::new()
        .call("delegate", json!({"task": "Pay."}))
        .say("Paid.");
    let agent = Agent::new(model).with_toolbox(toolbox.unwrap());
    let _ = open(agent.clone(), &store)
        .await
        .send("Have it paid.")
        .await
        .unwrap();

    let chat = open(agent, &store).await;
    let call = chat.waiting().await.unwrap().remove(0).call;
    assert_eq!(call.name, "pay");
    chat.approve(&call.id).await.unwrap();
    assert_eq!(chat.resume().await.unwrap().text, "Paid.");
}

#[tokio::test]
async fn what_is_remembered_lasts_until_a_rewind_goes_behind_it() {
    let store = MemoryStore::new();
    let chat = open(agent(payer().say("Again.")), &store).await;
    chat.remember("early", &1).await.unwrap();
    assert!(chat.tasks().is_empty() && !chat.has_work());
    assert_eq!(state(&store).await, LogState::Ended);
    let _ = chat.send("Pay.").await.unwrap();
    chat.remember("late", &2).await.unwrap();
    assert_eq!(chat.waiting().await.unwrap().len(), 1);
    ask(&chat, "Never mind.").await;

    let chat = open(chat.agent(), &store).await;
    let both = async || {
        (
            chat.remembered("early").await.unwrap(),
            chat.remembered("late").await.unwrap(),
        )
    };
    assert_eq!(both().await, (Some(1), Some(2)));
    chat.rewind(chat.tasks()[0].id).await.unwrap();
    assert_eq!(both().await, (Some(1), None::<u32>));
}
