//! Streamed replies in the Chat Completions protocol, and what the requests held.

use serde_json::{Value, json};
use test_support::{Response, Server};

fn event(delta: Value) -> String {
    format!("data: {}\n\n", json!({"choices": [{"delta": delta}]}))
}

fn stream(events: impl IntoIterator<Item = String>) -> Response {
    let head = Response::new(200).header("content-type", "text/event-stream");
    head.chunks(events)
}

fn whole(deltas: impl IntoIterator<Item = Value>) -> Response {
    let usage = json!({"prompt_tokens": 1000, "completion_tokens": 10});
    let last = json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage});
    stream(
        deltas
            .into_iter()
            .map(event)
            .chain([format!("data: {last}\n\ndata: [DONE]\n\n")]),
    )
}

/// `text`, a character at a time.
pub fn say(text: &str) -> Response {
    whole(text.chars().map(|character| json!({"content": character})))
}

/// A reply that begins with `text` and never ends.
pub fn begin(text: &str) -> Response {
    stream([event(json!({"content": text}))]).then_stall()
}

pub fn call(name: &str, arguments: Value) -> Response {
    let function = json!({"name": name, "arguments": arguments.to_string()});
    whole([json!({"tool_calls": [{"index": 0, "id": "call", "function": function}]})])
}

pub fn shell(command: &str) -> Response {
    call("run_shell", json!({"command": command}))
}

pub fn write(path: &str, content: &str) -> Response {
    call("write_file", json!({"path": path, "content": content}))
}

/// The texts of `role` in the latest request.
pub fn last_heard(server: &Server, role: &str) -> Vec<String> {
    let request = server.requests().pop().unwrap().json();
    let messages = request["messages"].as_array().unwrap().iter();
    let of_role = messages.filter(|message| message["role"] == role);
    of_role
        .map(|message| message["content"].as_str().unwrap_or_default().into())
        .collect()
}
