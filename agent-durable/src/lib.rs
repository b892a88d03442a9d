//! Runs that outlive their machine. Each back end is a feature, and none is on by default.
//!
//! | feature | gives |
//! |---|---|
//! | `postgres` | A [`Store`](agent_core::Store) and an [`AuditSink`](agent_core::AuditSink) that replicas share. |
//! | `temporal` | A workflow that drives a run in such a store, on whichever worker is alive. |
#![forbid(unsafe_code)]

// The SDK's macro for activities names the crate `futures`, for two items that are `futures-util`'s.
#[cfg(feature = "temporal")]
extern crate futures_util as futures;

#[cfg(feature = "postgres")]
pub mod postgres;
#[cfg(feature = "temporal")]
pub mod temporal;

/// Makes the manual's code samples doctests.
#[cfg(all(doctest, feature = "postgres", feature = "temporal"))]
#[doc = include_str!("../../docs/durable.md")]
mod manual {}
