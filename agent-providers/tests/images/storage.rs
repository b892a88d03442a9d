//! Images in journals and recordings.

use std::sync::Arc;

use agent_core::run::Journal;
use agent_core::store::{LogId, MemoryStore};
use agent_core::testing::{Recorder, Replay};
use agent_core::{Conversation, Store, SubAgent};
use agent_providers::model::Feature;

use crate::*;

#[tokio::test]
async fn a_journal_holds_each_image_once_and_resumes_with_them() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    let model = (9..=30).fold(
        ScriptedProvider::new().turn(snapping(1..=8)),
        |model, id| model.turn(snapping([id])),
    );
    let first = agent(model).with_limits(Limits::default().with_max_turns(23));
    let (journal, _) = Journal::open(&path).await.unwrap();
    let stopped = first.run(showing(0)).with_journal(journal).await;
    assert_eq!(stopped.status, Status::MaxTurns);

    let model = ScriptedProvider::new().say("Done.");
    let (journal, saved) = Journal::open(&path).await.unwrap();
    let run = saved.unwrap().with_limits(Limits::default());
    assert_eq!(run.history(), stopped.history);
    let resumed = agent(model.clone()).drive(run).with_journal(journal).await;
    assert_eq!(resumed.status, Status::Ok);
    assert_eq!(ids(&model.requests()[0].messages).last(), Some(&30));

    let stored = std::fs::read_to_string(&path).unwrap();
    let copies = Vec::from_iter((0..=30).map(|id| stored.matches(shot(id).base64()).count()));
    assert_eq!(copies, [1; 31]);
}

async fn copies_in(store: &MemoryStore, log: &LogId, id: u32) -> usize {
    let entries = store.load(log, 0).await.unwrap();
    entries.concat().matches(shot(id).base64()).count()
}

#[tokio::test]
async fn a_conversation_keeps_its_images_across_a_reopening_and_a_model_without_vision() {
    let store = Arc::new(MemoryStore::new());
    let log = LogId::new("", "chat");
    let open = |agent| Conversation::open(agent, store.clone(), log.clone());
    let chat = open(agent(snapping_in_turn([1, 2]))).await.unwrap();
    assert_eq!(chat.send(showing(0)).await.unwrap().status, Status::Ok);

    let server = Server::start(answer);
    let blind = builder(ROUTES[0], &server).lacks(Feature::Images);
    let chat = open(agent(blind.build().unwrap())).await.unwrap();
    assert!(!chat.send(showing(3)).await.unwrap().status.is_ok());
    assert_eq!(chat.send("Guess.").await.unwrap().status, Status::Ok);

    let model = ScriptedProvider::new().say("Seen.");
    chat.set_agent(agent(model.clone()));
    assert_eq!(chat.send("Look again.").await.unwrap().status, Status::Ok);
    assert_eq!(ids(&model.requests()[0].messages), [0, 1, 2, 3]);
    for id in 0..=3 {
        assert_eq!(copies_in(&store, &log, id).await, 1, "image {id}");
    }
}

#[tokio::test]
async fn a_sub_agents_images_are_stored_once_and_stay_out_of_its_parents_history() {
    let store = Arc::new(MemoryStore::new());
    let log = LogId::new("", "run");
    let child = snapping_in_turn([1, 2, 3]);
    let toolbox = camera()
        .with_tool(SubAgent::new("look", "Looks.", child.clone()))
        .unwrap();
    let parent = ScriptedProvider::new()
        .call("look", json!({"task": "Go."}))
        .say("Done.");
    let (journal, _) = Journal::load(store.clone(), log.clone()).await.unwrap();
    let agent = Agent::new(parent).with_toolbox(toolbox);
    let outcome = agent.run("Go.").with_journal(journal).await;
    assert_eq!(
        (outcome.status, ids(&outcome.history)),
        (Status::Ok, vec![])
    );
    assert_eq!(ids(&child.requests()[3].messages), [1, 2, 3]);
    assert_eq!(copies_in(&store, &log, 1).await, 1);
}

#[tokio::test]
async fn a_recording_holds_no_image_and_notices_another() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let recorder = Recorder::create(snapping_in_turn([1]), file.path()).unwrap();
    let recorded = agent(recorder).run(showing(0)).await;
    assert!(
        !std::fs::read_to_string(&file)
            .unwrap()
            .contains(&shot(0).base64()[..16])
    );

    let replay = || agent(Replay::open(&file).unwrap());
    assert_eq!(replay().run(showing(0)).await.history, recorded.history);
    assert_says(
        format!("{:?}", replay().run(showing(5)).await.status),
        "differs",
    );
}

/// The first release made it, when `read_file` called a picture binary and a recording took no note of images.
#[tokio::test]
async fn a_recording_from_before_tools_had_images_replays() {
    let (_folder, toolbox) = files::project("a.png", PNG);
    let replay = Replay::open("tests/images/samples/recording-1.jsonl").unwrap();
    let task = UserMessage::new("Compare.").with_image(Image::new("image/jpeg", JPEG));
    let outcome = Agent::new(replay).with_toolbox(toolbox).run(task).await;
    assert_eq!(
        (&outcome.status, outcome.text.as_str()),
        (&Status::Ok, "It is binary.")
    );
    assert_eq!(outcome.history[2].images().len(), 1);
}
