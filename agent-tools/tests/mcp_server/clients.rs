//! A client for each transport, which knows nothing of rmcp.

use agent_core::Toolbox;
use agent_tools::mcp_server::{Authentication, HttpService, HttpServiceBuilder, Server};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines, duplex};
use tokio::task::JoinHandle;

use crate::{STATELESS, call, soon};

pub const ADA: &str = "token-of-ada-0123456789";
pub const BOB: &str = "token-of-bob-0123456789";

/// What a client says of itself, at the start or in every request.
#[derive(Clone)]
pub struct Identity {
    pub version: &'static str,
    pub program: &'static str,
    pub capabilities: Value,
    last_id: u64,
}

impl Identity {
    pub fn new(version: &'static str) -> Self {
        Self {
            version,
            program: "tester",
            capabilities: json!({}),
            last_id: 0,
        }
    }

    pub fn with_elicitation(mut self) -> Self {
        self.capabilities = json!({"elicitation": {}});
        self
    }

    pub fn greeting(&self) -> Value {
        json!({"protocolVersion": self.version, "capabilities": self.capabilities, "clientInfo": self.info()})
    }

    fn info(&self) -> Value {
        json!({"name": self.program, "version": "1"})
    }

    pub fn request(&mut self, method: &str, mut params: Value) -> Value {
        if self.version == STATELESS {
            let meta = &mut params["_meta"];
            meta["io.modelcontextprotocol/protocolVersion"] = self.version.into();
            meta["io.modelcontextprotocol/clientInfo"] = self.info();
            meta["io.modelcontextprotocol/clientCapabilities"] = self.capabilities.clone();
        }
        self.last_id += 1;
        json!({"jsonrpc": "2.0", "method": method, "params": params, "id": self.last_id})
    }
}

pub fn notification(name: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": format!("notifications/{name}"), "params": params})
}

pub struct Piped {
    pub identity: Identity,
    pub input: DuplexStream,
    pub output: Lines<BufReader<DuplexStream>>,
    pub served: JoinHandle<std::io::Result<()>>,
}

impl Piped {
    pub fn start(server: Server, toolbox: Toolbox, identity: Identity) -> Self {
        let (input, read) = duplex(1 << 20);
        let (write, output) = duplex(1 << 20);
        Self {
            identity,
            input,
            output: BufReader::new(output).lines(),
            served: tokio::spawn(async move { server.serve(toolbox, read, write).await }),
        }
    }

    pub async fn connect(server: Server, toolbox: Toolbox, identity: Identity) -> Self {
        let mut client = Self::start(server, toolbox, identity);
        if client.identity.version != STATELESS {
            let reply = client.ask("initialize", client.identity.greeting()).await;
            assert_eq!(reply["result"]["protocolVersion"], client.identity.version);
            client.send(&notification("initialized", json!({}))).await;
        }
        client
    }

    pub async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.input.write_all(bytes.as_ref()).await.unwrap();
    }

    pub async fn send(&mut self, message: &Value) {
        self.write(format!("{message}\n")).await;
    }

    pub async fn next(&mut self) -> Value {
        let line = soon(self.output.next_line()).await.unwrap();
        serde_json::from_str(&line.unwrap()).unwrap()
    }

    /// Returns the request's id.
    pub async fn begin(&mut self, method: &str, params: Value) -> Value {
        let request = self.identity.request(method, params);
        self.send(&request).await;
        request["id"].clone()
    }

    pub async fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params).await;
        let reply = self.next().await;
        assert_eq!(reply["id"], id, "{reply}");
        reply
    }

    pub async fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.ask("tools/call", call(name, arguments)).await
    }

    /// Ends the input, and gives all that the server still says.
    pub async fn finish(mut self) -> Vec<Value> {
        drop(self.input);
        let mut rest = Vec::new();
        while let Some(line) = soon(self.output.next_line()).await.unwrap() {
            rest.push(serde_json::from_str(&line).unwrap());
        }
        soon(self.served).await.unwrap().unwrap();
        rest
    }
}

pub fn tokens() -> Authentication {
    Authentication::tokens([("ada", ADA), ("bob", BOB)])
}

/// A service, mounted in axum on loopback.
pub struct Site {
    pub url: String,
    pub service: HttpService,
    http: reqwest::Client,
}

impl Site {
    /// Takes every version of the protocol.
    pub async fn start(builder: HttpServiceBuilder) -> Self {
        Self::start_as_it_is(builder.share_sessions_among_stateless_clients()).await
    }

    pub async fn start_as_it_is(builder: HttpServiceBuilder) -> Self {
        let service = builder.start().await.unwrap();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let app = axum::Router::new().route_service("/mcp", service.clone());
        tokio::spawn(axum::serve(listener, app).into_future());
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        Self {
            url,
            service,
            http: http.build().unwrap(),
        }
    }

    pub fn request(&self, method: Method) -> RequestBuilder {
        let request = self.http.request(method, &self.url);
        request
            .header("accept", "application/json, text/event-stream")
            .header("content-type", "application/json")
    }

    pub fn initialize(&self, identity: &Identity) -> RequestBuilder {
        let request = identity.clone().request("initialize", identity.greeting());
        self.request(Method::POST).body(request.to_string())
    }

    pub async fn connect(&self, token: &'static str, identity: Identity) -> Remote<'_> {
        let mut client = Remote {
            site: self,
            token,
            identity,
            session: None,
        };
        if client.identity.version != STATELESS {
            let response = send(self.initialize(&client.identity).bearer_auth(token)).await;
            client.session = Some(
                response.headers()["mcp-session-id"]
                    .to_str()
                    .unwrap()
                    .into(),
            );
            let reply = Messages::of(response).next().await;
            assert_eq!(reply["result"]["protocolVersion"], client.identity.version);
            let ready = send(client.post(&notification("initialized", json!({})))).await;
            assert_eq!(ready.status(), 202);
        }
        client
    }
}

pub async fn send(request: RequestBuilder) -> Response {
    soon(request.send()).await.unwrap()
}

#[derive(Clone)]
pub struct Remote<'a> {
    site: &'a Site,
    pub token: &'static str,
    pub identity: Identity,
    pub session: Option<String>,
}

impl Remote<'_> {
    pub fn request(&self, method: Method) -> RequestBuilder {
        let request = self.site.request(method).bearer_auth(self.token);
        let request = request.header("mcp-protocol-version", self.identity.version);
        match &self.session {
            Some(session) => request.header("mcp-session-id", session),
            None => request,
        }
    }

    pub fn post(&self, message: &Value) -> RequestBuilder {
        let mut request = self.request(Method::POST).body(message.to_string());
        for (header, field) in [("mcp-method", "/method"), ("mcp-name", "/params/name")] {
            if let Some(value) = message.pointer(field).and_then(Value::as_str) {
                request = request.header(header, value);
            }
        }
        request
    }

    pub async fn begin(&mut self, method: &str, params: Value) -> Messages {
        let request = self.identity.request(method, params);
        Messages::of(send(self.post(&request)).await)
    }

    pub async fn ask(&mut self, method: &str, params: Value) -> Value {
        self.begin(method, params).await.next().await
    }

    pub async fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.ask("tools/call", call(name, arguments)).await
    }

    pub async fn status(&mut self) -> u16 {
        let mut messages = self.begin("tools/list", json!({})).await;
        messages.next().await;
        messages.response.status().as_u16()
    }
}

/// The messages of a response, whether it is JSON or a stream of events.
pub struct Messages {
    pub response: Response,
    unread: Vec<u8>,
}

impl Messages {
    pub fn of(response: Response) -> Self {
        Self {
            response,
            unread: Vec::new(),
        }
    }

    pub async fn next(&mut self) -> Value {
        loop {
            while let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let line = String::from_utf8(self.unread.drain(..=end).collect()).unwrap();
                let data = line.strip_prefix("data:").map(str::trim);
                if let Some(data) = data.filter(|data| !data.is_empty()) {
                    return serde_json::from_str(data).unwrap();
                }
            }
            match soon(self.response.chunk()).await.unwrap() {
                Some(chunk) => self.unread.extend(chunk),
                None => return serde_json::from_slice(&self.unread).unwrap(),
            }
        }
    }
}
