//! OpenAI Chat Completions, and the many servers that speak it.
//!
//! A turn's opaque data is an object with any of `reasoning_field` (where its reasoning came), its `signature`,
//! `reasoning_details`, `extra_content`, and `calls` (the `extra_content` of each call, by position).

mod reply;
mod request;

pub(super) use reply::Reader;
pub(super) use request::encode;
