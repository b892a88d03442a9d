//! Writing a history in the form that each server accepts.

use agent_core::Agent;
use agent_core::message::{AssistantMessage, Image, Message, ToolCall, ToolResult, UserMessage};
use agent_core::provider::Request;
use agent_providers::model::Preset;
use agent_providers::model::Protocol::{Anthropic, Chat, Ollama, Responses};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_round_trip_has_each_protocols_own_form() {
    let calls = vec![
        ToolCall::new("list", json!({"n": 1})).with_id("a"),
        ToolCall::new("list", json!({})).with_id("b"),
    ];
    let history = [
        Message::User(UserMessage::new("Look.").with_image(Image::new("image/png", b"png"))),
        Message::Assistant(AssistantMessage::new("On it.", calls.clone())),
        Message::Tool(ToolResult::success(&calls[0], "one\n")),
        Message::Tool(ToolResult::failure(&calls[1], "gone", "no")),
        Message::user("More."),
    ];
    let url = "data:image/png;base64,cG5n";
    let failure = "Error (gone): no";
    let chat = json!([
        {"role": "user", "content": [{"type": "text", "text": "Look."}, {"type": "image_url", "image_url": {"url": url}}]},
        {"role": "assistant", "content": "On it.", "tool_calls": [
            {"type": "function", "id": "a", "function": {"name": "list", "arguments": "{\"n\":1}"}},
            {"type": "function", "id": "b", "function": {"name": "list", "arguments": "{}"}},
        ]},
        {"role": "tool", "tool_call_id": "a", "content": "one\n"},
        {"role": "tool", "tool_call_id": "b", "content": failure},
        {"role": "user", "content": "More."},
    ]);
    let ollama = json!([
        {"role": "user", "content": "Look.", "images": ["cG5n"]},
        {"role": "assistant", "content": "On it.", "tool_calls": [
            {"id": "a", "function": {"name": "list", "arguments": {"n": 1}}},
            {"id": "b", "function": {"name": "list", "arguments": {}}},
        ]},
        {"role": "tool", "tool_name": "list", "tool_call_id": "a", "content": "one\n"},
        {"role": "tool", "tool_name": "list", "tool_call_id": "b", "content": failure},
        {"role": "user", "content": "More."},
    ]);
    let anthropic = json!([
        {"role": "user", "content": [
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "cG5n"}},
            {"type": "text", "text": "Look."},
        ]},
        {"role": "assistant", "content": [
            {"type": "text", "text": "On it."},
            {"type": "tool_use", "id": "a", "name": "list", "input": {"n": 1}},
            {"type": "tool_use", "id": "b", "name": "list", "input": {}},
        ]},
        {"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "a", "content": "one\n"},
            {"type": "tool_result", "tool_use_id": "b", "content": failure, "is_error": true},
            {"type": "text", "text": "More."},
        ]},
    ]);
    let responses = json!([
        {"type": "message", "role": "user", "content": [
            {"type": "input_text", "text": "Look."},
            {"type": "input_image", "image_url": url, "detail": "auto"},
        ]},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "On it.", "annotations": []}]},
        {"type": "function_call", "call_id": "a", "name": "list", "arguments": "{\"n\":1}"},
        {"type": "function_call", "call_id": "b", "name": "list", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": "one\n"},
        {"type": "function_call_output", "call_id": "b", "output": failure},
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "More."}]},
    ]);
    let cases = [
        (Chat, "messages", chat),
        (Ollama, "messages", ollama),
        (Anthropic, "messages", anthropic),
        (Responses, "input", responses),
    ];
    for (protocol, field, wanted) in cases {
        assert_eq!(
            Link::new(model(protocol), [])
                .body(Request::new(&history))
                .await[field],
            wanted,
            "{protocol:?}"
        );
    }
}

#[tokio::test]
async fn a_call_left_open_gets_an_error_result_before_the_next_words() {
    let link = Link::new(model(Anthropic), []);
    let agent = Agent::new(link.model.clone());
    let interrupted = vec![Message::user("Go."), Message::Assistant(calling("open"))];
    assert!(
        agent
            .drive(agent.new_run("Forget it.").with_history(interrupted))
            .await
            .status
            .is_ok()
    );
    let blocks = &link.server.requests()[0].json()["messages"][2]["content"];
    assert_eq!(
        json!([
            blocks[0]["tool_use_id"],
            blocks[0]["is_error"],
            blocks[1]["text"]
        ]),
        json!(["open", true, "Forget it."])
    );
}

#[tokio::test]
async fn an_empty_turn_is_not_sent_back() {
    let history = [
        Message::user("Go."),
        Message::Assistant(AssistantMessage::default()),
        Message::user("Well?"),
    ];
    for protocol in PROTOCOLS {
        let body = Link::new(model(protocol), [])
            .body(Request::new(&history))
            .await
            .to_string();
        assert!(
            !body.contains("assistant") && body.contains("Well?"),
            "{body}"
        );
    }
}

#[tokio::test]
async fn an_id_that_a_server_would_refuse_is_mapped_alike_everywhere() {
    let long = "x".repeat(41);
    let cases = [
        (model(Preset::MISTRAL), "call_1"),
        (model(Preset::VLLM).model("Devstral-Small"), "call_1"),
        (model(Preset::OPENAI), &long),
    ];
    for (model, id) in cases {
        let link = Link::new(model, []);
        let body = link.body_after(&calling(id)).await;
        let again = link.body_after(&calling(id)).await;
        let sent = body["messages"][1]["tool_calls"][0]["id"].as_str().unwrap();
        assert!(
            sent.len() == 9 && sent.chars().all(|c| c.is_ascii_alphanumeric()),
            "{sent}"
        );
        assert_eq!(
            (&body["messages"][2]["tool_call_id"], &body),
            (&json!(sent), &again)
        );
    }
    let foreign = calling("functions.list:0");
    let body = Link::new(model(Anthropic), []).body_after(&foreign).await;
    assert_eq!(
        body["messages"][1]["content"][0]["id"],
        body["messages"][2]["content"][0]["tool_use_id"]
    );
    assert!(!body.to_string().contains("list:0"));
    assert_says(
        Link::new(model(Chat), []).body_after(&foreign).await,
        "functions.list:0",
    );
}

#[tokio::test]
async fn a_garbled_tool_name_does_not_spoil_later_requests() {
    let turn = AssistantMessage::new("", vec![ToolCall::new("list files<|end|>", json!({}))]);
    for protocol in [Chat, Responses, Anthropic] {
        let body = Link::new(model(protocol), [])
            .body_after(&turn)
            .await
            .to_string();
        assert!(
            body.contains("invalid_tool_name") && !body.contains("<|end|>"),
            "{body}"
        );
    }
}
