//! The broker, as a tier and on top of a session's namespaces.

mod pressure;
mod races;
