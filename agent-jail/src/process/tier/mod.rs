//! The mechanisms that enforce a plan.

#[cfg_attr(
    not(all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )),
    path = "unsupported.rs"
)]
pub mod linux;
pub mod unconfined;
