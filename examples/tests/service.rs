//! The `service` example, driven over HTTP.

mod support;

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use test_support::{Request, Response, Server};

const PATIENCE: Duration = Duration::from_secs(60);

/// A model that stalls on the task `wait`, makes the call that a JSON task spells out, and otherwise says "Done."
fn model(request: &Request) -> Response {
    let body = request.json();
    let last = body["messages"].as_array().unwrap().last().unwrap();
    let delta = match last["content"].as_str().filter(|_| last["role"] == "user") {
        Some("wait") => return Response::silence(),
        Some(task) if task.starts_with('{') => {
            json!({"tool_calls": [{"index": 0, "function": serde_json::from_str::<Value>(task).unwrap()}]})
        }
        _ => json!({"content": "Done."}),
    };
    let chunk = json!({"choices": [{"delta": delta, "finish_reason": "stop"}]});
    Response::ok(
        "text/event-stream",
        format!("data: {chunk}\n\ndata: [DONE]\n\n"),
    )
}

struct Service {
    child: Child,
    url: String,
    model: Server,
    dir: tempfile::TempDir,
}

impl Service {
    fn start() -> Self {
        let (model, dir) = (Server::start(model), tempfile::tempdir().unwrap());
        let mut command = support::example("service");
        command
            .args(["openai", &model.url("/v1"), "scripted"])
            .arg(dir.path().join("users"));
        // A killed service leaves its sandboxes' private folders behind.
        let mut child = command
            .env("TMPDIR", dir.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let url = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        assert!(url.starts_with("http://127.0.0.1:"), "{url}");
        Self {
            child,
            url,
            model,
            dir,
        }
    }

    async fn post(&self, path: &str, body: impl ToString) -> reqwest::Response {
        let client = reqwest::Client::builder()
            .no_proxy()
            .timeout(PATIENCE)
            .build()
            .unwrap();
        let request = client
            .post(format!("{}/{path}", self.url))
            .header("content-type", "application/json");
        request.body(body.to_string()).send().await.unwrap()
    }

    /// Has the user's agent make one call, and gives the events.
    async fn call(&self, user: &str, tool: &str, arguments: Value) -> Vec<Value> {
        let task = json!({"name": tool, "arguments": arguments.to_string()});
        events(self.post(&format!("{user}/tasks"), task).await).await
    }

    /// Has the user's agent ask to run `command`, and gives the call's id.
    async fn ask(&self, user: &str, command: &str) -> String {
        let outcome = self
            .call(user, "run_shell", json!({"command": command}))
            .await
            .pop()
            .unwrap();
        assert_eq!(outcome["status"], "suspended");
        outcome["waiting"][0]["id"].as_str().unwrap().to_owned()
    }

    async fn answer(&self, user: &str, call: &str, approved: bool) -> reqwest::Response {
        self.post(&format!("{user}/approvals/{call}"), approved)
            .await
    }

    /// The `error` of each record in the user's audit log.
    fn audited(&self, user: &str) -> Value {
        let log =
            std::fs::read_to_string(self.dir.path().join(format!("users/{user}/audit.jsonl")))
                .unwrap();
        log.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()["error"].take())
            .collect()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The data of every server-sent event. The last is the outcome.
async fn events(response: reqwest::Response) -> Vec<Value> {
    assert_eq!(response.status(), 200);
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    let text = response.text().await.unwrap();
    let data = text.lines().filter_map(|line| line.strip_prefix("data: "));
    data.map(|data| serde_json::from_str(data).unwrap())
        .collect()
}

fn output(events: &[Value]) -> &str {
    let result = events.iter().find(|event| event["kind"] == "tool_result");
    result.unwrap_or_else(|| panic!("no result in {events:?}"))["payload"]["output"]
        .as_str()
        .unwrap()
}

#[tokio::test]
#[ignore = "needs Landlock"]
async fn one_user_streams_while_another_finishes_and_leaving_cancels() {
    let service = Service::start();
    let mut waiting = service.post("one/tasks", "wait").await;
    let mut early = Vec::new();
    while !String::from_utf8_lossy(&early).contains("user_prompt") {
        early.extend(waiting.chunk().await.unwrap().unwrap());
    }
    service.model.wait_for_requests(1).await;

    let outcome = events(service.post("two/tasks", "Hello.").await)
        .await
        .pop()
        .unwrap();
    assert_eq!(
        (&outcome["status"], &outcome["text"]),
        (&json!("ok"), &json!("Done."))
    );
    assert_eq!(service.post("one/tasks", "Hurry.").await.status(), 409);

    drop(waiting);
    service.model.wait_for_hang_up().await;
    let again = async {
        loop {
            let response = service.post("one/tasks", "Again.").await;
            if response.status() != 409 {
                break events(response).await;
            }
        }
    };
    tokio::time::timeout(PATIENCE, again).await.unwrap();
    let conversation = service.model.requests().pop().unwrap().json()["messages"].to_string();
    assert!(
        conversation.contains("wait") && conversation.contains("Again."),
        "{conversation}"
    );
    assert!(!conversation.contains("Hello."), "{conversation}");
}

#[tokio::test]
#[ignore = "needs Landlock"]
async fn only_its_owner_reads_a_canary() {
    let service = Service::start();
    service
        .call(
            "one",
            "write_file",
            json!({"path": "secret.txt", "content": "CANARY"}),
        )
        .await;
    let secret = service.dir.path().join("users/one/workspace/secret.txt");
    let cat = format!("echo started; cat '{}'", secret.display());

    for (user, owner) in [("one", true), ("two", false)] {
        let read = service
            .call(user, "read_file", json!({"path": secret}))
            .await;
        assert_eq!(output(&read).contains("CANARY"), owner, "{read:?}");
        let call = service.ask(user, &cat).await;
        let ran = events(service.answer(user, &call, true).await).await;
        assert!(output(&ran).contains("started"), "{ran:?}");
        assert_eq!(output(&ran).contains("CANARY"), owner, "{ran:?}");
    }
    assert_eq!(service.audited("one"), json!([null, null, null]));
    assert_eq!(service.audited("two"), json!(["lexical_escape", null]));
}

#[tokio::test]
#[ignore = "needs Landlock"]
async fn a_command_is_answered_once_and_only_by_its_user() {
    let service = Service::start();
    let made = service.dir.path().join("users/one/workspace/made");
    for approved in [false, true] {
        let call = service.ask("one", "touch made").await;
        assert_eq!(service.answer("two", &call, true).await.status(), 404);
        assert_eq!(service.answer("one", "another", true).await.status(), 404);
        assert!(!made.exists());

        let outcome = events(service.answer("one", &call, approved).await)
            .await
            .pop()
            .unwrap();
        assert_eq!(
            (&outcome["status"], made.exists()),
            (&json!("ok"), approved)
        );
        assert_eq!(service.answer("one", &call, true).await.status(), 404);
    }
    assert_eq!(service.audited("one"), json!(["denied", null]));
}

#[tokio::test]
async fn a_bad_user_name_makes_no_folder() {
    let service = Service::start();
    for name in ["..%2Fout", "a%2Fb", "a%00", "One", ".git", &"a".repeat(33)] {
        assert_eq!(
            service
                .post(&format!("{name}/tasks"), "Hello.")
                .await
                .status(),
            400,
            "{name}"
        );
    }
    assert_eq!(std::fs::read_dir(service.dir.path()).unwrap().count(), 0);
    assert_eq!(service.model.connections(), 0);
}
