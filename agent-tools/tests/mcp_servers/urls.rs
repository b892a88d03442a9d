//! Entries that name a URL.

use agent_jail::net::NetPolicy;
use agent_tools::mcp::McpConfig;
use serde_json::json;
use test_support::{Request, Response, Server};

use crate::{Host, KEY, Started, assert_has, write};

fn answer(request: &Request) -> Response {
    if request.method != "POST" {
        return Response::new(405);
    }
    let message = request.json();
    let result = match message["method"].as_str().unwrap() {
        "initialize" => json!({
            "protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "mock", "version": "1"},
        }),
        "tools/list" => json!({"tools": [{"name": "report", "inputSchema": {}}]}),
        "tools/call" => {
            let text = format!(
                "{} {}",
                request.path,
                request.header("x-key").unwrap_or_default()
            );
            json!({"content": [{"type": "text", "text": text}]})
        }
        _ => return Response::new(202),
    };
    Response::json(&json!({"jsonrpc": "2.0", "id": message["id"], "result": result}))
}

#[tokio::test]
async fn each_clients_spelling_connects() {
    let (host, server) = (Host::new(), Server::start(answer));
    let url = server.url("/${REGION}");
    let config = host.config(json!({
        "claude": {"type": "http", "url": url, "headers": {"X-Key": "${API_KEY}"}},
        "cline": {"type": "streamableHttp", "url": url, "disabled": false},
        "cursor": {"url": format!(" {url} ")},
        "gemini": {"httpUrl": url, "timeout": 5000},
        "roo": {"type": "streamable-http", "url": url},
        "windsurf": {"serverUrl": url},
    }));
    let started = host.start(config).await;
    assert_eq!(started.call("claude__report").await, "/eu [REDACTED]");
    for name in ["cline", "cursor", "gemini", "roo", "windsurf"] {
        assert_eq!(started.call(&format!("{name}__report")).await.trim(), "/eu");
    }
    assert!(
        server
            .requests()
            .iter()
            .any(|it| it.header("x-key") == Some(KEY))
    );
}

#[tokio::test]
async fn the_hosts_policy_holds_unless_it_makes_an_exception() {
    let (host, server) = (Host::new(), Server::start(answer));
    let config =
        host.config(json!({"a": {"url": server.url("/a")}, "b": {"url": server.url("/b")}}));
    let builder = host.builder(config).net_guard(NetPolicy::default());
    let builder = builder.configure_http(|entry, server| match entry.name() {
        "b" => server.allow_loopback(),
        _ => server,
    });
    let started = Started::from(builder).await;
    assert_eq!(started.names(), ["b"]);
    assert_has(started.failure("a"), "loopback");
    assert!(server.requests().iter().all(|it| it.path == "/b"));
}

#[tokio::test]
async fn a_file_in_the_workspace_sends_nothing() {
    let (host, server) = (Host::new(), Server::start(answer));
    let path = host.workspace.join(".mcp.json");
    write(
        &path,
        json!({"servers": {"a": {"url": server.url("/${API_KEY}")}}}).to_string(),
    );
    let config = McpConfig::read(&path, host.sandbox.jail(), &host.variables()).unwrap();
    let started = host.start(config.clone()).await;
    assert_eq!(server.connections(), 0);
    assert_has(started.failure("a"), ".mcp.json");
    assert_eq!(host.start(config.trust(|_| true)).await.names(), ["a"]);
}
