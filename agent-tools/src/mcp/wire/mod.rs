//! From the bytes that a server sent to messages that rmcp can carry, on any transport.
//!
//! What has one sensible reading is repaired. An answer that has none becomes an error, so its request does not wait.

mod incoming;
mod json;
mod result;

pub(super) use incoming::{NO_METHOD, TOO_LARGE, UNREADABLE, decode};
pub(super) use result::unwrap;
