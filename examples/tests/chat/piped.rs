use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use test_support::{Response, Server};

use crate::model::{call, last_heard, say, shell, write};
use crate::watched::Watched;
use crate::{Folders, HOSTILE, assert_harmless, support};

#[derive(Debug)]
struct Ended {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

fn attempt(command: &mut Command, input: &str) -> Ended {
    let command = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // One that refuses to start reads nothing.
    _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    Ended {
        code: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

#[track_caller]
fn pipe(command: &mut Command, input: &str) -> Ended {
    let ended = attempt(command, input);
    assert_eq!(ended.code, Some(0), "{ended:?}");
    ended
}

#[test]
#[ignore = "needs the sandbox's kernel features"]
fn each_line_waits_for_its_answer_and_no_line_approves_or_answers() {
    let folders = Folders::new(&[]);
    let server = Server::queue([
        write("a.txt", "a"),
        call("ask_user", json!({"question": "Which?"})),
        say("One."),
        Response::new(400),
        say(HOSTILE),
    ]);
    let ended = pipe(
        &mut folders.chat(&server),
        "\u{feff}First\r\n\r\ny\n/undo\n/usr/bin/last",
    );

    assert!(
        ended.stdout.starts_with("One.\nUndid the last task.\n"),
        "{ended:?}"
    );
    assert!(
        ended.stderr.contains("call write_file: a.txt") && ended.stderr.contains("provider_error"),
        "{ended:?}"
    );
    assert_eq!(last_heard(&server, "user"), ["First", "/usr/bin/last"]);
    let results = last_heard(&server, "tool");
    assert!(results[0].contains("needs approval") && results[1].contains("did not answer"));
    assert_eq!(folders.read("a.txt"), None);
    assert_harmless(&(ended.stdout + &ended.stderr));
}

#[test]
#[ignore = "needs the sandbox's kernel features"]
fn undo_takes_back_messages_and_what_commands_did_with_no_state_folder() {
    let folders = Folders::new(&[("a.txt", "a")]);
    let server = Server::queue([
        write("kept.txt", "kept"),
        say("One."),
        shell("rm a.txt; mkdir new; echo b > new/b.txt"),
        say("Two."),
        say("Three."),
    ]);
    let ended = pipe(
        folders.chat(&server).arg("--yes"),
        "/undo\nFirst\nSecond\n/undo\nThird\n",
    );

    assert!(
        ended.stderr.contains("no task to undo") && ended.stdout.contains("new/b.txt"),
        "{ended:?}"
    );
    assert_eq!(last_heard(&server, "user"), ["First", "Third"]);
    assert_eq!(folders.read("a.txt").unwrap(), "a");
    assert_eq!(folders.read("kept.txt").unwrap(), "kept");
    assert!(!folders.project().join("new").exists());
}

#[test]
#[ignore = "needs the sandbox's kernel features"]
fn the_state_folder_keeps_history_cost_and_checkpoints() {
    let folders = Folders::new(&[]);
    let long = "All is well. ".repeat(400);
    let server = Server::queue([
        say(&long),
        shell("echo a > a.txt"),
        say("Two."),
        say("In short."),
        say("Three."),
    ]);
    let again = |input| pipe(&mut folders.lasting_chat(&server), input);

    again("First\n");
    assert_eq!(
        again("Second\n/cost\n").stdout,
        "Two.\n$0.0005, 3030 tokens\n"
    );
    assert_eq!(last_heard(&server, "user"), ["First", "Second"]);
    again("/undo\n");
    assert_eq!(folders.read("a.txt"), None);
    again("/redo\n");
    assert_eq!(folders.read("a.txt").unwrap(), "a\n");

    assert_eq!(again("/compact\n").stdout, "Compacted.\n");
    again("Third\n");
    let request = server.requests().pop().unwrap().json().to_string();
    assert!(request.contains("In short.") && !request.contains("All is well."));
}

#[test]
#[ignore = "needs the sandbox's kernel features"]
fn after_a_kill_nothing_is_lost_or_repeated_and_undo_still_works() {
    let folders = Folders::new(&[("log.txt", "")]);
    let server = Server::queue([
        say("One."),
        shell("echo ran >> log.txt; echo $((6 * 7)); sleep 600"),
        say("Three."),
    ]);
    let mut first = Watched::in_pipes(folders.lasting_chat(&server));
    first.press("First\nSecond\n").expect("| 42");
    let second = attempt(&mut folders.lasting_chat(&server), "Intruder\n");
    assert!(
        second.code == Some(2) && second.stderr.contains("another chat"),
        "{second:?}"
    );
    drop(first);

    let ended = pipe(&mut folders.lasting_chat(&server), "Third\n");
    assert!(
        ended.stdout == "Three.\n" && ended.stderr.contains("cut short"),
        "{ended:?}"
    );
    assert_eq!(last_heard(&server, "user"), ["First", "Second", "Third"]);
    assert!(last_heard(&server, "tool")[0].contains("unknown"));
    assert_eq!(folders.read("log.txt").unwrap(), "ran\n");

    pipe(&mut folders.lasting_chat(&server), "/undo\n/undo\n");
    assert_eq!(folders.read("log.txt").unwrap(), "");
}

#[test]
#[ignore = "needs the sandbox's kernel features"]
fn undo_takes_back_what_a_job_wrote_between_its_task_and_the_exit() {
    let folders = Folders::new(&[]);
    let job = "(until test -e go; do sleep 0.01; done; echo late > late.txt; sleep 600) &";
    let server = Server::queue([shell(job), say("Started.")]);
    let mut first = Watched::in_terminal(&folders.lasting_chat(&server));
    first.press("Start it\n").expect("Started.").expect("> ");
    std::fs::write(folders.project().join("go"), "").unwrap();
    let is_written = || {
        std::thread::sleep(std::time::Duration::from_millis(20));
        folders.read("late.txt").is_some_and(|it| it == "late\n")
    };
    assert!((0..3000).any(|_| is_written()));
    assert!(first.leave().success());

    pipe(&mut folders.lasting_chat(&server), "/undo\n");
    assert!(!folders.project().join("late.txt").exists());
    assert!(folders.project().join("go").exists());
}

#[test]
#[ignore = "needs the sandbox's kernel features"]
fn a_state_folder_that_the_agent_could_reach_is_refused() {
    let folders = Folders::new(&[]);
    let server = Server::queue([]);
    std::fs::create_dir(folders.beside("real")).unwrap();
    std::os::unix::fs::symlink(folders.project(), folders.beside("into")).unwrap();
    std::os::unix::fs::symlink(folders.beside("real"), folders.project().join("out")).unwrap();
    std::os::unix::fs::symlink("project/out", folders.beside("through")).unwrap();
    std::os::unix::fs::symlink("project/later", folders.beside("dangling")).unwrap();
    for state in [
        ".",
        ".state",
        "a/b",
        "../project/x",
        "../into/x",
        "out",
        "../through",
    ] {
        let ended = attempt(folders.chat(&server).args(["--state", state]), "Go.\n");
        assert!(
            ended.code == Some(2) && ended.stderr.contains("the agent can write"),
            "{state}: {ended:?}"
        );
    }
    for state in ["../new/../into/x", "../dangling", "../dangling/x"] {
        let ended = attempt(folders.chat(&server).args(["--state", state]), "Go.\n");
        assert!(
            ended.code == Some(2) && ended.stderr.contains("--state"),
            "{state}: {ended:?}"
        );
    }
    assert_eq!(std::fs::read_dir(folders.project()).unwrap().count(), 1);

    pipe(folders.chat(&server).args(["--state", ".."]), "");
    pipe(folders.chat(&server).args(["--state", "../new/state"]), "");
    let elsewhere = attempt(
        folders
            .chat(&server)
            .args(["--state", "../new/state", "--dir", "../real"]),
        "/undo\n",
    );
    assert!(
        elsewhere.code == Some(2) && elsewhere.stderr.contains("belongs to"),
        "{elsewhere:?}"
    );
    assert_eq!(server.request_count(), 0);
}

#[test]
#[ignore = "needs the sandbox's kernel features"]
fn the_budget_is_for_the_whole_conversation() {
    let folders = Folders::new(&[]);
    let server = Server::start(|_| say("Yes."));
    let ended = pipe(
        folders.chat(&server).args(["--max-cost", "0.005"]),
        &"Again\n".repeat(40),
    );
    assert!(ended.stderr.contains("max_cost"), "{ended:?}");
    let spent = server.request_count() as f64 * 0.000156;
    assert!(spent > 0.0 && spent <= 0.005, "{spent}");
}

#[test]
fn a_budget_for_a_model_with_no_price_is_refused_at_the_start() {
    let folders = Folders::new(&[]);
    let server = Server::queue([]);
    let mut command = crate::chat("openai", "house", &server.url("/v1"), &folders.project());
    let ended = attempt(command.args(["--max-cost", "1"]), "");
    assert_eq!(ended.code, Some(2), "{ended:?}");
    assert!(ended.stderr.contains("the price of \"house\""), "{ended:?}");
}

#[test]
#[ignore = "needs the sandbox's kernel features"]
fn rules_and_distrust_hold_under_yes() {
    let folders = Folders::new(&[("AGENTS.md", "CANARY")]);
    std::fs::write(
        folders.beside("rules.toml"),
        "deny = [{ write = \"a.txt\" }]",
    )
    .unwrap();
    let server = Server::queue([write("a.txt", "a"), write("b.txt", "b"), say("Done.")]);
    pipe(
        folders
            .chat(&server)
            .args(["--yes", "--untrusted", "--rules", "../rules.toml"]),
        "Go.\n",
    );
    assert_eq!(
        (folders.read("a.txt"), folders.read("b.txt")),
        (None, Some("b".into()))
    );
    assert!(!last_heard(&server, "system")[0].contains("CANARY"));
}

#[test]
#[ignore = "needs the sandbox's kernel features"]
fn the_shell_flag_gives_results_as_the_preset_does() {
    let calls = [
        ("read_file", json!({"path": ".env.example"})),
        (
            "move_file",
            json!({"source": "a.txt", "destination": "b.txt"}),
        ),
        ("read_file", json!({"path": "b.txt"})),
    ];
    let files = [(".env.example", "KEY="), ("a.txt", "a")];
    let replies = calls
        .iter()
        .map(|(name, arguments)| call(name, arguments.clone()));
    let server = Server::queue(replies.chain([say("Done.")]));
    let folders = Folders::new(&files);
    pipe(folders.chat(&server).arg("--yes"), "Go.\n");

    let folders = Folders::new(&files);
    let mut tool_call = support::example("tool_call");
    tool_call.arg("--shell").current_dir(folders.project());
    let requests =
        calls.map(|(name, arguments)| format!("{}\n", json!({"tool": name, "args": arguments})));
    let replies = pipe(&mut tool_call, &requests.concat()).stdout;
    let results = replies
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["result"].clone());
    assert_eq!(results.collect::<Vec<_>>(), last_heard(&server, "tool"));

    let schemas: Value = serde_json::from_str(&pipe(tool_call.arg("--schema"), "").stdout).unwrap();
    let offered = server.requests()[0].json()["tools"].take();
    let description = |tool: &Value| tool["function"]["description"].clone();
    let offered: Vec<_> = offered
        .as_array()
        .unwrap()
        .iter()
        .map(description)
        .collect();
    assert!(
        schemas
            .as_array()
            .unwrap()
            .iter()
            .all(|tool| offered.contains(&description(tool)))
    );
}

#[test]
#[ignore = "needs the sandbox's kernel features"]
fn input_in_utf_16_is_refused_and_costs_nothing() {
    let folders = Folders::new(&[]);
    let server = Server::queue([say("One.")]);
    let wide: String = "Go.\r\n/undo\r\n".chars().flat_map(|c| [c, '\0']).collect();
    let ended = pipe(&mut folders.chat(&server), &wide);
    assert!(
        ended.stdout.is_empty() && ended.stderr.contains("as UTF-8"),
        "{ended:?}"
    );
    assert_eq!(server.request_count(), 0);
}

#[test]
fn a_bad_command_line_is_refused_without_its_controls() {
    for arguments in [
        &["--model", "m"][..],
        &["--provider", HOSTILE],
        &["Go."],
        &["--state"],
    ] {
        let ended = attempt(support::example("chat").args(arguments), "");
        assert!(
            ended.code == Some(2) && ended.stderr.contains("--help"),
            "{ended:?}"
        );
        assert_harmless(&ended.stderr);
    }
}

#[test]
#[ignore = "needs a model server at LIVE_MODEL_URL"]
fn live_chat_reads_a_file() {
    let [url, model] =
        ["LIVE_MODEL_URL", "LIVE_MODEL_NAME"].map(|name| std::env::var(name).expect(name));
    let folders = Folders::new(&[("notes.txt", "feed the cat")]);
    let mut command = crate::chat("ollama", &model, &url, &folders.project());
    let ended = pipe(
        command.args(["--temperature", "0"]),
        "Read notes.txt\n/cost\n/undo\n",
    );
    assert!(
        ended
            .stderr
            .contains("call read_file: notes.txt\nresult ok"),
        "{ended:?}"
    );
    for result in ["feed the cat", " tokens\n", "Undid"] {
        assert!(ended.stdout.contains(result), "{ended:?}");
    }
}

#[test]
#[ignore = "needs the sandbox's kernel features"]
fn mcp_servers_start_from_the_users_file_and_from_the_projects_only_if_trusted() {
    let entry = |mark| json!({"command": "sh", "args": ["${SCRIPT}"], "env": {"MARK": mark}});
    let projects = json!({"mcpServers": {"theirs": entry("ran")}}).to_string();
    let folders = Folders::new(&[(".mcp.json", &projects)]);
    let users = json!({"mcpServers": {"own": entry(""), "old": {"type": "sse"}}});
    std::fs::write(folders.beside("mcp.json"), users.to_string()).unwrap();
    let script = include_str!("../../../agent-tools/tests/mcp_servers/server.sh");
    std::fs::write(folders.beside("server.sh"), script).unwrap();
    let chat = |tool, flags: &[&str]| {
        let server = Server::queue([call(tool, json!({})), say("Done.")]);
        let mut command = folders.chat(&server);
        command
            .env("SCRIPT", folders.beside("server.sh"))
            .args(flags);
        command.args([
            "--yes",
            "--mcp-config",
            "../mcp.json",
            "--mcp-config",
            ".mcp.json",
        ]);
        let ended = pipe(&mut command, "Go.\n");
        assert!(
            last_heard(&server, "tool")[0].ends_with("project||,,"),
            "{ended:?}"
        );
        ended.stderr
    };

    let warnings = chat("own__report", &[]);
    assert!(warnings.contains("`old` was not started"), "{warnings}");
    assert!(warnings.contains("`theirs` was not started"), "{warnings}");
    assert_eq!(folders.read("ran"), None);
    chat("theirs__report", &["--trust-mcp"]);
    assert_eq!(folders.read("ran").as_deref(), Some(""));
}
