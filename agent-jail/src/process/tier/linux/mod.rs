//! Confinement by the Linux kernel: Landlock and seccomp always, and namespaces where they work.
//!
//! `landlock`, `seccomp`, `mounts` and `limits` turn a plan into what the kernel is to be told, which is still
//! plain data, and `spawn` tells it. `baseline` and `namespaces` are the tiers, and `probe` chooses one.

mod baseline;
mod c_string;
mod findings;
mod landlock;
mod limits;
mod mounts;
mod namespaces;
mod probe;
mod seccomp;
mod session;
#[allow(unsafe_code)]
mod spawn;
mod starter;

pub use self::probe::strongest;
