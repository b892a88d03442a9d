use std::fs;
use std::path::Path;

use agent_providers::mission::shipped::{BuiltIn, ClaudeCode, Codex, OfflineMedia};
use agent_providers::mission::{Manifest, ProviderRegistry};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Script, assert_has, chmod, document, manifest};

fn refusal(patch: Value) -> String {
    Manifest::parse(&document(patch).to_string())
        .unwrap_err()
        .to_string()
}

fn folder_with(name: &str, text: impl AsRef<[u8]>) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), text).unwrap();
    chmod(folder.path(), 0o755);
    chmod(&folder.path().join(name), 0o644);
    folder
}

#[test]
fn each_fault_is_named() {
    let profile = |patch: Value| json!({"sandbox_profile": patch});
    let program = |patch: Value| json!({"executables": {"sh": patch}});
    for (patch, part) in [
        (json!({"network": "open"}), "unknown field `network`"),
        (profile(json!({"gpu": true})), "unknown field `gpu`"),
        (program(json!({"path": "/bin/sh"})), "unknown field `path`"),
        (json!({"adapter": null}), "missing field `adapter`"),
        (
            json!({"schema_version": 2, "novelty": 1}),
            "schema_version is 2",
        ),
        (json!({"id": "../Example"}), "lower-case"),
        (json!({"display_name": "two\nlines"}), "one line"),
        (json!({"capabilities": []}), "at least one"),
        (json!({"network_policy": "open"}), "unknown variant `open`"),
        (
            json!({"network_policy": "allowlist"}),
            "`egress_allowlist` is empty",
        ),
        (
            json!({"egress_allowlist": ["example.org"]}),
            "`network_policy` is `none`",
        ),
        (
            json!({"network_policy": "allowlist", "egress_allowlist": ["*"]}),
            "not a host pattern",
        ),
        (
            json!({"credential_aliases": {"OLD_KEY": "NEW_KEY"}}),
            "alias OLD_KEY must lead",
        ),
        (
            json!({"credential_ids": ["A_KEY"], "settings": ["A_KEY"]}),
            "already declared",
        ),
        (
            json!({"settings": ["LD_PRELOAD"]}),
            "only the sandbox may set",
        ),
        (
            json!({"credential_ids": ["PATH"]}),
            "only the sandbox may set",
        ),
        (profile(json!({"cpu_seconds": 0})), "`cpu_seconds` is 0"),
        (profile(json!({"read_grants": ["~/"]})), "read grant"),
        (profile(json!({"masked_paths": ["*.pem"]})), "no `*`"),
        (
            program(json!({"candidates": ["sh"]})),
            "PATH is never searched",
        ),
        (
            program(json!({"candidates": ["/opt/**/sh"]})),
            "no valid pattern",
        ),
        (program(json!({"runtime_roots": ["a/b"]})), "one folder"),
        (json!({"notes": "x".repeat(300_000)}), "limit of 256 KiB"),
    ] {
        assert_has(refusal(patch), part);
    }
    assert_has(
        Manifest::parse("// a comment\n{}").unwrap_err(),
        "not valid JSON",
    );
}

#[test]
fn a_credential_that_looks_like_a_value_is_refused_and_never_repeated() {
    for value in [
        "hunter2-hunter2",
        "MY_KEY=hunter2",
        "ABCDEF0123456789ABCDEF0123",
    ] {
        for patch in [
            json!({"credential_ids": [value]}),
            json!({"credential_aliases": {value: "A_KEY"}}),
        ] {
            let refusal = refusal(patch);
            assert!(
                refusal.contains("looks like a value") && !refusal.contains(value),
                "{refusal}"
            );
        }
        for patch in [
            json!({"credential_ids": value}),
            json!({"credential_aliases": {"A_KEY": value}}),
        ] {
            assert!(!refusal(patch).contains(value));
        }
    }
}

#[test]
fn a_registry_refuses_what_it_does_not_know_or_already_has() {
    let known = || ProviderRegistry::new().with_adapter("example", Script::new(""));
    let add = |registry: ProviderRegistry, patch| registry.with_manifest(manifest(patch));
    assert_has(
        add(known(), json!({"adapter": "other"})).unwrap_err(),
        "\"other\" is not registered (registered: example)",
    );
    let own = || json!({"capabilities": ["headline"]});
    assert_has(add(known(), own()).unwrap_err(), "\"headline\" is unknown");
    let with_own = add(known().with_capability("headline"), own()).unwrap();
    assert_has(
        add(with_own, json!({})).unwrap_err(),
        "\"example\" is already taken",
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let text = format!("\u{feff}\r\n{:#}\r\n\r\n", document(json!({}))).replace(",\n", ",\r\n");
    let folder = folder_with("example.json", &text);
    for stray in ["._example.json", "README.md"] {
        fs::write(folder.path().join(stray), "not a manifest").unwrap();
    }
    let read = Manifest::read_folder(folder.path()).unwrap();
    assert_eq!(
        Vec::from_iter(read.iter().map(Manifest::display_name)),
        ["Example Agent"]
    );

    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_has(
        Manifest::read_folder(folder_with("example.json", utf16).path()).unwrap_err(),
        "save it as UTF-8",
    );
}

#[test]
fn the_id_must_be_the_files_name() {
    let folder = folder_with("other.json", document(json!({})).to_string());
    assert_has(
        Manifest::read_folder(folder.path()).unwrap_err(),
        "other.json: the id \"example\" differs",
    );
}

#[test]
fn what_others_can_write_is_refused() {
    for (name, mode, part) in [
        ("", 0o775, "folder is group-writable"),
        ("", 0o1777, "folder is world-writable"),
        ("example.json", 0o664, "file is group-writable"),
        ("example.json", 0o646, "file is world-writable"),
    ] {
        let folder = folder_with("example.json", document(json!({})).to_string());
        chmod(&folder.path().join(name), mode);
        assert_has(Manifest::read_folder(folder.path()).unwrap_err(), part);
    }
}

#[test]
#[ignore = "needs root"]
fn another_users_folder_is_refused() {
    let folder = folder_with("example.json", document(json!({})).to_string());
    std::os::unix::fs::chown(folder.path(), Some(4242), None).unwrap();
    assert_has(
        Manifest::read_folder(folder.path()).unwrap_err(),
        "belongs to another user",
    );
}

#[test]
fn the_published_schema_is_the_one_in_force() {
    let published: Value =
        serde_json::from_str(include_str!("../../schema/manifest-v1.json")).unwrap();
    assert!(
        published == Manifest::json_schema().to_value(),
        "{:#}",
        Manifest::json_schema().as_value()
    );
    let minimal = document(json!({"executables": null}));
    assert_eq!(
        published["required"],
        json!(Vec::from_iter(minimal.as_object().unwrap().keys()))
    );
}

#[test]
fn a_manifest_of_the_first_release_still_reads() {
    let manifest = Manifest::parse(include_str!("samples/manifest-v1.json")).unwrap();
    assert_eq!(
        (
            manifest.id(),
            manifest.adapter(),
            manifest.capabilities().len()
        ),
        ("example-agent", "example", 2)
    );
}

#[test]
fn generic_code_names_no_provider() {
    fn visit(folder: &Path, names: &[&str]) -> usize {
        let paths = fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let count = |path: std::path::PathBuf| {
            if path.is_dir() {
                return visit(&path, names);
            }
            let text = fs::read_to_string(&path).unwrap().to_lowercase();
            for line in text
                .lines()
                .filter(|line| !line.trim_start().starts_with("//"))
            {
                assert!(
                    !names.iter().any(|name| line.contains(name)),
                    "{path:?}: {line}"
                );
            }
            1
        };
        paths
            .filter(|path| !path.ends_with("shipped"))
            .map(count)
            .sum()
    }
    let shipped = [
        BuiltIn::manifest(),
        Codex::manifest(),
        ClaudeCode::manifest(),
        OfflineMedia::manifest(),
    ];
    let names: Vec<_> = shipped
        .iter()
        .map(Manifest::id)
        .chain(["claude", "ffmpeg", "openai", "anthropic"])
        .collect();
    assert!(
        visit(
            &Path::new(env!("CARGO_MANIFEST_DIR")).join("src/mission"),
            &names
        ) > 10
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), ..ProptestConfig::default() })]

    #[test]
    fn an_accepted_candidate_is_anchored_and_never_climbs(path in r"(/|~|\.\.|\.|\*|\[|é|bin){0,8}") {
        let text = document(json!({"executables": {"sh": {"candidates": [path]}}})).to_string();
        if Manifest::parse(&text).is_ok() {
            prop_assert!(path.starts_with('/') || path.starts_with("~/"));
            prop_assert!(path.split('/').all(|part| part != ".."));
        }
    }
}
