//! What a start costs, beside bubblewrap and in a large workspace.

use std::time::Duration;

use benches::{Target, report, side_by_side};

use crate::ROUNDS;
use crate::bubblewrap::bubblewrapped;
use crate::jobs::{sandboxed_true, session_shell, session_true, workspace};

pub fn beside_bubblewrap(folders: usize) {
    let (root, scratch) = (
        workspace(folders, 20),
        tempfile::tempdir().expect("a folder"),
    );
    let (root, scratch) = (root.path(), scratch.path());
    let size = format!("{} files in {folders} folders", 20 * folders);
    let bare = || bubblewrapped(root, scratch, &["/bin/true"]);
    let bash = bubblewrapped(root, scratch, &["/bin/bash", "-c", "true"]);
    let_age();

    let what = "Sandboxed `/bin/true`, time against bubblewrap";
    compare(what, &size, 0.5, sandboxed_true(root), bare());
    let what = "`/bin/true` in a session, time against bubblewrap";
    compare(what, &size, 0.35, session_true(root), bare());
    let what = "A session's `run_shell`, time against bash in bubblewrap";
    compare(what, &size, 0.35, session_shell(root, "true"), bash);
}

pub fn beside_an_empty_workspace(folders: usize) {
    let (large, empty) = (workspace(folders, 1), workspace(0, 0));
    let (large, empty) = (large.path(), empty.path());
    let size = format!("{folders} folders");
    let_age();

    let what = "Sandboxed `/bin/true`, time against an empty workspace";
    compare(
        what,
        &size,
        1.3,
        sandboxed_true(large),
        sandboxed_true(empty),
    );
    let what = "A session's `run_shell`, time against an empty workspace";
    compare(
        what,
        &size,
        1.3,
        session_shell(large, "true"),
        session_shell(empty, "true"),
    );
}

/// What changed in the last few seconds may be examined again for each command.
fn let_age() {
    std::thread::sleep(Duration::from_secs(4));
}

fn compare(what: &str, size: &str, at_most: f64, ours: impl FnMut(), baseline: impl FnMut()) {
    let (ours, theirs) = side_by_side(ROUNDS, ours, baseline);
    let ratio = ours.div_duration_f64(theirs);
    let readings = format!("{ours:.2?} against {theirs:.2?}");
    report(what, size, ratio, "×", Target::AtMost(at_most), &readings);
}
