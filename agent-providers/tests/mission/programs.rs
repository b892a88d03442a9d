use agent_providers::mission::{MissionStatus, ProviderRegistry};
use serde_json::{Value, json};

use crate::support::{Place, Script, assert_done, assert_ended, assert_has, change, chmod, registry};

fn with(place: &Place, executable: Value) -> ProviderRegistry {
    registry(json!({"executables": {"sh": executable}}), Script::new("")).with_home(place.root.path())
}

fn missing(registry: &ProviderRegistry) -> String {
    registry.describe()[0].readiness.missing().concat()
}

#[test]
fn the_first_trusted_candidate_wins() {
    let place = Place::new();
    let executable = || json!({"candidates": ["~/gone/agent", "~/v*/agent"], "trust": "user-runtime"});
    chmod(&place.install("v1/agent", "#!/bin/sh\n"), 0o777);
    assert_has(missing(&with(&place, executable())), "v1/agent is world-writable");
    place.install("v2/agent", "#!/bin/sh\n");
    assert_eq!(missing(&with(&place, executable())), "");
    assert_has(missing(&with(&place, json!({"candidates": ["~/v2/agent"]}))), "needs `user-runtime` trust");
}

#[test]
fn a_script_may_not_look_for_its_interpreter() {
    let place = Place::new();
    place.install("agent", "#!/usr/bin/env node\n");
    assert_has(
        missing(&with(&place, json!({"candidates": ["~/agent"], "trust": "user-runtime"}))),
        "through PATH",
    );
}

#[tokio::test]
#[ignore = "needs the sandbox"]
async fn only_the_runtime_root_comes_with_a_program() {
    let place = Place::new();
    let [inside, outside] = ["pack/lib/data", "other/data"].map(|name| place.install(name, "found\n"));
    place
        .install("pack/bin/agent", &format!("#!/bin/sh\ncat {outside:?} >outside\ncat {inside:?} >inside\n"));
    let home_name = place.root.path().file_name().unwrap().to_str().unwrap();
    let run = |root: &str| {
        let executable =
            json!({"candidates": ["~/pack/bin/agent"], "trust": "user-runtime", "runtime_roots": [root]});
        place.run(with(&place, executable), change())
    };
    assert_ended(&run(home_name).await, MissionStatus::Failed, "exited with status 1");
    assert_done(&run("pack").await);
    assert_eq!([place.read("inside"), place.read("outside")], ["found\n", ""]);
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
    assert_ended(&place.run(registry(patch, spoil), change()).await, MissionStatus::Failed, "world-writable");
    assert!(!place.path("ran").exists());
}
