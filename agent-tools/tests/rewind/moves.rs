//! A rename is taken back whole or not at all, so that no file is lost from both places.

use super::*;

fn only_copies(restored: &Restoration) -> Vec<&str> {
    let rows = left_out(restored).into_iter();
    let rows = rows.filter(|(_, reason)| reason.to_string().contains("only copy"));
    rows.map(|(path, _)| path).collect()
}

#[tokio::test]
async fn an_ignored_folder_that_the_agent_renamed_stays_whole() {
    let mut project = Project::new(&[(".gitignore", "data/\n"), ("data/deep/a", "CANARY")]);
    symlink("deep/a", project.path("data/link")).unwrap();
    let_the_file_clock_pass();
    let start = project.save().await;
    project.agent(|| project.rename("data", "backup")).await;
    let after = project.picture();
    project.restart();
    let restored = project.restore(start).await;
    assert_eq!(project.picture(), after);
    assert_eq!(only_copies(&restored), ["backup"]);
}

#[tokio::test]
async fn a_file_from_an_ignored_folder_stays_through_two_rewinds_and_the_agents_own_goes() {
    let project = Project::new(&[(".gitignore", "data/\n"), ("data/other", "")]);
    project.save().await;
    project.write("data/a", "CANARY");
    let_the_file_clock_pass();
    let first = project.save().await;
    let work = || {
        project.write("made/own", "agent");
        project.rename("data/a", "made/a");
        project.write("data/built", "built");
        project.rename("data/built", "built");
    };
    project.agent(work).await;
    let second = project.save().await;
    project.agent(|| project.write("made/a", "edited")).await;
    project.restore(second).await;

    let restored = project.restore(first).await;
    assert_eq!(project.read("made/a"), "CANARY");
    assert_eq!(only_copies(&restored), ["made/a"]);
    assert_eq!(
        changes(&restored),
        [("built", Action::Remove), ("made/own", Action::Remove)]
    );
}

#[tokio::test]
async fn a_moved_file_stays_if_the_user_has_removed_or_taken_its_old_place() {
    let project = Project::new(&[("old/a", "CANARY a"), ("b", "CANARY b"), ("c", "c")]);
    let start = project.save().await;
    let moves = [("old/a", "a2"), ("b", "b2"), ("c", "c2")];
    let work = || moves.iter().for_each(|(from, to)| project.rename(from, to));
    project.agent(work).await;
    project.remove("old");
    project.write("b", "another");
    project.write("c", "c");

    let restored = project.restore(start).await;
    assert_eq!(
        [project.read("a2"), project.read("b2")],
        ["CANARY a", "CANARY b"]
    );
    assert_eq!(only_copies(&restored), ["a2", "b2"]);
    assert_eq!(changes(&restored), [("c2", Action::Remove)]);
}

#[tokio::test]
async fn old_files_that_were_moved_swapped_and_edited_all_return() {
    let project = Project::new(&[("src/deep/a", "a"), ("b", "b"), ("c", "c"), ("d", "d")]);
    let_the_file_clock_pass();
    let work = || {
        project.rename("src", "lib");
        project.write("lib/deep/a", "edited");
        project.rename("b", "spare");
        project.rename("c", "b");
        project.rename("spare", "c");
        project.hard_link("d", "twin");
    };
    assert!(project.assert_rewinds(work).await.left_out.is_empty());
}
