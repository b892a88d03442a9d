//! Whether a long session makes its host grow.

use std::fs;
use std::time::Duration;

use benches::{Target, report, resident_memory};

use crate::jobs::{session_shell, workspace};

/// The allocator's arenas and the cache of thread stacks fill during these.
const WARM_UP: usize = 500;
/// Each call makes a folder with a denied name in it, and removes that of the call before.
const SCRIPT: &str = r#"rm -rf "d$N"; export N=$((N + 1)); mkdir "d$N"; echo A=1 | tee "d$N/.env""#;

/// This reads the resident memory, so it goes before anything that leaves freed memory to reuse.
pub fn after_commands(count: usize) {
    let root = workspace(50, 20);
    let mut run = session_shell(root.path(), SCRIPT);
    let mut holdings_after = |count| {
        (0..count).for_each(|_| run());
        // The last command's namespace is released after its result is given.
        std::thread::sleep(Duration::from_millis(200));
        holdings()
    };
    let (before, after) = (holdings_after(WARM_UP), holdings_after(count));
    let rows = [
        ("descriptors", "", 0.0),
        ("inotify watches", "", 0.0),
        ("memory", " MB", 1.0),
    ];
    for (index, (name, unit, at_most)) in rows.into_iter().enumerate() {
        let (before, after) = (before[index], after[index]);
        report(
            &format!("A session's `run_shell`, {name} added to the host"),
            &format!("{count} commands"),
            after - before,
            unit,
            Target::AtMost(at_most),
            &format!("{before} before, {after} after"),
        );
    }
}

fn holdings() -> [f64; 3] {
    let entries = fs::read_dir("/proc/self/fdinfo").expect("the list of descriptors");
    let texts: Vec<_> = entries
        .flatten()
        .flat_map(|entry| fs::read_to_string(entry.path()))
        .collect();
    let watches: usize = texts
        .iter()
        .map(|text| text.matches("inotify wd:").count())
        .sum();
    let megabytes = (resident_memory() / 1000) as f64 / 1000.0;
    [texts.len() as f64, watches as f64, megabytes]
}
