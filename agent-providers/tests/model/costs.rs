//! A cost is right or unknown, and never too low.

use agent_providers::model::Protocol::{Anthropic, Chat};
use agent_providers::model::{Model, Price};
use serde_json::json;
use test_support::Response;

use crate::support::*;

#[tokio::test]
async fn every_servers_spelling_of_a_cost_is_read() {
    let tokens = |more| {
        let mut usage = json!({"prompt_tokens": 1_000_000, "completion_tokens": 1_000_000});
        usage
            .as_object_mut()
            .unwrap()
            .extend(serde_json::from_value::<serde_json::Map<_, _>>(more).unwrap());
        json!({"usage": usage})
    };
    for (mut body, cost) in [
        (
            json!({"usage": {"cost": 0, "cost_details": {"upstream_inference_cost": 0.5}}}),
            Some(0.5),
        ),
        (
            json!({"usage": {"cost": 0.25, "is_byok": true, "cost_details": {"upstream_inference_cost": 0.5}}}),
            Some(0.75),
        ),
        (
            json!({"usage": {"cost": 0.5, "is_byok": false, "cost_details": {"upstream_inference_cost": 0.5}}}),
            Some(0.5),
        ),
        (
            json!({"usage": {"cost_in_usd_ticks": 5_000_000_000_u64}}),
            Some(0.5),
        ),
        (json!({"usage": {"cost": {"total_cost": 0.5}}}), Some(0.5)),
        (json!({"cost": {"usd": 0.25, "diem": 0.25}}), Some(0.5)),
        (
            tokens(
                json!({"total_tokens": 2_500_000, "completion_tokens_details": {"reasoning_tokens": 500_000}}),
            ),
            Some(8.5),
        ),
        (
            tokens(json!({"num_cached_tokens": 1_000_000})),
            Some(1.25 + 4.0),
        ),
        (tokens(json!({"completion_tokens": -35})), None),
        (tokens(json!({"total_tokens": 3_000_000})), None),
    ] {
        body["choices"] = json!([{"message": {"content": "Hi"}}]);
        let model = model(Chat).price("m", Price::new(2.5, 4.0).with_cached_input(1.25));
        assert_eq!(
            Link::new(model, [Response::json(&body)])
                .ask()
                .await
                .unwrap()
                .cost_usd,
            cost,
            "{body}"
        );
    }
}

#[tokio::test]
async fn steps_that_anthropic_counts_apart_are_added_and_a_surcharge_leaves_the_cost_open() {
    let step = |kind, input| json!({"type": kind, "input_tokens": input, "output_tokens": 0});
    for (name, value, cost) in [
        (
            "iterations",
            json!([step("compaction", 900_000), step("message", 100_000)]),
            Some(1.0),
        ),
        (
            "iterations",
            json!([{"type": "advisor_message", "model": "other", "input_tokens": 1}]),
            None,
        ),
        ("speed", json!("fast"), None),
    ] {
        let usage = json!({"input_tokens": 100_000, "output_tokens": 0, name: value});
        let response = Response::json(&json!({"content": [], "usage": usage}));
        let link = Link::new(
            Model::builder(Anthropic).model("claude-haiku-4-5"),
            [response],
        );
        assert_eq!(link.ask().await.unwrap().cost_usd, cost, "{usage}");
    }
}

#[tokio::test]
async fn a_reply_that_fails_is_still_billed_and_a_refused_request_is_not() {
    let usage = json!({"prompt_tokens": 1_000_000, "completion_tokens": 0});
    for (response, waste) in [
        (
            Response::json(&json!({"choices": [{"finish_reason": "error"}], "usage": usage})),
            Some((2.0, false)),
        ),
        (
            events([json!({"choices": [{"delta": {"content": "Hal"}}]})]),
            Some((0.0, true)),
        ),
        (events([json!({"error": "busy"})]), None),
        (Response::new(503), None),
    ] {
        let error = Link::new(model(Chat).price("m", Price::new(2.0, 2.0)), [response])
            .ask()
            .await
            .unwrap_err();
        assert_eq!(
            error
                .waste
                .map(|waste| (waste.cost_usd, waste.is_incomplete)),
            waste
        );
    }
}
