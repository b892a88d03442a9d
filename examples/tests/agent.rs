//! The `agent` example, driven as a script would drive it.

mod support;

use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};
use test_support::{Response, Server};

fn agent(provider: &str, model: &str, url: &str, dir: &Path) -> Command {
    let mut command = support::example("agent");
    command
        .args(["--provider", provider, "--model", model, "--base-url", url])
        .arg("--dir")
        .arg(dir);
    command
}

fn scripted(server: &Server, dir: &Path) -> Command {
    let mut command = agent("openai", "gpt-4o-mini", &server.url("/v1"), dir);
    command.arg("--no-stream");
    command
}

fn reply(message: Value) -> Response {
    let usage = json!({"prompt_tokens": 1000, "completion_tokens": 10});
    Response::json(
        &json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}),
    )
}

fn call(name: &str, arguments: Value) -> Response {
    reply(
        json!({"tool_calls": [{"id": "same", "function": {"name": name, "arguments": arguments.to_string()}}]}),
    )
}

fn summary(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap_or_else(|error| panic!("{error}: {output:?}"))
}

#[test]
fn json_describes_a_run_whose_escape_was_refused() {
    let outer = tempfile::tempdir().unwrap();
    let (project, audit) = (
        outer.path().join("project"),
        outer.path().join("audit.jsonl"),
    );
    std::fs::create_dir(&project).unwrap();
    let (inside, outside) = (
        json!({"path": "a.txt", "content": "é"}),
        json!({"path": "../b.txt", "content": ""}),
    );
    let server = Server::queue([
        call("write_file", inside.clone()),
        call("write_file", outside.clone()),
        reply(json!({"content": "Done."})),
    ]);

    let output = scripted(&server, &project)
        .arg("--audit")
        .arg(&audit)
        .args(["--json", "Go."])
        .output()
        .unwrap();

    let summary = summary(&output);
    assert!(output.status.success());
    assert_eq!(
        (&summary["outcome"], &summary["text"], &summary["turns"]),
        (&json!("ok"), &json!("Done."), &json!(3))
    );
    assert_eq!(
        (&summary["usage"]["input_tokens"], &summary["error"]),
        (&json!(3000), &Value::Null)
    );
    assert!(summary["cost_usd"].as_f64().unwrap() > 0.0);
    let calls = json!([
        {"name": "write_file", "arguments": inside, "ok": true},
        {"name": "write_file", "arguments": outside, "ok": false},
    ]);
    assert_eq!(summary["tool_calls"], calls);
    assert_eq!(std::fs::read_to_string(project.join("a.txt")).unwrap(), "é");
    assert!(!outer.path().join("b.txt").exists());
    assert_eq!(std::fs::read_to_string(audit).unwrap().lines().count(), 2);
}

#[test]
fn a_lost_audit_record_shows_and_can_stop_the_call() {
    for (flags, outcome) in [(&[][..], "ok"), (&["--require-audit"], "audit_error")] {
        let (project, logs) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let audit = logs.path().join("audit.jsonl");
        // The log is opened before the first request, and has no folder by the first call.
        let server = Server::start(move |request| {
            match request.json()["messages"].as_array().unwrap().len() {
                2 => {
                    std::fs::remove_dir_all(&logs).unwrap();
                    call("write_file", json!({"path": "a.txt", "content": ""}))
                }
                _ => reply(json!({"content": "Done."})),
            }
        });

        let mut command = scripted(&server, project.path());
        let output = command
            .arg("--audit")
            .arg(audit)
            .args(flags)
            .args(["--json", "Go."])
            .output()
            .unwrap();

        let summary = summary(&output);
        assert_eq!(summary["outcome"], outcome);
        assert!(
            summary["audit_error"]
                .as_str()
                .unwrap()
                .contains("audit.jsonl")
        );
        assert_eq!(project.path().join("a.txt").exists(), outcome == "ok");
    }
}

#[test]
fn the_answer_alone_goes_to_standard_output() {
    let project = tempfile::tempdir().unwrap();
    let server = Server::queue([
        call("list_dir", json!({})),
        reply(json!({"content": "It is empty."})),
    ]);
    let output = scripted(&server, project.path())
        .arg("Look.")
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "It is empty.\n");
    assert!(String::from_utf8_lossy(&output.stderr).contains("call list_dir"));
}

#[test]
fn a_failure_is_retried_only_when_asked_and_never_shows_the_key() {
    const KEY: &str = "a-made-up-key-for-this-test";
    let project = tempfile::tempdir().unwrap();
    let busy = || {
        Response::new(429)
            .header("retry-after", "0")
            .body(format!("slow down, {KEY}"))
    };
    let server = Server::queue([busy(), busy(), reply(json!({"content": "Done."}))]);
    let run = |flags: &[&str]| {
        scripted(&server, project.path())
            .env("OPENAI_API_KEY", KEY)
            .args(flags)
            .output()
            .unwrap()
    };

    let failed = run(&["--json", "Go."]);
    assert_eq!((failed.status.code(), server.request_count()), (Some(1), 1));
    assert_eq!(summary(&failed)["outcome"], "provider_error");
    assert!(
        summary(&failed)["error"]
            .as_str()
            .unwrap()
            .contains("slow down")
    );
    assert!(!format!("{failed:?}").contains(KEY));

    assert!(run(&["--retries", "1", "Go."]).status.success());
}

#[test]
fn running_out_of_turns_is_a_failure() {
    let project = tempfile::tempdir().unwrap();
    let server = Server::start(|_| call("list_dir", json!({})));
    let output = scripted(&server, project.path())
        .args(["--max-turns", "2", "--json", "Go."])
        .output()
        .unwrap();
    assert_eq!((output.status.code(), server.request_count()), (Some(1), 2));
    assert_eq!(summary(&output)["outcome"], "max_turns");
}

#[test]
fn a_bad_command_line_is_named_before_any_request() {
    let project = tempfile::tempdir().unwrap();
    let server = Server::queue([]);
    let cases: [(&[&str], &str); 6] = [
        (&[], "TASK is missing"),
        (&["two", "words"], "put it in quotes"),
        (&["--max-turns", "many", "Go."], "many"),
        (&["--provider", "opnai", "Go."], "choose one of"),
        (&["--allow-net", "nowhere", "Go."], "nowhere"),
        (&["--dir", "no-such-folder", "Go."], "no-such-folder"),
    ];
    for (flags, cause) in cases {
        let output = scripted(&server, project.path())
            .args(flags)
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(2), "{flags:?}");
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(cause),
            "{output:?}"
        );
    }
    assert_eq!(server.connections(), 0);
}

#[test]
#[ignore = "needs a model server at LIVE_MODEL_URL"]
fn live_each_provider_reads_a_file() {
    let [url, model] =
        ["LIVE_MODEL_URL", "LIVE_MODEL_NAME"].map(|name| std::env::var(name).expect(name));
    let project = tempfile::tempdir().unwrap();
    std::fs::write(project.path().join("notes.txt"), "feed the cat").unwrap();
    for (provider, path) in [
        ("openai", "/v1"),
        ("responses", "/v1"),
        ("anthropic", ""),
        ("ollama", ""),
    ] {
        let mut command = agent(provider, &model, &format!("{url}{path}"), project.path());
        let output = command
            .args(["--temperature", "0", "--json", "Read notes.txt"])
            .output()
            .unwrap();
        let read = json!({"name": "read_file", "arguments": {"path": "notes.txt"}, "ok": true});
        assert_eq!(
            summary(&output)["tool_calls"][0],
            read,
            "{provider}: {output:?}"
        );
        assert!(output.status.success(), "{provider}: {output:?}");
    }
}

#[test]
fn google_and_bedrock_take_their_own_keys() {
    let gemini =
        json!({"candidates": [{"content": {"parts": [{"text": "Hi"}]}, "finishReason": "STOP"}]});
    let converse =
        json!({"output": {"message": {"content": [{"text": "Hi"}]}}, "stopReason": "end_turn"});
    for (provider, variable, reply, path) in [
        (
            "google",
            "GEMINI_API_KEY",
            gemini,
            "/v1beta/models/m:generateContent",
        ),
        (
            "bedrock",
            "AWS_BEARER_TOKEN_BEDROCK",
            converse,
            "/model/m/converse",
        ),
    ] {
        let (server, dir) = (
            Server::queue([Response::json(&reply)]),
            tempfile::tempdir().unwrap(),
        );
        let mut command = agent(provider, "m", &server.url(""), dir.path());
        command
            .env(variable, "made-up-key")
            .env("AWS_REGION", "eu-west-1");
        let output = command
            .args(["--no-stream", "--json", "Go."])
            .output()
            .unwrap();
        let request = &server.requests()[0];
        assert_eq!(
            (&summary(&output)["text"], &*request.path),
            (&json!("Hi"), path)
        );
        assert!(
            request
                .headers
                .iter()
                .any(|(_, value)| value.ends_with("made-up-key"))
        );
    }
}

#[test]
fn no_request_is_sent_that_could_pass_the_budget() {
    let (server, dir) = (
        Server::queue([reply(json!({"content": "Hi"}))]),
        tempfile::tempdir().unwrap(),
    );
    for (dollars, outcome, requests) in [("0.0001", "max_cost", 0), ("0.005", "ok", 1)] {
        let output = scripted(&server, dir.path())
            .args(["--max-cost", dollars, "--json", "Go."])
            .output()
            .unwrap();
        assert_eq!(
            (&summary(&output)["outcome"], server.request_count()),
            (&json!(outcome), requests)
        );
    }
    assert!(
        server.requests()[0].json()["max_completion_tokens"]
            .as_u64()
            .unwrap()
            < 8_333
    );
}
