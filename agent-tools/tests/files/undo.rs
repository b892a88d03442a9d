use std::path::PathBuf;

use agent_tools::files::UndoError;
use serde_json::json;

use crate::{Project, edit, names_in};

#[tokio::test]
async fn a_diff_shows_the_net_change_and_a_rollback_takes_it_back() {
    let project = Project::new();
    project.put("a", "one\r\ntwo\r\n");
    project.put("latin1", b"Z\xFCrich");
    project.write("earlier", "stays").await;
    let checkpoint = project.files.checkpoint();
    project.ok("edit_file", edit("a", "one", "1")).await;
    project
        .ok(
            "multi_edit",
            json!({"edits": [edit("a", "1", "uno"), edit("latin1", "Z", "z")]}),
        )
        .await;
    project.write("new/deep/b", "made").await;
    project.write("new/c", "").await;
    project.write("earlier", "stays").await;

    let diff = project.files.diff(&checkpoint).await.unwrap();
    let text = "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n-one\r\n+uno\r\n two\r\n";
    assert!(
        diff.starts_with(text) && !diff.contains("earlier"),
        "{diff}"
    );
    crate::assert_has(&diff, "GIT binary patch\nliteral 6\n");
    crate::assert_has(
        &diff,
        "diff --git a/new/c b/new/c\nnew file mode 100644\ndiff",
    );

    let restored = project.files.rollback(&checkpoint).await.unwrap();
    assert_eq!(
        restored,
        ["a", "latin1", "new/c", "new/deep/b"].map(PathBuf::from)
    );
    assert_eq!(project.names(), ["a", "earlier", "latin1"]);
    assert_eq!(
        [project.bytes("a"), project.bytes("latin1")],
        [&b"one\r\ntwo\r\n"[..], b"Z\xFCrich"]
    );
    assert_eq!(project.files.diff(&checkpoint).await.unwrap(), "");
    project
        .fails("edit_file", edit("a", "two", "2"), "stale_file")
        .await;
}

#[tokio::test]
async fn checkpoints_can_be_visited_in_any_order() {
    let project = Project::new();
    let empty = project.files.checkpoint();
    project.write("a", "first").await;
    let first = project.files.checkpoint();
    project.write("a", "second").await;
    let second = project.files.checkpoint();

    project.files.rollback(&first).await.unwrap();
    assert_eq!(project.text("a"), "first");
    project.files.rollback(&empty).await.unwrap();
    assert!(project.names().is_empty());
    project.files.rollback(&second).await.unwrap();
    assert_eq!(project.text("a"), "second");
}

#[tokio::test]
async fn later_work_by_others_is_discarded_only_on_request() {
    let project = Project::new();
    let checkpoint = project.files.checkpoint();
    project.write("d/a", "agent").await;
    project.write("d/b", "agent").await;
    project.put("d/b", "user");
    project.put("d/own", "user");

    let refusal = project.files.rollback(&checkpoint).await.unwrap_err();
    assert!(matches!(refusal, UndoError::Conflict(paths) if paths == [PathBuf::from("d/b")]));
    assert_eq!(project.text("d/a"), "agent");
    project.files.force_rollback(&checkpoint).await.unwrap();
    assert_eq!(names_in(&project.root.join("d")), ["own"]);
}

#[tokio::test]
async fn a_write_that_could_not_be_undone_is_refused_until_the_checkpoint_goes() {
    let project = Project::with_limits(|limits| limits.undo_bytes = 10);
    project.put("a", "123456");
    project.put("b", "123456");
    let checkpoints = [project.files.checkpoint(), project.files.checkpoint()];
    for content in ["a much longer text", "and another"] {
        project.write("a", content).await;
    }
    project
        .fails(
            "write_file",
            json!({"path": "b", "content": ""}),
            "undo_full",
        )
        .await;
    assert_eq!(project.text("b"), "123456");
    drop(checkpoints);
    let _fresh = project.files.checkpoint();
    project.write("b", "").await;
}

#[tokio::test]
async fn a_checkpoint_works_only_where_it_was_taken() {
    let foreign = Project::new().files.checkpoint();
    assert!(matches!(
        Project::new().files.rollback(&foreign).await,
        Err(UndoError::ForeignCheckpoint)
    ));
}

#[tokio::test]
async fn work_by_others_between_two_changes_is_not_discarded_unasked() {
    let project = Project::new();
    project.put("a", "one\n");
    let checkpoint = project.files.checkpoint();
    project.write("a", "two\n").await;
    project.put("a", "two\nthe user's\n");
    project.read("a").await;
    project.ok("edit_file", edit("a", "two", "three")).await;

    assert!(matches!(
        project.files.rollback(&checkpoint).await,
        Err(UndoError::Conflict(_))
    ));
    assert_eq!(project.text("a"), "three\nthe user's\n");
    project.files.force_rollback(&checkpoint).await.unwrap();
    assert_eq!(project.text("a"), "one\n");
}

#[tokio::test]
async fn a_file_turned_into_a_link_neither_leads_out_nor_holds_up_the_rest() {
    let project = Project::new();
    let canary = project.put("../canary", "canary");
    let swapped = project.put("a", "old");
    project.put("b", "old");
    let checkpoint = project.files.checkpoint();
    project.write("a", "new").await;
    project.write("b", "new").await;
    std::fs::remove_file(swapped).unwrap();
    project.link("a", &canary);

    let diff = project.files.diff(&checkpoint).await.unwrap();
    assert!(
        diff.starts_with("File a cannot be compared: symlink_leaf\ndiff --git a/b"),
        "{diff}"
    );
    let refusal = project.files.rollback(&checkpoint).await.unwrap_err();
    assert!(matches!(refusal, UndoError::Conflict(paths) if paths == [PathBuf::from("a")]));
    assert!(matches!(
        project.files.force_rollback(&checkpoint).await,
        Err(UndoError::Jail(_))
    ));
    assert_eq!(
        [project.text("b"), project.text("../canary")],
        ["old", "canary"]
    );
}

#[tokio::test]
async fn folders_that_a_rollback_made_are_rolled_back_too() {
    let project = Project::new();
    let empty = project.files.checkpoint();
    project.write("d/a", "text").await;
    let written = project.files.checkpoint();
    for checkpoint in [&empty, &written, &empty] {
        project.files.rollback(checkpoint).await.unwrap();
    }
    assert!(project.names().is_empty());
}
