//! A request's way in: its site, its user, its message and its session.

use std::convert::Infallible;
use std::error::Error;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::{ALLOW, AUTHORIZATION, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body::Body;
use http_body_util::{BodyExt, Full};
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, GetMeta, JsonRpcMessage, ProtocolVersion, RequestId,
};
use rmcp::transport::common::http_header::HEADER_SESSION_ID;
use tokio::task::JoinSet;

use super::authentication::Authentication;
use super::body::{self, ResponseBody};
use super::origin::Allowlist;
use super::rejection::{Rejection, Reply};
use super::sessions::{ActiveRequest, Key, Name, Sessions};
use crate::json_rpc::{self, RawMessage, Refusal};
use crate::mcp_server::message::{decode, too_early};

/// How much of a program's name tells it from others.
const NAME_CHARS: usize = 200;

type BoxError = Box<dyn Error + Send + Sync>;

/// An MCP endpoint as a tower service, from [`Server::http`](crate::mcp_server::Server::http).
///
/// Clones share their sessions, which end when the last clone is dropped.
#[derive(Clone)]
pub struct HttpService(pub(super) Arc<Gateway>);

impl HttpService {
    /// Ends every session and takes no more. It returns once the calls are over and the toolboxes dropped.
    ///
    /// Clients keep streams open, so a web server's graceful shutdown needs this first.
    pub async fn shutdown(&self) {
        for endpoint in self.0.sessions.close() {
            endpoint.session.end().await;
        }
    }
}

impl<B> tower_service::Service<Request<B>> for HttpService
where
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<ResponseBody>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let gateway = self.0.clone();
        let (head, body) = request.into_parts();
        let body = body.map_err(Into::<BoxError>::into);
        let body = body::read(body, gateway.sessions.server.max_message_bytes);
        let body: PendingBody = Box::pin(body);
        Box::pin(async move {
            Ok(match gateway.serve(head, body).await {
                Ok(response) => response,
                Err(rejection) => ResponseBody::wrap(gateway.reject(rejection), None),
            })
        })
    }
}

impl fmt::Debug for HttpService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpService").finish_non_exhaustive()
    }
}

/// Nothing of it is read until its sender is known.
type PendingBody = Pin<Box<dyn Future<Output = Result<Bytes, Rejection>> + Send>>;

pub(super) struct Gateway {
    pub allowlist: Allowlist,
    pub authentication: Arc<Authentication>,
    pub challenge: HeaderValue,
    pub takes_stateless_clients: bool,
    pub sessions: Sessions,
}

impl Gateway {
    async fn serve(
        &self,
        mut head: Parts,
        body: PendingBody,
    ) -> Result<Response<ResponseBody>, Rejection> {
        self.allowlist.check(&head)?;
        let user = self.authentication.user(&head.headers).await?;
        head.headers.remove(AUTHORIZATION);
        let message = match head.method {
            Method::POST => Some(read_message(body.await?)?),
            _ => None,
        };

        let id = session_id(head.headers.get(HEADER_SESSION_ID));
        let request = message.as_ref().and_then(as_request);
        let active = match (request, id) {
            (Some((_, ClientRequest::InitializeRequest(request))), None) => {
                let resumable = request.params.protocol_version >= ProtocolVersion::V_2025_11_25;
                return self.initialize(user, resumable, head, message).await;
            }
            (Some((id, request)), _) if is_stateless(request) => {
                if !self.takes_stateless_clients {
                    return Err(needs_a_session(id));
                }
                self.enter_stateless_session(user, request)?
            }
            (_, Some(name)) => {
                let active = self.sessions.find(&Key { user, name });
                let active = active.ok_or_else(no_such_session)?;
                if let Some((id, _)) = request {
                    // rmcp keeps the head until the handler returns, even if the client hangs up.
                    head.extensions.insert(active.0.request_ids.claim(id)?);
                }
                active
            }
            (Some((id, _)), None) => return Err(Rejection::malformed(too_early(id))),
            (None, None) if message.is_some() => return self.serve_once(user, head, message).await,
            (None, None) => return Err(not_posted()),
        };

        if matches!(request, Some((_, ClientRequest::CallToolRequest(_)))) {
            // rmcp needs the tool's schema to check the headers.
            let toolbox = active.0.session.toolbox().await;
            toolbox.map_err(|error| {
                Rejection::new(StatusCode::INTERNAL_SERVER_ERROR, error.message)
            })?;
        }
        let is_delete = head.method == Method::DELETE;
        let reply = forward(&active, head, message).await?;
        if is_delete && reply.status().is_success() {
            active.0.session.end().await;
        }
        Ok(ResponseBody::wrap(reply, Some(active)))
    }

    async fn initialize(
        &self,
        user: Option<String>,
        resumable: bool,
        head: Parts,
        message: Option<ClientJsonRpcMessage>,
    ) -> Result<Response<ResponseBody>, Rejection> {
        let active = self.sessions.open(user.clone(), resumable);
        let end_unless_kept = active.0.session.ended.clone().drop_guard();
        let reply = forward(&active, head, message).await?;
        if let Some(name) = session_id(reply.headers().get(HEADER_SESSION_ID)) {
            self.sessions.keep(Key { user, name }, &active)?;
            end_unless_kept.disarm();
        }
        Ok(ResponseBody::wrap(reply, Some(active)))
    }

    fn enter_stateless_session(
        &self,
        user: Option<String>,
        request: &ClientRequest,
    ) -> Result<ActiveRequest, Rejection> {
        let program = request.get_meta().client_info().map(|info| info.name);
        let program = program
            .unwrap_or_default()
            .chars()
            .take(NAME_CHARS)
            .collect();
        self.sessions.find_or_open(Key {
            user,
            name: Name::Program(program),
        })
    }

    /// For a notification or response with no session. rmcp knows whether its protocol needs one.
    async fn serve_once(
        &self,
        user: Option<String>,
        head: Parts,
        message: Option<ClientJsonRpcMessage>,
    ) -> Result<Response<ResponseBody>, Rejection> {
        let active = self.sessions.open(user, false);
        let _end = active.0.session.ended.clone().drop_guard();
        let reply = forward(&active, head, message).await?;
        Ok(ResponseBody::wrap(reply, None))
    }

    fn reject(&self, rejection: Rejection) -> Reply {
        let mut reply = rejection.into_reply();
        let (name, value) = match reply.status() {
            StatusCode::UNAUTHORIZED => (WWW_AUTHENTICATE, self.challenge.clone()),
            StatusCode::METHOD_NOT_ALLOWED => (ALLOW, HeaderValue::from_static("POST")),
            _ => return reply,
        };
        reply.headers_mut().insert(name, value);
        reply
    }
}

fn read_message(body: Bytes) -> Result<ClientJsonRpcMessage, Rejection> {
    let message = json_rpc::parse(RawMessage::Whole(body.into())).and_then(decode);
    let malformed = || {
        Rejection::new(
            StatusCode::BAD_REQUEST,
            "The notification or response is malformed.",
        )
    };
    message.map_err(Rejection::malformed)?.ok_or_else(malformed)
}

fn as_request(message: &ClientJsonRpcMessage) -> Option<(&RequestId, &ClientRequest)> {
    match message {
        JsonRpcMessage::Request(message) => Some((&message.id, &message.request)),
        _ => None,
    }
}

fn session_id(header: Option<&HeaderValue>) -> Option<Name> {
    Some(Name::Id(String::from_utf8_lossy(header?.as_bytes()).into()))
}

fn is_stateless(request: &ClientRequest) -> bool {
    let missing = request
        .get_meta()
        .missing_required_keys(&ProtocolVersion::V_2026_07_28);
    missing.is_empty() && !matches!(request, ClientRequest::InitializeRequest(_))
}

/// Has rmcp answer, on the quiet thread. Dropping this drops that too, which is how a stateless call is cancelled.
async fn forward(
    ActiveRequest(endpoint): &ActiveRequest,
    head: Parts,
    message: Option<ClientJsonRpcMessage>,
) -> Result<Reply, Rejection> {
    let json = message.and_then(|message| serde_json::to_vec(&message).ok());
    let request = Request::from_parts(head, Full::<Bytes>::from(json.unwrap_or_default()));
    let protocol = endpoint.protocol.clone();
    let mut task = JoinSet::new();
    task.spawn_on(
        async move { protocol.handle(request).await },
        &endpoint.runtime,
    );
    let reply = task.join_next().await.and_then(Result::ok);
    reply.ok_or_else(|| Rejection::new(StatusCode::INTERNAL_SERVER_ERROR, "The request was lost."))
}

/// This is how a server of an earlier protocol answers, so a client that knows one falls back to it.
fn needs_a_session(id: &RequestId) -> Rejection {
    let message = "This server keeps a session for each client. Send initialize, with protocol 2025-11-25 or earlier, \
                   or have its operator allow stateless clients.";
    Rejection::malformed(Refusal::invalid(id.clone().into_json_value(), message))
}

/// Another user's session gets the same answer.
fn no_such_session() -> Rejection {
    let message =
        "There is no such session, or it has ended. Send initialize, without Mcp-Session-Id.";
    Rejection::new(StatusCode::NOT_FOUND, message)
}

fn not_posted() -> Rejection {
    let message =
        "This is an MCP endpoint for Streamable HTTP. Outside a session it takes only POST.";
    Rejection::new(StatusCode::METHOD_NOT_ALLOWED, message)
}
