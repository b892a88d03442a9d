//! Every way that a fetch fails, with its code and what the model is told.

use std::error::Error;
use std::iter;

use agent_jail::net::{Blocked, ResolveError};

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("The URL is not valid: {0}. Give a full URL, such as https://example.org/page.")]
    InvalidUrl(String),
    #[error("Only http and https URLs can be fetched, not {0}.")]
    Scheme(String),
    #[error("{host} was refused: {rule}.")]
    Blocked { host: String, rule: Blocked },
    #[error("Cannot look up {host}: {cause}.{hint}")]
    Lookup {
        host: String,
        cause: String,
        hint: &'static str,
    },
    #[error("Cannot fetch from {host}: {cause}.{hint}")]
    Connection {
        host: String,
        cause: String,
        hint: &'static str,
    },
    #[error("The redirect to {to} was not followed, because it changes the scheme from {from}.")]
    SchemeChange { from: String, to: String },
    #[error(
        "The redirect to {next} was not followed, because that host needs permission of its own. Fetch that URL to ask for it."
    )]
    Unreviewed { next: String },
    #[error("Gave up after {limit} redirects. The next led to {next}.")]
    TooManyRedirects { limit: usize, next: String },
    #[error("{url} is {content_type}. Only text, HTML, JSON, XML, YAML, Atom and RSS can be read.")]
    ContentType { url: String, content_type: String },
    #[error("The server's answer cannot be read: {0}.")]
    BadResponse(String),
    #[error("The page could not be converted. Fetch it with raw set to true.")]
    Conversion,
    #[error("The fetch did not finish within {limit:?}.{hint}")]
    Timeout {
        limit: std::time::Duration,
        hint: &'static str,
    },
}

impl Failure {
    pub(super) fn code(&self) -> &'static str {
        match self {
            Self::InvalidUrl(_) => "invalid_url",
            Self::Scheme(_) => "unsupported_scheme",
            Self::Blocked { rule, .. } => rule.code(),
            Self::Lookup { .. } => "dns_failed",
            Self::Connection { .. } => "connection_failed",
            Self::SchemeChange { .. } | Self::Unreviewed { .. } => "redirect_refused",
            Self::TooManyRedirects { .. } => "too_many_redirects",
            Self::ContentType { .. } => "unsupported_content_type",
            Self::BadResponse(_) => "bad_response",
            Self::Conversion => "conversion_failed",
            Self::Timeout { .. } => "timeout",
        }
    }

    /// Finds the guard's verdict, if it is what stopped the request.
    pub(super) fn sending(host: &str, error: &reqwest::Error, hint: &'static str) -> Self {
        let host = host.to_owned();
        match causes(error).find_map(|cause| cause.downcast_ref()) {
            Some(ResolveError::Blocked(rule)) => Self::Blocked {
                host,
                rule: rule.clone(),
            },
            Some(other) => Self::Lookup {
                host,
                cause: other.to_string(),
                hint,
            },
            None => Self::Connection {
                host,
                cause: root_cause(error),
                hint,
            },
        }
    }
}

/// The innermost error says what happened. The outer ones say "error sending request", and quote the URL.
pub(super) fn root_cause(error: &reqwest::Error) -> String {
    causes(error)
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    iter::successors(Some(error as &dyn Error), |&error| error.source())
}
