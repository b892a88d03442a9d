//! Which guarantees each tier reports as missing.

use std::collections::BTreeSet;

use agent_jail::process::Guarantee::{self, *};
use agent_jail::process::{Limit, SandboxSpec, Tier};

use crate::support::*;
use crate::trial::{Mechanism, Setup};

/// The gaps that `docs/security.md` gives. A real old kernel and a simulated one are held to the same list.
fn documented_gaps(setup: Setup) -> BTreeSet<Guarantee> {
    let tier = setup.tier();
    let abi = setup.landlock_abi.min(landlock_abi());
    let mut gaps = BTreeSet::new();
    if tier != Tier::Namespaces {
        gaps.extend([Metadata, HostProcesses]);
    }
    if tier != Tier::Namespaces || rustix::process::getuid().is_root() {
        gaps.insert(ProcessLimit);
    }
    if setup.mechanism == Mechanism::NoBroker || (setup.in_session && tier == Tier::Baseline) {
        gaps.insert(NewSecrets);
    }
    if tier == Tier::Baseline {
        gaps.extend([DeniedPaths, ReadOnlyPaths]);
        gaps.insert(if setup.in_session {
            SessionCleanup
        } else {
            Cleanup
        });
        gaps.extend((abi < 3).then_some(Writes));
        gaps.extend((abi < 6).then_some(Signals));
    }
    gaps
}

/// With `--nocapture`, this prints the gaps of the kernel that it runs on.
#[test]
fn each_tier_reports_the_documented_gaps_and_no_other() {
    let spec = SandboxSpec::new()
        .with_limit(Limit::MemoryMb, 1000)
        .with_limit(Limit::CpuSeconds, 1000)
        .with_limit(Limit::FileSizeMb, 1000)
        .with_limit(Limit::Processes, 1000);
    println!("\nLandlock ABI {}", landlock_abi());
    for setup in Setup::all().filter(|setup| setup.tier() != Tier::Unconfined) {
        let fixture = Fixture::new();
        let sandbox = setup.build(fixture.builder().spec(spec.clone()).accept(ProcessLimit));
        let trial = setup.trial_of(fixture, sandbox);
        let gaps: BTreeSet<_> = trial.report().gaps().map(|gap| gap.guarantee).collect();
        if setup.landlock_abi == u32::MAX && setup.mechanism != Mechanism::NoBroker {
            let scope = if setup.in_session {
                "session"
            } else {
                "command"
            };
            println!("{:?} tier, a {scope}, lacks {gaps:?}", setup.tier());
        }
        assert_eq!(gaps, documented_gaps(setup), "{setup:?}");
    }
}
