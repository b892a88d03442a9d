use agent_core::async_trait;
use agent_providers::mission::{
    AgentProvider, ChoiceError, Failure, Gap, Job, ProviderRegistry, Readiness,
};
use serde_json::json;

use crate::support::{KEY, Script, assert_has, manifest, registry};

#[test]
fn only_the_named_provider_is_ever_chosen() {
    let registry = registry(json!({}), Script::new("")).with_adapter("spare", Script::new(""));
    assert_eq!(
        registry
            .provider_for("code_change", "example")
            .unwrap()
            .id(),
        "example"
    );
    for id in ["", "Example", "spare"] {
        assert!(matches!(
            registry.provider_for("code_change", id),
            Err(ChoiceError::Unknown { .. })
        ));
    }
    let wrong = registry
        .provider_for("media_export", "example")
        .unwrap_err();
    assert_eq!(
        wrong.to_string(),
        "Example Agent does not perform media export"
    );
}

#[test]
fn the_whole_set_has_its_loose_ends_listed() {
    let registry = registry(json!({}), Script::new("")).with_adapter("spare", Script::new(""));
    assert_eq!(
        registry.gaps(),
        [
            Gap::UnnamedAdapter("spare".into()),
            Gap::UnperformedCapability("media_export".into())
        ]
    );
    let spare =
        manifest(json!({"id": "spare", "adapter": "spare", "capabilities": ["media_export"]}));
    assert_eq!(registry.with_manifest(spare).unwrap().gaps(), []);
}

#[test]
fn a_broken_adapter_takes_nothing_else_down() {
    struct Panics;
    #[async_trait]
    impl AgentProvider for Panics {
        async fn perform(&self, _: &Job) -> Result<(), Failure> {
            unreachable!()
        }
        fn readiness(&self, _: Readiness) -> Readiness {
            panic!("no state")
        }
    }
    let mut registry = registry(json!({}), Script::new(""))
        .with_adapter("asked", Panics)
        .with_adapter_from("errs", || Err::<Script, _>("no config"))
        .with_adapter_from("made", || -> Result<Script, String> { panic!("no luck") });
    for (id, part) in [
        ("asked", "panicked: no state"),
        ("errs", "could not be made: no config"),
        ("made", "no luck"),
    ] {
        registry = registry
            .with_manifest(manifest(json!({"id": id, "adapter": id})))
            .unwrap();
        assert_has(registry.provider_for("code_change", id).unwrap_err(), part);
    }
    let available: Vec<_> = registry
        .describe()
        .into_iter()
        .filter(|it| it.available)
        .map(|it| it.id)
        .collect();
    assert_eq!(available, ["example"]);
}

#[test]
fn the_description_says_what_is_missing_and_holds_no_value() {
    let patch = json!({
        "credential_ids": ["A_KEY"], "credential_aliases": {"OLD_KEY": "A_KEY"},
        "executables": {"sh": {"candidates": ["/nonexistent/sh"]}},
    });
    let registry = registry(patch, Script::new("")).with_credential("A_KEY", " \n");
    let expected = json!([{
        "id": "example", "display_name": "Example Agent", "capabilities": ["code_change", "sourced_report"],
        "credential_ids": ["A_KEY"], "hosts": [], "available": false,
        "readiness": {"installed": false, "authenticated": false, "missing": [
            "the program sh is not at /nonexistent/sh", "the credential A_KEY or OLD_KEY is not set",
        ]},
    }]);
    assert_eq!(json!(registry.describe()), expected);

    let registry = registry.with_credential("OLD_KEY", KEY);
    assert!(registry.describe()[0].readiness.is_authenticated());
    assert!(!format!("{registry:?} {:?}", registry.describe()).contains(KEY));
}

#[test]
fn the_environment_is_read_only_on_request() {
    // Cargo sets this variable for every test.
    let registry: ProviderRegistry = registry(
        json!({"credential_ids": ["CARGO_PKG_NAME"]}),
        Script::new(""),
    );
    assert!(!registry.describe()[0].available);
    assert!(registry.with_host_env().describe()[0].available);
}
