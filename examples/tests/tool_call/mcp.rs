//! `--mcp`, and the same tools over HTTP, with clients of the official SDKs.

use std::path::Path;
use std::process::Command;

use agent_core::toolbox::{Proposal, Verdict};
use agent_tools::mcp_server::{Authentication, Server};
use examples::ToolFlags;
use serde_json::{Value, json};

use crate::support;

const TOKEN: &str = "token-of-ada-0123456789";
const STATELESS: &str = "2026-07-28";

#[test]
fn a_file_of_requests_gets_nothing_but_its_replies() {
    let project = tempfile::tempdir().unwrap();
    let info = json!({"name": "script", "version": "1"});
    let greeting = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info});
    let echo =
        json!({"name": "run_shell", "arguments": {"command": "echo out; echo err >&2; cat"}});
    let requests = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": greeting}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": echo}),
    ];
    let file = project.path().join("requests.jsonl");
    std::fs::write(
        &file,
        requests.map(|request| request.to_string()).join("\n"),
    )
    .unwrap();

    let output = support::example("tool_call")
        .args(["--mcp", "--shell"])
        .current_dir(&project)
        .stdin(std::fs::File::open(file).unwrap())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let stdout = String::from_utf8(output.stdout).unwrap();
    let replies: Vec<Value> = stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(replies.len(), 2);
    let text = replies[1]["result"]["content"][0]["text"].as_str().unwrap();
    assert!(text.contains("out\nerr"), "{text}");
}

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} must be set, as in .ci/run"))
}

/// The tools of `--shell` on loopback, where `delete_file` needs approval. Gives the URL.
async fn serve_over_http(project: &Path, is_stateless: bool) -> String {
    let mut flags = ToolFlags::default();
    flags
        .parse("shell", &mut lexopt::Parser::from_args([""; 0]))
        .unwrap();
    let project = project.to_owned();
    let ask = |call: &Proposal| match call.tool.name.as_str() {
        "delete_file" => Verdict::Ask("It deletes.".into()),
        _ => Verdict::Pass,
    };
    let server = Server::new("tools", "1").with_client_approvals();
    let mut service = server.http(Authentication::tokens([("ada", TOKEN)]), move |_| {
        Ok(flags.toolbox(&project)?.with_policy("deletions", ask))
    });
    if is_stateless {
        service = service.share_sessions_among_stateless_clients();
    }
    let app = axum::Router::new().route_service("/mcp", service.start().await.unwrap());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    url
}

/// Runs a script that takes both transports through its checks, and prints each one's protocol version.
async fn assert_speaks(program: &str, arguments: &[&str], on_stdio: &str, over_http: &str) {
    let project = tempfile::tempdir().unwrap();
    let mut client = Command::new(program);
    client
        .args(arguments)
        .env_clear()
        .env("PATH", variable("PATH"))
        .env("PROJECT", project.path())
        .env("PROGRAM", support::example("tool_call").get_program())
        .env(
            "URL",
            serve_over_http(project.path(), over_http == STATELESS).await,
        )
        .env("TOKEN", TOKEN);
    let output = tokio::task::spawn_blocking(move || client.output().unwrap())
        .await
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        format!("stdio {on_stdio}\nhttp {over_http}\n")
    );
}

#[tokio::test]
#[ignore = "needs node, and @modelcontextprotocol/{sdk,client} under AGENT_TEST_NPM"]
async fn clients_of_the_typescript_sdk_work_on_both_transports() {
    let prefix = variable("AGENT_TEST_NPM");
    let cases = [
        ("sdk", "2025-11-25", "2025-11-25"),
        ("client", STATELESS, "2025-11-25"),
        ("client", STATELESS, STATELESS),
    ];
    for (package, on_stdio, over_http) in cases {
        assert_speaks(
            "node",
            &["tests/tool_call/client.cjs", &prefix, package],
            on_stdio,
            over_http,
        )
        .await;
    }
}

#[tokio::test]
#[ignore = "needs Pythons with the package mcp, as AGENT_TEST_MCP_PYTHON and AGENT_TEST_OLD_MCP_PYTHON"]
async fn clients_of_the_python_sdk_work_on_both_transports() {
    let cases = [
        ("AGENT_TEST_MCP_PYTHON", "auto", STATELESS, "2025-11-25"),
        ("AGENT_TEST_MCP_PYTHON", "auto", STATELESS, STATELESS),
        (
            "AGENT_TEST_MCP_PYTHON",
            "legacy",
            "2025-11-25",
            "2025-11-25",
        ),
        (
            "AGENT_TEST_OLD_MCP_PYTHON",
            "old",
            "2025-03-26",
            "2025-03-26",
        ),
    ];
    for (python, mode, on_stdio, over_http) in cases {
        assert_speaks(
            &variable(python),
            &["-I", "tests/tool_call/client.py", mode],
            on_stdio,
            over_http,
        )
        .await;
    }
}
