//! The transport that all protocols share.

mod address;
mod auth;
mod clients;
mod delay;
mod endpoint;
mod failure;
mod frames;
mod nesting;
mod payload;
mod response;
mod secrets;
mod send;
mod settings;
mod wording;

pub(crate) use clients::Clients;
pub(super) use endpoint::{Endpoint, EndpointId};
pub(super) use payload::{Payload, Pieces, Shared};
pub(super) use response::Response;
pub(super) use settings::HttpSettings;
