//! The fields around the history, and requests that are refused before they are sent.

use agent_core::Provider;
use agent_core::message::{Image, Message, UserMessage};
use agent_core::provider::{ErrorKind, Request, Settings};
use agent_providers::model::Protocol::{Anthropic, Chat, Ollama, Responses};
use agent_providers::model::{Effort, Feature, Model, ModelBuilder, OutputCap, Preset};
use serde_json::{Value, json};

use crate::support::*;

async fn fields(model: ModelBuilder) -> Value {
    let mut body = Link::new(model, []).body(Request::new(&[])).await;
    body.as_object_mut()
        .unwrap()
        .retain(|name, _| !["model", "messages", "input"].contains(&name.as_str()));
    body
}

#[tokio::test]
async fn defaults_are_safe_and_nothing_unset_is_sent() {
    assert_eq!(
        fields(model(Chat)).await,
        json!({"stream": true, "stream_options": {"include_usage": true}})
    );
    assert_eq!(
        fields(model(Chat).stream(false)).await,
        json!({"stream": false})
    );
    assert_eq!(
        fields(model(Responses)).await,
        json!({"stream": true, "store": false, "include": ["reasoning.encrypted_content"]})
    );
    assert_eq!(
        fields(model(Anthropic)).await,
        json!({"stream": true, "max_tokens": 16384, "cache_control": {"type": "ephemeral"}})
    );
    assert_eq!(
        fields(model(Anthropic).prompt_cache(false)).await,
        json!({"stream": true, "max_tokens": 16384})
    );
    let ollama =
        json!({"stream": false, "truncate": false, "shift": false, "options": {"num_ctx": 32768}});
    assert_eq!(fields(model(Ollama).stream(false)).await, ollama);
}

#[tokio::test]
async fn settings_are_spelt_as_each_server_reads_them() {
    let cases = [
        (
            model(Preset::OPENAI),
            [
                "/max_completion_tokens",
                "/temperature",
                "/reasoning_effort",
            ],
        ),
        (
            model(Preset::AZURE),
            [
                "/max_completion_tokens",
                "/temperature",
                "/reasoning_effort",
            ],
        ),
        (
            model(Preset::MISTRAL),
            ["/max_tokens", "/temperature", "/reasoning_effort"],
        ),
        (
            model(Preset::OPENAI).output_cap(OutputCap::MaxTokens),
            ["/max_tokens", "/temperature", "/reasoning_effort"],
        ),
        (
            model(Responses),
            ["/max_output_tokens", "/temperature", "/reasoning/effort"],
        ),
        (
            model(Anthropic),
            ["/max_tokens", "/temperature", "/output_config/effort"],
        ),
        (
            model(Ollama),
            ["/options/num_predict", "/options/temperature", "/think"],
        ),
    ];
    for (model, paths) in cases {
        let body = fields(
            model
                .max_output_tokens(99)
                .temperature(0.5)
                .reasoning_effort(Effort::High),
        )
        .await;
        assert_eq!(
            json!(paths.map(|path| body.pointer(path))),
            json!([99, 0.5, "high"]),
            "{body}"
        );
    }
    assert_eq!(
        fields(model(Ollama).reasoning_effort(Effort::None)).await["think"],
        false
    );
    assert_eq!(
        fields(model(Anthropic).reasoning_effort(Effort::Low)).await["thinking"],
        json!({"type": "adaptive"})
    );
}

#[tokio::test]
async fn a_runs_settings_beat_the_providers_and_extra_fields_merge() {
    let extra = json!({"seed": 4, "temperature": 0.1, "num_ctx": 8192});
    let link = Link::new(
        model(Ollama)
            .max_output_tokens(1)
            .body_field("options", extra)
            .body_field("shift", Value::Null),
        [],
    );
    let settings = Settings::default()
        .with_model("other")
        .with_temperature(0.75)
        .with_max_output_tokens(2);
    let mut request = Request::new(&[]);
    request.settings = &settings;
    let body = link.body(request).await;
    assert_eq!(
        body["options"],
        json!({"seed": 4, "temperature": 0.75, "num_ctx": 8192, "num_predict": 2})
    );
    assert_eq!((&body["model"], body.get("shift")), (&json!("other"), None));
    let info = link.model.info(&settings);
    assert_eq!(
        (
            info.provider.as_str(),
            info.model.as_str(),
            info.context_window
        ),
        ("ollama", "other", Some(8192))
    );
}

#[tokio::test]
async fn a_tool_choice_is_sent_only_with_tools() {
    let link = Link::new(model(Chat).body_field("tool_choice", "required"), []);
    assert_eq!(link.body(Request::new(&[])).await.get("tool_choice"), None);
    assert_eq!(
        link.body(offering(&list_tool(), &[])).await["tool_choice"],
        "required"
    );
}

#[tokio::test]
async fn what_a_model_cannot_do_is_refused_before_any_request() {
    let gpt = |name: &str| Model::builder(Preset::OPENAI).model(name);
    let cases = [
        (Model::builder(Chat), "no model"),
        (model(Chat).lacks(Feature::Tools), "cannot call tools"),
        (model(Ollama).lacks(Feature::Images), "cannot read images"),
        (model(Chat).temperature(f64::NAN), "temperature"),
        (model(Anthropic).temperature(1.5), "from 0 to 1"),
        (
            model(Anthropic)
                .temperature(0.5)
                .header("anthropic-version", "2026-10-21"),
            "no temperature",
        ),
        (gpt("gpt-5.6-luna"), "use the Responses protocol"),
        (
            gpt("gpt-5.4").reasoning_effort(Effort::Low),
            "use the Responses protocol",
        ),
    ];
    let tools = list_tool();
    let task = [Message::User(
        UserMessage::new("Look.").with_image(Image::new("image/png", b"")),
    )];
    for (model, words) in cases {
        let link = Link::new(model, []);
        let error = link.send(offering(&tools, &task)).await.unwrap_err();
        assert_eq!(
            (error.kind, link.server.connections()),
            (ErrorKind::Unsupported, 0)
        );
        assert_says(error, words);
    }
    for model in [
        gpt("gpt-5.6").reasoning_effort(Effort::None),
        gpt("gpt-5.4"),
        gpt("gpt-5.2").reasoning_effort(Effort::Low),
    ] {
        Link::new(model, [])
            .send(offering(&tools, &task))
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn history_that_cannot_fit_ollamas_window_is_never_sent() {
    let link = Link::new(model(Ollama).context_window(4096), []);
    let error = link
        .send(Request::new(&[Message::user("word ".repeat(5000))]))
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind, link.server.connections()),
        (ErrorKind::ContextOverflow, 0)
    );
    assert_eq!(
        link.body(Request::new(&[Message::user("word ".repeat(3000))]))
            .await["options"]["num_ctx"],
        4096
    );
}
