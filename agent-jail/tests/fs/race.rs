use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::thread;

use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::{CANARY, Site, on_both_paths};

#[test]
fn no_call_escapes_while_folders_turn_into_links() {
    on_both_paths(|site| race(site, 2_000));
}

#[test]
#[ignore = "needs a minute or so for 100,000 reads and synced writes on each path"]
fn no_call_in_100_000_escapes_while_folders_turn_into_links() {
    on_both_paths(|site| race(site, 100_000));
}

/// Escaped reads are caught here, and escaped writes by the check on the canary's folder afterwards.
fn race(site: &Site, calls: usize) {
    site.put("a/b/file", "inside");
    symlink(&site.outside, site.root.join("a/absolute")).unwrap();
    symlink("../../root-OTHER", site.root.join("a/relative")).unwrap();
    let swap = |link: &str| {
        renameat_with(CWD, site.root.join("a/b"), CWD, site.root.join(link), RenameFlags::EXCHANGE).unwrap();
    };
    thread::scope(|scope| {
        let caller = scope.spawn(|| call(site, calls));
        while !caller.is_finished() {
            for link in ["a/absolute", "a/absolute", "a/relative", "a/relative"] {
                swap(link);
            }
        }
    });
}

/// Goes on until both sides of the swap were met often, so that a race that never happened cannot pass.
fn call(site: &Site, calls: usize) {
    let (mut served, mut refused, mut unguarded_escapes) = (0, 0, 0);
    while served + refused < calls || served.min(refused).min(unguarded_escapes) < 20 {
        let read = site.read("a/b/file").map(|content| assert_eq!(content, "inside"));
        let path = Path::new(if served % 4 == 0 { "a/b/new/file" } else { "a/b/file" });
        for succeeded in [read.is_ok(), site.jail.write(path, "inside").is_ok()] {
            *if succeeded { &mut served } else { &mut refused } += 1;
        }
        let unguarded = fs::read_to_string(site.root.join("a/b/file"));
        unguarded_escapes += usize::from(unguarded.is_ok_and(|content| content == CANARY));
    }
}
