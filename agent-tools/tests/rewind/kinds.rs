//! Every kind of entry comes back as it was.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::*;

#[tokio::test]
async fn content_modes_and_folders_come_back_byte_for_byte() {
    let project = Project::new(&[
        ("run.sh", "#!/bin/sh\n"),
        ("src/a.rs", "\u{feff}a\r\n\r\n"),
        ("empty", ""),
    ]);
    project.write("image.bin", [0, 255, 13, 10, 0]);
    project.chmod("run.sh", 0o755);
    fs::create_dir(project.path("hollow")).unwrap();
    project.chmod("hollow", 0o2750);

    let restored = project.assert_rewinds(|| {
        project.chmod("run.sh", 0o600);
        project.write("image.bin", "text");
        project.remove("src");
        project.remove("hollow");
        project.remove("empty");
        project.write("new/file", "new");
    });
    use Action::{Create, Modify, Remove};
    let expected = [
        ("empty", Create),
        ("hollow", Create),
        ("image.bin", Modify),
        ("new", Remove),
        ("new/file", Remove),
        ("run.sh", Modify),
        ("src", Create),
        ("src/a.rs", Create),
    ];
    assert_eq!(changes(&restored.await), expected);
}

#[tokio::test]
async fn each_kind_can_become_each_other() {
    let make = |project: &Project, kind: &str, name: &str| match kind {
        "file" => project.write(name, "content"),
        "folder" => project.write(format!("{name}/inner/file"), "inner"),
        _ => symlink("elsewhere", project.path(name)).unwrap(),
    };
    let project = Project::new(&[("elsewhere/inner/file", "bystander")]);
    let kinds = ["file", "folder", "link"];
    let pairs = Vec::from_iter(kinds.iter().flat_map(|from| kinds.map(|to| (*from, to))));
    for (from, to) in &pairs {
        make(&project, from, &format!("{from}-{to}"));
    }
    let work = || {
        for (from, to) in &pairs {
            project.remove(format!("{from}-{to}"));
            make(&project, to, &format!("{from}-{to}"));
        }
    };
    project.assert_rewinds(work).await;
}

#[tokio::test]
async fn a_link_keeps_its_exact_text() {
    let project = Project::new(&[]);
    symlink("a//b/", project.path("link")).unwrap();
    let work = || {
        project.remove("link");
        symlink("a/b", project.path("link")).unwrap();
    };
    project.assert_rewinds(work).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn odd_names_come_back_after_a_restart() {
    let mut project = Project::new(&[("-rf \n\u{1b}[2J\"", "odd")]);
    let name = OsStr::from_bytes(b"caf\xe9/\xff");
    project.write(name, "latin");
    symlink(name, project.path("link")).unwrap();
    let before = project.picture();
    let start = project.save().await;
    let names = [
        OsStr::from_bytes(b"caf\xe9"),
        "link".as_ref(),
        "-rf \n\u{1b}[2J\"".as_ref(),
    ];
    project
        .agent(|| names.iter().for_each(|name| project.remove(name)))
        .await;

    project.restart();
    let restored = project.restore(start).await;
    assert_eq!(project.picture(), before);
    assert_eq!(restored.to_string().lines().count(), 4);
    assert!(!restored.to_string().contains('\u{1b}'));
}

#[tokio::test]
async fn read_only_files_and_folders_are_restored_by_an_ordinary_user() {
    give_up_privileges();
    let project = Project::new(&[("fixed/deep/a", "a"), ("fixed/b", "b"), ("open/c", "c")]);
    project.chmod("fixed/b", 0o444);
    project.chmod("fixed/deep", 0o555);
    project.chmod("fixed", 0o500);
    let work = || {
        project.write("fixed/deep/a", "changed");
        project.chmod("fixed/b", 0o644);
        project.write("fixed/b", "changed");
        project.chmod("fixed/b", 0o444);
        project.write("made/inner/d", "d");
        project.remove("open/c");
        for folder in ["made/inner", "made", "open", ""] {
            project.chmod(folder, 0o555);
        }
    };
    project.assert_rewinds(work).await;
    project.chmod("fixed", 0o700);
    project.chmod("fixed/deep", 0o700);
}

#[tokio::test]
async fn what_the_agent_locked_is_opened_saved_and_restored() {
    give_up_privileges();
    let project = Project::new(&[("file", "file"), ("folder/inner/a", "a"), ("folder/b", "b")]);
    let before = project.picture();
    let start = project.save().await;
    let work = || {
        project.write("folder/inner/a", "changed");
        project.write("made/c", "c");
        for name in ["file", "folder/inner/a", "folder/inner", "folder", "made"] {
            project.chmod(name, 0);
        }
    };
    project.agent(work).await;

    let restored = project.checkpoints.restore(start).await.unwrap();
    assert_eq!(project.picture(), before, "{restored}");
    project.restore(restored.undo.unwrap()).await;
    assert_eq!(project.read("folder/inner/a"), "changed");
}

#[tokio::test]
async fn hard_links_are_joined_again() {
    let project = Project::new(&[("a", "shared"), ("c", "other")]);
    fs::create_dir(project.path("far")).unwrap();
    project.hard_link("a", "far/b");
    project.hard_link("c", "d");
    let work = || {
        project.write("a", "written in place");
        project.remove("d");
    };
    let restored = project.assert_rewinds(work).await;
    assert_eq!(changes(&restored).len(), 3);
    let inode = |name| project.path(name).metadata().unwrap().ino();
    assert_eq!([inode("a"), inode("c")], [inode("far/b"), inode("d")]);
}

#[tokio::test]
async fn a_write_through_a_new_hard_link_is_taken_back_under_both_names() {
    let project = Project::new(&[("src/a", "old")]);
    // Lets the file's time stamp settle, so that only the link gives it away.
    std::thread::sleep(std::time::Duration::from_millis(30));
    let work = || {
        project.hard_link("src/a", "b");
        project.write("b", "new");
    };
    project.assert_rewinds(work).await;
}

#[tokio::test]
async fn a_pipe_that_the_agent_made_is_removed_and_one_that_it_removed_is_named() {
    let project = Project::new(&[]);
    let make_socket =
        |name| drop(std::os::unix::net::UnixListener::bind(project.path(name)).unwrap());
    make_socket("old");
    let start = project.save().await;
    let work = || {
        project.remove("old");
        make_socket("new");
    };
    project.agent(work).await;
    let restored = project.restore(start).await;
    assert_eq!(changes(&restored), [("new", Action::Remove)]);
    assert_eq!(left_out(&restored), [("old", Reason::Unreadable)]);
}

#[tokio::test]
async fn edits_within_one_tick_of_the_clock_are_all_seen() {
    let project = Project::new(&[("a", "000")]);
    let mut checkpoints = Vec::new();
    for number in 1..=100 {
        checkpoints.push(project.save().await);
        project
            .agent(|| project.write("a", format!("{number:03}")))
            .await;
    }
    for (number, id) in checkpoints.into_iter().enumerate().rev() {
        project.checkpoints.restore(id).await.unwrap();
        assert_eq!(project.read("a"), format!("{number:03}"));
    }
}

#[tokio::test]
async fn a_restore_follows_no_link_out_of_the_workspace() {
    let outside = TempDir::new().unwrap();
    fs::write(outside.path().join("a"), "canary").unwrap();
    let untouched = picture(outside.path());
    let project = Project::new(&[
        ("folder/a", "a"),
        ("folder/b", "b"),
        ("file", "f"),
        ("twin", "t"),
    ]);
    let before = project.picture();
    let start = project.save().await;
    let work = || {
        ["folder", "file", "twin"]
            .iter()
            .for_each(|name| project.remove(name));
        symlink(outside.path(), project.path("folder")).unwrap();
        symlink(outside.path().join("a"), project.path("file")).unwrap();
        fs::hard_link(outside.path().join("a"), project.path("twin")).unwrap();
    };
    project.agent(work).await;
    project.restore(start).await;
    assert_eq!(project.picture(), before);
    assert_eq!(picture(outside.path()), untouched);
}

#[tokio::test]
async fn nor_one_that_is_planted_while_it_runs() {
    let outside = TempDir::new().unwrap();
    let project = Project::new(&[("folder/a", "a")]);
    let start = project.save().await;
    project.agent(|| project.remove("folder/a")).await;
    let folder = project.path("folder");
    let target = outside.path().to_owned();
    project
        .store
        .before(watched_store::Operation::GetBlob, 0, async move {
            fs::remove_dir(&folder)?;
            Ok(symlink(target, folder)?)
        });
    let restored = project.checkpoints.restore(start).await.unwrap();
    assert!(
        matches!(left_out(&restored)[..], [("folder/a", Reason::Failed(_))]),
        "{restored}"
    );
    assert_eq!(outside.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_read_only_jail_restores_nothing_and_says_why() {
    let mut project = Project::new(&[("a", "old")]);
    let start = project.save().await;
    project.agent(|| project.write("a", "new")).await;
    project.jail = project.jail.clone().read_only();
    let restored = project.open("chat").restore(start).await.unwrap();
    assert!(restored.to_string().contains("read-only"), "{restored}");
    assert_eq!(project.read("a"), "new");
}
