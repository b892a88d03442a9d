//! Amazon Bedrock's Converse.
//!
//! A turn's opaque data is the [layout](super::layout) of its `blocks`, and the `prompt` digest that its reasoning is
//! bound to. Only a turn with signed reasoning has any.

mod reply;
mod request;

pub(super) use reply::Reader;
pub(super) use request::encode;
