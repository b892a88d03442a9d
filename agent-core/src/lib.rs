//! The vocabulary and the loop of an embeddable agent.
#![forbid(unsafe_code)]

pub mod event;
pub mod text;
