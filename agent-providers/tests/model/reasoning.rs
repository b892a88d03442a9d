//! Reasoning and signatures go back unchanged to their maker, and to nobody else.

use agent_core::message::{AssistantMessage, Message};
use agent_core::provider::{Request, Settings};
use agent_providers::model::Protocol::{Anthropic, Chat, Ollama, Responses};
use agent_providers::model::{ModelBuilder, Preset, Protocol};
use serde_json::{Value, json};
use test_support::Response;

use crate::support::*;

/// The turn that `response` makes, and the history of the request after it, less the task.
async fn round_trip(model: ModelBuilder, response: Response) -> (AssistantMessage, Vec<Value>) {
    let link = Link::new(model, [response]);
    let turn = link.ask().await.unwrap().message;
    let body = link.body_after(&turn).await;
    (
        turn,
        body.get("messages")
            .unwrap_or(&body["input"])
            .as_array()
            .unwrap()[1..]
            .to_vec(),
    )
}

fn blocks() -> Value {
    json!([
        {"type": "thinking", "thinking": "", "signature": "private-1"},
        {"type": "text", "text": "First, é."},
        {"type": "server_tool_use", "id": "s", "name": "search", "input": {"for": "private-2"}},
        {"type": "redacted_thinking", "data": "private-3"},
        {"type": "text", "text": "Then."},
        {"type": "tool_use", "id": "x", "name": "list", "input": {"n": 1}, "caller": {"type": "direct"}},
    ])
}

fn items() -> Value {
    json!([
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "private-1"},
        {"type": "message", "id": "msg_1", "role": "assistant", "phase": "commentary", "status": "completed",
         "content": [{"type": "output_text", "text": "First.", "annotations": []}]},
        {"type": "function_call", "id": "fc_1", "call_id": "x", "name": "list", "arguments": "{}"},
    ])
}

/// A reply that holds something private to its maker.
fn signed(protocol: Protocol) -> Response {
    let call = json!({"id": "x", "function": {"name": "list"}, "extra_content": {"google": {"thought_signature": "private-1"}}});
    match protocol {
        Chat => chat(
            json!({"reasoning_content": "private-2", "reasoning_details": [{"data": "private-3"}], "tool_calls": [call]}),
            "stop",
        ),
        Anthropic => Response::json(&json!({"type": "message", "content": blocks()})),
        Responses => Response::json(&json!({"output": items()})),
        _ => Response::json(
            &json!({"message": {"thinking": "private-1", "content": "First."}, "done": true}),
        ),
    }
}

#[tokio::test]
async fn a_conversation_moves_between_providers_without_its_private_data() {
    for maker in PROTOCOLS {
        let link = Link::new(model(maker), [signed(maker)]);
        let history = after(&link.ask().await.unwrap().message);
        assert_says(link.body(Request::new(&history)).await, "private-1");

        let mut request = Request::new(&history);
        let settings = Settings::default().with_model("another");
        request.settings = &settings;
        let mut others = vec![link.body(request).await];
        for other in PROTOCOLS {
            others.push(
                Link::new(model(other), [])
                    .body(Request::new(&history))
                    .await,
            );
        }
        for body in others.iter().map(Value::to_string) {
            let has_the_turn = body.contains(if maker == Ollama { "First." } else { "list" });
            assert!(
                has_the_turn && !body.contains("private"),
                "from {maker:?}: {body}"
            );
        }
    }
}

#[tokio::test]
async fn a_turn_stored_by_the_first_release_still_goes_back_whole() {
    for (protocol, stored) in PROTOCOLS
        .into_iter()
        .zip(include_str!("stored_turns.jsonl").lines())
    {
        let link = Link::new(model(protocol), [signed(protocol)]);
        let fresh = link.ask().await.unwrap().message;
        let stored =
            serde_json::from_str(&stored.replace("ADDRESS", &link.server.addr().to_string()))
                .unwrap();
        assert_eq!(
            link.body_after(&stored).await,
            link.body_after(&fresh).await
        );
    }
}

#[tokio::test]
async fn anthropic_blocks_go_back_exactly_and_in_order() {
    assert_eq!(
        round_trip(model(Anthropic), signed(Anthropic)).await.1[0]["content"],
        blocks()
    );

    let delta = |delta: Value| json!({"type": "content_block_delta", "index": 0, "delta": delta});
    let stream = events([
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": "", "signature": ""}}),
        delta(json!({"type": "thinking_delta", "thinking": "Let me "})),
        delta(json!({"type": "thinking_delta", "thinking": "see."})),
        delta(json!({"type": "signature_delta", "signature": "sealed"})),
        json!({"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": "Yes."}}),
        json!({"type": "message_stop"}),
    ]);
    let (turn, sent) = round_trip(model(Anthropic), stream).await;
    assert_eq!(turn.reasoning, "Let me see.");
    assert_eq!(
        sent[0]["content"][0],
        json!({"type": "thinking", "thinking": "Let me see.", "signature": "sealed"})
    );
}

#[tokio::test]
async fn anthropic_thinking_is_dropped_once_anything_before_it_changes() {
    let link = Link::new(model(Anthropic), [signed(Anthropic)]);
    let mut turn = link.ask().await.unwrap().message;
    let history = after(&turn);
    let tools = list_tool();
    turn.opaque.as_mut().unwrap().mark_prefix_changed();
    let compacted = after(&turn);
    let mut reworded = Request::new(&history);
    reworded.system = Some("Be brief.");
    for request in [
        reworded,
        offering(&tools, &history),
        Request::new(&compacted),
    ] {
        let kept: Vec<_> = [1, 2, 4, 5].map(|index| blocks()[index].clone()).into();
        assert_eq!(
            link.body(request).await["messages"][1]["content"],
            json!(kept)
        );
    }
}

#[tokio::test]
async fn a_turn_that_the_host_edited_is_sent_as_it_now_stands() {
    for protocol in [Anthropic, Responses] {
        let link = Link::new(model(protocol), [signed(protocol)]);
        let mut turn = link.ask().await.unwrap().message;
        turn.text = "Edited by the host, at length.".into();
        let body = link.body_after(&turn).await.to_string();
        assert!(
            body.contains(&turn.text) && !body.contains("private"),
            "{body}"
        );
    }
}

#[tokio::test]
async fn responses_items_go_back_with_their_encrypted_content() {
    assert_eq!(
        json!(round_trip(model(Responses), signed(Responses)).await.1[..3]),
        items()
    );

    let (_, sent) = round_trip(model(Preset::AZURE_RESPONSES), signed(Responses)).await;
    assert!(
        sent.iter().all(|item| item.get("id").is_none())
            && sent[0]["encrypted_content"] == "private-1"
    );
}

#[tokio::test]
async fn reasoning_that_the_server_could_not_take_back_is_dropped() {
    let bare = json!({"type": "reasoning", "id": "rs_1", "summary": []});
    let (_, sent) = round_trip(
        model(Responses),
        Response::json(&json!({"output": [bare, items()[2]]})),
    )
    .await;
    assert_eq!(
        sent[0],
        json!({"type": "function_call", "call_id": "x", "name": "list", "arguments": "{}"})
    );

    let cut_off = [
        (Responses, json!({"output": [items()[0]]})),
        (Anthropic, json!({"content": [blocks()[0]]})),
    ];
    for (protocol, reply) in cut_off {
        assert_eq!(
            round_trip(model(protocol), Response::json(&reply)).await.1,
            [] as [Value; 0]
        );
    }
}

#[tokio::test]
async fn whether_reasoning_text_is_echoed_depends_on_the_server() {
    let cases = [
        (model(Preset::DEEPSEEK), "reasoning_content", true),
        (model(Preset::GROQ), "reasoning_content", false),
        (model(Preset::GROQ), "reasoning", false),
        (model(Preset::VLLM), "reasoning", true),
        (model(Preset::LLAMA_CPP), "reasoning_content", true),
        (model(Chat), "reasoning", false),
        (model(Chat).echo_reasoning(true), "reasoning", true),
        (
            model(Chat).echo_reasoning(false),
            "reasoning_content",
            false,
        ),
    ];
    for (model, field, is_echoed) in cases {
        let mut wanted = json!({"role": "assistant", "content": "Yes."});
        if is_echoed {
            wanted[field] = "Hmm.".into();
        }
        let (turn, sent) = round_trip(
            model,
            deltas([json!({field: "Hmm."}), json!({"content": "Yes."})], "stop"),
        )
        .await;
        assert_eq!((turn.reasoning.as_str(), &sent[0]), ("Hmm.", &wanted));
    }
}

#[tokio::test]
async fn foreign_turns_get_the_placeholders_that_deepseek_and_gemini_need() {
    let sent = async |preset| {
        Link::new(model(preset), []).body_after(&calling("x")).await["messages"][1].take()
    };
    assert_eq!(sent(Preset::DEEPSEEK).await["reasoning_content"], "");
    let signature = &sent(Preset::GEMINI).await["tool_calls"][0]["extra_content"]["google"]["thought_signature"];
    assert_eq!(signature, "skip_thought_signature_validator");
}

#[tokio::test]
async fn a_gemini_signature_goes_back_where_it_came() {
    let extra = json!({"google": {"thought_signature": "sealed"}});
    let call =
        |extra: &Value| json!({"id": "", "function": {"name": "list"}, "extra_content": extra});
    let on_call = chat(
        json!({"tool_calls": [call(&extra), call(&Value::Null)]}),
        "stop",
    );
    let on_message = deltas(
        [
            json!({"tool_calls": [call(&Value::Null)]}),
            json!({"extra_content": extra}),
        ],
        "stop",
    );
    for (response, wanted) in [
        (on_call, json!([null, extra, null])),
        (on_message, json!([extra, null, null])),
    ] {
        let sent = &round_trip(model(Preset::GEMINI), response).await.1[0];
        let places = [sent, &sent["tool_calls"][0], &sent["tool_calls"][1]];
        assert_eq!(json!(places.map(|place| &place["extra_content"])), wanted);
    }
}

#[tokio::test]
async fn openrouter_details_are_joined_and_sent_back() {
    let encrypted = json!({"type": "reasoning.encrypted", "index": 1, "data": "sealed"});
    let text =
        |field: &str, value: &str| json!({"type": "reasoning.text", "index": 0, field: value});
    let details = [
        text("text", "Let me "),
        text("text", "see."),
        text("signature", "signed"),
        encrypted.clone(),
    ];
    let pieces = details.map(|detail| json!({"reasoning_details": [detail], "content": "."}));
    let (_, sent) = round_trip(model(Preset::OPENROUTER), deltas(pieces, "stop")).await;
    let joined =
        json!({"type": "reasoning.text", "index": 0, "text": "Let me see.", "signature": "signed"});
    assert_eq!(sent[0]["reasoning_details"], json!([joined, encrypted]));
}

#[tokio::test]
async fn mistral_thinking_parts_are_reasoning_and_go_back_as_parts() {
    let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]});
    let response = deltas(
        [json!({"content": [thinking]}), json!({"content": "Yes."})],
        "stop",
    );
    let (turn, sent) = round_trip(model(Preset::MISTRAL), response).await;
    assert_eq!(
        (turn.reasoning.as_str(), turn.text.as_str()),
        ("Hmm.", "Yes.")
    );
    assert_eq!(
        sent[0]["content"],
        json!([thinking, {"type": "text", "text": "Yes."}])
    );
}

#[tokio::test]
async fn reasoning_sent_in_both_fields_is_read_once() {
    let response = chat(
        json!({"reasoning": "Hmm.", "reasoning_content": "Hmm."}),
        "stop",
    );
    assert_eq!(
        hear(Chat, response).await.unwrap().message.reasoning,
        "Hmm."
    );
}

#[tokio::test]
async fn think_tags_are_split_only_on_request() {
    for text in ["<think>Hmm.</think>\nYes.", "Hmm.</think>Yes."] {
        let response = crate::wire::response(Ollama, true, &saying(text));
        assert_eq!(
            hear(Ollama, response.clone()).await.unwrap().message.text,
            text
        );
        let link = Link::new(model(Ollama).split_think_tags(true), [response]);
        let (reply, (text, reasoning, _)) = link.watch().await;
        let turn = reply.unwrap().message;
        assert_eq!(
            [&turn.reasoning, &reasoning, &turn.text, &text],
            ["Hmm.", "Hmm.", "Yes.", "Yes."]
        );
        assert_says(
            link.body(Request::new(&[Message::Assistant(turn)])).await,
            r#""content":"Yes.""#,
        );
    }
}
