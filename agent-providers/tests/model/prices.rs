//! What a reply costs.

use std::sync::Arc;

use agent_core::provider::{Reply, Settings, Usage};
use agent_core::{Agent, Limits, Provider};
use agent_providers::model::Protocol::{Anthropic, Chat, Ollama};
use agent_providers::model::{ModelBuilder, Preset, Price};
use serde_json::{Value, json};
use test_support::Response;

use crate::support::*;
use crate::wire;

async fn cost(model: ModelBuilder, named: &str, usage: Value) -> Option<f64> {
    let body = json!({"model": named, "choices": [{"message": {}}], "content": [], "usage": usage});
    let cost = Link::new(model, [Response::json(&body)])
        .ask()
        .await
        .unwrap()
        .cost_usd;
    cost.map(|dollars| (dollars * 1e9).round() / 1e9)
}

fn thousands() -> Value {
    json!({"prompt_tokens": 1000, "completion_tokens": 1000})
}

#[test]
fn a_name_matches_exactly_or_without_its_date() {
    let cost = |name| Price::of(name).map(|price| price.cost(&Usage::new(0, 1_000_000)));
    let names = [
        "gpt-4o",
        "gpt-4o-2024-05-13",
        "gpt-4o-2024-11-20",
        "o3-pro",
        "claude-haiku-4-5-20251001",
    ];
    assert_eq!(names.map(cost), [10.0, 15.0, 10.0, 80.0, 5.0].map(Some));
    assert_eq!(
        [
            "gpt-4o-audio",
            "openai/gpt-4o",
            "o3-2025",
            "",
            "日本語のモデル"
        ]
        .map(cost),
        [None; 5]
    );
}

#[test]
fn a_long_prompt_raises_the_rates_of_the_whole_request() {
    let cost = |name, input| Price::of(name).unwrap().cost(&Usage::new(input, 1_000_000));
    assert_eq!(
        [cost("gpt-5.5", 200_000), cost("gpt-5.5", 400_000)],
        [1.0 + 30.0, 4.0 + 45.0]
    );
    assert_eq!(
        [
            cost("claude-haiku-5-5", 100_000),
            cost("claude-haiku-5-5", 200_000)
        ],
        [0.51, 2.6]
    );
}

#[tokio::test]
async fn cached_tokens_have_their_own_rates() {
    let mut usage = thousands();
    usage["prompt_tokens_details"] = json!({"cached_tokens": 600, "cache_write_tokens": 200});
    usage["completion_tokens_details"] = json!({"reasoning_tokens": 900});
    // 200 × 5 + 600 × 0.5 + 200 × 6.25 + 1,000 × 30
    assert_eq!(cost(model(Chat), "gpt-5.6", usage).await, Some(0.03255));

    let usage = json!({
        "input_tokens": 100, "output_tokens": 10, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 300,
        "cache_creation": {"ephemeral_5m_input_tokens": 200, "ephemeral_1h_input_tokens": 100},
    });
    // 100 × 1 + 10 × 5 + 1,000 × 0.1 + 200 × 1.25 + 100 × 2
    assert_eq!(
        cost(model(Anthropic), "claude-haiku-4-5", usage).await,
        Some(0.0007)
    );
}

#[tokio::test]
async fn the_best_source_of_a_price_wins() {
    let own = Price::new(1.0, 1.0);
    let gpt = |preset: Preset| model(preset).model("gpt-4o");
    assert_eq!(
        cost(gpt(Preset::OPENAI), "gpt-4o-mini", thousands()).await,
        Some(0.00075)
    );
    assert_eq!(
        cost(gpt(Preset::OPENAI), "", thousands()).await,
        Some(0.0125)
    );
    assert_eq!(cost(gpt(Preset::OPENAI), "novel", thousands()).await, None);
    assert_eq!(cost(gpt(Preset::OPENAI), "gpt-4o", Value::Null).await, None);
    assert_eq!(
        cost(
            gpt(Preset::OPENAI).price("gpt-4o", own),
            "gpt-4o-2024-08-06",
            thousands()
        )
        .await,
        Some(0.002)
    );
    assert_eq!(cost(gpt(Preset::AZURE), "", thousands()).await, None);
    assert_eq!(
        cost(model(Preset::AZURE), "gpt-4o", thousands()).await,
        Some(0.0125)
    );
    assert_eq!(
        cost(
            gpt(Preset::OPENROUTER),
            "gpt-4o",
            json!({"prompt_tokens": 1, "cost": 0.25})
        )
        .await,
        Some(0.25)
    );
}

#[tokio::test]
async fn ollama_is_free_unless_the_host_prices_it() {
    assert_eq!(
        Link::new(model(Ollama), []).ask().await.unwrap().cost_usd,
        Some(0.0)
    );
    let response = wire::response(
        Ollama,
        true,
        &saying("Yes.").with_usage(Usage::new(0, 1_000_000)),
    );
    let reply: Reply = Link::new(model(Ollama).price("m", Price::new(1.0, 3.0)), [response])
        .ask()
        .await
        .unwrap();
    assert_eq!(reply.cost_usd, Some(3.0));
}

#[tokio::test]
async fn an_unknown_model_is_warned_of_once() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt()
        .with_ansi(false)
        .with_writer(Arc::new(log.reopen().unwrap()))
        .finish();
    let _guard = tracing::subscriber::set_default(subscriber);
    // With a lone subscriber, tracing lets a test on another thread decide whether an event is wanted.
    let _second = tracing::Dispatch::new(tracing_subscriber::fmt().with_ansi(false).finish());
    let link = Link::new(model(Chat).model("novel-7b"), []);
    assert_eq!(
        [
            link.ask().await.unwrap().cost_usd,
            link.ask().await.unwrap().cost_usd
        ],
        [None, None]
    );
    let log = std::fs::read_to_string(log).unwrap();
    assert_eq!(
        log.lines()
            .filter(|line| line.contains("WARN") && line.contains("novel-7b"))
            .count(),
        1,
        "{log}"
    );
}

#[tokio::test]
async fn a_dollar_budget_on_an_unknown_model_sends_nothing() {
    let link = Link::new(model(Chat), []);
    let outcome = Agent::new(link.model)
        .with_limits(Limits::default().with_max_cost_usd(1.0))
        .run("Go.")
        .await;
    assert_eq!(
        (outcome.status.name(), link.server.connections()),
        ("provider_error", 0)
    );
    assert!(
        !Link::new(model(Preset::OPENROUTER), [])
            .model
            .info(&Settings::default())
            .unpriced
    );
}
