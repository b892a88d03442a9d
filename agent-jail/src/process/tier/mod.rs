//! The tiers: each is a set of mechanisms that enforces a plan, and says what it cannot.

mod enforcer;
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
mod linux;
mod unconfined;

pub(super) use self::enforcer::{Ceiling, Enforcer, Started, report};
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
pub(super) use self::linux::strongest;
pub(super) use self::unconfined::Unconfined;

#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
pub(super) fn strongest(
    _: &super::plan::Plan,
    _: Ceiling,
    _: &std::sync::Arc<super::guard::Guard>,
) -> Result<std::sync::Arc<dyn Enforcer>, super::error::SandboxError> {
    use std::env::consts::{ARCH, OS};
    let system = format!("this is {OS} on {ARCH}");
    Err(super::error::SandboxError::Unsupported(system))
}
