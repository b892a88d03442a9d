//! What the response to a posted request means.

use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use rmcp::model::{JsonRpcMessage, RequestId, ServerJsonRpcMessage};

use super::endpoint::{Endpoint, error_body, header_text, status_line};
use crate::guarded_http::root_cause;
use crate::json_rpc::{MessageBuffer, RawMessage};
use crate::mcp::failure::Failure;
use crate::mcp::wire::{self, UNREADABLE};

const WRONG_PLACE: &str = "; check that the URL is that of a Streamable HTTP endpoint, such as /mcp, and not of the older /sse";

pub(super) fn is_event_stream(response: &Response) -> bool {
    let media_type = header_text(response, &CONTENT_TYPE).unwrap_or_default();
    let essence = media_type.split(';').next().unwrap_or_default();
    essence.trim().eq_ignore_ascii_case("text/event-stream")
}

/// Reads the one message of a successful response.
pub(super) async fn of_success(
    mut response: Response,
    request: &RequestId,
    max_bytes: usize,
) -> Result<ServerJsonRpcMessage, Failure> {
    let broken = |error| Failure::Lost(format!("its answer broke off: {}", root_cause(&error)));
    let mut body = MessageBuffer::new(max_bytes);
    while !body.is_too_large()
        && let Some(chunk) = response.chunk().await.map_err(broken)?
    {
        body.push(&chunk);
    }
    answer(body.take(), request).ok_or_else(|| {
        let media_type = header_text(&response, &CONTENT_TYPE).unwrap_or("no content".into());
        let status = response.status();
        Failure::Unreadable(format!(
            "HTTP {status} came with {media_type} and no JSON-RPC answer"
        ))
    })
}

/// A response whose status is no success.
pub(super) struct Refusal {
    pub status: u16,
    status_line: String,
    body: Vec<u8>,
}

impl Refusal {
    pub async fn read(response: Response) -> Self {
        Self {
            status: response.status().as_u16(),
            status_line: status_line(&response),
            body: error_body(response).await,
        }
    }

    /// Whether the server got as far as reading `request`.
    pub fn names(&self, request: &RequestId) -> bool {
        let is_meant = |id: &RequestId| id.to_string() == request.to_string();
        let messages = wire::decode(self.raw_body(), None);
        messages.iter().any(|message| match message {
            JsonRpcMessage::Response(it) => is_meant(&it.id),
            JsonRpcMessage::Error(it) => it.id.as_ref().is_some_and(is_meant),
            _ => false,
        })
    }

    /// The server's own error if there is one, and else what the status says.
    pub fn answer(
        self,
        endpoint: &Endpoint,
        request: &RequestId,
    ) -> Result<ServerJsonRpcMessage, Failure> {
        if let Some(JsonRpcMessage::Error(error)) = answer(self.raw_body(), request)
            && error.error.code != UNREADABLE
            && !matches!(self.status, 405 | 429)
        {
            return Ok(JsonRpcMessage::Error(error));
        }
        let said = endpoint.quote(self.status_line, &self.body);
        Err(match self.status {
            404 | 405 => Failure::Rejected(said + WRONG_PLACE),
            // The server, or the one behind a gateway, may have failed half way.
            500.. => Failure::Lost(said),
            _ => Failure::Rejected(said),
        })
    }

    fn raw_body(&self) -> RawMessage {
        RawMessage::Whole(self.body.clone())
    }
}

/// A body answers its own request, whatever id it names.
fn answer(body: RawMessage, request: &RequestId) -> Option<ServerJsonRpcMessage> {
    let id = || request.clone();
    let mut messages = wire::decode(body, Some(request)).into_iter();
    messages.find_map(|message| match message {
        JsonRpcMessage::Response(it) => Some(JsonRpcMessage::response(it.result, id())),
        JsonRpcMessage::Error(it) => Some(JsonRpcMessage::error(it.error, Some(id()))),
        _ => None,
    })
}
