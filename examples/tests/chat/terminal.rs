use serde_json::json;
use test_support::{Response, Server};

use crate::model::{begin, call, last_heard, say, shell, write};
use crate::watched::Watched;
use crate::{Folders, HOSTILE, assert_harmless};

#[test]
#[ignore = "needs the sandbox's kernel features and setsid"]
fn a_diff_comes_before_the_question_and_always_is_remembered() {
    let folders = Folders::new(&[("a.txt", "old\n")]);
    let server = Server::queue([
        write("a.txt", "refused\n"),
        write("a.txt", "steered\n"),
        write("a.txt", "once\n"),
        write("a.txt", "always\n"),
        write("a.txt", "unasked\n"),
        say("Written."),
    ]);
    let mut chat = Watched::in_terminal(&folders.chat(&server));
    chat.expect("> ").press("Go.\n");

    chat.expect("-old")
        .expect("+refused")
        .expect("Allow?")
        .press("n\n");
    chat.expect("+steered")
        .expect("Allow?")
        .press("Use capitals.\n");
    chat.expect("+once").expect("Allow?");
    assert_eq!(folders.read("a.txt").unwrap(), "old\n");
    assert!(last_heard(&server, "tool")[1].contains("Use capitals."));

    chat.press("y\n")
        .expect("-once")
        .expect("[a]lways")
        .press("a\n");
    chat.expect("Written.").expect("> ");
    assert_eq!(folders.read("a.txt").unwrap(), "unasked\n");

    chat.press("/undo\n").expect("Undid").expect("> ");
    assert_eq!(folders.read("a.txt").unwrap(), "old\n");
    assert!(chat.leave().success());
}

#[test]
#[ignore = "needs the sandbox's kernel features and setsid"]
fn output_comes_early_and_a_line_steers() {
    let folders = Folders::new(&[]);
    let server = Server::queue([
        shell("echo $((6 * 7)) so far; until [ -e go ]; do sleep 0.05; done"),
        say("Steered."),
    ]);
    let mut chat = Watched::in_terminal(&folders.lasting_chat(&server));
    chat.press("Go.\n")
        .expect("call run_shell")
        .expect("| 42 so far");
    chat.press("Use tabs.\n/cost\n")
        .expect("before its next turn");
    std::fs::write(folders.project().join("go"), "").unwrap();

    chat.expect("Steered.").expect("2020 tokens");
    assert_eq!(last_heard(&server, "user"), ["Go.", "Use tabs."]);
    assert!(chat.leave().success());
}

#[test]
#[ignore = "needs the sandbox's kernel features and setsid"]
fn ctrl_c_interrupts_a_reply_a_command_and_a_question_and_keeps_what_was_done() {
    let folders = Folders::new(&[]);
    let server = Server::queue([
        begin("Half of it, and "),
        shell("echo kept > a.txt; echo $((6 * 7)); sleep 600"),
        write("b.txt", "never"),
        shell("cat a.txt"),
        say("Still here."),
    ]);
    let mut chat = Watched::in_terminal(&folders.chat(&server));
    chat.expect("> ").press("\x03").expect("Ctrl-D");
    chat.press("One.\n")
        .expect("Half of it")
        .press("\x03")
        .expect("cancelled")
        .expect("> ");
    chat.press("Two.\n")
        .expect("Allow?")
        .press("y\n")
        .expect("| 42");
    chat.press("\x03").expect("cancelled").expect("> ");
    chat.press("Three.\n")
        .expect("Allow?")
        .press("\x03")
        .expect("> ");
    chat.press("Four.\n")
        .expect("Allow?")
        .press("y\n")
        .expect("| kept")
        .expect("Still here.");

    assert_eq!(folders.read("b.txt"), None);
    assert!(last_heard(&server, "assistant")[0].starts_with("Half of it"));
    assert_eq!(last_heard(&server, "tool").len(), 3);
    assert!(chat.leave().success());
}

#[test]
#[ignore = "needs the sandbox's kernel features and setsid"]
fn a_question_and_a_sub_agents_approval_reach_the_person() {
    let folders = Folders::new(&[]);
    let server = Server::queue([
        call(
            "write_todos",
            json!({"todos": [{"content": "Choose", "status": "in_progress"}]}),
        ),
        call(
            "ask_user",
            json!({"question": "Which?", "options": ["red", "blue"]}),
        ),
        call("delegate", json!({"task": "Paint it."})),
        write("a.txt", "blue\n"),
        say("Painted."),
        say("All done."),
    ]);
    let mut chat = Watched::in_terminal(&folders.chat(&server));
    chat.press("Go.\n")
        .expect("[>] Choose")
        .expect("2. blue")
        .expect("Your answer: ")
        .press("2\n");
    chat.expect("call delegate: Paint it.")
        .expect("\n    call write_file")
        .expect("+blue")
        .expect("Allow?")
        .press("y\n");
    chat.expect("    message: Painted.").expect("All done.");

    assert_eq!(last_heard(&server, "tool")[1], "blue");
    assert_eq!(folders.read("a.txt").unwrap(), "blue\n");
    assert!(chat.leave().success());
}

#[test]
#[ignore = "needs the sandbox's kernel features and setsid"]
fn nothing_from_a_model_a_file_or_a_server_drives_the_terminal() {
    let folders = Folders::new(&[("a.txt", HOSTILE)]);
    std::fs::create_dir_all(folders.project().join(".agents/skills").join(HOSTILE)).unwrap();
    let server = Server::queue([
        write(HOSTILE, HOSTILE),
        shell(&format!("cat a.txt; ls # {HOSTILE}")),
        call("read_file", json!({"path": "a.txt"})),
        call(HOSTILE, json!({HOSTILE: HOSTILE})),
        call("write_todos", json!({"todos": [{"content": HOSTILE}]})),
        call(
            "ask_user",
            json!({"question": HOSTILE, "options": [HOSTILE]}),
        ),
        say(&format!("{HOSTILE}\r\nThe end.")),
        Response::json(&json!({"error": {"message": HOSTILE}})).status(400),
    ]);
    let mut chat = Watched::in_terminal(&folders.chat(&server));
    chat.expect("passed over").press("Go.\n");
    chat.expect("Allow?")
        .press("y\n")
        .expect("Allow?")
        .press("y\n");
    chat.expect("Your answer: ").press("1\n");
    chat.expect(r"A\u{1b}]0;title\u{7}B")
        .expect("The end.")
        .expect("> ");
    chat.press("/undo\n").expect("Undid").expect("> ");
    chat.press("Again.\n").expect("provider_error");
    assert!(chat.leave().success());
    assert_harmless(&chat.shown());
}
