//! The bodies of a request and of its response.

use std::convert::Infallible;
use std::error::Error;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Response, StatusCode};
use http_body::{Body, Frame, SizeHint};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde_json::Value;
use tracing::Dispatch;

use super::rejection::{Rejection, Reply};
use super::sessions::ActiveRequest;
use crate::json_rpc::Refusal;

pub(super) async fn read(
    body: impl Body<Error: Into<Box<dyn Error + Send + Sync>>>,
    limit: usize,
) -> Result<Bytes, Rejection> {
    let too_large = || {
        Rejection(
            StatusCode::PAYLOAD_TOO_LARGE,
            Refusal::too_large(Value::Null, limit),
        )
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    match Limited::new(body, limit).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
        Err(_) => Err(Rejection::new(
            StatusCode::BAD_REQUEST,
            "The body broke off.",
        )),
    }
}

/// The body of an [`HttpService`](super::HttpService)'s response. Its session is not idle until this is dropped.
pub struct ResponseBody {
    body: BoxBody<Bytes, Infallible>,
    _request: Option<ActiveRequest>,
}

impl ResponseBody {
    pub(super) fn wrap(reply: Reply, active: Option<ActiveRequest>) -> Response<Self> {
        reply.map(|body| Self {
            body,
            _request: active,
        })
    }
}

impl fmt::Debug for ResponseBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        // rmcp would log each message.
        let _quiet = tracing::dispatcher::set_default(&Dispatch::none());
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
