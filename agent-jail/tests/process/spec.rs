//! The spec as data: storing it and narrowing it.

use agent_jail::process::{Limit, Network, SandboxSpec, WorkspaceMode};
use serde_json::{Value, json};

/// Every field, as the first release stores it.
fn stored() -> Value {
    json!({
        "workspace_mode": "read-only",
        "git_commits": false,
        "read_grants": ["/opt/sdk"],
        "write_grants": ["target"],
        "read_only_paths": ["rules"],
        "masked_paths": ["secrets"],
        "network": { "allowlist": ["*.example.org:443"] },
        "inherited_env": ["CI"],
        "limits": { "memory_mb": 512, "cpu_seconds": 60, "processes": 64, "file_size_mb": 100 },
    })
}

fn with(field: &str, value: &Value) -> SandboxSpec {
    let mut spec = stored();
    spec[field] = value.clone();
    serde_json::from_value(spec).unwrap()
}

fn ceiling() -> SandboxSpec {
    SandboxSpec::new()
        .with_workspace_mode(WorkspaceMode::ReadOnly)
        .with_read_grant("/opt/sdk")
        .with_write_grant("target")
        .with_read_only_path("rules")
        .with_masked_path("secrets")
        .with_network(Network::Allowlist(vec![
            "*.example.org:443".parse().unwrap(),
        ]))
        .with_inherited_env("CI")
        .with_limit(Limit::MemoryMb, 512)
        .with_limit(Limit::CpuSeconds, 60)
        .with_limit(Limit::Processes, 64)
        .with_limit(Limit::FileSizeMb, 100)
}

fn limits_with(limit: &str, value: u64) -> Value {
    let mut limits = stored()["limits"].take();
    limits[limit] = value.into();
    limits
}

#[test]
fn the_stored_form_opens_and_mistakes_in_it_do_not() {
    assert_eq!(
        serde_json::from_value::<SandboxSpec>(stored()).unwrap(),
        ceiling()
    );
    assert_eq!(serde_json::to_value(ceiling()).unwrap(), stored());
    assert_eq!(
        serde_json::from_value::<SandboxSpec>(json!({})).unwrap(),
        SandboxSpec::new()
    );
    for mistake in [
        json!({"masks": []}),
        json!({"limits": {"memory": 1}}),
        json!({"network": "all"}),
    ] {
        serde_json::from_value::<SandboxSpec>(mistake).unwrap_err();
    }
}

#[test]
fn narrow_refuses_to_widen_any_field() {
    let widenings = [
        ("workspace_mode", json!("write")),
        ("git_commits", json!(true)),
        ("relaxed_hiding", json!(true)),
        ("read_grants", json!(["/opt"])),
        ("read_grants", json!(["/opt/sdk/../other"])),
        ("write_grants", json!(["/opt/sdk"])),
        ("read_only_paths", json!([])),
        ("masked_paths", json!(["other"])),
        ("network", json!({"allowlist": ["example.org:443"]})),
        ("network", json!({"allowlist": ["www.example.org"]})),
        ("inherited_env", json!(["CI", "KEY"])),
        ("limits", json!({})),
        ("limits", limits_with("processes", 65)),
    ];
    for (field, value) in &widenings {
        assert_eq!(
            ceiling().narrow(with(field, value)).unwrap_err().field,
            *field,
            "{value}"
        );
    }
    for field in serde_json::to_value(ceiling())
        .unwrap()
        .as_object()
        .unwrap()
        .keys()
    {
        assert!(
            widenings.iter().any(|(tested, _)| tested == field),
            "{field} has no case"
        );
    }
}

#[test]
fn narrow_accepts_the_same_or_less() {
    let narrowings = [
        ("git_commits", json!(false)),
        ("read_grants", json!(["target"])),
        ("write_grants", json!([])),
        ("read_only_paths", json!(["rules", "more"])),
        ("masked_paths", json!(["secrets", "more"])),
        ("network", json!("none")),
        ("network", json!({"allowlist": ["www.example.org:443"]})),
        ("inherited_env", json!([])),
        ("limits", limits_with("memory_mb", 1)),
    ];
    for (field, value) in &narrowings {
        assert_eq!(ceiling().narrow(with(field, value)), Ok(with(field, value)));
    }
    let read_only = SandboxSpec::new().with_workspace_mode(WorkspaceMode::ReadOnly);
    SandboxSpec::new()
        .with_git_commits(true)
        .narrow(read_only)
        .unwrap();
}
