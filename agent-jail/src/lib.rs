//! Confinement: a file jail, a kernel sandbox and a network policy.

pub mod fs;
#[cfg(feature = "net")]
pub mod net;
#[cfg(feature = "process")]
pub mod process;
