//! What is stored grows in step with what was said.

use agent_core::message::{Image, UserMessage};
use agent_core::provider::Request;
use agent_core::{Agent, Store};

use crate::compaction::reader;
use crate::support::*;

#[tokio::test]
async fn later_tasks_store_no_more_than_early_ones_and_the_prompt_is_stored_once() {
    let echo = agent(Model(|_: Request<'_>| Ok(reply("word ".repeat(200)))));
    for agent in [echo, reader()] {
        let store = Watched::default();
        let chat = open(agent.with_system("The system prompt."), &store).await;
        let mut sizes = Vec::new();
        for number in 1..=120 {
            ask(&chat, &format!("Task {number}.")).await;
            if number % 40 == 0 {
                sizes.push(store.contents().len());
            }
        }
        assert!(sizes[2] - sizes[1] < sizes[0] * 5 / 4, "{sizes:?}");
        assert_eq!(store.contents().matches("The system prompt.").count(), 1);
    }
}

pub fn picture(seed: u64) -> Image {
    let mut bytes = vec![0; 600];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    Image::new("image/png", &bytes)
}

#[tokio::test]
async fn an_image_is_stored_once_through_compactions_rewinds_and_restarts() {
    let store = Watched::default();
    for seed in 0..30 {
        let limits = reader().limits().clone().with_context_window(20_000);
        let chat = open(reader().with_limits(limits), &store).await;
        let message = UserMessage::new("Look.").with_image(picture(seed));
        assert!(chat.send(message).await.unwrap().status.is_ok());
        if seed % 7 == 6 {
            chat.rewind(chat.tasks().pop().unwrap().id).await.unwrap();
        }
    }
    let contents = store.contents();
    assert!(contents.contains("\"moved\""));
    for seed in 0..30 {
        assert_eq!(
            contents.matches(picture(seed).base64()).count(),
            1,
            "{seed}"
        );
    }
}

#[tokio::test]
async fn forks_share_one_copy_that_outlives_the_original() {
    let store = Watched::default();
    let answer = |_: Request<'_>| Ok(reply("word ".repeat(2000)));
    let chat = open(Agent::new(Model(answer)), &store).await;
    for seed in 0..10 {
        let _ = chat
            .send(UserMessage::new("Look.").with_image(picture(seed)))
            .await
            .unwrap();
    }
    let original = store.contents().len();

    let mut fork = chat.clone();
    for number in 0..20 {
        let from = if number % 2 == 0 { &chat } else { &fork };
        fork = from
            .fork(chat.tasks()[9].id, number.to_string())
            .await
            .unwrap();
    }

    assert!(store.contents().len() < original * 9 / 4);
    assert_eq!(store.contents().matches(picture(0).base64()).count(), 2);
    store.delete(&id()).await.unwrap();
    let reopened =
        agent_core::Conversation::open(chat.agent(), std::sync::Arc::new(store), fork.id().clone());
    assert_eq!(
        reopened.await.unwrap().history().await.unwrap(),
        chat.history().await.unwrap()
    );
}
