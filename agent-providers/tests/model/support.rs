use agent_core::message::{AssistantMessage, Message, ToolCall, ToolResult};
use agent_core::provider::{Delta, Provider, ProviderError, Reply, Request};
use agent_core::tool::ToolSpec;
use agent_providers::model::{Model, ModelBuilder, Preset, Protocol};
use serde_json::{Value, json};
use test_support::{Response, Server};

use crate::wire;

pub const PROTOCOLS: [Protocol; 4] = [
    Protocol::Chat,
    Protocol::Responses,
    Protocol::Anthropic,
    Protocol::Ollama,
];

/// A model pointed at a server of the test's own.
pub struct Link {
    pub server: Server,
    pub model: Model,
}

impl Link {
    /// The server gives `responses` in order, and after them a plain answer.
    pub fn new(model: ModelBuilder, responses: impl IntoIterator<Item = Response>) -> Self {
        let protocol = model
            .clone()
            .base_url("http://127.0.0.1")
            .build()
            .unwrap()
            .protocol();
        let plain = wire::response(protocol, false, &saying("Fine."));
        let server = Server::queue(responses.into_iter().chain(std::iter::repeat_n(plain, 8)));
        Self {
            model: model.base_url(server.url("")).build().unwrap(),
            server,
        }
    }

    pub async fn send(&self, request: Request<'_>) -> Result<Reply, ProviderError> {
        self.model.complete(request, &mut |_| {}).await
    }

    pub async fn ask(&self) -> Result<Reply, ProviderError> {
        self.send(Request::new(&[Message::user("Go.")])).await
    }

    /// The reply, and what its deltas add up to: text, reasoning, and each piece of arguments.
    pub async fn watch(&self) -> (Result<Reply, ProviderError>, (String, String, Vec<String>)) {
        let mut shown = <(String, String, Vec<String>)>::default();
        let mut on_delta = |delta: Delta<'_>| match delta {
            Delta::Text(more) => shown.0 += more,
            Delta::Reasoning(more) => shown.1 += more,
            Delta::Arguments(more) => shown.2.push(more.into()),
            _ => shown = Default::default(),
        };
        (
            self.model
                .complete(Request::new(&[Message::user("Go.")]), &mut on_delta)
                .await,
            shown,
        )
    }

    /// The body that the server receives for `request`.
    pub async fn body(&self, request: Request<'_>) -> Value {
        self.send(request).await.unwrap();
        self.server.requests().last().unwrap().json()
    }

    /// The body of the request that follows `turn`.
    pub async fn body_after(&self, turn: &AssistantMessage) -> Value {
        self.body(Request::new(&after(turn))).await
    }
}

pub fn model(preset: impl Into<Preset>) -> ModelBuilder {
    Model::builder(preset).model("m")
}

pub async fn hear(preset: impl Into<Preset>, response: Response) -> Result<Reply, ProviderError> {
    Link::new(model(preset), [response]).ask().await
}

pub fn saying(text: &str) -> Reply {
    Reply::new("", AssistantMessage::new(text, vec![]))
}

/// A history of a task, `turn` and its results, as it is after being stored and read back.
pub fn after(turn: &AssistantMessage) -> Vec<Message> {
    let results = turn
        .calls
        .iter()
        .map(|call| Message::Tool(ToolResult::success(call, "result")));
    let history: Vec<_> = [Message::user("Go."), Message::Assistant(turn.clone())]
        .into_iter()
        .chain(results)
        .collect();
    serde_json::from_str(&serde_json::to_string(&history).unwrap()).unwrap()
}

pub fn calling(id: &str) -> AssistantMessage {
    AssistantMessage::new(
        "",
        vec![ToolCall::new("list", json!({"dir": "src"})).with_id(id)],
    )
}

pub fn list_tool() -> [ToolSpec; 1] {
    [ToolSpec::new(
        "list",
        "Lists a folder.",
        json!({"type": "object", "properties": {"dir": {"type": "string"}}}),
    )]
}

pub fn offering<'a>(tools: &'a [ToolSpec], messages: &'a [Message]) -> Request<'a> {
    let mut request = Request::new(messages);
    request.tools = tools;
    request
}

/// Server-sent events, a byte at a time. A string is sent as it is.
pub fn events(frames: impl IntoIterator<Item = Value>) -> Response {
    Response::ok("text/event-stream", wire::events(frames)).split(1)
}

/// A Chat Completions stream of these deltas, then the finish reason and the end marker.
pub fn deltas(deltas: impl IntoIterator<Item = Value>, finish: &str) -> Response {
    let chunks = deltas
        .into_iter()
        .map(|delta| json!({"choices": [{"delta": delta}]}));
    events(chunks.chain([
        json!({"choices": [{"finish_reason": finish}]}),
        json!("[DONE]"),
    ]))
}

/// A whole Chat Completions reply.
pub fn chat(message: Value, finish: &str) -> Response {
    Response::json(&json!({"choices": [{"message": message, "finish_reason": finish}]}))
}

/// Each call as its name and arguments, which are a string if malformed.
pub fn gist(reply: &Reply) -> Value {
    reply
        .message
        .calls
        .iter()
        .map(|call| json!([call.name, call.arguments]))
        .collect()
}

#[track_caller]
pub fn assert_says(error: impl ToString, words: &str) {
    let text = error.to_string();
    assert!(text.contains(words), "{text:?} does not say {words:?}");
}
