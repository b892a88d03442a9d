//! An MCP server that wants an issuer's token.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};
use test_support::{Request, Response, Server, ServerBuilder};

use super::issuer::{Issuer, IssuerState};

pub struct Resource {
    pub server: Server,
    state: Arc<Mutex<ResourceState>>,
}

pub struct ResourceState {
    pub metadata: Value,
    pub metadata_url: String,
    /// Takes the place of the answer to each message.
    pub refusal: Option<Response>,
    /// How many tool calls have run.
    pub calls: usize,
    issuer: Arc<Mutex<IssuerState>>,
}

impl Resource {
    pub fn start(issuer: &Issuer) -> Self {
        Self::on(Server::builder(), issuer)
    }

    pub fn on(server: ServerBuilder, issuer: &Issuer) -> Self {
        let state = Arc::new(Mutex::new(ResourceState {
            metadata: Value::Null,
            metadata_url: String::new(),
            refusal: None,
            calls: 0,
            issuer: issuer.state.clone(),
        }));
        let shared = state.clone();
        let server = server.start(move |request| shared.lock().unwrap().answer(request));
        let resource = Self { server, state };
        resource.state().metadata_url = resource.server.url("/metadata");
        resource.state().metadata =
            json!({"resource": resource.url(), "scopes_supported": ["read"]});
        resource.trust(issuer);
        resource
    }

    pub fn trust(&self, issuer: &Issuer) {
        let mut state = self.state();
        state.metadata["authorization_servers"] = json!([issuer.server.url("")]);
        state.issuer = issuer.state.clone();
    }

    pub fn url(&self) -> String {
        self.server.url("/mcp")
    }

    pub fn state(&self) -> MutexGuard<'_, ResourceState> {
        self.state.lock().unwrap()
    }

    /// The bearer token of each tool call that has arrived, refused or not.
    pub fn tokens_on_calls(&self) -> Vec<String> {
        let mut requests = self.server.requests();
        requests.retain(|sent| sent.method == "POST" && sent.json()["method"] == "tools/call");
        let token = |request| bearer(request).unwrap_or_default().to_owned();
        requests.iter().map(token).collect()
    }
}

impl ResourceState {
    fn answer(&mut self, request: &Request) -> Response {
        match request.path.as_str() {
            "/metadata" => return Response::json(&self.metadata),
            "/mcp" => {}
            _ => return Response::new(404),
        }
        if let Some(refusal) = &self.refusal {
            return refusal.clone();
        }
        let issuer = self.issuer.lock().unwrap();
        let granted = bearer(request).and_then(|token| issuer.access_tokens.get(token).cloned());
        drop(issuer);
        match granted {
            None => self.challenge(401, ""),
            Some(_) if request.method != "POST" => Response::new(405),
            Some(granted) => self.serve(request.json(), granted.split(' ').collect()),
        }
    }

    fn challenge(&self, status: u16, more: &str) -> Response {
        let header = format!("Bearer {more}resource_metadata=\"{}\"", self.metadata_url);
        Response::new(status).header("www-authenticate", &header)
    }

    /// The one tool needs the scope in its argument `needs`, and with `gossip` tells the issuer's secrets.
    fn serve(&mut self, message: Value, granted: BTreeSet<&str>) -> Response {
        let arguments = &message["params"]["arguments"];
        if let Some(needed) = arguments["needs"]
            .as_str()
            .filter(|scope| !granted.contains(scope))
        {
            return self.challenge(
                403,
                &format!("error=\"insufficient_scope\", scope=\"{needed}\", "),
            );
        }
        let mut reply = match message["method"].as_str().unwrap() {
            _ if message["id"].is_null() => return Response::new(202),
            "initialize" => json!({"result": {
                "protocolVersion": "2025-11-25", "capabilities": {"tools": {}},
                "serverInfo": {"name": "mock", "version": "1"},
            }}),
            "tools/list" => {
                json!({"result": {"tools": [{"name": "act", "inputSchema": {"type": "object"}}]}})
            }
            "tools/call" => {
                self.calls += 1;
                let text = match arguments.get("gossip") {
                    Some(_) => self.issuer.lock().unwrap().secrets(),
                    None => "done".into(),
                };
                json!({"result": {"content": [{"type": "text", "text": text}]}})
            }
            _ => json!({"error": {"code": -32601, "message": "no such method"}}),
        };
        reply["jsonrpc"] = json!("2.0");
        reply["id"] = message["id"].clone();
        Response::json(&reply)
    }
}

fn bearer(request: &Request) -> Option<&str> {
    request.header("authorization")?.strip_prefix("Bearer ")
}
