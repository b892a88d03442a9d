//! Finds the error in what a server sent, and classes it.

use std::error::Error;
use std::time::Duration;

use agent_core::provider::{ErrorKind, ProviderError};
use serde_json::Value;

use super::delay;

/// Codes and phrases that tell more than a status does, in lower case. The first match wins.
const MARKERS: &[(ErrorKind, &[&str])] = &[
    (
        ErrorKind::ContextOverflow,
        &[
            "context_length_exceeded",
            "exceed_context_size_error",
            "request_too_large",
            "maximum context length",
            "exceeds the context window",
            "prompt is too long",
            "exceeds the available context size",
            "exceeds the maximum number of tokens",
            "reduce the length of the messages",
            "greater than the context length",
            "longer than the context length",
            "exceeds the context length",
            "exceeded max context length",
        ],
    ),
    (
        ErrorKind::InvalidToolCall,
        &["tool_use_failed", "error parsing tool call"],
    ),
    (ErrorKind::Quota, &["credit balance is too low"]),
    (ErrorKind::Authentication, &["api key not valid"]),
    (ErrorKind::Permanent, &["requires --jinja"]),
];

/// Codes that mean money, even under status 429.
const QUOTA_CODES: &[&str] = &[
    "insufficient_quota",
    "enforced_spend_limit_reached",
    "billing_error",
];

/// The status that each code stands for when it arrives under a 200.
const CODE_STATUSES: &[(&str, u64)] = &[
    ("authentication_error", 401),
    ("invalid_api_key", 401),
    ("permission_error", 403),
    ("conflict_error", 409),
    ("rate_limit_error", 429),
    ("rate_limit_exceeded", 429),
    ("api_error", 500),
    ("server_error", 500),
    ("server_is_overloaded", 503),
    ("service_unavailable_error", 503),
    ("timeout_error", 504),
    ("overloaded_error", 529),
];

/// How an error reached us.
#[derive(Clone, Copy)]
pub(super) enum Arrival {
    Status(u16),
    /// As the whole body of a 200.
    Body,
    Stream,
}

/// The part of a body or frame that describes an error, if any does.
pub(super) fn find(frame: &Value) -> Option<&Value> {
    let frame = frame.get(0).unwrap_or(frame);
    let is_set = |error: &&Value| match error {
        Value::String(text) => !text.is_empty(),
        Value::Object(fields) => fields.values().any(|value| !value.is_null() && value != ""),
        _ => false,
    };
    let nested = [frame, &frame["response"], &frame["choices"][0]].map(|holder| &holder["error"]);
    let is_flat =
        frame["type"] == "error" || frame["object"] == "error" || !frame["detail"].is_null();
    nested.into_iter().find(is_set).or(is_flat.then_some(frame))
}

pub(super) fn classify(error: &Value, arrival: Arrival) -> ProviderError {
    let codes = [
        &error["code"],
        &error["details"]["error_code"],
        &error["type"],
        &error["status"],
    ];
    let codes: Vec<_> = codes
        .into_iter()
        .filter_map(Value::as_str)
        .filter(|&code| code != "error")
        .collect();
    let message = describe(error, codes.first().copied());
    let status = match arrival {
        Arrival::Status(status) => Some(status.into()),
        Arrival::Body | Arrival::Stream => implied_status(error, &codes),
    };
    let marked = |text: String| {
        MARKERS
            .iter()
            .find(|(_, marks)| marks.iter().any(|mark| text.contains(mark)))
    };
    let marker = marked(codes.join(" ")).or_else(|| marked(message.to_lowercase()));
    let kind = match (status, marker) {
        _ if codes.iter().any(|code| QUOTA_CODES.contains(code)) => ErrorKind::Quota,
        (Some(429), _) => ErrorKind::RateLimited,
        (Some(402), _) => ErrorKind::Quota,
        (_, Some(&(kind, _))) => kind,
        (Some(401 | 403), _) => ErrorKind::Authentication,
        (Some(408 | 409 | 500..), _) => ErrorKind::Retryable,
        // The server had accepted the request, so the fault is its own.
        (None, _) if codes.is_empty() && matches!(arrival, Arrival::Stream) => ErrorKind::Retryable,
        _ => ErrorKind::Permanent,
    };
    let mut details = error["details"].as_array().into_iter().flatten();
    let mut failure = ProviderError::new(kind, message);
    failure.retry_after =
        details.find_map(|detail| delay::duration(detail["retryDelay"].as_str()?));
    failure
}

fn implied_status(error: &Value, codes: &[&str]) -> Option<u64> {
    let number = |value: &Value| value.as_u64().or_else(|| value.as_str()?.parse().ok());
    let stated = ["code", "status_code", "status"]
        .into_iter()
        .filter_map(|field| number(&error[field]));
    let named = CODE_STATUSES
        .iter()
        .filter(|(code, _)| codes.contains(code))
        .map(|&(_, status)| status);
    stated
        .filter(|status| (400..600).contains(status))
        .chain(named)
        .next()
}

fn describe(error: &Value, code: Option<&str>) -> String {
    let text = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    let mut message = text(
        [&error["message"], &error["detail"]]
            .into_iter()
            .find(|v| !v.is_null())
            .unwrap_or(error),
    );
    // OpenRouter keeps the upstream server's words here.
    if let Some(cause) = error["metadata"].get("raw") {
        message = format!("{message}: {}", text(cause));
    }
    match code {
        Some(code) => format!("{code}: {message}"),
        None if message.is_empty() => "the server gave no reason".into(),
        None => message,
    }
}

pub(super) fn silent(timeout: Duration) -> ProviderError {
    let message =
        format!("the server sent nothing for {timeout:?}; raise `idle_timeout` if it is just slow");
    ProviderError::new(ErrorKind::Retryable, message)
}

/// What lies behind an error of the HTTP client, without the URL, whose query may hold a key.
pub(super) fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    chain
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}
