use std::collections::BTreeSet;
use std::time::Duration;

use agent_core::async_trait;
use agent_core::capability::{Capability, Rejection};
use agent_core::event::Event;
use agent_core::testing::ScriptedProvider;
use agent_providers::mission::conformance::{Check, Results, Suite, Verdict};
use agent_providers::mission::shipped::{BuiltIn, ClaudeCode, Codex, OfflineMedia};
use agent_providers::mission::{
    AgentProvider, Failure, Invocation, Job, ProviderRegistry, Readiness,
};
use serde_json::json;

use crate::support::{assert_has, manifest, registry, variant};

/// An adapter with at most one flaw.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Flaw {
    None,
    UnexplainedAbsence,
    DeclinesAll,
    TakesAKey,
    Hangs,
    LeavesACallOpen,
    TaskAsOption,
    TaskInScript,
    FinishesEarly,
    PanicsOnNoise,
    FailsOnUnknownLines,
    IgnoresTheExitStatus,
    HasNoSample,
}

#[async_trait]
impl AgentProvider for Flaw {
    fn readiness(&self, found: Readiness) -> Readiness {
        if *self == Self::UnexplainedAbsence {
            found.not_installed("")
        } else {
            found
        }
    }

    fn accepts(&self, _: &dyn Capability) -> Result<(), Rejection> {
        if *self == Self::DeclinesAll {
            Err(Rejection::new("busy"))
        } else {
            Ok(())
        }
    }

    async fn perform(&self, job: &Job) -> Result<(), Failure> {
        let invocation = Invocation::new(job.program("sh")?);
        let prompt = job.task().prompt();
        let invocation = match self {
            Self::TakesAKey => invocation.credential("OTHER_KEY"),
            Self::TaskAsOption => invocation.arg(prompt),
            Self::TaskInScript => invocation.args(["-c", &format!("agent \"{prompt}\"")]),
            Self::Hangs => std::future::pending().await,
            _ => invocation.args(["--", &prompt]),
        };
        let on_line = |line: &str| match (line, self) {
            ("hello", Self::LeavesACallOpen) => {
                job.emit(Event::tool_call(job.redactor(), "1", "shell", json!({})))
            }
            ("done", _) | ("answer", Self::FinishesEarly) => {
                job.emit(Event::message(job.redactor(), "Done."));
                job.finish();
            }
            ("null", Self::PanicsOnNoise) => panic!("not an object"),
            (_, Self::FailsOnUnknownLines) if line.starts_with('{') => {
                job.emit(Event::error(job.redactor(), line, true))
            }
            _ => {}
        };
        job.execute(invocation, on_line).await.or_else(|failure| {
            (*self == Self::IgnoresTheExitStatus)
                .then_some(())
                .ok_or(failure)
        })
    }

    fn sample_output(&self) -> Vec<String> {
        Vec::from_iter((*self != Self::HasNoSample).then(|| "hello\nanswer\ndone\n".into()))
    }
}

fn failed(results: &Results) -> Vec<Check> {
    results.failures().map(|row| row.check).collect()
}

#[tokio::test]
async fn the_shipped_providers_conform() {
    let local = |shipped| variant(&shipped, json!({"egress_allowlist": ["127.0.0.2"]}));
    let model = ScriptedProvider::new()
        .call("list_dir", json!({"path": "."}))
        .say("Done.")
        .say("Nothing.");
    let registry = ProviderRegistry::new()
        .with_provider(BuiltIn::manifest(), crate::built_in::with_files(model))
        .and_then(|registry| registry.with_provider(local(Codex::manifest()), Codex::new()))
        .and_then(|registry| {
            registry.with_provider(
                local(ClaudeCode::manifest()),
                ClaudeCode::new().with_base_url("x"),
            )
        })
        .and_then(|registry| registry.with_provider(OfflineMedia::manifest(), OfflineMedia::new()))
        .unwrap();
    let results = Suite::new().run(&registry).await;
    assert!(results.passed() && registry.gaps().is_empty(), "{results}");
    assert_eq!(results.rows().len(), 7 * Check::ALL.len());
    assert!(
        results
            .rows()
            .iter()
            .all(|row| row.verdict == Verdict::Passed || row.provider == "built-in")
    );
}

#[tokio::test]
async fn each_check_can_fail() {
    use Check::*;
    let mut seen = BTreeSet::new();
    for (flaw, expected) in [
        (Flaw::None, &[][..]),
        (Flaw::UnexplainedAbsence, &[Readiness]),
        (Flaw::DeclinesAll, &[Acceptance]),
        (Flaw::LeavesACallOpen, &[Events]),
        (Flaw::TaskAsOption, &[TaskStaysText]),
        (Flaw::TaskInScript, &[TaskStaysText]),
        (Flaw::FinishesEarly, &[Truncation]),
        (Flaw::PanicsOnNoise, &[Noise]),
        (Flaw::FailsOnUnknownLines, &[UnknownLines]),
        (Flaw::IgnoresTheExitStatus, &[ExitStatus]),
        (Flaw::TakesAKey, &Check::ALL[2..]),
        (Flaw::Hangs, &Check::ALL[2..]),
        (Flaw::HasNoSample, &Check::ALL[3..]),
    ] {
        let suite = Suite::new().with_timeout(Duration::from_millis(20));
        let results = suite
            .run(&registry(json!({"capabilities": ["code_change"]}), flaw))
            .await;
        assert_eq!(failed(&results), expected, "{flaw:?}\n{results}");
        seen.extend(failed(&results));
    }
    assert_eq!(Vec::from_iter(seen), Check::ALL);
}

#[tokio::test]
async fn what_cannot_be_checked_fails() {
    assert!(!Suite::new().run(&ProviderRegistry::new()).await.passed());

    let own = ProviderRegistry::new()
        .with_capability("echo")
        .with_adapter("example", Flaw::None);
    let broken =
        ProviderRegistry::new().with_adapter_from("example", || Err::<Flaw, _>("no config"));
    for (registry, capability, part) in [
        (own, "echo", "no sample of echo"),
        (broken, "code_change", "no config"),
    ] {
        let registry = registry
            .with_manifest(manifest(json!({"capabilities": [capability]})))
            .unwrap();
        let results = Suite::new().run(&registry).await;
        assert_eq!(failed(&results), Check::ALL);
        assert_has(results, part);
    }
}
