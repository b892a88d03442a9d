//! Finds the strongest tier that works, by running each one's set-up in a throwaway process.
//!
//! Only a definite refusal leads on to a weaker tier. Were a passing shortage to do so, a sandbox that was built
//! at a busy moment would stay weak for good.

use std::sync::Arc;

use super::baseline::Baseline;
use super::brokered::Brokered;
use super::landlock::Abi;
use super::namespaces::Namespaces;
use super::spawn::{self, Cause, Failed};
use crate::process::error::SandboxError;
use crate::process::guard::Guard;
use crate::process::plan::Plan;
use crate::process::tier::enforcer::{Ceiling, Enforcer};

/// A tier that works, or how the kernel refused it.
type Trial<T> = Result<Result<T, String>, SandboxError>;

pub fn strongest(
    plan: &Plan,
    ceiling: Ceiling,
    guard: &Arc<Guard>,
) -> Result<Arc<dyn Enforcer>, SandboxError> {
    let abi = landlock_abi(ceiling.landlock_abi)?;
    let guard = ceiling.broker.then(|| guard.clone());
    let mut why = match try_namespaces(plan, ceiling, abi, guard.clone())? {
        Ok(namespaces) => return Ok(Arc::new(namespaces)),
        Err(why) => why,
    };
    if let Some(guard) = guard {
        let brokered = Brokered::new(abi, why.clone(), guard);
        match judge(brokered.dry_run(plan))? {
            Ok(()) => return Ok(Arc::new(brokered)),
            Err(refusal) => why = format!("no broker can be had ({refusal}) and {why}"),
        }
    }
    let baseline = Baseline::new(abi, why);
    judge(baseline.dry_run(plan))?.map_err(SandboxError::Unsupported)?;
    Ok(Arc::new(baseline))
}

fn landlock_abi(at_most: u32) -> Result<Abi, SandboxError> {
    let version = judge(spawn::landlock_abi())?
        .map_err(|why| SandboxError::Unsupported(format!("Landlock is unavailable ({why})")))?;
    match version.min(at_most) {
        ..2 => Err(SandboxError::Unsupported(
            "this Landlock forbids moving files between folders, which breaks builds".into(),
        )),
        version => Ok(Abi(version)),
    }
}

fn try_namespaces(
    plan: &Plan,
    ceiling: Ceiling,
    abi: Abi,
    guard: Option<Arc<Guard>>,
) -> Trial<Namespaces> {
    if !ceiling.namespaces {
        return Ok(Err("the host turned namespaces off".into()));
    }
    let Some(cat) = &plan.system.cat else {
        return Ok(Err("namespaces need `cat`, which is not installed".into()));
    };
    let mut namespaces = Namespaces {
        abi,
        init: cat.clone(),
        shared_proc: None,
        guard,
    };
    let Err(why) = judge(namespaces.dry_run(plan))? else {
        return Ok(Ok(namespaces));
    };
    // Some containers refuse only a fresh `/proc`.
    namespaces.shared_proc = Some(why);
    Ok(match judge(namespaces.dry_run(plan))? {
        Ok(()) => Ok(namespaces),
        Err(why) => Err(format!(
            "namespaces are unavailable ({why}); allow unprivileged user namespaces in the container's seccomp \
             profile or the AppArmor policy"
        )),
    })
}

fn judge<T>(outcome: Result<T, Failed>) -> Trial<T> {
    match outcome {
        Ok(value) => Ok(Ok(value)),
        Err(failed) if failed.cause == Cause::Refused => Ok(Err(failed.error.to_string())),
        Err(failed) => Err(failed.error),
    }
}
