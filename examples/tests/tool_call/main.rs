//! The `tool_call` example, driven as a script would drive it.

mod mcp;
mod mcp_streams;
#[path = "../support/mod.rs"]
mod support;

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};
use test_support::{Response, Server};

/// Waits for each reply before it sends the next request, as a host on the other end of a pipe does.
fn converse(dir: &Path, flags: &[&str], requests: &[&dyn std::fmt::Display]) -> Vec<Value> {
    let mut command = support::example("tool_call");
    let mut child = command
        .args(flags)
        .current_dir(dir)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut input, mut lines) = (
        child.stdin.take().unwrap(),
        BufReader::new(child.stdout.take().unwrap()).lines(),
    );
    let ask = |request| {
        writeln!(input, "{request}").unwrap();
        serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap()
    };
    let replies = requests.iter().map(ask).collect();
    drop(input);
    assert!(child.wait().unwrap().success());
    replies
}

#[test]
fn the_schema_lists_the_tools_that_the_flags_chose() {
    let names = |flags: &[&str]| -> Vec<String> {
        let project = tempfile::tempdir().unwrap();
        let output = support::example("tool_call")
            .arg("--schema")
            .args(flags)
            .current_dir(&project)
            .output()
            .unwrap();
        let tools: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
        tools
            .iter()
            .map(|tool| tool["function"]["name"].as_str().unwrap().to_owned())
            .collect()
    };
    let files = [
        "read_file",
        "search_files",
        "list_dir",
        "stat_file",
        "write_file",
        "edit_file",
        "multi_edit",
    ];
    assert_eq!(names(&[]), files);
    assert_eq!(names(&["--fetch"])[files.len()..], ["web_fetch"]);
}

#[test]
fn each_request_gets_a_line_and_a_bad_one_ends_nothing() {
    let project = tempfile::tempdir().unwrap();
    let write = json!({"tool": "write_file", "args": {"path": "a.txt", "content": "one\n"}});
    let read = format!(
        "{:#}",
        json!({"tool": "read_file", "args": {"path": "a.txt"}})
    );
    let denied = json!({"tool": "write_file", "args": {"path": ".env", "content": ""}});

    let replies = converse(project.path(), &[], &[&write, &"not json", &read, &denied]);

    assert_eq!(replies[0]["ok"], true);
    assert_eq!(replies[1]["code"], "invalid_request");
    assert_eq!(replies[2]["result"].as_str().unwrap().trim_end(), "1\tone");
    assert_eq!(replies[3]["code"], "sensitive_path");
}

#[test]
fn fetch_reaches_loopback_only_when_its_range_is_allowed() {
    let project = tempfile::tempdir().unwrap();
    let server = Server::start(|_| Response::text("a page"));
    let fetch = json!({"tool": "web_fetch", "args": {"url": server.url("/")}});

    assert_eq!(
        converse(project.path(), &["--fetch"], &[&fetch])[0]["code"],
        "blocked_loopback"
    );
    assert_eq!(server.connections(), 0);

    let replies = converse(
        project.path(),
        &["--fetch", "--allow-net", "127.0.0.1/32"],
        &[&fetch],
    );
    assert!(replies[0]["result"].as_str().unwrap().contains("a page"));
}

#[test]
#[ignore = "needs Landlock"]
fn commands_run_in_the_sandbox() {
    let outer = tempfile::tempdir().unwrap();
    let (project, canary) = (outer.path().join("project"), outer.path().join("canary"));
    std::fs::create_dir(&project).unwrap();
    std::fs::write(&canary, "unseen").unwrap();
    let run =
        |program| json!({"tool": "run_command", "args": {"command": program, "args": ["hello"]}});
    let shell =
        json!({"tool": "run_shell", "args": {"command": "echo made > a.txt; cat ../canary"}});

    let replies = converse(
        &project,
        &["--allow", "echo", "--shell"],
        &[&run("echo"), &run("cat"), &shell],
    );

    assert!(replies[0]["result"].as_str().unwrap().contains("hello"));
    assert_eq!(replies[1]["ok"], false);
    let result = replies[2]["result"].as_str().unwrap();
    assert!(
        result.starts_with("[exit: 1]") && !result.contains("unseen"),
        "{result}"
    );
    assert_eq!(
        std::fs::read_to_string(project.join("a.txt")).unwrap(),
        "made\n"
    );
}
