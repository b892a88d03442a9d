//! The event module.
