//! Where each protocol puts a result's images.

use agent_providers::model::Feature;

use crate::*;

const CARRIER: &str = "[Image 1 is part of result 1 above, from snap]\n[Image 2 is part of result 1 above, from snap]\n\
                       [Image 3 is part of result 3 above, from snap]";
const FAILURE: &str = "Error (dark): one";
const BRIDGE: &str = "I have the results.";

/// The last `count` entries that are sent for [`parallel_calls`].
async fn tail(route: usize, field: &str, count: usize) -> Value {
    let server = Server::start(answer);
    send(builder(ROUTES[route], &server), &parallel_calls())
        .await
        .unwrap();
    let body = server.requests()[0].json();
    let entries = body[field].as_array().unwrap();
    entries[entries.len() - count..].into()
}

fn data(id: u32) -> String {
    shot(id).base64().into()
}

fn url(id: u32) -> String {
    format!("data:image/png;base64,{}", data(id))
}

#[tokio::test]
async fn chat_and_ollama_get_one_user_message_after_the_last_result() {
    let image = |id| json!({"type": "image_url", "image_url": {"url": url(id)}});
    let carrier = json!({"role": "user", "content": [{"type": "text", "text": CARRIER}, image(1), image(2), image(3)]});
    let result = |id, text| json!({"role": "tool", "tool_call_id": id, "content": text});
    let last = result("ccccccccc", FAILURE);
    assert_eq!(
        tail(0, "messages", 4).await,
        json!([
            result("aaaaaaaaa", "two"),
            result("bbbbbbbbb", "none"),
            last,
            carrier
        ])
    );
    assert_eq!(
        tail(1, "messages", 3).await,
        json!([last, {"role": "assistant", "content": BRIDGE}, carrier])
    );
    assert_eq!(
        tail(4, "messages", 2).await,
        json!([
            {"role": "tool", "tool_name": "snap", "tool_call_id": "ccccccccc", "content": FAILURE},
            {"role": "user", "content": CARRIER, "images": [data(1), data(2), data(3)]},
        ])
    );
}

#[tokio::test]
async fn responses_and_anthropic_get_them_inside_the_result() {
    let text = |text| json!({"type": "input_text", "text": text});
    let image = |id| json!({"type": "input_image", "image_url": url(id), "detail": "auto"});
    let output =
        |id, output| json!({"type": "function_call_output", "call_id": id, "output": output});
    assert_eq!(
        tail(2, "input", 3).await,
        json!([
            output("aaaaaaaaa", json!([text("two"), image(1), image(2)])),
            output("bbbbbbbbb", json!("none")),
            output("ccccccccc", json!([text(FAILURE), image(3)])),
        ])
    );

    let text = |text| json!({"type": "text", "text": text});
    let image = |id| json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data(id)}});
    let result =
        |id, content| json!({"type": "tool_result", "tool_use_id": id, "content": content});
    assert_eq!(
        tail(3, "messages", 1).await[0]["content"],
        json!([
            result("aaaaaaaaa", json!([text("two"), image(1), image(2)])),
            result("bbbbbbbbb", json!("none")),
            result("ccccccccc", json!([text(FAILURE), image(3)])),
        ])
    );
}

#[tokio::test]
async fn gemini_gets_them_inside_the_result_from_version_3() {
    let image = |id| json!({"inlineData": {"mimeType": "image/png", "data": data(id)}});
    let mut parts = [
        json!({"output": "two"}),
        json!({"output": "none"}),
        json!({"error": FAILURE}),
    ]
    .map(|response| json!({"functionResponse": {"name": "snap", "response": response}}));
    assert_eq!(
        tail(5, "contents", 3).await,
        json!([
            {"role": "user", "parts": parts},
            {"role": "model", "parts": [{"text": BRIDGE}]},
            {"role": "user", "parts": [image(1), image(2), image(3), {"text": CARRIER}]},
        ])
    );
    parts[0]["functionResponse"]["parts"] = json!([image(1), image(2)]);
    parts[2]["functionResponse"]["parts"] = json!([image(3)]);
    assert_eq!(
        tail(6, "contents", 1).await,
        json!([{"role": "user", "parts": parts}])
    );
}

#[tokio::test]
async fn bedrock_gets_them_inside_the_result_for_models_that_take_that() {
    let image = |id| json!({"image": {"format": "png", "source": {"bytes": data(id)}}});
    let result = |id, content| json!({"toolResult": {"toolUseId": id, "content": content}});
    assert_eq!(
        tail(7, "messages", 1).await[0]["content"],
        json!([
            result("aaaaaaaaa", json!([{"text": "two"}, image(1), image(2)])),
            result("bbbbbbbbb", json!([{"text": "none"}])),
            result("ccccccccc", json!([{"text": FAILURE}, image(3)])),
            {"cachePoint": {"type": "default"}},
        ])
    );
    assert_eq!(
        tail(8, "messages", 2).await,
        json!([
            {"role": "assistant", "content": [{"text": BRIDGE}]},
            {"role": "user", "content": [image(1), image(2), image(3), {"text": CARRIER}]},
        ])
    );
}

#[tokio::test]
async fn each_image_is_sent_once_and_in_order_however_odd_the_history() {
    let mut history = parallel_calls();
    history.push(Message::User(showing(4)));
    // The same ids again, with the results out of order, and a user's message between them.
    history.extend([1, 4, 3].map(|index| parallel_calls().remove(index)));
    history.extend([Message::user("Well?"), parallel_calls().remove(2)]);
    for route in ROUTES {
        let server = Server::start(answer);
        let model = builder(route, &server).build().unwrap();
        model
            .complete(Request::new(&history), &mut |_| {})
            .await
            .unwrap();
        let body = last_body(&server);
        let mut found = Vec::new();
        for id in 1..=4 {
            found.extend(body.match_indices(&data(id)).map(|(at, _)| (at, id)));
        }
        found.sort();
        let order = Vec::from_iter(found.into_iter().map(|(_, id)| id));
        assert_eq!(order, [1, 2, 3, 4, 1, 2, 3], "{route:?}");
    }
}

#[tokio::test]
async fn a_model_without_vision_gets_notes_for_a_tools_images() {
    for route in ROUTES {
        let server = Server::start(answer);
        send(
            builder(route, &server).lacks(Feature::Images),
            &parallel_calls(),
        )
        .await
        .unwrap();
        let body = last_body(&server);
        assert_says(
            &body,
            r"two\n[2 images left out: this model cannot read images]",
        );
        assert!(
            !body.contains(&data(1)[..16]) && !body.contains("[Image 1"),
            "{body}"
        );
    }
}

#[tokio::test]
async fn gemini_gets_a_note_for_a_gif() {
    let mut history = parallel_calls();
    let Message::Tool(result) = &mut history[2] else {
        panic!()
    };
    *result = result
        .clone()
        .with_images(vec![Image::from_bytes(GIF).unwrap(), shot(2)]);
    for route in [ROUTES[5], ROUTES[6], (Preset::GEMINI, "gemini-3.5-flash")] {
        let server = Server::start(answer);
        send(builder(route, &server), &history).await.unwrap();
        let body = last_body(&server);
        assert_says(
            &body,
            "[image 1 left out: this model cannot read GIF; convert it to PNG]",
        );
        assert!(body.contains(&data(2)) && !body.contains("image/gif"));
    }
}
