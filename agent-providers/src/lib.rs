//! Everything that knows a vendor.
#![forbid(unsafe_code)]

#[cfg(feature = "models")]
pub mod config;
#[cfg(feature = "missions")]
pub mod mission;
#[cfg(feature = "models")]
pub mod model;
#[cfg(feature = "transcripts")]
pub mod transcript;
