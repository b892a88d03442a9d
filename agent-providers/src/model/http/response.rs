//! Reads a response as a series of JSON values, within limits, and stops at the first error in it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use agent_core::credential::Credential;
use agent_core::provider::{ErrorKind, ProviderError};
use reqwest::StatusCode;
use serde_json::Value;

use super::delay::{self, header};
use super::failure::{self, Arrival};
use super::frames::{Frame, Frames, Framing};
use super::secrets::Secrets;
use super::{Endpoint, nesting};
use crate::model::Protocol;

const ERROR_BODY_BYTES: usize = 64 << 10;
/// An error is classed mostly by its status, so its body is not worth a long wait.
const ERROR_BODY_WAIT: Duration = Duration::from_secs(5);
/// How long to wait for a body to close after its end marker, so that the connection can be used again.
const CLOSE_WAIT: Duration = Duration::from_millis(100);

pub(in crate::model) struct Response<'a> {
    endpoint: &'a Endpoint,
    http: reqwest::Response,
    /// What the request was sent with, unless that was the key.
    credential: Option<Arc<Credential>>,
    frames: Frames,
    values: VecDeque<Value>,
    received: usize,
    closed: bool,
    /// Why the body stopped short. It matters only if the reply had not ended by then.
    broken: Option<ProviderError>,
    has_stated_error: bool,
    /// The stream sent `[DONE]`.
    pub done: bool,
}

impl<'a> Response<'a> {
    pub(super) async fn open(
        endpoint: &'a Endpoint,
        http: reqwest::Response,
        credential: Option<Arc<Credential>>,
        stream: bool,
    ) -> Result<Self, ProviderError> {
        // A server may ignore `stream`, or answer with an error page, so its content type decides.
        let framing = match header(http.headers(), "content-type").unwrap_or_default() {
            #[cfg(feature = "bedrock")]
            kind if endpoint.protocol == Protocol::Bedrock
                && stream
                && !kind.contains("json")
                && !kind.contains("html") =>
            {
                Framing::Binary
            }
            kind if kind.contains("event-stream") => Framing::Events,
            kind if kind.contains("ndjson") => Framing::Lines,
            kind if kind.contains("json") || kind.contains("html") || !stream => Framing::Whole,
            _ if endpoint.protocol == Protocol::Ollama => Framing::Lines,
            _ => Framing::Events,
        };

        let mut response = Self {
            endpoint,
            http,
            credential,
            frames: Frames::new(framing),
            values: VecDeque::new(),
            received: 0,
            closed: false,
            broken: None,
            has_stated_error: false,
            done: false,
        };
        match response.http.status() {
            status if status.is_success() => Ok(response),
            status => {
                let error = response.read_error(status).await;
                Err(response.annotate(error))
            }
        }
    }

    /// The next JSON value, or `None` when there is no more to read.
    pub async fn next(&mut self) -> Result<Option<Value>, ProviderError> {
        while self.values.is_empty() && !self.closed && !self.done {
            if let Some(frame) = self.frames.next() {
                self.parse(&frame)?;
            } else if let Some(damage) = self.frames.damage {
                return Err(ProviderError::new(
                    ErrorKind::Retryable,
                    format!("the stream is damaged: {damage}"),
                ));
            } else if let Some(bytes) = self.read().await {
                self.received += bytes.len();
                self.check_size()?;
                self.frames.push(&bytes);
            } else if let Some(frame) = self.frames.rest() {
                self.parse(&frame)?;
            } else if self.frames.damage.is_some() {
                return Err(self.cut_short());
            }
        }
        Ok(self.values.pop_front())
    }

    /// The error for a body that ended before the reply did.
    pub fn cut_short(&mut self) -> ProviderError {
        self.broken.take().unwrap_or_else(|| {
            ProviderError::new(
                ErrorKind::Retryable,
                "the response ended before the reply was complete",
            )
        })
    }

    /// Whether the body held an error, as opposed to breaking off or making no sense.
    pub fn has_stated_error(&self) -> bool {
        self.has_stated_error
    }

    /// Whether the body was one JSON document that arrived intact.
    pub fn was_whole(&self) -> bool {
        self.frames.framing == Framing::Whole && self.broken.is_none()
    }

    /// Adds what the head of the response says about an error.
    pub fn annotate(&self, mut error: ProviderError) -> ProviderError {
        let headers = self.http.headers();
        error.status = Some(self.http.status().as_u16());
        let id = ["x-request-id", "request-id", "x-amzn-requestid"]
            .into_iter()
            .find_map(|name| header(headers, name));
        error.request_id = id.map(str::to_owned).or(error.request_id);
        let overrule =
            header(headers, "x-should-retry").filter(|_| !self.http.status().is_success());
        error.kind = match (overrule, error.kind) {
            (Some("false"), ErrorKind::Retryable | ErrorKind::RateLimited) => ErrorKind::Permanent,
            (Some("true"), ErrorKind::Permanent | ErrorKind::Authentication) => {
                ErrorKind::Retryable
            }
            (_, kind) => kind,
        };
        let reset = || delay::until_reset(headers).filter(|_| error.kind == ErrorKind::RateLimited);
        error.retry_after = delay::stated(headers).or(error.retry_after).or_else(reset);
        if let Some(credential) = &self.credential {
            let mut secrets = Secrets::default();
            credential.secrets().for_each(|secret| secrets.add(secret));
            error.message = secrets.excerpt(&error.message);
            error.request_id = error.request_id.map(|id| secrets.excerpt(&id));
        }
        error
    }

    /// Hands the connection back to the pool, if the server ends the body promptly.
    pub async fn release(mut self) {
        if !self.closed {
            let _ = tokio::time::timeout(CLOSE_WAIT, async {
                while let Ok(Some(_)) = self.http.chunk().await {}
            })
            .await;
        }
    }

    async fn read(&mut self) -> Option<bytes::Bytes> {
        self.broken =
            match tokio::time::timeout(self.endpoint.idle_timeout, self.http.chunk()).await {
                Ok(Ok(Some(bytes))) => return Some(bytes),
                Ok(Ok(None)) => None,
                Ok(Err(error)) => {
                    let message = format!(
                        "the connection broke during the reply: {}",
                        failure::causes(error)
                    );
                    Some(ProviderError::new(ErrorKind::Retryable, message))
                }
                Err(_) => Some(failure::idle_timeout_error(self.endpoint.idle_timeout)),
            };
        self.closed = true;
        None
    }

    fn check_size(&self) -> Result<(), ProviderError> {
        let limit = self.endpoint.max_response_bytes;
        if self.received <= limit {
            return Ok(());
        }
        let message = format!(
            "the response is over {limit} bytes; raise `max_response_bytes` if that is expected"
        );
        Err(ProviderError::new(ErrorKind::Permanent, message))
    }

    fn parse(&mut self, frame: &Frame) -> Result<(), ProviderError> {
        if frame.data.trim_ascii() == b"[DONE]" {
            self.done = true;
            return Ok(());
        }
        let arrival = if self.frames.framing == Framing::Whole {
            Arrival::Body
        } else {
            Arrival::Stream
        };
        let text = || String::from_utf8_lossy(&frame.data);
        for value in values_in(&frame.data) {
            match value {
                Ok(Value::Null) => {}
                Ok(value) => match failure::find(&value).or(frame.is_error.then_some(&value)) {
                    Some(error) => return Err(self.stated(error, arrival)),
                    None => self.values.push_back(value),
                },
                Err(_) if frame.is_error => return Err(self.stated(&text().into(), arrival)),
                Err(error) if self.closed && (error.is_eof() || self.broken.is_some()) => {
                    return Err(self.cut_short());
                }
                Err(error) => {
                    let url = &self.endpoint.shown_url;
                    let message =
                        format!("{url} sent something other than JSON ({error}): {}", text());
                    return Err(ProviderError::new(ErrorKind::Permanent, message));
                }
            }
        }
        Ok(())
    }

    fn stated(&mut self, error: &Value, arrival: Arrival) -> ProviderError {
        self.has_stated_error = true;
        failure::classify(error, arrival)
    }

    async fn read_error(&mut self, status: StatusCode) -> ProviderError {
        if status.is_redirection() {
            let target =
                header(self.http.headers(), "location").and_then(|url| url.split('?').next());
            let message = format!(
                "the server redirects to {}, and a key never follows a redirect; if you trust that address, \
                 make it the base URL",
                target.unwrap_or("nowhere")
            );
            return ProviderError::new(ErrorKind::Permanent, message);
        }
        let mut bytes = Vec::new();
        let reading = async {
            while bytes.len() < ERROR_BODY_BYTES
                && let Some(more) = self.read().await
            {
                bytes.extend_from_slice(&more);
            }
        };
        let _ = tokio::time::timeout(ERROR_BODY_WAIT, reading).await;
        let text = String::from_utf8_lossy(&bytes);
        let mut body: Value = serde_json::from_str(&text).unwrap_or_else(|_| text.trim().into());
        if let (Some(fields), Some(kind)) = (
            body.as_object_mut(),
            header(self.http.headers(), "x-amzn-errortype"),
        ) {
            fields.insert("type".into(), kind.split(':').next().into());
        }
        let mut error = failure::classify(
            failure::find(&body).unwrap_or(&body),
            Arrival::Status(status.as_u16()),
        );
        error.request_id = body["request_id"].as_str().map(str::to_owned);
        if let (ErrorKind::Authentication, Some(advice)) = (error.kind, &self.endpoint.key_advice) {
            error.message = format!("{advice}. The server said: {}", error.message);
        }
        if status == StatusCode::NOT_FOUND {
            error.message += &format!(
                " (check the model's name, and the address {})",
                self.endpoint.shown_url
            );
        }
        error
    }
}

/// The JSON values in a frame. If one is invalid, its error is the last item.
fn values_in(frame: &[u8]) -> Vec<serde_json::Result<Value>> {
    let read = |json: &[u8]| -> Vec<_> {
        serde_json::Deserializer::from_slice(json)
            .into_iter()
            .collect()
    };
    let values = read(frame);
    let is_too_deep = matches!(values.last(), Some(Err(error)) if error.to_string().starts_with("recursion limit"));
    let shallow = is_too_deep.then(|| read(&nesting::pruned(frame)));
    shallow
        .filter(|values| values.iter().all(Result::is_ok))
        .unwrap_or(values)
}
