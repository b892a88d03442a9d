use agent_providers::mission::shipped::{ClaudeCode, Codex};
use agent_providers::mission::{MissionStatus, ProviderRegistry};
use serde_json::{Value, json};

use crate::support::{
    Place, Script, assert_done, assert_ended, assert_has, change, chmod, registry,
};

fn with(place: &Place, executable: Value) -> ProviderRegistry {
    registry(json!({"executables": {"sh": executable}}), Script::new(""))
        .with_home(place.root.path())
}

fn missing(registry: &ProviderRegistry) -> String {
    registry.describe()[0].readiness.missing().concat()
}

#[test]
fn the_first_trusted_candidate_wins() {
    let place = Place::new();
    let executable =
        || json!({"candidates": ["~/gone/agent", "~/v*/agent"], "trust": "user-runtime"});
    chmod(&place.install("v1/agent", "#!/bin/sh\n"), 0o777);
    assert_has(
        missing(&with(&place, executable())),
        "v1/agent is world-writable",
    );
    place.install("v2/agent", "#!/bin/sh\n");
    assert_eq!(missing(&with(&place, executable())), "");
    assert_has(
        missing(&with(&place, json!({"candidates": ["~/v2/agent"]}))),
        "needs `user-runtime` trust",
    );
}

#[test]
fn a_script_may_not_look_for_its_interpreter() {
    let place = Place::new();
    place.install("agent", "#!/usr/bin/env node\n");
    assert_has(
        missing(&with(
            &place,
            json!({"candidates": ["~/agent"], "trust": "user-runtime"}),
        )),
        "through PATH",
    );
}

#[tokio::test]
#[ignore = "needs the sandbox"]
async fn only_the_runtime_root_comes_with_a_program() {
    let place = Place::new();
    let [inside, outside] =
        ["pack/lib/data", "other/data"].map(|name| place.install(name, "found\n"));
    place.install(
        "pack/bin/agent",
        &format!("#!/bin/sh\ncat {outside:?} >outside\ncat {inside:?} >inside\n"),
    );
    let home_name = place.root.path().file_name().unwrap().to_str().unwrap();
    let run = |root: &str| {
        let executable = json!({"candidates": ["~/pack/bin/agent"], "trust": "user-runtime", "runtime_roots": [root]});
        place.run(with(&place, executable), change())
    };
    assert_ended(
        &run(home_name).await,
        MissionStatus::Failed,
        "exited with status 1",
    );
    assert_done(&run("pack").await);
    assert_eq!(
        [place.read("inside"), place.read("outside")],
        ["found\n", ""]
    );
}

#[tokio::test]
#[ignore = "needs the sandbox"]
async fn a_program_is_judged_again_just_before_it_runs() {
    let place = Place::new();
    let agent = place.install("agent", "#!/bin/sh\necho ran >ran\n");
    let spoil = Script(String::new(), |invocation, job| {
        chmod(job.program("sh").unwrap(), 0o777);
        invocation
    });
    let patch = json!({"executables": {"sh": {"candidates": [agent], "trust": "user-runtime"}}});
    assert_ended(
        &place.run(registry(patch, spoil), change()).await,
        MissionStatus::Failed,
        "world-writable",
    );
    assert!(!place.path("ran").exists());
}

/// The files are stand-ins, laid out as `npm install --global` does it. Nothing is started.
#[test]
fn the_shipped_candidates_find_what_npm_installs() {
    for prefix in [".local", ".npm-global", ".nvm/versions/node/v22.0.0"] {
        let place = Place::new();
        let install = |path: &str, content| {
            place.install(&format!("{prefix}/lib/node_modules/{path}"), content)
        };
        let native =
            "node_modules/@openai/codex-linux-x64/vendor/x86_64-unknown-linux-musl/bin/codex";
        install(&format!("@openai/codex/{native}"), "");
        let bin = place.root.path().join(prefix).join("bin");
        std::fs::create_dir(&bin).unwrap();
        for (name, target) in [
            (
                "codex",
                install("@openai/codex/bin/codex.js", "#!/usr/bin/env node\n"),
            ),
            (
                "claude",
                install("@anthropic-ai/claude-code/bin/claude.exe", ""),
            ),
        ] {
            std::os::unix::fs::symlink(target, bin.join(name)).unwrap();
        }
        let registry = ProviderRegistry::new().with_home(place.root.path());
        let registry = registry
            .with_provider(Codex::manifest(), Codex::new())
            .unwrap();
        for provider in registry
            .with_provider(ClaudeCode::manifest(), ClaudeCode::new())
            .unwrap()
            .describe()
        {
            assert!(provider.readiness.is_installed(), "{prefix}: {provider:?}");
        }
    }
}
