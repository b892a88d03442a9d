//! A server at a URL, which tests override request by request.

use agent_jail::net::NetPolicy;
use agent_tools::mcp::Http;
use test_support::{Request, Response, Server};

use crate::*;

pub const SESSION: &str = "mcp-session-id";

/// Behaves, with the session `one` and no stream of its own.
pub fn protocol(request: &Request) -> Response {
    let tool = |name| json!({"name": name, "inputSchema": {}, "annotations": {"readOnlyHint": name == "echo"}});
    match &*subject(request) {
        "initialize" => greeting(request, "one"),
        "tools/list" => Response::json(&answer(
            request,
            json!({"tools": (["echo", "write", "raw"].map(tool))}),
        )),
        name @ ("echo" | "write") => Response::json(&text(request, name)),
        "GET" => Response::new(405),
        _ => Response::new(202),
    }
}

pub fn greeting(request: &Request, session: &str) -> Response {
    let result = json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}});
    Response::json(&answer(request, result)).header(SESSION, session)
}

/// Behaves, but for the requests whose [`subject`] is `wanted`.
pub fn answering(
    wanted: &'static str,
    handler: impl Fn(&Request) -> Response + Send + Sync + 'static,
) -> Server {
    Server::start(move |request| match subject(request) == wanted {
        true => handler(request),
        false => protocol(request),
    })
}

/// The tool that is called, or else the JSON-RPC method, or else the HTTP method.
pub fn subject(request: &Request) -> String {
    let message: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let subject = message["params"]["name"]
        .as_str()
        .or(message["method"].as_str());
    subject.unwrap_or(&request.method).to_owned()
}

pub fn seen(server: &Server, wanted: &str) -> Vec<Request> {
    let requests = server.requests().into_iter();
    requests
        .filter(|request| subject(request) == wanted)
        .collect()
}

pub fn answer(request: &Request, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": request.json()["id"], "result": result})
}

pub fn text(request: &Request, text: &str) -> Value {
    answer(
        request,
        json!({"content": [{"type": "text", "text": text}]}),
    )
}

pub fn stream(events: impl Into<Vec<u8>>) -> Response {
    Response::ok("text/event-stream", events)
}

pub fn at(server: &Server) -> McpServerBuilder<Http> {
    at_url(server.url("/mcp"))
}

pub fn at_url(url: String) -> McpServerBuilder<Http> {
    McpServer::http("mock", url)
        .allow_loopback()
        .startup_timeout(PATIENCE)
}

impl Host {
    pub async fn connect(&mut self, builder: McpServerBuilder<Http>) -> McpServer {
        let server = builder.connect(NetPolicy::default(), self.toolbox.redactor());
        let server = server.await.unwrap();
        self.toolbox = self.toolbox.clone().with_tools(server.tools()).unwrap();
        server
    }

    pub async fn refusal(&self, builder: McpServerBuilder<Http>) -> McpError {
        let server = builder.connect(NetPolicy::default(), self.toolbox.redactor());
        server.await.unwrap_err()
    }
}
