//! The command module.
