//! Finds the error in what a server sent, and classes it.

use std::error::Error;
use std::time::Duration;

use agent_core::provider::{ErrorKind, ProviderError};
use serde_json::Value;

use super::{delay, wording};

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
    let words = format!("{} {message}", codes.join(" ")).to_lowercase();
    // A server that has begun to answer, or that blames itself, found no fault in the request.
    let was_accepted = matches!(status, None | Some(424 | 500..));
    let kind = match status {
        _ if wording::is_out_of_credit(&words) => ErrorKind::Quota,
        Some(402) => ErrorKind::Quota,
        Some(413) => ErrorKind::ContextOverflow,
        Some(429) if wording::exceeds_whole_rate_limit(&words) => ErrorKind::ContextOverflow,
        Some(429) => ErrorKind::RateLimited,
        _ if wording::is_context_overflow(&words) => ErrorKind::ContextOverflow,
        _ if wording::is_invalid_tool_call(&words, was_accepted) => ErrorKind::InvalidToolCall,
        _ if wording::is_invalid_key(&words) => ErrorKind::Authentication,
        _ if wording::is_misconfigured(&words) => ErrorKind::Permanent,
        Some(401 | 403) => ErrorKind::Authentication,
        Some(408 | 409 | 424 | 500..) => ErrorKind::Retryable,
        None if matches!(arrival, Arrival::Stream) => ErrorKind::Retryable,
        _ => ErrorKind::Permanent,
    };
    let mut details = error["details"].as_array().into_iter().flatten();
    let mut failure = ProviderError::new(kind, message);
    failure.retry_after =
        details.find_map(|detail| delay::duration(detail["retryDelay"].as_str()?));
    failure
}

/// The status that an error stands for when it arrives under a 200.
fn implied_status(error: &Value, codes: &[&str]) -> Option<u64> {
    let number = |value: &Value| value.as_u64().or_else(|| value.as_str()?.parse().ok());
    let stated = ["code", "status_code", "status"]
        .into_iter()
        .filter_map(|field| number(&error[field]));
    let named = wording::status_of(&codes.join(" "));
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
        [&error["message"], &error["Message"], &error["detail"]]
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

pub(super) fn idle_timeout_error(timeout: Duration) -> ProviderError {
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
