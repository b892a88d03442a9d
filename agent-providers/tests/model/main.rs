//! The four adapters, against loopback servers.
#![cfg(feature = "models")]

mod assembly;
mod calls;
#[cfg(feature = "conformance")]
mod conformance;
mod costs;
mod errors;
mod history;
mod keys;
mod live;
mod overflow;
mod presets;
mod prices;
mod reasoning;
mod recordings;
mod replies;
mod reports;
mod requests;
mod schemas;
mod strict;
mod support;
mod transport;
mod vendors;
mod wire;
