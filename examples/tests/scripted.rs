//! The examples that need no arguments.

mod support;

fn stdout_of(name: &str) -> String {
    let output = support::example(name).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn own_loop_finishes_from_stored_state() {
    assert_eq!(stdout_of("own_loop"), "ok after 2 turns: They need water.\n");
}

#[test]
fn custom_gives_a_typed_answer() {
    assert_eq!(stdout_of("custom"), "140 bolts\n");
}

#[test]
fn approval_holds_the_write_until_it_is_approved() {
    let output = stdout_of("approval");
    let lines: Vec<_> = output.lines().collect();
    assert_eq!(lines[0], "a call waits for approval; the changelog exists: false");
    assert_eq!(lines[2], "the model finished; the changelog exists: true");
}
