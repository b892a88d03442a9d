//! The command-line flags that the examples share.
