//! The broker, as a tier and on top of a session's namespaces.

mod differential;
mod inside;
mod pressure;
mod processes;
mod races;
mod random_calls;
mod refusals;
mod sensitive;
mod sockets;
mod user_writes;
