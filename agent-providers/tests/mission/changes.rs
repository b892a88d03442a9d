use std::fs;
use std::os::unix::fs::symlink;

use agent_core::CancellationToken;
use agent_core::capability::ChangeKind::{Added, Modified, Removed};
use agent_providers::mission::MissionStatus;

use crate::support::{KEY, Place, assert_done, assert_ended, assert_has, change, chmod, doing};

#[tokio::test]
async fn changes_are_found_by_looking() {
    let place = Place::new();
    for name in [
        "same",
        "rewritten",
        "src/edited",
        "gone",
        "mode",
        "build/cache",
    ] {
        place.write(name, "one\ntwo\n");
    }
    place.write("large", vec![b'x'; 2 << 20]);
    place.write("large-same", vec![b'x'; 2 << 20]);
    let root = place.path("");
    let canary = place.install("canary", "canary");
    let registry = doing(move |_| {
        let write = |name: &str, content: &[u8]| fs::write(root.join(name), content).unwrap();
        write("rewritten", b"one\ntwo\n");
        write("src/edited", b"one\n2\n");
        write("build/cache", b"");
        write("new\nname", b"abc");
        write("large", &vec![b'y'; 3 << 20]);
        fs::remove_file(root.join("gone")).unwrap();
        chmod(&root.join("mode"), 0o700);
        symlink(&canary, root.join("link")).unwrap();
    });
    let finished = place.run(registry, change().with_untracked("build")).await;
    assert_done(&finished);

    let found: Vec<_> = finished
        .receipt
        .artifacts
        .iter()
        .map(|it| (&*it.path, it.change, it.sha256.is_some()))
        .collect();
    let expected = [
        ("gone", Removed, false),
        ("large", Modified, true),
        ("link", Added, false),
        ("mode", Modified, true),
        ("new\nname", Added, true),
        ("src/edited", Modified, true),
    ];
    assert_eq!(found, expected);
    let abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_eq!(finished.receipt.artifacts[4].sha256.as_deref(), Some(abc));
    let diff = &finished.work.diff;
    assert_has(
        diff,
        "--- a/src/edited\n+++ b/src/edited\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n",
    );
    assert_has(diff, "--- a/gone\n+++ /dev/null\n");
    assert_has(diff, "+++ \"b/new\\012name\"\n");
    assert_has(diff, "Files a/large and b/large differ\n");
    assert!(!diff.contains("canary"));
}

#[tokio::test]
async fn the_diff_quotes_a_name_as_git_does() {
    let place = Place::new();
    let root = place.path("");
    let registry = doing(move |_| fs::write(root.join("red\x1b"), "one\r").unwrap());
    let finished = place.run(registry, change()).await;
    assert_done(&finished);
    let expected =
        "--- /dev/null\n+++ \"b/red\\033\"\n@@ -0,0 +1 @@\n+one\r\n\\ No newline at end of file\n";
    assert_eq!(finished.work.diff, expected);
}

#[tokio::test]
async fn a_providers_word_is_not_a_change() {
    assert_ended(
        &Place::new().run(doing(|_| {}), change()).await,
        MissionStatus::Rejected,
        "no file was changed",
    );
}

#[tokio::test]
#[ignore = "needs the sandbox"]
async fn the_hosts_test_decides() {
    for (content, status) in [
        ("right", MissionStatus::Done),
        ("wrong", MissionStatus::Rejected),
    ] {
        let place = Place::new();
        let registry =
            doing(move |job| assert!(job.grant().unwrap().jail().write("answer", content).is_ok()));
        let task = change().with_test("/bin/sh", ["-c", "touch by-test; grep -q right answer"]);
        let finished = place.run(registry, task).await;
        assert_eq!(finished.receipt.status, status, "{finished:?}");
        assert!(place.path("by-test").exists() && finished.work.changes.len() == 1);
    }
}

#[tokio::test]
async fn a_new_denied_name_is_listed_and_never_read() {
    let place = Place::new();
    fs::create_dir(place.path(".git")).unwrap();
    fs::write(place.path(".env"), "canary").unwrap();
    let root = place.path("");
    let registry = doing(move |_| {
        fs::write(root.join(".git/index"), "the host's own git").unwrap();
        fs::write(root.join(".envrc"), "canary").unwrap();
        fs::create_dir_all(root.join("sub/.git/hooks")).unwrap();
    });
    let finished = place.run(registry, change()).await;
    let found = finished
        .receipt
        .artifacts
        .iter()
        .map(|it| (&*it.path, it.change, it.sha256.is_some()));
    assert_eq!(
        Vec::from_iter(found),
        [(".envrc", Added, false), ("sub/.git", Added, false)]
    );
    assert!(!finished.work.diff.contains("canary"));
}

#[tokio::test]
async fn a_path_too_long_for_the_system_is_still_listed() {
    let place = Place::new();
    let root = place.path("");
    let registry = doing(move |_| {
        // Each half is short enough to make.
        let half = vec!["x".repeat(200); 12].join("/");
        for top in ["a", "b"] {
            fs::create_dir_all(root.join(top).join(&half)).unwrap();
        }
        fs::write(root.join("b").join(&half).join("hidden"), "").unwrap();
        fs::rename(root.join("b"), root.join("a").join(&half).join("b")).unwrap();
    });
    assert_eq!(
        place.run(registry, change()).await.receipt.artifacts.len(),
        1
    );
}

#[tokio::test]
async fn a_stopped_mission_does_not_wait_to_hash_large_files() {
    let place = Place::new();
    let token = CancellationToken::new();
    let root = place.path("");
    let stop = token.clone();
    let runner = place.runner(doing(move |_| {
        fs::File::create(root.join("large"))
            .unwrap()
            .set_len(8 << 20)
            .unwrap();
        fs::write(root.join("small"), "text").unwrap();
        stop.cancel();
    }));
    let finished = runner
        .run(place.mission(change()).cancel_on(token), "example")
        .await
        .unwrap();
    let hashed = finished
        .receipt
        .artifacts
        .iter()
        .map(|it| it.sha256.is_some());
    assert_eq!(Vec::from_iter(hashed), [false, true]);
}

#[tokio::test]
async fn a_credential_in_a_files_name_is_not_stored() {
    let place = Place::new();
    let named = place.path(KEY);
    let registry = doing(move |_| fs::write(&named, KEY).unwrap()).with_credential("A_KEY", KEY);
    let finished = place.run(registry, change()).await;
    assert_eq!(finished.receipt.artifacts[0].path, "[REDACTED]");
    assert!(!finished.work.diff.contains(KEY));
}
