use agent_core::capability::SourcedReport;
use agent_core::testing::ScriptedProvider;
use agent_core::{Agent, Toolbox};
use agent_jail::fs::DenyList;
use agent_providers::mission::shipped::BuiltIn;
use agent_providers::mission::{Job, MissionStatus, ProviderRegistry, Purpose};
use agent_tools::command::{ShellSettings, run_shell};
use agent_tools::files::FileTools;
use serde_json::json;

use crate::support::{Doing, KEY, Place, assert_done, assert_ended, assert_has, change, registry};

pub fn with_files(model: ScriptedProvider) -> BuiltIn {
    BuiltIn::new(Agent::new(model), |grant| {
        let files = FileTools::new(grant.jail().clone());
        Ok(Toolbox::new().with_tools(if grant.writes() {
            files.all()
        } else {
            files.read_only()
        })?)
    })
}

fn shipped(adapter: BuiltIn) -> ProviderRegistry {
    ProviderRegistry::new()
        .with_provider(BuiltIn::manifest(), adapter)
        .unwrap()
}

#[tokio::test]
async fn a_report_stands_only_on_what_was_read() {
    let place = Place::new();
    place.write("notes.md", "Sessions expire after a day.\n");
    place.write("other.md", "Tokens expire after an hour.\n");
    let report = |answer: &str| {
        let model = ScriptedProvider::new().call("read_file", json!({"path": "notes.md"}));
        let model = model
            .call("stat_file", json!({"path": "other.md"}))
            .say(answer);
        place.run(shipped(with_files(model)), SourcedReport::new("How long?"))
    };
    let finished = report("A day [source: notes.md].").await;
    assert_done(&finished);
    assert_eq!(finished.work.answer, "A day [source: notes.md].");
    assert_ended(
        &report("An hour [source: other.md].").await,
        MissionStatus::Rejected,
        "never read",
    );
    assert_ended(
        &report("[source: ../receipts]").await,
        MissionStatus::Rejected,
        "outside the working directory",
    );
}

#[tokio::test]
async fn no_tool_writes_for_a_task_that_reads() {
    let place = Place::new();
    let model = ScriptedProvider::new()
        .call("write_file", json!({"path": "new", "content": "text"}))
        .say("Because.");
    let adapter = BuiltIn::new(Agent::new(model.clone()), |grant| {
        assert_eq!(
            grant.jail().write("new", "").unwrap_err().code(),
            "read_only"
        );
        Ok(Toolbox::new().with_tools(FileTools::new(grant.jail().clone()).all())?)
    });
    let finished = place
        .run(shipped(adapter), SourcedReport::new("Why?"))
        .await;
    assert_eq!(finished.work.answer, "Because.");
    assert_has(format!("{:?}", model.requests()), "is read-only");
    assert!(!place.path("new").exists());
}

#[tokio::test]
async fn the_model_sees_no_masked_file_and_no_credential() {
    let place = Place::new();
    place.write("private/plan", "canary");
    place.write("notes.md", format!("the key is {KEY}"));
    let read = |model: ScriptedProvider, path| model.call("read_file", json!({"path": path}));
    let model = ["private/plan", "notes.md"]
        .into_iter()
        .fold(ScriptedProvider::new(), read);
    let patch = json!({"executables": null, "sandbox_profile": {"masked_paths": ["private"]}});
    let finished = place
        .run(
            registry(patch, with_files(model.clone())).with_credential("A_KEY", KEY),
            change(),
        )
        .await;
    assert_eq!(
        finished.receipt.status,
        MissionStatus::Failed,
        "the script ends with no answer"
    );
    let seen = format!("{:?}", model.requests());
    assert!(
        seen.contains("the key is [REDACTED]") && !seen.contains("canary"),
        "{seen}"
    );
}

#[tokio::test]
#[ignore = "needs the sandbox and bash"]
async fn commands_run_under_the_manifests_limits() {
    let place = Place::new();
    let model = ScriptedProvider::new()
        .call("run_shell", json!({"command": "ulimit -t >limit"}))
        .say("Done.");
    let adapter = BuiltIn::new(Agent::new(model), |grant| {
        Ok(Toolbox::new().with_tool(run_shell(&grant.sandbox()?, ShellSettings::default())?)?)
    });
    let finished = place
        .run(
            shipped(adapter),
            change().with_test("/bin/sh", ["-c", "test -s limit"]),
        )
        .await;
    assert_done(&finished);
    assert_has(&finished.work.diff, "+1800\n");
    assert_eq!(
        Vec::from_iter(finished.receipt.sandboxes.iter().map(|it| it.purpose)),
        [Purpose::Work, Purpose::Check]
    );
}

#[tokio::test]
async fn a_mask_that_the_jail_cannot_hold_fails_the_mission() {
    let mut place = Place::new();
    place.jail = place
        .jail
        .clone()
        .with_deny_list(DenyList::default().exempt(".env.example"));
    for mask in [place.path(".env.example"), place.root.path().to_owned()] {
        let patch = json!({"executables": null, "sandbox_profile": {"masked_paths": [mask]}});
        let adapter = with_files(ScriptedProvider::new().say("Done."));
        assert_ended(
            &place.run(registry(patch, adapter), change()).await,
            MissionStatus::Failed,
            "cannot hide",
        );
    }
}

#[tokio::test]
#[ignore = "needs the sandbox"]
async fn the_jail_of_a_granted_sandbox_has_the_masks_too() {
    let place = Place::new();
    place.write("private/plan", "canary");
    let adapter = Doing(|job: &Job| {
        let sandbox = job.grant().unwrap().sandbox().unwrap();
        assert!(sandbox.jail().open_file("private/plan").is_err());
        sandbox.jail().write("new", "").unwrap();
    });
    let patch = json!({"executables": null, "sandbox_profile": {"masked_paths": ["private"]}});
    assert_done(&place.run(registry(patch, adapter), change()).await);
}

#[tokio::test]
#[ignore = "needs the sandbox"]
async fn a_secret_that_only_the_toolbox_knows_stays_off_the_receipt() {
    let place = Place::new();
    place.write("config", format!("{KEY}\n"));
    place.write("old", KEY);
    let model = ScriptedProvider::new()
        .call("write_file", json!({"path": "old", "content": "new"}))
        .say("Done.");
    let adapter = BuiltIn::new(Agent::new(model), |grant| {
        let toolbox = Toolbox::new().with_tools(FileTools::new(grant.jail().clone()).all())?;
        toolbox.redactor().register(KEY);
        Ok(toolbox)
    });
    let finished = place
        .run(
            shipped(adapter),
            change().with_test("/bin/sh", ["-c", "cat config; false"]),
        )
        .await;
    assert_ended(&finished, MissionStatus::Rejected, "status 1\n[REDACTED]");
    assert!(!format!("{finished:?}").contains(KEY));
}
