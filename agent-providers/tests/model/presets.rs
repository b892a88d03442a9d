//! Addresses and what is checked at construction. Nothing here sends a request.

use std::time::Duration;

use agent_core::Provider;
use agent_core::provider::Settings;
use agent_providers::model::Protocol::{Anthropic, Chat, Ollama};
use agent_providers::model::{BuildError, Model, Preset, Price};

use crate::support::*;

#[test]
fn every_preset_is_found_by_its_name() {
    for preset in Preset::ALL {
        assert_eq!(preset.name().parse(), Ok(*preset));
        assert_eq!(
            serde_json::from_value::<Preset>(serde_json::json!(preset)).unwrap(),
            *preset
        );
    }
    assert_says("grok".parse::<Preset>().unwrap_err(), "groq");
}

#[test]
fn a_preset_and_a_key_make_a_provider() {
    let cases = [
        (
            Preset::OPENAI_RESPONSES,
            "https://api.openai.com/v1/responses",
        ),
        (Preset::ANTHROPIC, "https://api.anthropic.com/v1/messages"),
        (
            Preset::DEEPSEEK,
            "https://api.deepseek.com/chat/completions",
        ),
        (Preset::OLLAMA, "http://localhost:11434/api/chat"),
    ];
    for (preset, url) in cases {
        assert_eq!(Model::new(preset, "m", "some-key").unwrap().url(), url);
    }
}

#[test]
fn a_base_url_may_hold_part_of_the_path() {
    let cases = [
        (Chat, "/v1/", "/v1/chat/completions"),
        (Chat, "/v1/chat/completions", "/v1/chat/completions"),
        (Anthropic, "/v1", "/v1/messages"),
        (Anthropic, "/gateway", "/gateway/v1/messages"),
        (Ollama, "/api", "/api/chat"),
    ];
    for (protocol, base, path) in cases {
        let model = model(protocol)
            .base_url(format!("http://127.0.0.1{base}"))
            .build()
            .unwrap();
        assert_eq!(model.url(), format!("http://127.0.0.1{path}"));
    }
}

#[test]
fn a_vendors_address_brings_its_habits() {
    let cases = [
        ("https://api.mistral.ai/v1", "mistral_ai"),
        ("https://r.openai.azure.com/openai/v1", "azure.ai.openai"),
    ];
    for (url, vendor) in cases {
        let model = model(Preset::OPENAI)
            .base_url(url)
            .key("some-key")
            .build()
            .unwrap();
        assert_eq!(model.info(&Settings::default()).provider, vendor);
    }
}

#[test]
fn only_a_remote_server_that_takes_keys_needs_one() {
    let at = |url: &str| model(Chat).base_url(url);
    for model in [
        at("http://host.test"),
        at("http://host.test").key(" "),
        at("http://localhost.test"),
    ] {
        assert!(
            matches!(model.build(), Err(BuildError::MissingKey { variable, .. }) if variable == "OPENAI_API_KEY")
        );
    }
    let fine = [
        at("http://localhost"),
        at("http://[::1]"),
        at("http://host.test").keyless(),
        at("http://host.test").header("Authorization", "Bearer token"),
        model(Ollama).base_url("http://host.test"),
    ];
    for model in fine {
        model.build().unwrap();
    }
}

#[test]
fn a_setting_that_cannot_work_is_named() {
    let local = || model(Chat).base_url("http://127.0.0.1");
    let cases = [
        (model(Preset::AZURE), "no base URL"),
        (model(Chat).base_url("localhost:8080"), "http://"),
        (local().header("two words", "x"), "header name"),
        (local().header("x-team", "a\r\nx-admin: 1"), "x-team"),
        (local().body_field("messages", 1), "`messages`"),
        (local().price("m", Price::new(-1.0, 1.0)), "price of `m`"),
        (local().context_window(0), "context_window"),
        (local().idle_timeout(Duration::ZERO), "timeout"),
    ];
    for (model, words) in cases {
        assert_says(model.build().unwrap_err(), words);
    }
}
