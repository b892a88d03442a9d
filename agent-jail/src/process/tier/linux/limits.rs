//! Turns a spec's limits into the kernel's.

use rustix::process::Resource;

use crate::process::report::Tier;
use crate::process::spec::{Limit, SandboxSpec};

const MIB: u64 = 1 << 20;

pub fn rlimits(spec: &SandboxSpec, tier: Tier) -> Vec<(Resource, u64)> {
    let asked = spec.limits().filter_map(|(limit, value)| match limit {
        // Not the address space, of which V8, Go and the JVM reserve far more than they use.
        Limit::MemoryMb => Some((Resource::Data, value.saturating_mul(MIB))),
        Limit::CpuSeconds => Some((Resource::Cpu, value.min(u32::MAX.into()))),
        Limit::FileSizeMb => Some((Resource::Fsize, value.saturating_mul(MIB))),
        // PID 1 counts too. Outside a user namespace, so would all the user's other processes.
        Limit::Processes => {
            (tier == Tier::Namespaces).then_some((Resource::Nproc, value.saturating_add(1)))
        }
    });
    // The kernel compares file sizes as signed numbers.
    asked
        .map(|(resource, value)| (resource, value.min(i64::MAX as u64)))
        .chain([(Resource::Core, 0)])
        .collect()
}
