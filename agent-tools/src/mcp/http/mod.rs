//! Streamable HTTP: rmcp's transport, on a client that obeys the host's network policy.

mod answer;
pub(super) mod authorizer;
pub(super) mod body;
mod builder;
mod client;
mod endpoint;
mod events;
pub(super) mod redirects;

pub use builder::Http;
pub(super) use builder::is_loopback;
