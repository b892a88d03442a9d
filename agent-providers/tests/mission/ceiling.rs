use agent_core::capability::SourcedReport;
use agent_jail::process::{Guarantee, Limit, Network, SandboxSpec, WorkspaceMode};
use agent_providers::mission::{Invocation, Job, MissionStatus, Purpose, Runner};
use serde_json::{Value, json};

use crate::support::{
    Doing, KEY, Place, Script, assert_done, assert_ended, assert_has, change, patched, registry,
};

fn edited(job: &Job, patch: Value) -> SandboxSpec {
    serde_json::from_value(patched(json!(job.ceiling()), patch)).unwrap()
}

#[tokio::test]
async fn an_invocation_beyond_the_manifest_never_starts() {
    type Widen = fn(Invocation, &Job) -> Invocation;
    let cases: [(Widen, &str); 14] = [
        (
            |it, job| it.sandbox(job.ceiling().clone().with_read_grant("/nonexistent")),
            "`read_grants`",
        ),
        (
            |it, job| it.sandbox(job.ceiling().clone().with_write_grant("/nonexistent")),
            "`write_grants`",
        ),
        (
            |it, job| it.sandbox(job.ceiling().clone().with_git_commits(true)),
            "`git_commits`",
        ),
        (
            |it, job| it.sandbox(job.ceiling().clone().with_inherited_env("UNSET_KEY")),
            "`inherited_env`",
        ),
        (
            |it, job| it.sandbox(job.ceiling().clone().with_limit(Limit::CpuSeconds, 61)),
            "`limits`",
        ),
        (
            |it, job| it.sandbox(edited(job, json!({"limits": {"memory_mb": null}}))),
            "`limits`",
        ),
        (
            |it, job| it.sandbox(edited(job, json!({"masked_paths": []}))),
            "`masked_paths`",
        ),
        (
            |it, job| it.sandbox(edited(job, json!({"read_only_paths": []}))),
            "`read_only_paths`",
        ),
        (
            |it, job| {
                it.sandbox(
                    job.ceiling()
                        .clone()
                        .with_network(Network::Allowlist(vec!["127.0.0.2".parse().unwrap()])),
                )
            },
            "`network`",
        ),
        (
            |it, _| it.credential("OTHER_KEY"),
            "credential \"OTHER_KEY\"",
        ),
        (|it, _| it.setting("MODE", "fast"), "setting \"MODE\""),
        (
            |_, _| Invocation::new("/bin/touch").arg("ran"),
            "program \"/bin/touch\"",
        ),
        (
            |_, _| Invocation::new("sh").args(["-c", "touch ran"]),
            "program \"sh\"",
        ),
        // Ignoring a refusal does not help.
        (
            |it, job| job.grant().map_or(it, |_| panic!("granted")),
            "may run only those",
        ),
    ];
    for (widen, part) in cases {
        let place = Place::new();
        let registry = registry(
            json!({"sandbox_profile": {"masked_paths": ["private"]}}),
            Script("touch ran".into(), widen),
        );
        let finished = place
            .run(
                registry.with_credential("OTHER_KEY", KEY),
                change().with_protected("tests"),
            )
            .await;
        assert_ended(&finished, MissionStatus::Overreached, part);
        assert!(
            !place.path("ran").exists() && finished.receipt.sandboxes.is_empty(),
            "{part}"
        );
    }
}

#[tokio::test]
async fn the_task_and_the_manifest_both_bound_the_workspace() {
    let place = Place::new();
    let writer = Script(String::new(), |it, job| {
        it.sandbox(
            job.ceiling()
                .clone()
                .with_workspace_mode(WorkspaceMode::Write),
        )
    });
    let finished = place
        .run(registry(json!({}), writer), SourcedReport::new("Why?"))
        .await;
    assert_ended(&finished, MissionStatus::Overreached, "`workspace_mode`");

    let reader = registry(
        json!({"sandbox_profile": {"workspace_mode": "read-only"}}),
        Doing(|_: &Job| panic!("started")),
    );
    assert_ended(
        &place.run(reader, change()).await,
        MissionStatus::Refused,
        "Example Agent may only read",
    );
}

#[tokio::test]
#[ignore = "needs the sandbox"]
async fn a_provider_gets_the_limits_that_it_declares_or_narrows_to() {
    let place = Place::new();
    let script = "echo $(ulimit -t) $(ulimit -d) >limits";
    let finished = place
        .run(registry(json!({}), Script::new(script)), change())
        .await;
    assert_done(&finished);
    assert_eq!(place.read("limits"), "60 524288\n");
    let [confined] = &finished.receipt.sandboxes[..] else {
        panic!("{finished:?}")
    };
    assert_eq!(
        (confined.purpose, confined.spec.limit(Limit::CpuSeconds)),
        (Purpose::Work, Some(60))
    );
    assert!(
        confined.report.enforces(Guarantee::CpuLimit)
            && confined.report.enforces(Guarantee::Network)
    );

    let modest = Script(script.into(), |it, job| {
        it.sandbox(job.ceiling().clone().with_limit(Limit::CpuSeconds, 5))
    });
    assert_done(&place.run(registry(json!({}), modest), change()).await);
    assert_eq!(place.read("limits"), "5 524288\n");

    let spinner = registry(
        json!({"sandbox_profile": {"cpu_seconds": 1}}),
        Script::new("while :; do :; done"),
    );
    assert_ended(
        &place.run(spinner, change()).await,
        MissionStatus::Failed,
        "`cpu_seconds`",
    );
}

#[tokio::test]
#[ignore = "needs the sandbox"]
async fn a_gap_fails_the_mission_unless_accepted_and_is_then_on_the_receipt() {
    let place = Place::new();
    let runner = Runner::new(
        registry(json!({}), Script::new("touch ran")),
        place.receipts(),
    );
    let strict = runner
        .clone()
        .with_sandbox(|builder| builder.without_namespaces());
    assert_ended(
        &strict
            .run(place.mission(change()), "example")
            .await
            .unwrap(),
        MissionStatus::Failed,
        "lacks guarantees",
    );
    assert!(!place.path("ran").exists());

    let lenient = runner.with_sandbox(|builder| {
        builder
            .without_namespaces()
            .accept_baseline()
            .accept(Guarantee::Writes)
            .accept(Guarantee::ProcessLimit)
            .spec(SandboxSpec::new())
    });
    let finished = lenient
        .run(place.mission(change()), "example")
        .await
        .unwrap();
    assert_done(&finished);
    let report = &finished.receipt.sandboxes[0].report;
    assert!(report.enforces(Guarantee::CpuLimit) && !report.enforces(Guarantee::HostProcesses));
}

#[tokio::test]
#[ignore = "needs the sandbox"]
async fn masks_and_a_read_only_workspace_hold_for_the_work_and_the_check() {
    let place = Place::new();
    place.write("private/plan", "canary");
    let masked = || json!({"sandbox_profile": {"masked_paths": ["private"]}});
    let task = change().with_test("/bin/sh", ["-c", "cat private/plan >by-test; true"]);
    assert_done(
        &place
            .run(
                registry(masked(), Script::new("cat private/plan >by-work; true")),
                task,
            )
            .await,
    );
    assert_eq!([place.read("by-work"), place.read("by-test")], ["", ""]);

    let finished = place
        .run(
            registry(json!({}), Script::new("touch new")),
            SourcedReport::new("Why?"),
        )
        .await;
    assert_ended(&finished, MissionStatus::Failed, "Read-only file system");
}

#[tokio::test]
#[ignore = "needs the sandbox"]
async fn only_declared_credentials_reach_the_child_and_none_its_logs() {
    // The pauses put the halves of the key in different reads.
    let script = r#"env >env
        printf 'key %s' "${A_KEY%%horse*}"; sleep 0.1; printf '%s\n' "${A_KEY#correct-}"
        printf '{"key":"\\u0063%s"}\n' "${A_KEY#c}"
        printf 'bad %s' "${A_KEY%%horse*}" >&2; sleep 0.1; echo "${A_KEY#correct-}" >&2; exit 3"#;
    let place = Place::new();
    let patch = json!({"credential_ids": ["A_KEY", "UNUSED_KEY"], "credential_aliases": {"OLD_KEY": "A_KEY"}, "settings": ["MODE"]});
    let registry = registry(
        patch,
        Script(script.into(), |it, _| {
            it.credential("A_KEY").setting("MODE", "a b")
        }),
    )
    .with_credential("OLD_KEY", KEY)
    .with_credential("UNUSED_KEY", "unused-value")
    .with_credential("OTHER_KEY", "other-value");
    let finished = place.run(registry, change()).await;

    let env = place.read("env");
    assert_eq!(
        Vec::from_iter(env.lines().filter(|line| line.contains("_KEY"))),
        [format!("A_KEY={KEY}")]
    );
    assert!(
        env.contains("MODE=a b\n") && !env.contains("CARGO"),
        "{env}"
    );
    assert_ended(&finished, MissionStatus::Failed, "status 3\nbad [REDACTED]");
    assert_has(place.events().join("\n"), "key [REDACTED]");
    assert_eq!(finished.work.answer, r#"{"key":"[REDACTED]"}"#);
    assert!(!format!("{finished:?} {:?}", place.events()).contains("horse"));
}
