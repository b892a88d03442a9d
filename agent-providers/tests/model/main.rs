//! The four adapters, against loopback servers.
#![cfg(feature = "models")]

mod calls;
#[cfg(feature = "conformance")]
mod conformance;
mod errors;
mod history;
mod keys;
mod live;
mod presets;
mod prices;
mod reasoning;
mod recordings;
mod replies;
mod reports;
mod requests;
mod schemas;
mod support;
mod transport;
mod wire;
