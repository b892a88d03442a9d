//! The mission module.
