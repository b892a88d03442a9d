//! The conversation with one server.

use std::time::Duration;

use agent_core::message::JsonObject;
use agent_core::tool::ToolError;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ClientConfig, ErrorCode,
    Implementation, ProtocolVersion,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, RunningService, serve_client_with_lifecycle,
};
use rmcp::{RoleClient, ServiceError};
use tokio::time::timeout;

use super::process::Process;
use super::transport::Pipes;
use crate::quiet::{self, QuietThread};

pub(super) type Client = RunningService<RoleClient, ClientConfig>;

const HUNG_UP: &str = "it closed the connection";
const UNCERTAIN: &str = "The call may have taken effect: check before repeating it.";

/// Tries the current protocol, then the `initialize` handshake of the earlier ones.
pub(super) async fn handshake(pipes: Pipes) -> Result<(Client, QuietThread), String> {
    let identity = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    let client = serve_client_with_lifecycle(
        ClientConfig::new(Default::default(), identity),
        pipes,
        lifecycle,
    );
    let (client, thread) = quiet::start(client)
        .await
        .map_err(|error| error.to_string())?;
    Ok((client.map_err(handshake_failure)?, thread))
}

fn handshake_failure(error: ClientInitializeError) -> String {
    use ClientInitializeError::*;
    match error {
        LegacyFallbackFailed { fallback, .. } => handshake_failure(*fallback),
        ConnectionClosed(_) | TransportError { .. } => HUNG_UP.to_owned(),
        ResponseTooLarge { max_line_length } => too_large(max_line_length),
        error => format!("the handshake failed: {error}"),
    }
}

pub(super) fn listing_failure(error: ServiceError) -> String {
    match error {
        ServiceError::TransportClosed | ServiceError::TransportSend(_) => HUNG_UP.to_owned(),
        ServiceError::ResponseTooLarge { max_line_length } => too_large(max_line_length),
        error => format!("it did not list its tools: {error}"),
    }
}

fn too_large(limit: usize) -> String {
    format!("it sent a message of more than {limit} bytes (`max_message_bytes`)")
}

pub(super) struct Connection {
    pub client: Client,
    pub _thread: QuietThread,
    pub process: Process,
    pub call_timeout: Duration,
}

impl Connection {
    /// If this is dropped or runs out of time, the server is told to cancel the call.
    pub async fn call(
        &self,
        tool: &str,
        arguments: JsonObject,
    ) -> Result<CallToolResult, ToolError> {
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let limit = self.call_timeout;
        let (code, text) = match timeout(limit, self.client.peer().call_tool_once(request)).await {
            Ok(Ok(CallToolResponse::Complete(result))) => return Ok(result),
            Ok(Ok(_)) => (
                "mcp_error",
                "The tool needs input or polling, which this host does not offer.".into(),
            ),
            Ok(Err(ServiceError::McpError(error))) if error.code == ErrorCode::INVALID_PARAMS => {
                return Err(ToolError::invalid_arguments(error.message));
            }
            Ok(Err(ServiceError::McpError(error))) => {
                ("mcp_error", format!("The server refused: {error}"))
            }
            Ok(Err(ServiceError::ResponseTooLarge { max_line_length })) => (
                "too_large",
                format!(
                    "The call ran, but its result was over {max_line_length} bytes and is lost. Ask for less."
                ),
            ),
            Ok(Err(ServiceError::TransportClosed | ServiceError::TransportSend(_))) => (
                "mcp_closed",
                format!(
                    "The server is gone, and none of its tools will work again. {}",
                    self.close().await
                ),
            ),
            Ok(Err(error)) => (
                "mcp_error",
                format!("The server's answer is unreadable: {error}. {UNCERTAIN}"),
            ),
            Err(_) => (
                "timeout",
                format!("The server did not answer within {limit:?}. {UNCERTAIN}"),
            ),
        };
        Err(ToolError::new(code, text))
    }

    /// Ends the server, and says how it ended.
    pub async fn close(&self) -> String {
        self.client.cancellation_token().cancel();
        self.process.end().await
    }
}
