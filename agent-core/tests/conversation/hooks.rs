//! Hooks, on a plain agent and in a conversation.

use std::sync::{Arc, Mutex};

use agent_core::conversation::ConversationError;
use agent_core::hook::{Hooks, MessageRejection};
use agent_core::message::UserMessage;
use agent_core::run::{Journal, Run};
use agent_core::store::MemoryStore;
use agent_core::testing::ScriptedProvider;
use agent_core::{Hook, Status, Update, async_trait};
use serde_json::json;

use crate::compaction::reader;
use crate::support::*;

/// Refuses a message with "rude" in it, and signs the others.
struct Editor;

#[async_trait]
impl Hook for Editor {
    async fn on_message(&self, _: &str, message: &mut UserMessage) -> Result<(), String> {
        if message.text.contains("rude") {
            return Err(format!("Be kind, {KEY}."));
        }
        message.text = format!("{} (signed {KEY})", message.text.replace("private", "-"));
        Ok(())
    }
}

/// Sends the model back until it says "Tested.".
struct Tester;

#[async_trait]
impl Hook for Tester {
    async fn on_end(&self, _: &Run, answer: &str) -> Result<(), String> {
        match answer {
            "Tested." => Ok(()),
            _ => Err("Run the tests.".into()),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Point {
    Message,
    Compaction,
    End,
}

/// Panics at one point, or waits at a gate there.
struct Broken(Point, Option<Gate>);

impl Broken {
    fn both_ways(point: Point) -> [Self; 2] {
        [Self(point, None), Self(point, Some(Gate::new()))]
    }

    async fn at(&self, point: Point) {
        match &self.1 {
            _ if self.0 != point => {}
            Some(gate) => gate.pass().await,
            None => panic!("it blew up"),
        }
    }
}

#[async_trait]
impl Hook for Broken {
    async fn on_message(&self, _: &str, _: &mut UserMessage) -> Result<(), String> {
        self.at(Point::Message).await;
        Ok(())
    }

    async fn before_compaction(&self, _: &Run) -> Option<String> {
        self.at(Point::Compaction).await;
        None
    }

    async fn on_end(&self, _: &Run, _: &str) -> Result<(), String> {
        self.at(Point::End).await;
        Ok(())
    }
}

#[tokio::test]
async fn each_kind_of_message_is_changed_once_and_before_it_is_stored() {
    let store = Watched::default();
    let chat = open(agent(script(&["A.", "B."])).with_hook(Editor), &store).await;
    chat.agent().redactor().register(KEY);
    chat.steer("private steer").await.unwrap();
    chat.queue("private queue").await.unwrap();
    ask(&chat, "private task").await;
    let _ = chat.resume().await.unwrap();

    let history = said(&chat).await.join("|");
    assert_eq!(history.matches("(signed").count(), 3, "{history}");
    assert!(!store.contents().contains("private") && !store.contents().contains(KEY));
}

#[tokio::test]
async fn a_refused_message_is_not_stored_and_leaves_a_waiting_task_alone() {
    let store = Watched::default();
    let model = ScriptedProvider::new().call("pay", json!({}));
    let chat = open(agent(model).with_hook(Editor), &store).await;
    chat.agent().redactor().register(KEY);
    let _ = chat.send("Pay.").await.unwrap();

    for error in [
        chat.send("rude").await.unwrap_err(),
        chat.steer("rude").await.unwrap_err(),
        chat.queue("rude").await.unwrap_err(),
    ] {
        assert!(error.to_string().contains("Be kind") && !error.to_string().contains(KEY));
        assert!(matches!(
            error,
            ConversationError::Rejected(MessageRejection::Refused(_))
        ));
    }
    assert!(!store.contents().contains("rude"));
    assert_eq!(chat.waiting().await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_plain_agent_puts_its_task_to_the_hooks_once_and_before_the_journal() {
    let store = Watched::default();
    let journal = async || Journal::load(Arc::new(store.clone()), id()).await.unwrap();
    let gate = Gate::new();
    let model = script(&["1", "2"]);
    let agent = agent(Gated(model.clone(), gate.clone())).with_hook(Editor);

    let refused = agent.run("rude").with_journal(journal().await.0).await;
    assert_eq!(
        (
            refused.status.name(),
            refused.history.len(),
            store.appends()
        ),
        ("rejected", 0, 0)
    );

    tokio::select! {
        _ = agent.run("private sum").with_journal(journal().await.0).output::<u32>() => panic!("the gate is shut"),
        () = gate.reached() => gate.open(),
    }
    let (journal, saved) = journal().await;
    let (sum, _) = agent
        .drive(saved.unwrap())
        .with_journal(journal)
        .output::<u32>()
        .await;

    assert_eq!(sum, Some(2));
    let task = last_request(&model).remove(0);
    assert!(
        task.starts_with(&format!("- sum (signed {KEY})\n\nGive your final answer")),
        "{task}"
    );
    assert!(task.ends_with('}') && !store.contents().contains("private"));
}

#[tokio::test(start_paused = true)]
async fn a_message_does_not_pass_a_broken_hook_and_can_be_sent_again() {
    for hook in Broken::both_ways(Point::Message) {
        let model = script(&["Hello."]);
        let broken = agent(model.clone()).with_hook(hook);
        let error = fresh(broken.clone()).await.send("Hi.").await.unwrap_err();
        assert!(matches!(
            error,
            ConversationError::Rejected(MessageRejection::Failed(_))
        ));

        let outcome = broken.run("Hi.").await;
        assert_eq!(
            (outcome.status.name(), model.requests().len()),
            ("hook_error", 0)
        );
        let mended = agent(model.clone())
            .with_hook(Editor)
            .drive(*outcome.stopped.unwrap())
            .await;
        assert_eq!(mended.text, "Hello.");
        assert!(last_request(&model)[0].contains("signed"));
    }
}

#[tokio::test]
async fn the_end_hook_sends_the_model_back_a_bounded_number_of_times() {
    let model = script(&["Done.", "Tested."]);
    let outcome = agent(model.clone()).with_hook(Tester).run("Fix it.").await;
    assert_eq!((outcome.status, &*outcome.text), (Status::Ok, "Tested."));
    assert!(last_request(&model)[2].contains("Run the tests."));

    let hooks = Hooks::new().with(Tester).with_max_send_backs(2);
    let chat =
        fresh(agent(script(&["No.", "No.", "No.", "No.", "Tested."])).with_hooks(hooks)).await;
    let stubborn = chat.send("Fix it.").await.unwrap();
    assert_eq!((stubborn.status.name(), stubborn.turns), ("unfinished", 3));
    assert!(stubborn.status.to_string().contains("Run the tests."));
    assert_eq!(ask(&chat, "Try again.").await.turns, 2);
}

#[tokio::test(start_paused = true)]
async fn a_broken_end_hook_keeps_the_answer_and_is_asked_again_without_the_model() {
    for hook in Broken::both_ways(Point::End) {
        let store = MemoryStore::new();
        let model = script(&["Tested."]);
        let chat = open(agent(model.clone()).with_hook(hook), &store).await;
        let outcome = chat.send("Fix it.").await.unwrap();
        assert_eq!(
            (outcome.status.name(), &*outcome.text),
            ("hook_error", "Tested.")
        );

        let chat = open(agent(model.clone()).with_hook(Tester), &store).await;
        assert_eq!(chat.resume().await.unwrap().status, Status::Ok);
        assert_eq!(model.requests().len(), 1);
    }
}

#[tokio::test]
async fn a_hanging_hook_gives_way_to_an_interrupt_and_a_kill_there_loses_no_answer() {
    let gate = Gate::new();
    let hanging = |point| agent(script(&["Done."])).with_hook(Broken(point, Some(gate.clone())));
    let interrupted = async |chat: &agent_core::Conversation| {
        let interrupt = async {
            gate.reached().await;
            chat.interrupt();
        };
        tokio::join!(chat.send("Go."), interrupt).0
    };
    let chat = fresh(hanging(Point::Message)).await;
    assert!(matches!(
        interrupted(&chat).await,
        Err(ConversationError::Interrupted)
    ));
    let outcome = interrupted(&fresh(hanging(Point::End)).await)
        .await
        .unwrap();
    assert_eq!(
        (outcome.status, &*outcome.text),
        (Status::Cancelled, "Done.")
    );

    let store = MemoryStore::new();
    let chat = open(hanging(Point::End), &store).await;
    tokio::select! {
        _ = chat.send("Go.") => panic!("the gate is shut"),
        () = gate.reached() => {}
    }
    let chat = open(agent(script(&["Tested."])).with_hook(Tester), &store).await;
    assert_eq!(said(&chat).await, ["Go.", "Done."]);
    assert_eq!(chat.resume().await.unwrap().text, "Tested.");
}

#[tokio::test]
async fn steering_that_comes_while_the_end_hook_runs_is_still_read() {
    let gate = Gate::new();
    let chat =
        fresh(agent(script(&["A.", "B."])).with_hook(Broken(Point::End, Some(gate.clone())))).await;
    let (outcome, ()) = tokio::join!(chat.send("Go."), async {
        gate.reached().await;
        chat.steer("More.").await.unwrap();
        gate.open();
    });
    assert_eq!(
        lines(&outcome.unwrap().history),
        ["Go.", "A.", "More.", "B."]
    );
}

/// Keeps each history that is about to be compacted.
#[derive(Clone, Default)]
struct Archivist(Arc<Mutex<Vec<Vec<String>>>>);

#[async_trait]
impl Hook for Archivist {
    async fn before_compaction(&self, run: &Run) -> Option<String> {
        self.0.lock().unwrap().push(lines(run.history()));
        Some("Keep the ticket number.".into())
    }
}

#[tokio::test]
async fn the_compaction_hook_sees_the_whole_history_first_and_guides_the_summary() {
    let archive = Archivist::default();
    let model = script(&["A.", "", "Summary."]);
    let chat = fresh(agent(model.clone()).with_hook(archive.clone())).await;
    ask(&chat, "One.").await;
    assert!(
        chat.compact("Keep the paths.")
            .await
            .unwrap()
            .status
            .is_ok()
    );
    assert_eq!(*archive.0.lock().unwrap(), [["One.", "A."]]);
    assert!(last_request(&model)[0].contains("Keep the paths. Keep the ticket number.\n"));

    let archive = Archivist::default();
    let chat = fresh(reader().with_hook(archive.clone())).await;
    let mut compactions = 0;
    for _ in 0..20 {
        let before = chat.history().await.unwrap();
        compactions += usize::from(!ask(&chat, "Read.").await.history.starts_with(&before));
    }
    let archive = archive.0.lock().unwrap();
    assert!(
        compactions > 2 && archive.len() == compactions,
        "{compactions} {}",
        archive.len()
    );
    assert!(archive[0].iter().all(|line| !line.contains("truncated")));
}

#[tokio::test(start_paused = true)]
async fn a_broken_compaction_hook_is_reported_and_compaction_goes_ahead() {
    for hook in Broken::both_ways(Point::Compaction) {
        let chat = fresh(agent(script(&["A.", "Summary."])).with_hook(hook)).await;
        ask(&chat, "One.").await;
        let mut updates: Vec<Update> = Vec::new();
        let outcome = chat
            .compact("")
            .on_update(|update| updates.push(update))
            .await;
        assert!(outcome.unwrap().status.is_ok());
        assert!(format!("{updates:?}").contains("a hook failed before compaction"));
    }
}
