//! The broker, as a tier and on top of a session's namespaces.

mod differential;
mod pressure;
mod races;
mod random_calls;
mod user_writes;
