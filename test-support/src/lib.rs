//! Loopback servers and helpers for tests.
