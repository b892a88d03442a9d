//! What particular vendors and models take.

use std::time::Duration;

use agent_core::Provider;
use agent_core::message::Message;
use agent_core::provider::{ErrorKind, Request, Settings};
use agent_core::tool::ToolSpec;
use agent_providers::model::Protocol::{Anthropic, Responses};
use agent_providers::model::{Effort, Model, ModelLimits, Preset};
use serde_json::json;
use test_support::Response;

use crate::support::*;

#[tokio::test]
async fn an_error_in_a_stream_may_pass_unless_it_blames_the_request() {
    for (code, may_pass) in [
        ("too_many_requests", true),
        ("no_capacity", true),
        ("slow_down", true),
        ("novel", true),
        ("invalid_prompt", false),
    ] {
        let error = hear(
            Responses,
            events([json!({"type": "error", "error": {"code": code}})]),
        )
        .await
        .unwrap_err();
        assert_eq!(error.is_retryable(), may_pass, "{code}");
    }
}

#[tokio::test]
async fn an_error_body_that_drips_is_not_waited_for() {
    let response = Response::new(503)
        .endless("x")
        .trickle(Duration::from_millis(200));
    let error = tokio::time::timeout(Duration::from_secs(120), hear(Responses, response))
        .await
        .unwrap()
        .unwrap_err();
    assert_eq!(
        (error.kind, error.status),
        (ErrorKind::Retryable, Some(503))
    );
}

#[tokio::test]
async fn claude_gets_the_effort_and_the_cap_that_its_model_takes() {
    for (name, effort, wanted) in [
        (
            "claude-haiku-4-5-20251001",
            Effort::Medium,
            json!([64_000, {"type": "enabled", "budget_tokens": 8192}, null]),
        ),
        (
            "claude-sonnet-4-6",
            Effort::XHigh,
            json!([128_000, {"type": "adaptive"}, "high"]),
        ),
        (
            "claude-sonnet-5",
            Effort::XHigh,
            json!([128_000, {"type": "adaptive"}, "xhigh"]),
        ),
        (
            "claude-sonnet-5",
            Effort::None,
            json!([128_000, {"type": "disabled"}, null]),
        ),
        (
            "claude-opus-5-5",
            Effort::None,
            json!([128_000, {"type": "adaptive"}, "low"]),
        ),
    ] {
        let link = Link::new(
            Model::builder(Anthropic)
                .model(name)
                .reasoning_effort(effort),
            [],
        );
        let body = link.body(Request::new(&[Message::user("Go.")])).await;
        assert_eq!(
            json!([
                body["max_tokens"],
                body["thinking"],
                body["output_config"]["effort"]
            ]),
            wanted,
            "{name}"
        );
    }
}

#[test]
fn a_window_comes_from_the_table_which_a_host_can_extend() {
    let model = model(Preset::VLLM)
        .model_limits("house", ModelLimits::new(9_000, 1_000))
        .build()
        .unwrap();
    let window = |name| {
        model
            .info(&Settings::default().with_model(name))
            .context_window
    };
    let names = [
        "house-20260101",
        "openai/gpt-4o",
        "eu.anthropic.claude-haiku-4-5-20251001-v1:0",
        "other",
    ];
    assert_eq!(
        names.map(window),
        [Some(9_000), Some(128_000), Some(200_000), None]
    );
}

#[tokio::test]
async fn claude_through_openrouter_is_marked_for_the_cache_and_mistral_gets_its_signature_back() {
    let body = Link::new(
        model(Preset::OPENROUTER).model("anthropic/claude-sonnet-5"),
        [],
    )
    .body_after(&calling("c"))
    .await;
    let marked =
        json!([{"type": "text", "text": "result", "cache_control": {"type": "ephemeral"}}]);
    assert_eq!(
        body["messages"][2],
        json!({"role": "tool", "tool_call_id": "c", "content": marked})
    );

    let thinking =
        json!({"type": "thinking", "thinking": [{"type": "text", "text": "hm"}], "signature": "S"});
    let link = Link::new(
        model(Preset::MISTRAL),
        [deltas(
            [json!({"content": [thinking]}), json!({"content": "Hi"})],
            "stop",
        )],
    );
    let turn = link.ask().await.unwrap().message;
    assert_eq!(
        link.body_after(&turn).await["messages"][1]["content"][0],
        thinking
    );
}

#[tokio::test]
async fn a_union_at_the_root_of_a_schema_becomes_one_object() {
    let form = |kind, field: &str| json!({"properties": {"kind": {"const": kind}, field: {"type": "array"}}, "required": ["kind", field]});
    let tools = [ToolSpec::new(
        "t",
        "T.",
        json!({"anyOf": [form("a", "x"), form("b", "y")]}),
    )];
    let body = Link::new(model(Anthropic), [])
        .body(offering(&tools, &[Message::user("Go.")]))
        .await;
    let list = json!({"type": "array", "items": {}});
    let properties =
        json!({"kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "x": list, "y": list});
    assert_eq!(
        body["tools"][0]["input_schema"],
        json!({"type": "object", "properties": properties, "required": ["kind"]})
    );
}

#[tokio::test]
async fn what_would_fail_every_request_is_named_before_the_first() {
    let many: Vec<_> = (1..=129)
        .map(|number| ToolSpec::new(format!("t{number}"), "T.", json!({})))
        .collect();
    let odd = [ToolSpec::new(
        "odd",
        "T.",
        json!({"properties": {"filter[name]": {}}}),
    )];
    for (builder, tools, words) in [
        (model(Preset::OPENAI), &many[..], "`t129`"),
        (
            model(Anthropic),
            &odd,
            "`odd`, as its parameter `filter[name]`",
        ),
        (
            model(Preset::OPENAI).model("gpt-6.2-sol"),
            &odd,
            "Responses",
        ),
        (
            model(Preset::OPENAI)
                .model("gpt-6-astra")
                .reasoning_effort(Effort::None),
            &odd,
            "Responses",
        ),
    ] {
        let link = Link::new(builder, []);
        assert_says(
            link.send(offering(tools, &[Message::user("Go.")]))
                .await
                .unwrap_err(),
            words,
        );
        assert_eq!(link.server.request_count(), 0);
    }
}
