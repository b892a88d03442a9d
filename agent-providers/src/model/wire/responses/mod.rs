//! OpenAI Responses, with nothing stored on the server.
//!
//! A turn's opaque data is the [layout](super::layout) of its output `items`.

mod reply;
mod request;

pub(super) use reply::Reader;
pub(super) use request::encode;
