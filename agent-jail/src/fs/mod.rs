//! The fs module.
