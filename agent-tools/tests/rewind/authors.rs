//! What the user changed is left alone and named.

use agent_core::Toolbox;
use agent_core::message::ToolCall;
use agent_core::toolbox::{Proposal, Verdict};
use agent_tools::files::FileTools;
use serde_json::json;

use super::watched_store::Operation;
use super::*;

#[tokio::test]
async fn what_the_user_changed_afterwards_is_left_alone_and_named() {
    let mut project = Project::new(&[
        ("both", "0"),
        ("agents", "0"),
        ("users", "0"),
        ("gone", "0"),
        ("mode", "0"),
    ]);
    let start = project.save().await;
    let names = ["both", "agents", "gone", "mode", "made"];
    project
        .agent(|| names.iter().for_each(|name| project.write(name, "agent")))
        .await;
    project.restart();
    ["both", "users", "made"]
        .iter()
        .for_each(|name| project.write(name, "user"));
    project.remove("gone");
    project.chmod("mode", 0o700);
    let mut expected = project.picture();
    expected.get_mut(Path::new("agents")).unwrap().1 = "0".into();

    let restored = project.restore(start).await;
    assert_eq!(project.picture(), expected);
    assert_eq!(kept(&restored), ["both", "gone", "made", "mode", "users"]);
}

#[tokio::test]
async fn the_users_version_returns_if_the_agent_wrote_over_it() {
    let project = Project::new(&[("a", "first")]);
    let start = project.save().await;
    project.agent(|| project.write("a", "agent")).await;
    project.write("a", "user");
    project.agent(|| project.write("a", "agent again")).await;
    let restored = project.restore(start).await;
    assert_eq!(project.read("a"), "user");
    assert_eq!(kept(&restored), ["a"]);
}

#[tokio::test]
async fn a_file_that_the_user_only_saved_again_or_changed_back_is_restored() {
    let project = Project::new(&[("a", "old"), ("b", "old")]);
    let start = project.save().await;
    project
        .agent(|| {
            ["a", "b"]
                .iter()
                .for_each(|name| project.write(name, "new"))
        })
        .await;
    project.write("b", "a try");
    project.save().await;
    project.remove("a");
    project.write("a", "new");
    project.write("b", "new");
    assert!(project.restore(start).await.kept.is_empty());
    assert_eq!([project.read("a"), project.read("b")], ["old", "old"]);
}

#[tokio::test]
async fn folders_follow_what_the_user_did_with_them() {
    let project = Project::new(&[("dropped/a", "a"), ("dropped/b", "b")]);
    let start = project.save().await;
    let work = || {
        project.write("made/deep/agents", "agent");
        project.remove("dropped/a");
    };
    project.agent(work).await;
    project.write("made/deep/users", "user");
    project.remove("dropped");

    let restored = project.restore(start).await;
    assert_eq!(changes(&restored), [("made/deep/agents", Action::Remove)]);
    assert_eq!(
        kept(&restored),
        ["dropped", "dropped/a", "dropped/b", "made/deep/users"]
    );
    assert_eq!(
        left_out(&restored),
        [("made", Reason::NotEmpty), ("made/deep", Reason::NotEmpty)]
    );
}

#[tokio::test]
async fn what_changes_while_a_call_is_reviewed_is_the_users() {
    let project = Project::new(&[]);
    let notes = project.path("notes");
    let person = move |_: &Proposal| {
        fs::write(&notes, "user").unwrap();
        Verdict::Allow
    };
    let toolbox = Toolbox::new()
        .with_tools(FileTools::new(project.jail.clone()).all())
        .unwrap();
    let toolbox = toolbox
        .with_policy("person", person)
        .with_checkpoints(project.checkpoints.clone());
    let start = project.save().await;
    toolbox
        .call(&ToolCall::new(
            "write_file",
            json!({"path": "a", "content": "a"}),
        ))
        .await;

    let restored = project.restore(start).await;
    assert_eq!(changes(&restored), [("a", Action::Remove)]);
    assert_eq!(kept(&restored), ["notes"]);
}

#[tokio::test]
async fn a_file_that_the_user_saves_during_the_restore_is_not_overwritten() {
    let project = Project::new(&[("a", "old")]);
    let start = project.save().await;
    project.agent(|| project.write("a", "agent")).await;
    let path = project.path("a");
    project.store.before(Operation::GetBlob, 0, async move {
        Ok(fs::write(path, "user")?)
    });
    let restored = project.checkpoints.restore(start).await.unwrap();
    assert_eq!(project.read("a"), "user");
    assert_eq!((changes(&restored), kept(&restored)), (vec![], vec!["a"]));
}

#[tokio::test]
async fn taking_a_rewind_back_spares_what_the_user_did_since() {
    let project = Project::new(&[("a", "old"), ("b", "old")]);
    let start = project.save().await;
    project
        .agent(|| {
            ["a", "b"]
                .iter()
                .for_each(|name| project.write(name, "new"))
        })
        .await;
    let undo = project.restore(start).await.undo.unwrap();
    project.write("b", "user");
    assert_eq!(kept(&project.restore(undo).await), ["b"]);
    assert_eq!([project.read("a"), project.read("b")], ["new", "user"]);
}

#[tokio::test]
async fn what_cannot_be_told_is_restored_marked_and_not_lost() {
    let project = Project::new(&[("a", "old")]);
    let start = project.save().await;
    project.write("a", "whose?");
    project.store.fail(Operation::AppendToTimeline, 0);
    project.agent(|| project.write("b", "agent")).await;

    let restored = project.restore(start).await;
    assert_eq!(
        changes(&restored),
        [("a", Action::Modify), ("b", Action::Remove)]
    );
    assert!(restored.changes.iter().all(|change| change.is_uncertain));
    project.restore(restored.undo.unwrap()).await;
    assert_eq!(project.read("a"), "whose?");
}

#[tokio::test]
async fn a_call_that_was_dropped_does_not_claim_what_follows_the_next_checkpoint() {
    let project = Project::new(&[]);
    let start = project.save().await;
    project.checkpoints.call_starts().await;
    project.write("agents", "agent");
    project.save().await;
    project.write("users", "user");
    let restored = project.restore(start).await;
    assert_eq!(
        (changes(&restored), kept(&restored)),
        (vec![("agents", Action::Remove)], vec!["users"])
    );
}

#[tokio::test]
async fn a_preview_finds_a_change_that_raised_no_event() {
    let project = Project::new(&[("a", "old")]);
    let start = project.save().await;
    project.agent(|| project.write("a", "agent")).await;
    // Lets the file's time stamp settle, so that it is not read again anyway.
    std::thread::sleep(std::time::Duration::from_millis(30));
    project.save().await;
    project.hard_link("a", "b");
    project.write("b", "user");
    project.remove("b");
    assert_eq!(kept(&project.restore(start).await), ["a"]);
}

#[tokio::test]
async fn another_conversations_work_is_left_alone() {
    let project = Project::new(&[]);
    let start = project.save().await;
    as_call(&project.open("other"), || project.write("theirs", "other")).await;
    assert_eq!(kept(&project.restore(start).await), ["theirs"]);
}
