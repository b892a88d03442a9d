//! The answer to a request that is not served.

use std::convert::Infallible;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use serde_json::Value;

use crate::json_rpc::Refusal;

pub(super) type Reply = Response<BoxBody<Bytes, Infallible>>;

/// A status, with a JSON-RPC error as its body.
pub(super) struct Rejection(pub StatusCode, pub Refusal);

impl Rejection {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self(status, Refusal::invalid(Value::Null, message))
    }

    pub fn malformed(refusal: Refusal) -> Self {
        Self(StatusCode::BAD_REQUEST, refusal)
    }

    pub fn into_reply(self) -> Reply {
        let Self(status, refusal) = self;
        let mut reply = Response::new(Full::from(refusal.to_string()).boxed());
        *reply.status_mut() = status;
        let json = HeaderValue::from_static("application/json");
        reply.headers_mut().insert(CONTENT_TYPE, json);
        reply
    }
}
