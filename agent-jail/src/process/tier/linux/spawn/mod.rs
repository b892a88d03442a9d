//! Starts confined processes.
//!
//! `fork` would copy the host's page tables, which takes tens of milliseconds from a large host. So each
//! child here borrows the host's memory, as with `vfork`, until it executes a program or exits. Until
//! then it must not allocate, lock or panic: the host prepares everything, and the child only makes
//! system calls.

mod confine;
mod direct;
mod failure;
mod handover;
mod isolate;
mod join;
mod mount;
mod overmounts;
mod reaper;
mod root;
mod sys;
mod vfork;

pub use self::confine::{Confinement, Run, drop_capabilities, restrict_this_thread};
pub use self::direct::{directly, finish_dry_run, judge_dry_run, landlock_abi};
pub use self::failure::{Cause, Failed, retry_if_vanished};
pub use self::handover::Handover;
pub use self::isolate::{Isolation, NamespaceSet, create_for_session, isolated};
pub use self::join::{build_root, copy_with_overmounts, joined};
pub use self::reaper::{Exited, Reaper};
