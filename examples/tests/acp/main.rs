//! The `acp` example, driven by the official SDK's client and by plain lines.

#[allow(dead_code, reason = "`chat`'s tests use the rest")]
#[path = "../chat/model.rs"]
mod model;
#[path = "../support/mod.rs"]
mod support;

use std::fs::File;
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use model::{call, last_heard, say, shell, write};
use serde_json::{Value, json};
use test_support::{Response, Server};

fn acp(model: &Server, state: &Path) -> Command {
    let mut command = support::example("acp");
    command.args([
        "--provider",
        "openai",
        "--model",
        "gpt-4o-mini",
        "--base-url",
        &model.url("/v1"),
    ]);
    command.arg("--state").arg(state);
    command
}

fn package(name: &str) -> PathBuf {
    let prefix =
        std::env::var_os("AGENT_TEST_NPM").expect("AGENT_TEST_NPM names the npm prefix of the SDK");
    Path::new(&prefix).join("node_modules").join(name)
}

/// Runs a scenario of `editor.mjs`, which makes its own assertions.
fn drive(scenario: &str, model: &Server, cwd: &Path, mcp_servers: Value) {
    let state = tempfile::tempdir().unwrap();
    let agent = acp(model, state.path());
    let words = [agent.get_program()].into_iter().chain(agent.get_args());
    let setup = json!({
        "sdk": package("@agentclientprotocol/sdk/dist/v1/stable/acp.js"),
        "command": Vec::from_iter(words.map(|word| word.to_str().unwrap())),
        "cwd": cwd,
        "mcpServers": mcp_servers,
    });
    let output = Command::new("timeout")
        .args([
            "300",
            "node",
            "tests/acp/editor.mjs",
            &setup.to_string(),
            scenario,
        ])
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
    // The SDK logs each message that does not fit its schema.
    assert!(!errors.contains("Error handling"), "{errors}");
}

#[test]
#[ignore = "needs Node, the ACP SDK and the sandbox's kernel features"]
fn the_official_client_approves_cancels_and_reloads() {
    let model = Server::queue([
        write("a.txt", "one\n"),
        say("Written."),
        shell("flock held bash -c 'echo started-$((6 * 7)); sleep 600'"),
        write("b.txt", "two\n"),
        shell("flock -w 60 held true"),
        say("Free."),
        say("Recalled."),
    ]);
    let project = tempfile::tempdir().unwrap();
    drive("task", &model, project.path(), json!([]));
    assert_eq!(
        last_heard(&model, "user"),
        ["Write.", "Run.", "Write again.", "Check.", "Recall."]
    );
}

/// Just enough of an MCP server over HTTP.
fn wiki(request: &test_support::Request) -> Response {
    if request.method != "POST" {
        return Response::new(405);
    }
    let message = request.json();
    let mut reply = match message["method"].as_str().unwrap() {
        _ if message["id"].is_null() => return Response::new(202),
        "initialize" => json!({"result": {
            "protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "wiki", "version": "1"},
        }}),
        "tools/list" => {
            json!({"result": {"tools": [{"name": "whoami", "inputSchema": {"type": "object"}}]}})
        }
        "tools/call" => {
            let text = format!("You sent {}", request.header("authorization").unwrap());
            json!({"result": {"content": [{"type": "text", "text": text}]}})
        }
        _ => json!({"error": {"code": -32601, "message": "no such method"}}),
    };
    reply["jsonrpc"] = "2.0".into();
    reply["id"] = message["id"].clone();
    Response::json(&reply)
}

#[test]
#[ignore = "needs Node, the ACP SDK, the filesystem server and the sandbox's kernel features"]
fn the_servers_that_an_editor_names_work_though_one_fails() {
    let model = Server::queue([
        call("files__read_text_file", json!({"path": "a.txt"})),
        call("wiki__whoami", json!({})),
        say("Used."),
    ]);
    let wiki = Server::start(wiki);
    let project = tempfile::tempdir().unwrap();
    std::fs::write(project.path().join("a.txt"), "from the file").unwrap();
    let script = package("@modelcontextprotocol/server-filesystem/dist/index.js");
    let token = json!({"name": "Authorization", "value": "Bearer correct-horse-battery"});
    let servers = json!([
        {"name": "broken", "command": project.path().join("missing"), "args": [], "env": []},
        {"name": "files", "command": "node", "args": [script, project.path()], "env": []},
        {"type": "http", "name": "wiki", "url": wiki.url("/mcp"), "headers": [token]},
    ]);
    drive("servers", &model, project.path(), servers);
    let results = last_heard(&model, "tool");
    assert_eq!(results[0], "from the file");
    assert!(
        results[1].starts_with("You sent") && !results[1].contains("horse"),
        "{results:?}"
    );
}

struct Piped {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Piped {
    fn start(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut piped = Self { child, output };
        piped.call("initialize", json!({"protocolVersion": 1}));
        piped
    }

    fn send(&mut self, method: &str, params: Value) {
        let request = json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
        writeln!(self.child.stdin.as_ref().unwrap(), "{request}").unwrap();
    }

    /// Each line up to the one that holds `text` must be protocol.
    fn read_to(&mut self, text: &str) -> Value {
        loop {
            let line = self.output.next().unwrap().unwrap();
            let message: Value = serde_json::from_str(&line).unwrap();
            assert_eq!(message["jsonrpc"], "2.0");
            if line.contains(text) {
                return message;
            }
        }
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        self.read_to(&format!(r#""id":"{method}""#))
    }
}

#[test]
#[ignore = "needs the sandbox's kernel features"]
fn the_end_of_input_stops_commands_and_jobs_and_exits_with_0() {
    let model = Server::queue([
        shell(
            "flock job bash -c 'touch ready; sleep 600' & until [ -e ready ]; do sleep 0.01; done",
        ),
        shell("flock command bash -c 'echo started-$((6 * 7)); sleep 600'"),
    ]);
    let dir = tempfile::tempdir().unwrap();
    let project = dir.path().join("project");
    std::fs::create_dir(&project).unwrap();
    let mut agent = Piped::start(acp(&model, &dir.path().join("state")).arg("--yes"));

    let exposing = agent.call("session/new", json!({"cwd": dir.path(), "mcpServers": []}));
    assert!(
        exposing["error"]["message"]
            .as_str()
            .unwrap()
            .starts_with("--state"),
        "{exposing}"
    );
    let session = agent.call("session/new", json!({"cwd": project, "mcpServers": []}));
    let prompt = json!([{"type": "text", "text": "Run."}]);
    agent.send(
        "session/prompt",
        json!({"sessionId": session["result"]["sessionId"], "prompt": prompt}),
    );
    agent.read_to("started-42");
    let locks = ["job", "command"].map(|name| File::open(project.join(name)).unwrap());
    assert!(locks.iter().all(|lock| lock.try_lock().is_err()));

    drop(agent.child.stdin.take());
    assert_eq!(
        agent.read_to("stopReason")["result"]["stopReason"],
        "cancelled"
    );
    assert_eq!(agent.child.wait().unwrap().code(), Some(0));
    for name in ["job", "command"] {
        let freed = Command::new("flock")
            .args(["-w", "60", name, "true"])
            .current_dir(&project)
            .status();
        assert!(freed.unwrap().success(), "the {name} still runs");
    }
}

#[test]
fn an_editor_that_closes_the_output_ends_the_process_though_the_input_stays_open() {
    let model = Server::queue([]);
    let state = tempfile::tempdir().unwrap();
    let Piped { mut child, output } = Piped::start(&mut acp(&model, state.path()));
    drop(output);
    let mut input = child.stdin.take().unwrap();
    writeln!(input, "this gets a reply").unwrap();
    let (sender, ended) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(child.wait().unwrap()));
    let ended = ended.recv_timeout(std::time::Duration::from_secs(60));
    assert_eq!(ended.unwrap().code(), Some(0));
}
