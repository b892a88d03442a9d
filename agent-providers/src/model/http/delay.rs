//! How long a server asks its callers to wait.

use std::time::Duration;

use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};
use reqwest::header::HeaderMap;

pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

/// The wait that the server states outright.
pub(super) fn stated(headers: &HeaderMap) -> Option<Duration> {
    let number = |name, unit: f64| {
        Duration::try_from_secs_f64(header(headers, name)?.parse::<f64>().ok()? / unit).ok()
    };
    let date = || {
        until(
            DateTimeParser::new()
                .parse_timestamp(header(headers, "retry-after")?)
                .ok()?,
        )
    };
    number("retry-after-ms", 1000.0)
        .or_else(|| number("retry-after", 1.0))
        .or_else(date)
}

/// The time until every exhausted rate limit has reset. If none is exhausted, the time until the first reset.
pub(super) fn until_reset(headers: &HeaderMap) -> Option<Duration> {
    let resets = headers
        .keys()
        .map(|name| name.as_str())
        .filter(|name| name.contains("ratelimit-"))
        .filter_map(|name| {
            let value = header(headers, name).filter(|_| name.contains("-reset"))?;
            let wait = duration(value).or_else(|| until(value.parse().ok()?))?;
            Some((
                header(headers, &name.replace("-reset", "-remaining")) == Some("0"),
                wait,
            ))
        });
    let (spent, others): (Vec<_>, Vec<_>) = resets.partition(|(spent, _)| *spent);
    spent
        .into_iter()
        .max()
        .or(others.into_iter().min())
        .map(|(_, wait)| wait)
}

/// Reads a form such as `1.57s` or `6m0s`.
pub(super) fn duration(text: &str) -> Option<Duration> {
    text.parse::<SignedDuration>().ok()?.try_into().ok()
}

fn until(time: Timestamp) -> Option<Duration> {
    Timestamp::now().duration_until(time).try_into().ok()
}
