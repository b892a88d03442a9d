#![cfg(unix)]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use agent_core::text::{Capture, Captured, Redactor, Spills};

fn spill(spills: &Spills, text: &str) -> Captured {
    let mut capture = Capture::new(300).spill_after(spills, 10);
    capture.push(text.as_bytes());
    capture.finish()
}

fn read(spills: &Spills, result: &Captured) -> Option<String> {
    spills
        .open(result.spill.as_ref()?)
        .map(|file| std::io::read_to_string(file).unwrap())
}

#[test]
fn past_a_megabyte_the_whole_output_is_saved_clean() {
    let spills = Spills::new();
    let redactor = Redactor::new();
    redactor.register("open-sesame");
    let run = |lines| {
        let mut capture = Capture::new(1000).redact(&redactor).spill(&spills);
        capture.push(
            "\x1b[1mkey open-sesame\x1b[0m.....\n"
                .repeat(lines)
                .as_bytes(),
        );
        capture.finish()
    };
    assert_eq!(run(50_000).spill, None);

    let result = run(50_001);
    assert!(
        result
            .text
            .lines()
            .next()
            .unwrap()
            .contains(result.spill.as_ref().unwrap())
    );
    for _ in 0..2 {
        assert!(read(&spills, &result) == Some("key [REDACTED].....\n".repeat(50_001)));
    }
}

#[test]
fn files_are_private_and_go_with_the_last_clone() {
    let spills = Spills::new();
    let clone = spills.clone();
    let path = spill(&spills, "more than ten bytes").spill.unwrap();
    let folder = Path::new(&path).parent().unwrap();
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(folder), mode(path.as_ref())), (0o700, 0o600));
    drop(spills);
    assert!(clone.open(&path).is_some());
    drop(clone);
    assert!(!folder.exists());
}

#[test]
fn only_its_own_files_open() {
    let spills = Spills::new();
    let path = spill(&spills, "more than ten bytes").spill.unwrap();
    assert!(Spills::new().open(&path).is_none());

    let canary = Path::new(&path).with_file_name("canary");
    fs::write(&canary, "canary").unwrap();
    assert!(spills.open(canary.to_str().unwrap()).is_none());

    fs::remove_file(&path).unwrap();
    std::os::unix::fs::symlink(&canary, &path).unwrap();
    assert!(spills.open(&path).is_none());
    fs::rename(&canary, &path).unwrap();
    assert!(spills.open(&path).is_none());
}

#[test]
fn a_file_stops_at_its_cap_and_the_oldest_make_room() {
    let spills = Spills::with_limits(101, 250);
    let results = [(); 3].map(|()| spill(&spills, &"é".repeat(500)));
    assert!(results[2].text.contains("its first 101 bytes"));
    let kept = Some("é".repeat(50));
    assert_eq!(
        results.each_ref().map(|result| read(&spills, result)),
        [None, kept.clone(), kept]
    );
    assert!(!Path::new(results[0].spill.as_ref().unwrap()).exists());
}

#[test]
fn a_spill_that_was_lost_midway_is_reported() {
    let spills = Spills::with_limits(100, 100);
    let mut slow = Capture::new(300).spill_after(&spills, 10);
    slow.push(b"more than ten bytes\n");
    spill(&spills, &"x".repeat(100));
    slow.push(b"the end\n");
    let result = slow.finish();
    assert_eq!(result.spill, None);
    assert!(result.text.contains("could not be saved") && result.text.ends_with("the end\n"));
}

#[test]
fn a_turn_of_long_outputs_is_kept_whole_and_each_take_has_its_own_file() {
    let spills = Spills::new();
    let mut capture = Capture::new(300).spill_after(&spills, 10);
    let take = |number| {
        capture.push(format!("the output number {number}\n").as_bytes());
        capture.take()
    };
    for (number, result) in Vec::from_iter((0..1024).map(take)).iter().enumerate() {
        assert_eq!(
            read(&spills, result),
            Some(format!("the output number {number}\n"))
        );
    }
}
