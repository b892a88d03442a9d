//! Why a provider gave no reply.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Waste;

/// Why a provider gave no reply. Whoever makes one bounds its text and keeps keys out of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProviderError {
    /// What a caller can do about it.
    pub kind: ErrorKind,
    /// The cause, with an excerpt of what the server said.
    pub message: String,
    /// The HTTP status, if a response came.
    pub status: Option<u16>,
    /// The server's id for the request, which its support will ask for.
    pub request_id: Option<String>,
    /// How long the server asked callers to wait.
    pub retry_after: Option<Duration>,
    /// What the request was billed for, if the model had begun on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waste: Option<Box<Waste>>,
}

impl ProviderError {
    /// An error with no details from a server.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            status: None,
            request_id: None,
            retry_after: None,
            waste: None,
        }
    }

    /// Sets the HTTP status.
    #[must_use]
    pub fn with_status(mut self, status: u16) -> Self {
        self.status = Some(status);
        self
    }

    /// Sets the wait that the server asked for.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = Some(wait);
        self
    }

    /// Whether the same request could succeed later.
    pub fn is_retryable(&self) -> bool {
        matches!(self.kind, ErrorKind::Retryable | ErrorKind::RateLimited)
    }
}

impl fmt::Display for ProviderError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind)?;
        if let Some(status) = self.status {
            write!(f, " (HTTP {status})")?;
        }
        write!(f, ": {}", self.message)?;
        match self.retry_after {
            Some(wait) => write!(f, " (retry after {wait:?})"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for ProviderError {}

/// The classes of [`ProviderError`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A failed connection, a timeout, a cut stream or an overloaded server.
    #[error("temporary failure")]
    Retryable,
    /// Too many requests; see [`ProviderError::retry_after`].
    #[error("rate limited")]
    RateLimited,
    /// The account has run out of credit.
    #[error("quota exhausted")]
    Quota,
    /// The key is missing, wrong or not entitled.
    #[error("authentication failed")]
    Authentication,
    /// The history does not fit the model's window. A run answers by shrinking it.
    #[error("context overflow")]
    ContextOverflow,
    /// The server rejected a call that the model itself wrote. A run answers by telling the model.
    #[error("the model wrote an invalid tool call")]
    InvalidToolCall,
    /// The provider cannot do what was asked, and sent nothing.
    #[error("unsupported request")]
    Unsupported,
    /// Anything else that a repeat would not mend.
    #[error("request failed")]
    Permanent,
}
