//! Anthropic Messages.
//!
//! A turn's opaque data is the [layout](super::layout) of its `blocks`, and the `prompt` digest that its
//! thinking is bound to.

mod reply;
mod request;
mod usage;

pub(super) use reply::Reader;
pub(super) use request::encode;
