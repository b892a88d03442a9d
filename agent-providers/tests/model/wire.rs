//! The server's side of each protocol.

use agent_core::provider::{Finish, Reply};
use agent_providers::model::Protocol;
use serde_json::{Value, json};
use test_support::Response;

pub fn response(protocol: Protocol, stream: bool, reply: &Reply) -> Response {
    let (content_type, body) = encode(protocol, stream, reply);
    Response::ok(content_type, body)
}

pub fn encode(protocol: Protocol, stream: bool, reply: &Reply) -> (&'static str, String) {
    let (whole, frames) = match protocol {
        Protocol::Chat => chat(reply),
        Protocol::Responses => responses(reply),
        Protocol::Anthropic => anthropic(reply),
        _ => ollama(reply),
    };
    match (stream, protocol) {
        (false, _) => ("application/json", whole.to_string()),
        (true, Protocol::Ollama) => (
            "application/x-ndjson",
            frames.iter().map(|line| format!("{line}\n")).collect(),
        ),
        (true, _) => ("text/event-stream", events(frames)),
    }
}

pub fn events(frames: impl IntoIterator<Item = Value>) -> String {
    let event = |frame: Value| match (frame.as_str(), frame["type"].as_str()) {
        (Some(text), _) => format!("data: {text}\n\n"),
        (_, Some(name)) => format!("event: {name}\ndata: {frame}\n\n"),
        _ => format!("data: {frame}\n\n"),
    };
    frames.into_iter().map(event).collect()
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2))
        .into()
}

fn counts(reply: &Reply, input: &str, output: &str) -> Value {
    json!({input: reply.usage.map(|usage| usage.input_tokens), output: reply.usage.map(|usage| usage.output_tokens)})
}

fn chat(reply: &Reply) -> (Value, Vec<Value>) {
    let finish = if reply.finish == Finish::CutOff {
        "length"
    } else {
        "stop"
    };
    let usage = counts(reply, "prompt_tokens", "completion_tokens");
    let mut deltas = halves(&reply.message.text)
        .map(|text| json!({"content": text}))
        .to_vec();
    let mut calls = Vec::new();
    for (index, call) in reply.message.calls.iter().enumerate() {
        let arguments = call.arguments.to_value().to_string();
        let [head, tail] = halves(&arguments);
        calls.push(json!({"id": call.id, "function": {"name": call.name, "arguments": arguments}}));
        deltas.push(json!({"tool_calls": [{"index": index, "id": call.id, "function": {"name": call.name, "arguments": head}}]}));
        deltas.push(json!({"tool_calls": [{"index": index, "function": {"arguments": tail}}]}));
    }
    let message = json!({"content": reply.message.text, "tool_calls": calls});
    let chunks = deltas
        .iter()
        .map(|delta| json!({"model": reply.model, "choices": [{"delta": delta}]}));
    let end = [
        json!({"choices": [{"finish_reason": finish}]}),
        json!({"choices": [], "usage": usage}),
        json!("[DONE]"),
    ];
    let whole = json!({"model": reply.model, "choices": [{"message": message, "finish_reason": finish}], "usage": usage});
    (whole, chunks.chain(end).collect())
}

fn responses(reply: &Reply) -> (Value, Vec<Value>) {
    let status = if reply.finish == Finish::CutOff {
        "incomplete"
    } else {
        "completed"
    };
    let mut items = vec![
        json!({"type": "message", "content": [{"type": "output_text", "text": reply.message.text}]}),
    ];
    items.extend(reply.message.calls.iter().map(|call| {
        json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments.to_value().to_string()})
    }));
    let usage = counts(reply, "input_tokens", "output_tokens");
    let whole = json!({"model": reply.model, "status": status, "output": items, "usage": usage});
    let mut frames = halves(&reply.message.text)
        .map(|text| json!({"type": "response.output_text.delta", "delta": text}))
        .to_vec();
    frames.extend(
        items
            .iter()
            .map(|item| json!({"type": "response.output_item.done", "item": item})),
    );
    frames.push(json!({"type": format!("response.{status}"), "response": whole}));
    (whole, frames)
}

fn anthropic(reply: &Reply) -> (Value, Vec<Value>) {
    let stop = if reply.finish == Finish::CutOff {
        "max_tokens"
    } else {
        "end_turn"
    };
    let usage = counts(reply, "input_tokens", "output_tokens");
    let start = |index, block: Value| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta = |index, delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let mut blocks = vec![json!({"type": "text", "text": reply.message.text})];
    let mut frames = vec![json!({"type": "message_start", "message": {"model": reply.model}})];
    frames.push(start(0, json!({"type": "text", "text": ""})));
    frames.extend(
        halves(&reply.message.text)
            .map(|text| delta(0, json!({"type": "text_delta", "text": text}))),
    );
    for (index, call) in (1..).zip(&reply.message.calls) {
        let block =
            |input| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input});
        blocks.push(block(call.arguments.to_value()));
        frames.push(start(index, block(json!({}))));
        let input = call.arguments.to_value().to_string();
        frames.extend(halves(&input).map(|json| {
            delta(
                index,
                json!({"type": "input_json_delta", "partial_json": json}),
            )
        }));
    }
    frames.push(json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}));
    frames.push(json!({"type": "message_stop"}));
    (
        json!({"type": "message", "model": reply.model, "content": blocks, "stop_reason": stop, "usage": usage}),
        frames,
    )
}

fn ollama(reply: &Reply) -> (Value, Vec<Value>) {
    let calls = reply
        .message
        .calls
        .iter()
        .map(|call| json!({"function": {"name": call.name, "arguments": call.arguments}}));
    let calls: Vec<_> = calls.collect();
    let mut end = counts(reply, "prompt_eval_count", "eval_count");
    end["model"] = json!(reply.model);
    end["done"] = json!(true);
    end["done_reason"] = json!(if reply.finish == Finish::CutOff {
        "length"
    } else {
        "stop"
    });
    let mut whole = end.clone();
    whole["message"] = json!({"content": reply.message.text, "tool_calls": calls});
    let pieces = halves(&reply.message.text).map(|text| json!({"content": text}));
    let pieces = pieces
        .into_iter()
        .chain(calls.iter().map(|call| json!({"tool_calls": [call]})));
    (
        whole,
        pieces
            .map(|message| json!({"message": message, "done": false}))
            .chain([end])
            .collect(),
    )
}
