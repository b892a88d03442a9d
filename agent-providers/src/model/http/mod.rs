//! The transport that all protocols share.

mod auth;
mod delay;
mod endpoint;
mod failure;
mod frames;
mod nesting;
mod response;
mod secrets;
mod wording;

pub(crate) use endpoint::Clients;
pub(super) use endpoint::{Endpoint, HttpSettings};
pub(super) use response::Response;
