//! The `watch` example, run as a script would run it.

mod support;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use agent_core::event::Envelope;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

const PROMPT: &str = r#"{"type":"user","sessionId":"s1","cwd":"/app","message":{"role":"user","content":"Go."}}
"#;
const CALL: &str = r#"{"type":"assistant","message":{"role":"assistant","content":[{"type":"tool_use","id":"c1","name":"Bash","input":{"command":"ls"}}]}}
"#;

fn watch(arguments: &[&str], file: impl AsRef<Path>) -> Command {
    let mut command = support::example("watch");
    command.args(arguments).arg(file.as_ref());
    command
}

fn saved(content: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    file
}

/// The exit code, standard output and standard error.
fn run(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code().unwrap(),
        text(output.stdout),
        text(output.stderr),
    )
}

fn event(line: &str) -> String {
    Envelope::parse(line.as_bytes())
        .unwrap()
        .event()
        .unwrap()
        .to_string()
}

/// A running `watch`, which is killed if the test fails.
struct Following(Child, Receiver<String>);

impl Following {
    fn start(command: &mut Command) -> Self {
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (output, (sender, lines)) = (
            BufReader::new(child.stdout.take().unwrap()),
            mpsc::channel(),
        );
        std::thread::spawn(move || {
            output
                .lines()
                .try_for_each(|line| sender.send(line.unwrap()))
        });
        Self(child, lines)
    }

    /// The next line that holds `part`.
    fn line_with(&self, part: &str) -> String {
        let mut lines = (0..20).map(|_| self.1.recv_timeout(Duration::from_secs(60)).expect(part));
        lines.find(|line| line.contains(part)).expect(part)
    }

    /// Presses Ctrl-C, and returns standard error.
    fn interrupt(mut self) -> String {
        kill_process(Pid::from_child(&self.0), Signal::INT).unwrap();
        assert!(self.0.wait().unwrap().success());
        std::io::read_to_string(self.0.stderr.take().unwrap()).unwrap()
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn each_format_gives_an_envelope_a_line_from_a_file_or_a_pipe() {
    for (format, record) in [
        ("claude", PROMPT),
        (
            "codex",
            r#"{"type":"event_msg","payload":{"type":"user_message","message":"Go."}}"#,
        ),
        (
            "gemini",
            r#"{"id":"m1","type":"user","content":[{"text":"Go."}]}"#,
        ),
        (
            "hook",
            r#"{"hook_event_name":"UserPromptSubmit","prompt":"Go."}"#,
        ),
    ] {
        let (file, arguments) = (saved(record), ["--format", format]);
        let piped = run(watch(&arguments, "-").stdin(file.reopen().unwrap()));
        for (code, output, errors) in [run(&mut watch(&arguments, &file)), piped] {
            assert_eq!((code, &*errors), (0, ""));
            assert_eq!(
                Vec::from_iter(output.lines().map(event)),
                ["prompt: Go.", "status running: working"]
            );
        }
    }
}

#[test]
fn the_view_is_one_object_and_a_bad_line_is_only_reported() {
    let file = saved([PROMPT, "{torn\n", CALL].concat());
    let (code, output, errors) = run(&mut watch(&["--format", "claude", "--view"], &file));
    let view: Value = serde_json::from_str(&output).unwrap();
    assert_eq!(
        json!([
            code,
            view["harnessSessionId"],
            view["status"],
            view["tools"][0]["display"]
        ]),
        json!([0, "s1", "running_tool", "ls"])
    );
    assert!(errors.contains("the first is record 2"), "{errors}");
}

#[test]
fn a_mistake_is_named() {
    let (good, empty, dir) = (saved(PROMPT), saved("\n"), tempfile::tempdir().unwrap());
    let utf16 = saved(Vec::from_iter(
        format!("\u{feff}{PROMPT}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes),
    ));
    let cases: [(&[&str], &Path, _, _); 8] = [
        (&[], good.path(), 2, "--format is missing"),
        (
            &["--format", "aider"],
            good.path(),
            2,
            "claude, codex, gemini or hook",
        ),
        (
            &["--format", "claude", "--follow"],
            Path::new("-"),
            2,
            "--follow needs a file",
        ),
        (
            &["--format", "claude"],
            &dir.path().join("absent"),
            1,
            "absent: No such file",
        ),
        (
            &["--format", "claude", "--follow"],
            dir.path(),
            1,
            "only a regular file",
        ),
        (&["--format", "claude"], utf16.path(), 1, "UTF-16"),
        (&["--format", "claude"], empty.path(), 0, "is empty"),
        (&["--format", "codex"], good.path(), 0, "is --format right?"),
    ];
    for (arguments, file, expected, complaint) in cases {
        let (code, output, errors) = run(&mut watch(arguments, file));
        assert_eq!((code, &*output), (expected, ""), "{arguments:?}");
        assert!(errors.contains(complaint), "{errors}");
    }
}

#[test]
fn a_reader_may_leave_early() {
    let file = saved(PROMPT.repeat(2000));
    let mut command = watch(&["--format", "claude"], &file);
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
}

#[test]
fn following_waits_for_the_file_and_for_each_line() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("session.jsonl");
    let timers = [
        ("WATCH_POLL_MS", "10"),
        ("WATCH_IDLE_MS", "10"),
        ("WATCH_HEARTBEAT_MS", "-1"),
    ];
    let watch = Following::start(watch(&["--format", "claude", "--follow"], &path).envs(timers));
    watch.line_with("idle");

    let (mut file, (start, end)) = (File::create(&path).unwrap(), CALL.split_at(40));
    write!(file, "{PROMPT}{start}").unwrap();
    assert_eq!(event(&watch.line_with("user_prompt")), "prompt: Go.");
    watch.line_with("idle");
    write!(file, "{end}").unwrap();
    assert_eq!(event(&watch.line_with("tool_call")), "call Bash: ls");

    let errors = watch.interrupt();
    assert!(
        errors.contains("to appear") && errors.contains("heartbeat"),
        "{errors}"
    );
}

#[test]
fn a_followed_view_is_printed_at_each_change() {
    let file = saved(PROMPT);
    let watch = Following::start(&mut watch(
        &["--format", "claude", "--follow", "--view"],
        &file,
    ));
    watch.line_with(r#""currentTask":"working""#);
    File::options()
        .append(true)
        .open(&file)
        .unwrap()
        .write_all(CALL.as_bytes())
        .unwrap();
    assert!(
        watch
            .line_with(r#""currentTask":"running Bash: ls""#)
            .contains(r#""text":"Go.""#)
    );
    assert_eq!(watch.interrupt(), "");
}

#[test]
fn following_in_the_wrong_format_says_so() {
    let file = saved(PROMPT);
    let timers = [("WATCH_POLL_MS", "10"), ("WATCH_HEARTBEAT_MS", "10")];
    let watch = Following::start(watch(&["--format", "codex", "--follow"], &file).envs(timers));
    // Ctrl-C is caught only once the first batch is out.
    watch.line_with("idle");
    watch.line_with("idle");
    assert!(watch.interrupt().contains("is --format right?"));
}
