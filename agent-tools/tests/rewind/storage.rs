//! Content is stored once, and pruned only when nobody needs it.

use agent_core::store::{LogState, Query, StoreError};

use super::watched_store::Operation;
use super::*;

/// Has the agent replace the content of `a`, and gives the checkpoint after that.
async fn rewrite(project: &Project, content: &str) -> CheckpointId {
    project.agent(|| project.write("a", content)).await;
    project.save().await
}

#[tokio::test]
async fn equal_content_is_stored_once_across_files_checkpoints_and_conversations() {
    let mut project = Project::new(&[("a", "SAME"), ("b", "SAME")]);
    let other = project.open("other");
    other.save().await.unwrap();
    project.save().await;
    rewrite(&project, "LATER").await;
    project.write("new", "NEW");
    other.save().await.unwrap();
    project.restart();
    rewrite(&project, "SAME").await;
    assert_eq!(
        ["SAME", "LATER", "NEW"].map(|text| project.store.count(text)),
        [1; 3]
    );
}

#[tokio::test]
async fn a_checkpoint_stores_only_what_changed() {
    let mut project = Project::new(&[]);
    (0..500).for_each(|number| {
        project.write(
            format!("{}/{number}", number % 10),
            format!("{number:1000}"),
        )
    });
    let start = project.save().await;
    assert_eq!(project.store.blobs.lock().unwrap().len(), 1);
    let first = project.store.bytes();
    project.restart();
    assert_eq!(project.save().await, start);
    assert_eq!(project.store.bytes(), first);
    rewrite(&project, "little").await;
    assert!(project.store.bytes() - first < 1000);
}

#[tokio::test]
async fn content_that_fills_several_blobs_comes_back() {
    let project = Project::new(&[]);
    (0..3).for_each(|number| project.write(format!("big/{number}"), vec![number; 2100 << 10]));
    let start = project.save().await;
    assert_eq!(project.store.blobs.lock().unwrap().len(), 2);
    project.agent(|| project.remove("big")).await;
    project.checkpoints.restore(start).await.unwrap();
    assert!((0..3).all(
        |number| fs::read(project.path(format!("big/{number}"))).unwrap()
            == vec![number; 2100 << 10]
    ));
}

#[tokio::test]
async fn pruning_deletes_old_content_and_keeps_later_checkpoints_whole() {
    let mut project = Project::new(&[("a", "FIRST"), ("b", "STAYS")]);
    let first = project.save().await;
    let second = rewrite(&project, "SECOND").await;
    project
        .agent(|| ["a", "b"].iter().for_each(|name| project.remove(name)))
        .await;
    project.checkpoints.prune(second).await.unwrap();
    assert_eq!(
        ["FIRST", "SECOND", "STAYS"].map(|text| project.store.count(text)),
        [0, 1, 1]
    );

    project.restart();
    for id in [first, CheckpointId::new(0), CheckpointId::new(u64::MAX)] {
        let refused = project.checkpoints.restore(id).await;
        assert!(matches!(refused, Err(CheckpointError::Unknown(unknown)) if unknown == id));
    }
    project.restore(second).await;
    assert_eq!([project.read("a"), project.read("b")], ["SECOND", "STAYS"]);
}

#[tokio::test]
async fn a_fork_keeps_what_its_original_prunes() {
    let project = Project::new(&[("a", "FIRST"), ("b", "b")]);
    let first = project.save().await;
    let second = rewrite(&project, "SECOND").await;
    let fork = project.checkpoints.fork(&log("fork")).await.unwrap();
    project.checkpoints.prune(second).await.unwrap();
    project.open("chat").delete().await.unwrap();
    fork.restore(first).await.unwrap();
    assert_eq!(project.read("a"), "FIRST");

    project.open("fork").delete().await.unwrap();
    assert!(project.store.blobs.lock().unwrap().is_empty());
    assert!(
        fork.fork(&LogId::new("another tenant", "fork"))
            .await
            .is_err()
    );
}

#[tokio::test]
async fn content_is_found_after_another_conversations_prune_has_moved_it() {
    let project = Project::new(&[("a", "FIRST"), ("b", "SHARED")]);
    let other = project.open("other");
    other.save().await.unwrap();
    project.remove("a");
    let start = project.save().await;
    project.agent(|| project.remove("b")).await;
    other.delete().await.unwrap();
    assert_eq!(project.store.count("FIRST"), 0);
    project.restore(start).await;
    assert_eq!(project.read("b"), "SHARED");
}

#[tokio::test]
async fn a_prune_in_the_middle_of_another_conversations_save_loses_nothing() {
    for operation in [Operation::AppendToCatalog, Operation::AppendToTimeline] {
        let project = Project::new(&[("a", "SHARED")]);
        let other = project.open("other");
        other.save().await.unwrap();
        project.store.before(operation, 0, async move {
            other.delete().await.unwrap();
            Ok(())
        });
        project.assert_rewinds(|| project.remove("a")).await;
        assert!(project.store.was_interrupted());
    }
}

#[tokio::test]
async fn nor_does_a_save_in_the_middle_of_a_prune() {
    let project = Project::new(&[("a", "FIRST")]);
    project.save().await;
    let second = rewrite(&project, "SECOND").await;
    let elsewhere = Project::new(&[("a", "FIRST")]);
    let other = Arc::new(FileCheckpoints::new(
        elsewhere.jail.clone(),
        project.store.clone(),
        &log("other"),
    ));
    let saver = other.clone();
    project
        .store
        .before(Operation::AppendToCatalog, 0, async move {
            saver.save().await.unwrap();
            Ok(())
        });
    project.checkpoints.prune(second).await.unwrap();
    assert!(project.store.was_interrupted());

    let start = other.save().await.unwrap();
    as_call(&*other, || elsewhere.remove("a")).await;
    other.restore(start).await.unwrap();
    assert_eq!(elsewhere.read("a"), "FIRST");
}

#[tokio::test]
async fn a_prune_that_failed_is_finished_by_the_next() {
    let project = Project::new(&[("a", "FIRST")]);
    project.save().await;
    let second = rewrite(&project, "SECOND").await;
    project.store.fail(Operation::DeleteBlob, 0);
    assert!(project.checkpoints.prune(second).await.is_err());
    project.checkpoints.prune(second).await.unwrap();
    assert_eq!(project.store.count("FIRST"), 0);
}

#[tokio::test]
async fn lost_content_is_named_and_the_file_stays() {
    let project = Project::new(&[("a", "FIRST")]);
    let start = project.save().await;
    let pack = project
        .store
        .blobs
        .lock()
        .unwrap()
        .keys()
        .next()
        .unwrap()
        .clone();
    rewrite(&project, "SECOND").await;
    project.store.delete_blob("acme", &pack).await.unwrap();
    let restored = project.checkpoints.restore(start).await.unwrap();
    assert!(
        restored
            .to_string()
            .contains("cannot restore \"a\": the store has lost"),
        "{restored}"
    );
    assert_eq!(project.read("a"), "SECOND");
}

#[tokio::test]
async fn a_second_writer_is_refused() {
    let project = Project::new(&[]);
    project.save().await;
    project.write("a", "a");
    project.open("chat").save().await.unwrap();
    let refused = project.checkpoints.save().await;
    assert!(matches!(
        refused,
        Err(CheckpointError::Store(StoreError::Conflict))
    ));
}

#[tokio::test]
async fn a_newer_format_is_refused_by_name_and_nothing_is_pruned_past_it() {
    let mut project = Project::new(&[("a", "FIRST")]);
    project.save().await;
    let logs = project.store.list(&Query::default()).await.unwrap();
    let timeline = logs
        .iter()
        .find(|it| it.id.name() != "checkpoints:contents")
        .unwrap();
    let newer = r#"{"version":2,"shape":"unknown"}"#;
    project
        .store
        .append(&timeline.id, 1, LogState::Ended, newer)
        .await
        .unwrap();
    project.restart();
    let error = project.checkpoints.save().await.unwrap_err();
    assert!(error.to_string().contains("format version 2"), "{error}");
    assert!(project.open("other").delete().await.is_err());
    assert_eq!(project.store.count("FIRST"), 1);
}
