//! Compaction takes nothing from the log.

use agent_core::conversation::ConversationError;
use agent_core::message::{AssistantMessage, Message, ToolCall, UserMessage};
use agent_core::provider::{ErrorKind, Finish, ProviderError, Purpose, Request};
use agent_core::store::MemoryStore;
use agent_core::testing::ScriptedProvider;
use agent_core::tool::FnTool;
use agent_core::{Agent, Limits, Toolbox};
use serde_json::json;

use crate::size::picture;
use crate::support::*;

#[tokio::test]
async fn a_compaction_on_request_keeps_the_users_words_and_can_be_rewound_and_forked_across() {
    let store = MemoryStore::new();
    let model = script(&["Answer A.", "Answer B.", "We did A and B.", "Answer C."]);
    let chat = open(agent(model.clone()), &store).await;
    ask(&chat, "One.").await;
    ask(&chat, "Two.").await;

    assert!(
        chat.compact("Keep the paths.")
            .await
            .unwrap()
            .status
            .is_ok()
    );
    let prompt = last_request(&model).remove(0);
    assert!(prompt.contains("Keep the paths.") && prompt.contains("Answer B."));

    let chat = open(chat.agent(), &store).await;
    ask(&chat, "Three.").await;
    let sent = last_request(&model);
    assert_eq!([&sent[0], &sent[1], &sent[3]], ["One.", "Two.", "Three."]);
    assert!(sent[2].ends_with("We did A and B."));

    let tasks = chat.tasks();
    assert_eq!(tasks.len(), 3);
    assert_eq!(
        lines(&chat.transcript(tasks[1].id).await.unwrap()),
        ["Two.", "Answer B."]
    );
    let fork = chat.fork(tasks[1].id, "fork").await.unwrap();
    assert_eq!(
        said(&fork).await,
        ["One.", "Answer A.", "Two.", "Answer B."]
    );
    chat.rewind(tasks[2].id).await.unwrap();
    assert_eq!(said(&chat).await, sent[..3]);
    chat.rewind(tasks[1].id).await.unwrap();
    assert_eq!(said(&chat).await, ["One.", "Answer A."]);
}

#[tokio::test]
async fn a_compaction_that_gets_no_whole_summary_changes_nothing() {
    let answered = || script(&["A."]);
    for model in [
        answered().say("").say(" "),
        answered().reply(reply("We did").with_finish(Finish::CutOff)),
        answered().fail(ProviderError::new(ErrorKind::Permanent, "no")),
    ] {
        let chat = fresh(agent(model.say("B."))).await;
        ask(&chat, "One.").await;
        assert!(!chat.compact("").await.unwrap().status.is_ok());
        ask(&chat, "Two.").await;
        assert_eq!(said(&chat).await, ["One.", "A.", "Two.", "B."]);
    }
}

#[tokio::test]
async fn an_empty_conversation_has_nothing_to_compact() {
    let chat = fresh(agent(script(&[]))).await;
    assert!(matches!(
        chat.compact("").await,
        Err(ConversationError::NothingToDo(_))
    ));
}

/// Each task reads 3 kB and answers with 1 kB, in a window that holds a few of them.
pub fn reader() -> Agent {
    let model = Model(|request: Request<'_>| {
        let mut reply = reply("Summary.");
        match request.messages.last() {
            _ if request.purpose == Purpose::Summary => {}
            Some(Message::Tool(_)) => reply.message.text = "word ".repeat(200),
            _ => reply.message.calls.push(ToolCall::new("read", json!({}))),
        }
        Ok(reply)
    });
    let read = FnTool::new("read", "Reads.", |(), _| async { Ok("line\n".repeat(600)) });
    Agent::new(model)
        .with_toolbox(Toolbox::new().with_tool(read).unwrap())
        .with_limits(Limits::default().with_context_window(8000))
}

#[tokio::test]
async fn every_task_can_be_replayed_and_returned_to_however_often_the_history_was_compacted() {
    let store = MemoryStore::new();
    let chat = open(reader(), &store).await;
    let mut histories = vec![Vec::new()];
    for number in 0..30 {
        histories.push(ask(&chat, &format!("Task {number}.")).await.history.clone());
    }
    assert!(
        said(&chat)
            .await
            .iter()
            .any(|line| line.ends_with("Summary."))
    );

    let chat = open(reader(), &store).await;
    for (number, task) in chat.tasks().into_iter().enumerate().rev() {
        assert_eq!(chat.history().await.unwrap(), histories.pop().unwrap());
        let mut transcript = chat.transcript(task.id).await.unwrap();
        transcript.retain(|message| !matches!(message, Message::User(user) if user.is_note));
        let whole = [
            format!("Task {number}."),
            "read()".into(),
            "line\n".repeat(600),
            "word ".repeat(200),
        ];
        assert_eq!(lines(&transcript), whole);
        chat.rewind(task.id).await.unwrap();
    }
    assert!(said(&chat).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_transcript_has_results_in_the_order_of_their_calls() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Nap {
        seconds: u64,
    }
    let nap = FnTool::new("nap", "Naps.", |Nap { seconds }, _| async move {
        tokio::time::sleep(std::time::Duration::from_secs(seconds)).await;
        Ok(seconds.to_string())
    });
    let calls = [3, 1, 4, 2].map(|seconds| ToolCall::new("nap", json!({ "seconds": seconds })));
    let model = ScriptedProvider::new()
        .turn(AssistantMessage::new("", calls.into()))
        .say("Done.");
    let chat =
        fresh(Agent::new(model).with_toolbox(Toolbox::new().with_tool(nap.read_only()).unwrap()))
            .await;
    let outcome = ask(&chat, "Nap.").await;
    assert_eq!(
        chat.transcript(chat.tasks()[0].id).await.unwrap(),
        outcome.history
    );
}

#[tokio::test]
async fn a_message_that_no_window_holds_does_not_wedge_the_later_tasks() {
    let chat = fresh(agent(Model(|request: Request<'_>| {
        match lines(request.messages).concat().len() {
            ..20_000 => Ok(reply("Fine.")),
            _ => Err(ProviderError::new(ErrorKind::ContextOverflow, "too long")),
        }
    })))
    .await;
    assert!(
        !chat
            .send("word ".repeat(20_000))
            .await
            .unwrap()
            .status
            .is_ok()
    );
    assert_eq!(ask(&chat, "Sorry.").await.text, "Fine.");
}

#[tokio::test]
async fn what_was_learnt_of_the_window_lasts_until_the_model_changes() {
    let overflow = ProviderError::new(
        ErrorKind::ContextOverflow,
        "maximum context length is 2000 tokens",
    );
    let long = "word ".repeat(3000);
    let model = script(&[&long])
        .fail(overflow)
        .say("Summary.")
        .say(&long)
        .say("Summary.")
        .say(&long);
    let chat = fresh(agent(model)).await;
    ask(&chat, "One.").await;
    assert_eq!(ask(&chat, "Two.").await.turns, 3);
    assert_eq!(ask(&chat, "Three.").await.turns, 2);

    let settings = agent_core::provider::Settings::default().with_model("large");
    chat.set_agent(agent(Model(|_: Request<'_>| Ok(reply("Fine.")))).with_settings(settings));
    assert_eq!(ask(&chat, "Four.").await.turns, 1);
}

#[tokio::test]
async fn a_compaction_says_where_it_left_out_the_users_images() {
    let chat = fresh(agent(script(&["A cat.", "A dog.", "Two pets."]))).await;
    for text in ["", "And this?"] {
        let message = UserMessage::new(text).with_image(picture(1));
        assert!(chat.send(message).await.unwrap().status.is_ok());
    }
    assert!(chat.compact("").await.unwrap().status.is_ok());

    let history = said(&chat).await;
    assert!(history[0].starts_with("[image left out"), "{history:?}");
    assert!(history[1].starts_with("And this?\n[image left out"));
}
