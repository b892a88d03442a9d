//! Every way that a fetch fails, with its code and what the model is told.

use agent_jail::net::Blocked;

use crate::guarded_http::SendError;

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

    pub(super) fn sending(error: SendError, hint: &'static str) -> Self {
        match error {
            SendError::Blocked { host, rule } => Self::Blocked { host, rule },
            SendError::Lookup { host, cause } => Self::Lookup { host, cause, hint },
            SendError::Connect { host, cause } | SendError::Broken { host, cause } => {
                Self::Connection { host, cause, hint }
            }
        }
    }
}
