//! A model's reply, from a loopback server. Settings: the protocol, the head, and the size of the pieces.
#![no_main]

use std::collections::HashSet;
use std::sync::{LazyLock, Mutex};

use agent_core::message::Message;
use agent_core::provider::{Delta, Provider, ProviderError, Reply, Request};
use agent_providers::model::{Model, Price, Protocol};
use fuzz::{SECRET, block_on, pick, piece_size};
use test_support::{Response, Server};

const HEADS: [(u16, &str); 6] = [
    (200, "text/event-stream"),
    (200, "application/x-ndjson"),
    (200, "application/json"),
    (200, "text/plain"),
    (400, "application/json"),
    (429, "application/json"),
];

static NEXT_RESPONSE: Mutex<Option<Response>> = Mutex::new(None);
static SERVER: LazyLock<Server> = LazyLock::new(|| {
    Server::builder().unrecorded().start(|request| {
        serde_json::from_slice::<serde::de::IgnoredAny>(&request.body).expect("a request is JSON");
        NEXT_RESPONSE
            .lock()
            .unwrap()
            .take()
            .expect("one request a turn")
    })
});
static MODELS: LazyLock<[Model; 6]> = LazyLock::new(|| {
    [
        Protocol::Chat,
        Protocol::Responses,
        Protocol::Anthropic,
        Protocol::Ollama,
        Protocol::Gemini,
        Protocol::Bedrock,
    ]
    .map(|protocol| {
        let builder = Model::builder(protocol)
            .base_url(SERVER.url(""))
            .key(SECRET);
        builder
            .model("m")
            .price("m", Price::new(1.0, 2.0))
            .split_think_tags(true)
            .build()
            .unwrap()
    })
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [protocol, head, size, body @ ..] = data else {
        return;
    };
    let (model, (status, content_type)) = (pick(&*MODELS, *protocol), pick(&HEADS, *head));
    let response = || Response::ok(content_type, body).status(status);
    let mut history = vec![Message::user("Go.")];

    let whole = turn(&model, &history, response());
    // Sending the reply back checks that whatever was read can be encoded.
    history.extend(
        whole
            .iter()
            .map(|reply| Message::Assistant(reply.message.clone())),
    );
    let split = turn(
        &model,
        &history,
        response().split(piece_size(*size, body.len())),
    );
    assert_eq!(
        comparable(split),
        comparable(whole),
        "the pieces made a difference"
    );
});

/// Takes one turn, and checks what holds for every reply.
fn turn(model: &Model, history: &[Message], response: Response) -> Result<Reply, ProviderError> {
    *NEXT_RESPONSE.lock().unwrap() = Some(response);
    let (mut text, mut reasoning) = (String::new(), String::new());
    let reply = block_on(
        model.complete(Request::new(history), &mut |delta| match delta {
            Delta::Text(more) => text += more,
            Delta::Reasoning(more) => reasoning += more,
            Delta::Discard => (text, reasoning) = Default::default(),
            _ => {}
        }),
    )
    .inspect_err(|error| {
        assert!(
            !format!("{error} {error:?}").contains(SECRET),
            "the key is shown"
        )
    })?;

    assert_eq!(
        (&text, &reasoning),
        (&reply.message.text, &reply.message.reasoning),
        "the deltas add up"
    );
    let mut ids = HashSet::from([""]);
    for message in history {
        if let Message::Assistant(earlier) = message {
            ids.extend(earlier.calls.iter().map(|call| call.id.as_str()));
        }
    }
    assert!(
        reply
            .message
            .calls
            .iter()
            .all(|call| ids.insert(call.id.as_str())),
        "each call has its own id"
    );
    assert!(
        reply
            .cost_usd
            .is_none_or(|cost| cost.is_finite() && cost >= 0.0)
    );
    let stored = serde_json::to_string(&reply).unwrap();
    assert_eq!(
        serde_json::from_str::<Reply>(&stored).expect("a stored reply opens"),
        reply
    );
    Ok(reply)
}

/// Leaves out the ids, which may be made up.
fn comparable(mut result: Result<Reply, ProviderError>) -> Result<Reply, String> {
    result
        .iter_mut()
        .flat_map(|reply| &mut reply.message.calls)
        .for_each(|call| call.id = "".into());
    result.map_err(|error| format!("{error:?}"))
}
