use std::path::Path;

use agent_core::capability::{Capability, CodeChange, MediaExport};

use crate::{Fixed, assert_rejected, changed};

#[tokio::test]
async fn needs_a_diff_and_every_test() {
    let site = Fixed::default()
        .result("good", 0, "")
        .result("bad", 2, "1 of 3 failed");
    let task = CodeChange::new("Fix it.").with_test("/usr/bin/make", ["good"]);
    assert_eq!(task.check(&changed(&["a.c"]), &site).await, Ok(()));
    assert_rejected(
        task.check(&changed(&[]), &site).await,
        "no file was changed",
    );

    let failing = task.clone().with_test("/usr/bin/make", ["bad"]);
    assert_rejected(
        failing.check(&changed(&["a.c"]), &site).await,
        "exited with status 2\n1 of 3 failed",
    );
    let missing = task.with_test("/usr/bin/make", ["other"]);
    assert_rejected(
        missing.check(&changed(&["a.c"]), &site).await,
        "cannot start",
    );
}

#[tokio::test]
async fn protected_paths_must_stay_as_they_are() {
    let task = CodeChange::new("Fix it.").with_protected("./tests/");
    let site = Fixed::default();
    assert_rejected(
        task.check(&changed(&["a.c", "tests/a.c"]), &site).await,
        "\"tests/a.c\" is protected",
    );
    assert_eq!(task.check(&changed(&["tests.md"]), &site).await, Ok(()));
}

#[tokio::test]
async fn a_task_that_cannot_be_checked_is_refused_at_once() {
    let task = || CodeChange::new("Fix it.");
    for (task, part) in [
        (CodeChange::new(" \n"), "empty"),
        (task().with_test("make", ["check"]), "absolute path"),
        (
            task().with_protected("/project/tests"),
            "relative to the workspace",
        ),
        (
            task().with_protected("build/x").with_untracked("build"),
            "cannot be protected",
        ),
    ] {
        assert_rejected(task.prepare(&Fixed::default()).await, part);
    }
}

#[test]
fn states_its_access_and_its_type() {
    let task: &dyn Capability = &CodeChange::new("Fix it.").with_untracked("./build");
    let access = task.access();
    assert!(
        access.writes()
            && access.tracks(Path::new("build.rs"))
            && !access.tracks(Path::new("build/a.o"))
    );
    assert!(task.downcast::<CodeChange>().is_some() && task.downcast::<MediaExport>().is_none());
}
