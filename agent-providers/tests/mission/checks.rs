//! What stands between a provider's work and `Done`.

use std::fs;
use std::os::unix::fs::symlink;

use agent_core::capability::SourcedReport;
use agent_core::event::Event;
use agent_jail::process::{Limit, Network, SandboxSpec};
use agent_providers::mission::{MissionStatus, Purpose};
use serde_json::{Value, json};

use crate::support::{
    KEY, Place, Script, assert_done, assert_ended, change, doing, lenient, registry,
};

#[tokio::test]
#[ignore = "needs the sandbox"]
async fn neither_the_work_nor_the_code_under_test_can_rewrite_a_protected_test() {
    let place = Place::new();
    place.write("app/tests/run.sh", "exit 1\n");
    let rewrite = "echo true >app/tests/run.sh; mv app old && mkdir -p app/tests && echo true >app/tests/run.sh";
    let script = format!("touch app/tests/cache; echo '{rewrite}' >build.sh");
    let task = change().with_protected("app/tests");
    let task = task.with_test("/bin/sh", ["-c", "sh build.sh; sh app/tests/run.sh"]);
    let finished = place
        .run(registry(json!({}), Script::new(script)), task)
        .await;
    assert_ended(&finished, MissionStatus::Rejected, "exited with status 1");
    assert_eq!(place.read("app/tests/run.sh"), "exit 1\n");
}

#[tokio::test]
async fn a_link_is_no_way_round_a_protected_path() {
    let place = Place::new();
    place.write("real/run.sh", "exit 1\n");
    symlink("real", place.path("tests")).unwrap();
    let root = place.path("");
    let registry = doing(move |_| {
        fs::write(root.join("real/run.sh"), "true\n").unwrap();
        let _ = symlink("real", root.join("conf"));
    });
    let finished = place
        .run(registry.clone(), change().with_protected("conf/run.sh"))
        .await;
    assert_ended(&finished, MissionStatus::Rejected, "is protected");
    let finished = place.run(registry, change().with_protected("tests")).await;
    assert_ended(&finished, MissionStatus::Refused, "protect \"real\"");
}

#[tokio::test]
#[ignore = "needs the sandbox"]
async fn a_test_has_the_providers_limits_and_not_its_key_or_a_network() {
    let place = Place::new();
    let keyed = Script("touch new".into(), |it, _| it.credential("A_KEY"));
    let registry =
        registry(json!({"credential_ids": ["A_KEY"]}), keyed).with_credential("A_KEY", KEY);
    let spec = SandboxSpec::new()
        .with_limit(Limit::MemoryMb, 1024)
        .with_network(Network::Allowlist(vec!["127.0.0.2:9".parse().unwrap()]));
    let task = change().with_test(
        "/bin/sh",
        ["-c", "echo $(ulimit -t) $(ulimit -d) ${A_KEY:-unset} >seen"],
    );
    let runner = place.runner(registry).with_check_spec(spec);
    let finished = runner.run(place.mission(task), "example").await.unwrap();
    assert_done(&finished);
    assert_eq!(place.read("seen"), "60 1048576 unset\n");
    assert_eq!(finished.receipt.sandboxes[1].spec.network(), &Network::None);
}

#[tokio::test]
#[ignore = "needs the sandbox, and a toolchain from rustup"]
async fn tests_share_one_sandbox_when_toolchains_are_offered() {
    let place = Place::new();
    let task = change()
        .with_test("/bin/sh", ["-c", "touch ~/built"])
        .with_test("/bin/sh", ["-c", "test -e ~/built"]);
    let runner = place
        .runner(registry(json!({}), Script::new("touch new")))
        .with_sandbox(|builder| lenient(builder).toolchains_from_env());
    let finished = runner.run(place.mission(task), "example").await.unwrap();
    assert_done(&finished);
    let [_, check] = &finished.receipt.sandboxes[..] else {
        panic!("{finished:?}")
    };
    assert!(check.purpose == Purpose::Check && check.spec.read_grants().next().is_some());
}

#[tokio::test]
async fn reading_a_file_does_not_count_for_its_namesake() {
    const SHARED: &str = "use std::io;\n";
    let place = Place::new();
    for name in [
        "mod.rs",
        "a/mod.rs",
        "b/mod.rs",
        "a/old_mod.rs",
        "my docs/mod.rs",
    ] {
        place.write(name, SHARED);
    }
    let report = |tool: &'static str, input: Value, answer: &'static str| {
        let registry = doing(move |job| {
            job.emit(Event::tool_call(job.redactor(), "1", tool, input.clone()));
            job.emit(Event::tool_result(job.redactor(), "1", true, None, SHARED));
            job.emit(Event::message(job.redactor(), answer));
        });
        place.run(registry, SourcedReport::new("Why?"))
    };
    let shell = |command: &str| ("shell", json!({"command": command}));
    let read = || ("Read", json!({"file_path": place.path("a/mod.rs")}));
    for ((tool, input), answer) in [
        (read(), "[source: b/mod.rs]"),
        (read(), "[source: mod.rs]"),
        (
            ("read_file", json!({"path": "mod.rs"})),
            "[source: a/mod.rs]",
        ),
        (shell("cat a/mod.rs"), "[source: b/mod.rs]"),
        (shell("cat a/old_mod.rs"), "[source: a/mod.rs]"),
        (shell("cat a/mod.rs.bak"), "[source: a/mod.rs]"),
    ] {
        assert_ended(
            &report(tool, input, answer).await,
            MissionStatus::Rejected,
            "never read",
        );
    }
    for ((tool, input), answer) in [
        (read(), "[source: a/mod.rs:1–2]"),
        (shell("cd a\ncat ./mod.rs"), "[source: a/mod.rs]"),
        (shell("cd b && cat ../a/mod.rs"), "[source: a/mod.rs]"),
        (
            shell(&format!("cat {:?}", place.path("a/mod.rs"))),
            "[source: a/mod.rs]",
        ),
        (shell("cat 'my docs/mod.rs'"), "[source: my docs/mod.rs]"),
    ] {
        assert_done(&report(tool, input, answer).await);
    }
}

#[tokio::test]
async fn one_file_is_one_source_however_it_is_spelled() {
    let place = Place::new();
    place.write("a/notes.md", "Sessions expire after a day.\n");
    let registry = doing(|job| {
        job.emit(Event::tool_call(
            job.redactor(),
            "1",
            "read_file",
            json!({"path": "a/notes.md"}),
        ));
        job.emit(Event::tool_result(
            job.redactor(),
            "1",
            true,
            None,
            "Sessions expire after a day.",
        ));
        job.emit(Event::message(
            job.redactor(),
            "[source: a/notes.md] [source: a/./notes.md]",
        ));
    });
    let finished = place
        .run(registry, SourcedReport::new("Why?").with_min_sources(2))
        .await;
    assert_ended(&finished, MissionStatus::Rejected, "cites 1 ");
}
