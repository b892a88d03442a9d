//! The three requests that rmcp's transport makes in one session: post a message, open a stream, and end the session.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Response};
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcMessage, JsonRpcNotification,
    RequestId,
};
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransport, StreamableHttpClientTransportConfig,
    StreamableHttpError, StreamableHttpPostResponse as Posted,
};
use url::Origin;

use super::answer::{self, Refusal, is_event_stream};
use super::endpoint::{Endpoint, Outgoing, SESSION_ID, header_text};
use super::events::{self, Events};
use crate::lock::lock;
use crate::mcp::changes::Changes;
use crate::mcp::failure::Failure;
use crate::mcp::link::{Dialer, Handshake, Link};
use crate::mcp::timer::Backoff;

const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const INITIALIZE: HeaderValue = HeaderValue::from_static("initialize");
const ACCEPTED: HeaderValue = HeaderValue::from_static("application/json, text/event-stream");
const JSON: HeaderValue = HeaderValue::from_static("application/json");
/// Not a ping, which some servers refuse in a live session too.
const PROBE: &str = r#"{"jsonrpc":"2.0","id":"is-the-session-alive","method":"tools/list"}"#;
/// The statuses after which a stream may open later. With 409 the server has not noticed that the last one broke.
const TRANSIENT_STATUSES: [u16; 8] = [401, 408, 409, 429, 500, 502, 503, 504];

type Headers = HashMap<HeaderName, HeaderValue>;
type Error = StreamableHttpError<Failure>;

#[async_trait]
impl Dialer for Arc<Endpoint> {
    async fn dial(&self, handshake: Handshake, changes: &Changes) -> Result<Link, Failure> {
        let client = Client {
            endpoint: self.clone(),
            changes: changes.clone(),
            session_origin: Default::default(),
            last_listened_id: Default::default(),
            listening_backoff: Default::default(),
        };
        let transport = || Ok(StreamableHttpClientTransport::with_client(client, config()));
        Ok(Link::start(transport, handshake, changes))
    }
}

fn config() -> StreamableHttpClientTransportConfig {
    let mut resumption = ExponentialBackoff::default();
    resumption.base_duration = Duration::from_millis(250);
    resumption.max_times = Some(5);

    let mut config = StreamableHttpClientTransportConfig::default();
    config.retry_config = Arc::new(resumption);
    // With this off rmcp posts nothing twice, and `Connection` alone decides what is sent again.
    config.reinit_on_expired_session = false;
    config.max_concurrent_requests = 256;
    config
}

#[derive(Clone)]
struct Client {
    endpoint: Arc<Endpoint>,
    changes: Changes,
    /// Who named the session, which after a redirect is not the URL's origin.
    session_origin: Arc<OnceLock<Origin>>,
    /// The id of the last event on the stream that belongs to no request.
    last_listened_id: Arc<Mutex<Option<String>>>,
    listening_backoff: Arc<tokio::sync::Mutex<Backoff>>,
}

impl Client {
    fn outgoing(&self, method: Method, session: Option<Arc<str>>, headers: Headers) -> Outgoing {
        let mut headers = HeaderMap::from_iter(headers);
        headers.insert(ACCEPT, ACCEPTED);
        let session = session.and_then(|id| HeaderValue::try_from(&*id).ok());
        Outgoing {
            method,
            headers,
            body: None,
            session: session.zip(self.session_origin.get().cloned()),
        }
    }

    async fn post(
        &self,
        message: ClientJsonRpcMessage,
        mut outgoing: Outgoing,
    ) -> Result<Posted, Failure> {
        let body = serde_json::to_vec(&message).map_err(|it| Failure::Rejected(it.to_string()))?;
        outgoing.body = Some(body.into());
        outgoing.headers.insert(CONTENT_TYPE, JSON);
        // rmcp names the method only once a version is agreed, but a gateway routes the first request too.
        if let JsonRpcMessage::Request(sent) = &message
            && let ClientRequest::InitializeRequest(_) = sent.request
        {
            outgoing.headers.insert(METHOD, INITIALIZE);
        }
        // Nothing can be done about a notice that failed. The next request meets the cause, and reports it.
        match message {
            JsonRpcMessage::Request(request) => return self.ask(request.id, outgoing).await,
            JsonRpcMessage::Notification(JsonRpcNotification {
                notification: ClientNotification::InitializedNotification(_),
                ..
            }) => drop(self.endpoint.send_authorized(&outgoing).await),
            _ => drop(self.endpoint.send(&outgoing).await),
        }
        Ok(Posted::Accepted)
    }

    async fn ask(&self, request: RequestId, outgoing: Outgoing) -> Result<Posted, Failure> {
        let response = self.endpoint.send_authorized(&outgoing).await?;
        if !response.status().is_success() {
            let refusal = Refusal::read(response).await;
            if self.has_expired(&refusal, &request, outgoing).await {
                return Err(Failure::Expired);
            }
            return Ok(Posted::Json(
                refusal.answer(&self.endpoint, &request)?,
                None,
            ));
        }
        let session = header_text(&response, &SESSION_ID);
        if session.is_some() {
            self.session_origin.get_or_init(|| response.url().origin());
        }
        let max_bytes = self.endpoint.max_message_bytes;
        Ok(match is_event_stream(&response) {
            true => Posted::Sse(events::read(response, Some(request), max_bytes), session),
            false => Posted::Json(
                answer::of_success(response, &request, max_bytes).await?,
                session,
            ),
        })
    }

    /// A server that has forgotten a session should answer 404, but many answer 400, and some give either status to a
    /// call that ran and failed. A harmless request in the same session tells these apart.
    async fn has_expired(
        &self,
        refusal: &Refusal,
        request: &RequestId,
        mut outgoing: Outgoing,
    ) -> bool {
        match refusal.status {
            _ if outgoing.session.is_none() => false,
            404 if !refusal.names(request) => true,
            400 | 404 => {
                outgoing.body = Some(PROBE.into());
                let response = self.endpoint.send(&outgoing).await;
                response.is_ok_and(|it| matches!(it.status().as_u16(), 400 | 404))
            }
            _ => false,
        }
    }

    /// Takes up the stream of a request. rmcp tries again after a `Client` error.
    async fn resume(&self, outgoing: &Outgoing) -> Result<Events, Error> {
        match self.endpoint.send_authorized(outgoing).await {
            Ok(response) if response.status().is_server_error() => {
                Err(Error::Client(Failure::hung_up()))
            }
            Ok(response) => self.events(response),
            Err(failure @ (Failure::Unreachable(_) | Failure::Lost(_))) => {
                Err(Error::Client(failure))
            }
            Err(_) => Err(Error::ServerDoesNotSupportSse),
        }
    }

    /// Opens the stream on which the server announces changes, however long it is out of reach.
    async fn listen(&self, outgoing: &Outgoing) -> Result<Events, Error> {
        let response = loop {
            self.listening_backoff.lock().await.wait().await;
            match self.endpoint.send(outgoing).await {
                Ok(response) if !TRANSIENT_STATUSES.contains(&response.status().as_u16()) => {
                    break response;
                }
                Err(Failure::Rejected(_) | Failure::Unreadable(_)) => {
                    return Err(Error::ServerDoesNotSupportSse);
                }
                _ => {}
            }
        };
        // An announcement may have been missed. If the session is gone, reading the tools finds that out too.
        if response.status() != 405 {
            self.changes.announce();
        }
        let client = self.clone();
        let remember = move |event: &sse_stream::Sse| {
            if event.id.is_some() {
                lock(&client.last_listened_id).clone_from(&event.id);
            }
        };
        Ok(self.events(response)?.inspect_ok(remember).boxed())
    }

    fn events(&self, response: Response) -> Result<Events, Error> {
        if !response.status().is_success() || !is_event_stream(&response) {
            return Err(Error::ServerDoesNotSupportSse);
        }
        Ok(events::read(
            response,
            None,
            self.endpoint.max_message_bytes,
        ))
    }
}

/// The URL and the token are the endpoint's, so rmcp's are not used.
impl StreamableHttpClient for Client {
    type Error = Failure;

    async fn post_message(
        &self,
        _url: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<Posted, Error> {
        let outgoing = self.outgoing(Method::POST, session, headers);
        self.post(message, outgoing).await.map_err(Error::Client)
    }

    async fn get_stream(
        &self,
        _url: Arc<str>,
        session: Option<Arc<str>>,
        last_event_id: Option<String>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<Events, Error> {
        let mut outgoing = self.outgoing(Method::GET, session, headers);
        let belongs_to_no_request = last_event_id == *lock(&self.last_listened_id);
        if let Some(id) = last_event_id {
            let id = HeaderValue::try_from(id).map_err(|_| Error::ServerDoesNotSupportSse)?;
            outgoing.headers.insert(LAST_EVENT_ID, id);
        }
        match belongs_to_no_request {
            true => self.listen(&outgoing).await,
            false => self.resume(&outgoing).await,
        }
    }

    async fn delete_session(
        &self,
        _url: Arc<str>,
        session: Arc<str>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        let outgoing = self.outgoing(Method::DELETE, Some(session), headers);
        self.endpoint.send(&outgoing).await.map_err(Error::Client)?;
        Ok(())
    }
}
