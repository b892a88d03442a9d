//! Every way that a request fails, and what the model or the host is told.

use std::time::Duration;

use agent_core::text::{Keep, Limit, Redactor, truncate};
use agent_core::tool::ToolError;
use agent_jail::process::SandboxError;
use rmcp::ServiceError;
use rmcp::model::{ErrorCode, ErrorData};
use rmcp::service::ClientInitializeError;
use rmcp::transport::DynamicTransportError;
#[cfg(feature = "mcp-http")]
use rmcp::transport::streamable_http_client::StreamableHttpError;

use super::error::McpError;
use super::wire::{TOO_LARGE, UNREADABLE};

const MAX_REASON: Limit = Limit::Bytes(4_000);
const HUNG_UP: &str = "it closed the connection";
const UNCERTAIN: &str = "The call may have taken effect: check before repeating it.";

/// Its text may quote the server, unredacted.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    /// The server answered with an error.
    #[error("{0}")]
    Refused(ErrorData),
    #[error("{0}")]
    TooLarge(String),
    #[error("its answer is unreadable: {0}")]
    Unreadable(String),
    /// Another try would fail in the same way.
    #[error("{0}")]
    Rejected(String),
    #[cfg_attr(not(feature = "mcp-http"), allow(dead_code))]
    #[error("{0}")]
    Unauthorized(String),
    #[error("{0}")]
    Sandbox(SandboxError),
    /// The request did not reach the server, so it is safe to send again.
    #[error("{0}")]
    Unreachable(String),
    /// The server turned the request away with its session, so it is safe to send in another.
    #[cfg_attr(not(feature = "mcp-http"), allow(dead_code))]
    #[error("its session has expired")]
    Expired,
    /// The request was not sent, and there is no use in waiting for the server.
    #[error("{0}")]
    Down(String),
    /// The request may have run, and its answer will not come.
    #[error("{0}")]
    Lost(String),
    #[error("it did not answer within {0:?}")]
    Timeout(Duration),
}

impl Failure {
    pub fn hung_up() -> Self {
        Self::Lost(HUNG_UP.into())
    }

    pub fn is_unknown_method(&self) -> bool {
        matches!(self, Self::Refused(error) if error.code == ErrorCode::METHOD_NOT_FOUND)
    }

    /// Adds how the server's process ended.
    pub fn with_ending(mut self, ending: Option<String>) -> Self {
        if let (Self::Unreachable(cause) | Self::Lost(cause), Some(ending)) = (&mut self, ending) {
            *cause += &format!(". {}", ending.trim_end_matches('.'));
        }
        self
    }

    /// `is_final` says that no later call can work either.
    pub fn into_tool_error(self, is_final: bool) -> ToolError {
        let closed = match is_final {
            true => "The server is gone, and none of its tools will work again",
            false => "The connection to the server failed",
        };
        let (code, text) = match self {
            Self::Refused(error) if error.code == ErrorCode::INVALID_PARAMS => {
                return ToolError::invalid_arguments(error.message);
            }
            Self::Refused(_) => ("mcp_error", format!("The server refused: {self}")),
            Self::Rejected(_) => ("mcp_error", format!("The call failed: {self}.")),
            Self::Unreadable(cause) => (
                "mcp_error",
                format!("The server's answer is unreadable: {cause}. {UNCERTAIN}"),
            ),
            Self::TooLarge(_) => (
                "too_large",
                format!("The call ran, but its result is lost: {self}. Ask for less."),
            ),
            Self::Unauthorized(_) => (
                "mcp_unauthorized",
                format!("The server refused access, which only the user can grant: {self}."),
            ),
            Self::Timeout(limit) => (
                "timeout",
                format!("The server did not answer within {limit:?}. {UNCERTAIN}"),
            ),
            Self::Lost(_) => ("mcp_closed", format!("{closed}: {self}. {UNCERTAIN}")),
            Self::Sandbox(_) | Self::Unreachable(_) | Self::Expired | Self::Down(_) => (
                "mcp_closed",
                format!("{closed}: {self}. The call did not run."),
            ),
        };
        ToolError::new(code, text)
    }

    fn answered(error: ErrorData) -> Self {
        match error.code {
            TOO_LARGE => Self::TooLarge(error.message.into()),
            UNREADABLE => Self::Unreadable(error.message.into()),
            _ => Self::Refused(error),
        }
    }

    fn sending(DynamicTransportError { error, .. }: DynamicTransportError) -> Self {
        // A write to a pipe failed, so the line never ended.
        if error.is::<std::io::Error>() {
            return Self::Unreachable(HUNG_UP.into());
        }
        #[cfg(feature = "mcp-http")]
        if let Ok(error) = error.downcast()
            && let StreamableHttpError::Client(failure) = *error
        {
            return failure;
        }
        Self::hung_up()
    }
}

impl From<ServiceError> for Failure {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => Self::answered(error),
            ServiceError::TransportSend(error) => Self::sending(error),
            ServiceError::TransportClosed => Self::hung_up(),
            error => Self::Unreadable(error.to_string()),
        }
    }
}

impl From<ClientInitializeError> for Failure {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::JsonRpcError(error) => Self::answered(error),
            ClientInitializeError::TransportError { error, .. } => Self::sending(error),
            ClientInitializeError::ConnectionClosed(_) => Self::hung_up(),
            error => Self::Rejected(format!("the handshake failed: {error}")),
        }
    }
}

/// Why a server did not become ready.
pub(super) struct StartFailure {
    /// What was not achieved.
    pub step: &'static str,
    pub failure: Failure,
    /// How its process ended, if it had one.
    pub ending: Option<String>,
}

impl StartFailure {
    pub fn into_error(self, server: String, redactor: &Redactor) -> McpError {
        let reason = sanitize(&self.reason(), redactor);
        match (self.failure, self.ending) {
            (Failure::Sandbox(cause), _) => McpError::Sandbox { server, cause },
            (Failure::Unauthorized(_), _) => McpError::Unauthorized { server, reason },
            (_, None) => McpError::Connect { server, reason },
            (_, Some(ending)) => McpError::Startup {
                server,
                reason,
                ending,
            },
        }
    }

    /// What it means to the request that needed the server back.
    pub fn into_failure(self, redactor: &Redactor) -> Failure {
        let reason = sanitize(&self.reason(), redactor);
        let failure = Failure::Unreachable(reason).with_ending(self.ending);
        match self.failure {
            Failure::Unauthorized(_) => self.failure,
            Failure::Timeout(_) | Failure::Sandbox(_) => Failure::Down(failure.to_string()),
            _ => failure,
        }
    }

    fn reason(&self) -> String {
        match &self.failure {
            Failure::Timeout(limit) => {
                format!("it was not ready within {limit:?} (`startup_timeout`)")
            }
            Failure::Refused(_) | Failure::Unreadable(_) => {
                format!("{}: {}", self.step, self.failure)
            }
            failure => failure.to_string(),
        }
    }
}

/// Redacts and cuts a reason, for an error or a log.
pub(super) fn sanitize(reason: &str, redactor: &Redactor) -> String {
    let reason = redactor.redact(reason);
    truncate(&reason, MAX_REASON, Keep::Head).text.into_owned()
}
