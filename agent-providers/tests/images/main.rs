//! Images, from a file through the loop to each protocol. The samples are gradients of 37x21 pixels, saved by Pillow.
#![cfg(all(feature = "vertex", feature = "bedrock"))]

mod context;
mod files;
mod formats;
mod protocols;
mod refusals;
mod results;
mod sdks;
mod sharing;
mod storage;

use agent_core::message::{AssistantMessage, Image, Message, ToolCall, ToolResult, UserMessage};
use agent_core::provider::{ErrorKind, Provider, ProviderError, Request};
use agent_core::testing::ScriptedProvider;
use agent_core::tool::{FnTool, ToolOutput};
use agent_core::{Agent, Limits, Status, Toolbox};
use agent_providers::model::{Model, ModelBuilder, Preset};
use serde_json::{Value, json};
use test_support::{Response, Server};

const PNG: &[u8] = include_bytes!("samples/plain.png");
const JPEG: &[u8] = include_bytes!("samples/baseline.jpg");
const GIF: &[u8] = include_bytes!("samples/animated.gif");
const SAMPLES: [(&str, &[u8]); 7] = [
    ("image/png", PNG),
    ("image/jpeg", JPEG),
    (
        "image/jpeg",
        include_bytes!("samples/progressive-with-thumbnail.jpg"),
    ),
    ("image/gif", GIF),
    ("image/webp", include_bytes!("samples/lossy.webp")),
    ("image/webp", include_bytes!("samples/lossless.webp")),
    ("image/webp", include_bytes!("samples/animated.webp")),
];

/// A preset and a model for each way in which images are sent.
const ROUTES: [(Preset, &str); 9] = [
    (Preset::OPENAI, "gpt-4.1"),
    (Preset::MISTRAL, "pixtral-large"),
    (Preset::OPENAI_RESPONSES, "gpt-5.4"),
    (Preset::ANTHROPIC, "claude-haiku-4-5"),
    (Preset::OLLAMA, "qwen3-vl"),
    (Preset::GOOGLE, "gemini-2.5-flash"),
    (Preset::GOOGLE, "gemini-3.5-flash"),
    (
        Preset::BEDROCK,
        "us.anthropic.claude-haiku-4-5-20251001-v1:0",
    ),
    (Preset::BEDROCK, "qwen.qwen3-vl"),
];

/// The sample PNG, claiming these dimensions, and with `padding` bytes after its end.
fn png(width: u32, height: u32, padding: usize) -> Vec<u8> {
    let mut bytes = PNG.to_vec();
    bytes[16..20].copy_from_slice(&width.to_be_bytes());
    bytes[20..24].copy_from_slice(&height.to_be_bytes());
    bytes.resize(PNG.len() + padding, 0);
    bytes
}

/// A screenshot that its width tells from others.
fn shot(id: u32) -> Image {
    Image::from_bytes(&png(2000 + id, 1000, 0)).unwrap()
}

fn ids(messages: &[Message]) -> Vec<u32> {
    let images = messages.iter().flat_map(Message::images);
    images
        .map(|image| image.dimensions().unwrap().0 - 2000)
        .collect()
}

fn showing(id: u32) -> UserMessage {
    UserMessage::new("Look.").with_image(shot(id))
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Snap {
    id: u32,
    #[serde(default)]
    padding: usize,
}

/// Has the tool `snap`, which gives the [`shot`] with an id.
fn camera() -> Toolbox {
    let snap = FnTool::new("snap", "Snaps.", |Snap { id, padding }, _| async move {
        let image = Image::new("image/png", &png(2000 + id, 1000, padding));
        Ok(ToolOutput::new("Snapped.").with_image(image))
    });
    Toolbox::new().with_tool(snap.read_only()).unwrap()
}

fn snapping(ids: impl IntoIterator<Item = u32>) -> AssistantMessage {
    let call = |id| ToolCall::new("snap", json!({ "id": id }));
    AssistantMessage::new("", ids.into_iter().map(call).collect())
}

/// A model that makes one call in each turn, and then answers.
fn snapping_in_turn(ids: impl IntoIterator<Item = u32>) -> ScriptedProvider {
    let add = |model: ScriptedProvider, id| model.turn(snapping([id]));
    ids.into_iter()
        .fold(ScriptedProvider::new(), add)
        .say("Done.")
}

fn agent(model: impl Provider + 'static) -> Agent {
    Agent::new(model).with_toolbox(camera())
}

fn builder((preset, model): (Preset, &str), server: &Server) -> ModelBuilder {
    let model = Model::builder(preset).model(model).region("us-east-1");
    model.stream(false).base_url(server.url(""))
}

/// An answer in the protocol that `request` is in.
fn answer(request: &test_support::Request) -> Response {
    let is = |part| request.path.contains(part);
    Response::json(&if is("/converse") {
        json!({
            "output": {"message": {"role": "assistant", "content": [{"text": "Fine."}]}},
            "stopReason": "end_turn",
        })
    } else if is(":generateContent") {
        json!({"candidates": [{"content": {"parts": [{"text": "Fine."}]}, "finishReason": "STOP"}]})
    } else if is("/messages") {
        json!({"content": [{"type": "text", "text": "Fine."}], "stop_reason": "end_turn"})
    } else if is("/responses") {
        let content = json!([{"type": "output_text", "text": "Fine."}]);
        json!({"status": "completed", "output": [{"type": "message", "content": content}]})
    } else if is("/api/chat") {
        json!({"message": {"role": "assistant", "content": "Fine."}, "done": true, "done_reason": "stop"})
    } else {
        json!({"choices": [{"message": {"content": "Fine."}, "finish_reason": "stop"}]})
    })
}

/// A task, and three calls at once: one with two images, one with none, and one that failed with an image.
fn parallel_calls() -> Vec<Message> {
    let calls = ["aaaaaaaaa", "bbbbbbbbb", "ccccccccc"]
        .map(|id| ToolCall::new("snap", json!({})).with_id(id));
    vec![
        Message::user("Go."),
        Message::Assistant(AssistantMessage::new("", calls.to_vec())),
        Message::Tool(ToolResult::success(&calls[0], "two").with_images(vec![shot(1), shot(2)])),
        Message::Tool(ToolResult::success(&calls[1], "none")),
        Message::Tool(ToolResult::failure(&calls[2], "dark", "one").with_images(vec![shot(3)])),
    ]
}

/// Sends `history`, and offers the camera.
async fn send(model: ModelBuilder, history: &[Message]) -> Result<(), ProviderError> {
    let toolbox = camera();
    let mut request = Request::new(history);
    request.tools = toolbox.specs();
    let model = model.build().unwrap();
    model.complete(request, &mut |_| {}).await.map(drop)
}

fn last_body(server: &Server) -> String {
    String::from_utf8(server.requests().pop().unwrap().body).unwrap()
}

fn text_of(message: &Message) -> &str {
    match message {
        Message::User(user) => &user.text,
        Message::Tool(result) => result.text(),
        other => panic!("{other:?}"),
    }
}

#[track_caller]
fn assert_says(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "{text:?} does not say {words:?}");
}
