use std::fs;
use std::os::unix::fs::symlink;

use agent_core::capability::ChangeKind::{Added, Modified, Removed};
use agent_providers::mission::MissionStatus;

use crate::support::{Place, assert_done, assert_ended, assert_has, change, chmod, doing};

#[tokio::test]
async fn changes_are_found_by_looking() {
    let place = Place::new();
    for name in ["same", "rewritten", "src/edited", "gone", "mode", "build/cache"] {
        place.write(name, "one\ntwo\n");
    }
    place.write("large", vec![b'x'; 2 << 20]);
    place.write("large-same", vec![b'x'; 2 << 20]);
    let (root, canary) = (place.path(""), place.install("canary", "canary"));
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

    let found: Vec<_> =
        finished.receipt.artifacts.iter().map(|it| (&*it.path, it.change, it.sha256.is_some())).collect();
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
    assert_has(diff, "--- a/src/edited\n+++ b/src/edited\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n");
    assert_has(diff, "--- a/gone\n+++ /dev/null\n");
    assert_has(diff, "+++ \"b/new\\nname\"\n");
    assert_has(diff, "Files a/large and b/large differ\n");
    assert!(!diff.contains("canary"));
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
    for (content, status) in [("right", MissionStatus::Done), ("wrong", MissionStatus::Rejected)] {
        let place = Place::new();
        let registry =
            doing(move |job| assert!(job.grant().unwrap().jail().write("answer", content).is_ok()));
        let task = change().with_test("/bin/sh", ["-c", "touch by-test; grep -q right answer"]);
        let finished = place.run(registry, task).await;
        assert_eq!(finished.receipt.status, status, "{finished:?}");
        assert!(place.path("by-test").exists() && finished.work.changes.len() == 1);
    }
}
