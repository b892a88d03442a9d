//! Confinement by the Linux kernel: Landlock and seccomp always, and namespaces or a broker where they work.
//!
//! `landlock`, `seccomp`, `mounts` and `limits` turn a plan into what the kernel is to be told, which is still
//! plain data, and `spawn` tells it. `broker` makes calls on a command's behalf. `baseline`, `brokered`,
//! `namespaces` and `session` are the tiers, and `probe` chooses one by a dry run of each.

mod baseline;
mod bpf;
mod broker;
mod brokered;
mod c_string;
mod errno;
mod findings;
mod landlock;
mod limits;
mod mounts;
mod namespaces;
mod probe;
mod reaped;
mod seccomp;
mod session;
mod session_broker;
#[allow(unsafe_code)]
mod spawn;
mod starter;

pub use self::probe::strongest;
