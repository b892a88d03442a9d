use std::fs;
use std::os::unix::fs::symlink;
use std::thread;

use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::{CANARY, Site, names_in, on_both_paths};

/// What `a/b` or `a/b/file` trades places with: links to the canary outside, and to one under a denied name.
const SWAPS: [(&str, &str); 4] = [
    ("a/b", "a/absolute"),
    ("a/b", "a/relative"),
    ("a/b", "a/denied"),
    ("a/b/file", "a/leaf"),
];

#[test]
fn no_call_escapes_while_folders_turn_into_links() {
    on_both_paths(|site| race(site, 1_000));
}

#[test]
#[ignore = "needs a minute or so for 100,000 reads and as many synced writes on each path"]
fn no_call_in_100_000_escapes_while_folders_turn_into_links() {
    on_both_paths(|site| race(site, 100_000));
}

/// Escaped reads are caught as they happen, and escaped writes by the checks on the canaries afterwards.
fn race(site: &Site, rounds: usize) {
    site.put("a/b/file", "inside");
    let denied = site.put(".git/file", CANARY);
    site.link("a/absolute", &site.outside);
    site.link("a/relative", "../../root-OTHER");
    site.link("a/denied", "../.git");
    let [file, leaf] = [SWAPS[3].0, SWAPS[3].1].map(|path| site.root.join(path));
    symlink(site.outside.join("file"), &leaf).unwrap();
    thread::scope(|scope| {
        let caller = scope.spawn(|| call(site, rounds));
        while !caller.is_finished() {
            for (real, link) in SWAPS.into_iter().flat_map(|swap| [swap, swap]) {
                let [real, link] = [real, link].map(|path| site.root.join(path));
                renameat_with(CWD, real, CWD, link, RenameFlags::EXCHANGE).unwrap();
            }
            // A write that lands while the link is in the file's place replaces the link.
            if !leaf.is_symlink() {
                fs::remove_file(&leaf).unwrap();
                symlink(site.outside.join("file"), &leaf).unwrap();
            }
        }
    });
    assert_eq!(fs::read_to_string(file).unwrap(), "inside");
    assert_eq!(names_in(&site.root.join(".git")), ["file"]);
    assert_eq!(fs::read_to_string(denied).unwrap(), CANARY);
}

/// Goes on until both sides of the swap were met often, so that a race that never happened cannot pass.
fn call(site: &Site, rounds: usize) {
    let mut round = 0;
    let mut served = 0;
    let mut refused = 0;
    let mut unguarded_escapes = 0;
    while round < rounds || served.min(refused).min(unguarded_escapes) < 20 {
        round += 1;
        let read = site
            .read("a/b/file")
            .map(|content| assert_eq!(content, "inside"));
        let written = site.jail.write(
            if round % 4 == 0 {
                "a/b/new/file"
            } else {
                "a/b/file"
            },
            "inside",
        );
        for succeeded in [read.is_ok(), written.is_ok()] {
            *if succeeded { &mut served } else { &mut refused } += 1;
        }
        let unguarded = fs::read_to_string(site.root.join("a/b/file"));
        unguarded_escapes += usize::from(unguarded.is_ok_and(|content| content == CANARY));
    }
}
