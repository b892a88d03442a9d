//! Engines from a file, against loopback servers.
#![cfg(feature = "models")]

mod building;
mod files;
mod keys;
mod running;

use agent_core::text::Secret;
use agent_providers::config::{Config, ConfigError, Engines, EnginesBuilder};
use serde_json::json;
use test_support::{Response, Server};

const KEY: &str = "qk-7Hd2LmZ0aVt9Xr4Bn6Yc1Pw8Je";

fn builder(text: &str) -> EnginesBuilder {
    Engines::builder(toml::from_str::<Config>(text).unwrap())
}

/// The engines of `text`, in an environment of just these variables.
fn build(text: &str, variables: &[(&str, &str)]) -> Result<Engines, ConfigError> {
    builder(text).build(|name| {
        variables
            .iter()
            .find(|(set, _)| *set == name)
            .map(|(_, value)| Secret::new(*value))
    })
}

/// The table of an engine that speaks Chat Completions to `server`, open for more keys.
fn engine(name: &str, server: &Server) -> String {
    format!(
        "[engines.{name}]\nprotocol = 'chat'\nurl = '{}'\n",
        server.url("/v1")
    )
}

fn saying(text: &str) -> Response {
    Response::json(&json!({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}))
}

#[track_caller]
fn assert_says(error: impl ToString, words: &str) {
    let text = error.to_string();
    assert!(text.contains(words), "{text:?} does not say {words:?}");
}
