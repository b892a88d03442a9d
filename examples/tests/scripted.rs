//! The examples that need no arguments.

mod support;

use agent_core::audit::AuditRecord;

fn stdout_of(name: &str) -> String {
    let output = support::example(name).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn own_loop_finishes_from_stored_state() {
    assert_eq!(
        stdout_of("own_loop"),
        "ok after 2 turns: They need water.\n"
    );
}

#[test]
fn custom_gives_a_typed_answer() {
    assert_eq!(stdout_of("custom"), "140 bolts\n");
}

#[test]
fn approval_holds_the_write_until_it_is_approved() {
    let output = stdout_of("approval");
    let lines: Vec<_> = output.lines().collect();
    assert_eq!(
        lines[0],
        "a call waits for approval; the changelog exists: false"
    );
    assert_eq!(lines[2], "the model finished; the changelog exists: true");
}

#[test]
fn quickstart_shows_a_refusal_a_fix_and_their_records() {
    let output = stdout_of("quickstart");
    assert!(output.starts_with("The model here is scripted"));
    assert!(output.contains(r#""error":"lexical_escape""#) && !output.contains("Not for agents"));
    assert!(output.contains("+    values.iter().sum::<f64>() / values.len() as f64"));
    assert!(output.contains("Left out: running the test") || output.contains("call run_command"));
}

#[test]
#[ignore = "needs Landlock"]
fn quickstart_sees_the_test_fail_and_then_pass() {
    let toolchain = ["HOME", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"];
    let toolchain = toolchain
        .into_iter()
        .filter_map(|name| Some((name, std::env::var_os(name)?)));
    let output = String::from_utf8(
        support::example("quickstart")
            .envs(toolchain)
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap();
    let records = output
        .lines()
        .filter_map(|line| serde_json::from_str::<AuditRecord>(line).ok());
    assert_eq!(
        Vec::from_iter(records.filter_map(|record| record.exit_code)),
        [101, 0],
        "{output}"
    );
}
