//! Gemini's `generateContent`, at Google's own API and at Vertex AI.
//!
//! A turn's opaque data is the [layout](super::layout) of its `parts`, with their signatures and the ids that the
//! server gave its calls.

mod reply;
mod request;

pub(super) use reply::Reader;
pub(super) use request::encode;
