//! On paths that are allowed, a command cannot tell the broker from the kernel.

use agent_jail::process::SandboxSpec;

use super::random_calls;
use crate::support::*;
use crate::trial::Setup;

const SEEDS: u64 = 20;
const CALLS: usize = 300;

/// Each call with its result, and then what the calls have left.
async fn trace(setup: Setup, place: &str) -> Vec<String> {
    let trial = setup.trial(SandboxSpec::new());
    let script = format!("cd $(mktemp -dp {place}); {}; rmdir $PWD", helper("trace"));
    let text = trial.succeeds(&script).await;
    let lines = text.lines().filter(|line| line.starts_with("seed "));
    lines.map(str::to_owned).collect()
}

#[tokio::test]
async fn random_calls_give_the_same_results_as_unconfined() {
    if helper_argument().is_some() {
        println!();
        return (0..SEEDS).for_each(|seed| random_calls::print(seed, CALLS));
    }
    let expected = trace(Setup::UNCONFINED, ".").await;
    let successes = expected.iter().filter(|line| line.contains("=> Ok"));
    assert!(successes.count() > SEEDS as usize * CALLS / 4);

    let [tier, session] = Setup::brokered();
    let on_old_kernel = |landlock_abi| Setup {
        landlock_abi,
        ..tier
    };
    for (setup, place) in [
        (tier, "."),
        (session, "."),
        (tier, "/tmp"),
        (session, "/tmp"),
        (on_old_kernel(5), "$HOME"),
        (on_old_kernel(2), "."),
    ] {
        let found = trace(setup, place).await;
        let differences = (0..SEEDS).flat_map(|seed| differences(seed, &expected, &found));
        let differences: String = differences.take(40).collect();
        assert!(differences.is_empty(), "{setup:?} in {place}{differences}");
        assert_eq!(found.len(), expected.len());
    }
}

/// Up to the first that may have left other files, after which all would differ.
fn differences(seed: u64, expected: &[String], found: &[String]) -> Vec<String> {
    let prefix = format!("seed {seed} ");
    let is_of_seed = |line: &&String| line.starts_with(&prefix);
    let pairs = expected
        .iter()
        .filter(is_of_seed)
        .zip(found.iter().filter(is_of_seed));
    let mut differences = Vec::new();
    for (expected, found) in pairs.filter(|(expected, found)| expected != found) {
        differences.push(format!("\n  kernel: {expected}\n  broker: {found}"));
        if !(expected.contains("=> Err") && found.contains("=> Err")) {
            break;
        }
    }
    differences
}
