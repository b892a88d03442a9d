//! Classing what went wrong.

use std::time::Duration;

use agent_core::Provider;
use agent_core::message::Message;
use agent_core::provider::ErrorKind::{self, *};
use agent_core::provider::{Request, Retry};
use agent_providers::model::Protocol::{Anthropic, Chat, Ollama, Responses};
use serde_json::{Value, json};
use test_support::Response;

use crate::support::*;

#[tokio::test]
async fn every_shape_of_error_body_keeps_its_words_and_gets_its_class() {
    let coded = |code: &str| json!({"error": {"message": "the cause", "code": code}});
    let spent = json!({"type": "rate_limit_error", "message": "the cause", "details": {"error_code": "enforced_spend_limit_reached"}});
    let cases: [(u16, Value, ErrorKind); 19] = [
        (400, coded("novel"), Permanent),
        (401, json!({"detail": "the cause"}), Authentication),
        (402, json!({"error": "the cause"}), Quota),
        (403, json!({"message": "the cause"}), Authentication),
        (404, json!({"error": "the cause"}), Permanent),
        (408, coded("novel"), Retryable),
        (409, coded("novel"), Retryable),
        (
            413,
            json!({"type": "error", "error": {"type": "request_too_large", "message": "the cause"}}),
            ContextOverflow,
        ),
        (
            422,
            json!({"object": "error", "message": {"detail": [{"msg": "the cause"}]}}),
            Permanent,
        ),
        (
            429,
            json!({"error": {"message": "upstream", "metadata": {"raw": "the cause"}}}),
            RateLimited,
        ),
        (
            429,
            json!({"error": "the cause: reduce the length of the messages"}),
            RateLimited,
        ),
        (429, coded("insufficient_quota"), Quota),
        (429, json!({"type": "error", "error": spent}), Quota),
        (400, coded("context_length_exceeded"), ContextOverflow),
        (400, coded("tool_use_failed"), InvalidToolCall),
        (
            500,
            json!({"error": "error parsing tool call: the cause"}),
            InvalidToolCall,
        ),
        (
            500,
            json!({"error": {"message": "the cause: tools param requires --jinja flag"}}),
            Permanent,
        ),
        (
            503,
            json!([{"error": {"code": 503, "message": "the cause", "status": "UNAVAILABLE"}}]),
            Retryable,
        ),
        (
            529,
            json!({"type": "error", "error": {"type": "overloaded_error", "message": "the cause"}}),
            Retryable,
        ),
    ];
    for (status, body, kind) in cases {
        let error = hear(
            Chat,
            Response::json(&body)
                .status(status)
                .header("x-request-id", "r-1"),
        )
        .await
        .unwrap_err();
        assert_eq!(
            (error.kind, error.status, error.request_id.as_deref()),
            (kind, Some(status), Some("r-1")),
            "{body}"
        );
        assert_says(error, "the cause");
    }
}

#[tokio::test]
async fn each_servers_words_for_an_overflow_are_known() {
    let phrases = [
        "Maximum Context Length",
        "exceeds the context window",
        "prompt is too long",
        "exceeds the available context size",
        "exceeds the maximum number of tokens",
        "reduce the length of the messages",
        "greater than the context length",
        "longer than the context length",
        "exceeded max context length",
    ];
    for phrase in phrases {
        let response = Response::json(&json!({"error": format!("Sorry: {phrase}.")})).status(400);
        assert_eq!(
            hear(Ollama, response).await.unwrap_err().kind,
            ContextOverflow,
            "{phrase}"
        );
    }
}

#[tokio::test]
async fn an_error_under_status_200_fails_the_turn() {
    let finished = json!({"choices": [{"delta": {"content": "Yes"}, "finish_reason": "stop"}]});
    let overflow = json!({"code": "context_length_exceeded", "message": "the cause"});
    let anthropic = |kind| {
        events([
            json!({"type": "ping"}),
            json!({"type": "error", "error": {"type": kind, "message": "the cause"}}),
        ])
    };
    let failed = json!({"type": "response.failed", "response": {"error": {"code": "server_error", "message": "the cause"}}});
    let cases = [
        (
            Chat,
            events([
                finished,
                json!({"error": {"message": "the cause", "code": 500}}),
            ]),
            Retryable,
        ),
        (
            Chat,
            events([json!({"choices": [{"error": {"message": "the cause", "code": 429}}]})]),
            RateLimited,
        ),
        (
            Chat,
            Response::ok("text/event-stream", "event: error\ndata: the cause\n\n"),
            Retryable,
        ),
        (
            Chat,
            Response::ok(
                "text/event-stream",
                r#"{"error": {"message": "the cause", "code": 400}}"#,
            ),
            Permanent,
        ),
        (
            Chat,
            Response::json(&json!({"error": "the cause"})),
            Permanent,
        ),
        (
            Chat,
            Response::ok("text/html", "<p>the cause</p>"),
            Permanent,
        ),
        (Anthropic, anthropic("overloaded_error"), Retryable),
        (Anthropic, anthropic("rate_limit_error"), RateLimited),
        (Anthropic, anthropic("invalid_request_error"), Permanent),
        (
            Responses,
            events([json!({"type": "error", "error": overflow})]),
            ContextOverflow,
        ),
        (
            Responses,
            events([json!({"type": "error", "code": overflow["code"], "message": "the cause"})]),
            ContextOverflow,
        ),
        (Responses, events([failed]), Retryable),
        (
            Ollama,
            Response::ok(
                "application/x-ndjson",
                "{\"done\":false}\n{\"error\":\"the cause\"}\n",
            ),
            Retryable,
        ),
    ];
    for (protocol, response, kind) in cases {
        let error = hear(protocol, response).await.unwrap_err();
        assert_eq!(error.kind, kind, "{error}");
        assert_says(error, "the cause");
    }
}

#[tokio::test]
async fn a_body_of_another_protocol_is_no_reply() {
    for protocol in PROTOCOLS {
        let error = hear(protocol, Response::json(&json!({"greeting": "hello"})))
            .await
            .unwrap_err();
        assert_eq!(error.kind, Permanent);
        assert_says(error, "check the base URL");
    }
}

#[tokio::test]
async fn an_endless_or_empty_error_page_gives_a_short_error() {
    for page in [
        Response::new(502).endless("<p>Bad gateway</p>".repeat(100)),
        Response::new(502),
    ] {
        let error = hear(Chat, page).await.unwrap_err();
        assert_eq!(error.kind, Retryable);
        assert!((1..1100).contains(&error.message.len()), "{error}");
    }
}

#[tokio::test]
async fn the_best_delay_hint_wins() {
    let wait = async |headers: &[(&str, &str)], body: Value| {
        let response = headers
            .iter()
            .fold(Response::json(&body).status(429), |r, (name, value)| {
                r.header(name, value)
            });
        hear(Chat, response)
            .await
            .unwrap_err()
            .retry_after
            .map(|wait| wait.as_millis())
    };
    let resets = [
        ("x-ratelimit-reset-requests", "1.5s"),
        ("x-ratelimit-reset-tokens", "2m3s"),
        ("x-ratelimit-remaining-tokens", "0"),
    ];
    assert_eq!(
        wait(
            &[("retry-after-ms", "250"), ("retry-after", "9")],
            json!({})
        )
        .await,
        Some(250)
    );
    assert_eq!(
        wait(&[("retry-after", "2.5"), resets[0]], json!({})).await,
        Some(2500)
    );
    assert_eq!(wait(&resets[..2], json!({})).await, Some(1500));
    assert_eq!(wait(&resets, json!({})).await, Some(123_000));
    assert_eq!(
        wait(
            &[],
            json!([{"error": {"details": [{"retryDelay": "34s"}]}}])
        )
        .await,
        Some(34_000)
    );
    for far in [
        ("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT"),
        ("anthropic-ratelimit-tokens-reset", "2100-01-01T00:00:00Z"),
    ] {
        assert!(wait(&[far], json!({})).await > Some(Duration::from_secs(86_400).as_millis()));
    }
    for useless in [
        "-1",
        "soon",
        "NaN",
        "1e400",
        "Thu, 01 Jan 1970 00:00:00 GMT",
    ] {
        assert_eq!(
            wait(&[("retry-after", useless)], json!({})).await,
            None,
            "{useless}"
        );
    }
}

#[tokio::test]
async fn the_server_may_overrule_its_status() {
    for (status, advice) in [(500, false), (400, true)] {
        let response = Response::new(status).header("x-should-retry", &advice.to_string());
        assert_eq!(
            hear(Chat, response).await.unwrap_err().is_retryable(),
            advice
        );
    }
}

#[tokio::test]
async fn retry_waits_out_a_rate_limit_and_not_an_empty_account() {
    for (code, requests) in [("rate_limit_exceeded", 2), ("insufficient_quota", 1)] {
        let refusal = Response::json(&json!({"error": {"code": code}}))
            .status(429)
            .header("retry-after-ms", "1");
        let link = Link::new(model(Chat), [refusal]);
        let reply = Retry::new(link.model)
            .complete(Request::new(&[Message::user("Go.")]), &mut |_| {})
            .await;
        assert_eq!(
            (reply.is_ok(), link.server.request_count()),
            (requests == 2, requests)
        );
    }
}
