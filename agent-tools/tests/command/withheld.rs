//! A command that has only mounts can read a secret which is saved while it runs, so its output is withheld.

use agent_jail::process::{Tier, WorkspaceMode};

use crate::*;

const SECRET: &str = "canary-7f3a";
/// It prints enough to be saved to a file.
const SCRIPT: &str = "seq 400000; echo >signs/ready; until [ -e signs/saved ]; do sleep 0.01; done
    cat .env app/.netrc; cat .env >&2; echo printed";

fn project(spec: SandboxSpec) -> Project {
    let dir = TempDir::new().unwrap();
    for folder in ["signs", "app"] {
        fs::create_dir(dir.path().join(folder)).unwrap();
    }
    fs::write(dir.path().join(".env"), "old").unwrap();
    fs::write(dir.path().join("script"), SCRIPT).unwrap();
    Project::at(dir, |builder| in_full(builder.spec(spec)))
}

/// Has the user `act` in the middle of a `call` that runs the script.
async fn meanwhile(
    project: &Project,
    call: impl Future<Output = ToolResult>,
    act: impl FnOnce(&Project),
) -> ToolResult {
    let user = async {
        while fs::remove_file(project.path("signs/ready")).is_err() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        act(project);
        fs::write(project.path("signs/saved"), "").unwrap();
    };
    let (result, acted) = tokio::join!(call, tokio::time::timeout(PATIENCE, user));
    acted.unwrap();
    result
}

fn save_by_renaming(project: &Project) {
    fs::write(project.path("new"), SECRET).unwrap();
    fs::rename(project.path("new"), project.path(".env")).unwrap();
}

fn remove_and_create(project: &Project) {
    fs::remove_file(project.path(".env")).unwrap();
    fs::write(project.path(".env"), SECRET).unwrap();
}

#[track_caller]
fn assert_withheld(project: &Project, result: &ToolResult) {
    // In a container the broker hides the file, so there is nothing to withhold.
    if project.sandbox.report().tier() == Tier::Broker {
        assert_ran(result, 0, "8\n9\n");
        return assert!(!result.text().contains(SECRET), "{}", result.text());
    }
    assert_ran(result, 0, "output is withheld");
    assert_eq!(result.text().lines().count(), 2, "{}", result.text());
}

#[tokio::test]
async fn replacing_a_hidden_file_withholds_the_output_and_its_saved_copy() {
    for save in [save_by_renaming, remove_and_create] {
        let project = project(SandboxSpec::new());
        let tools = project.shell(patient());
        let call = || bash(&tools, json!({ "command": SCRIPT }));
        assert_withheld(&project, &meanwhile(&project, call(), save).await);

        let again = call().await;
        assert_ran(&again, 0, "printed");
        assert!(!again.text().contains(SECRET));
        let mut words = again.text().split([' ', ']']);
        let saved = Path::new(words.find(|it| it.contains("agent-output-")).unwrap());
        for copy in fs::read_dir(saved.parent().unwrap()).unwrap() {
            let copy = fs::read_to_string(copy.unwrap().path()).unwrap();
            assert!(copy.contains("printed") && !copy.contains(SECRET));
        }
    }
}

#[tokio::test]
async fn run_command_withholds_both_streams() {
    let project = project(SandboxSpec::new());
    let wait = "seq 9; echo >signs/ready; until [ -e signs/saved ]; do sleep 0.01; done";
    project.write("script", &format!("e {wait}; cat .env; cat .env >&2"));
    let call = project.run(&["sed", "-f", "script", "script"]);
    assert_withheld(&project, &meanwhile(&project, call, save_by_renaming).await);
}

#[tokio::test]
async fn a_new_secret_where_no_command_can_write_withholds_the_output() {
    let spec = SandboxSpec::new()
        .with_workspace_mode(WorkspaceMode::ReadOnly)
        .with_write_grant("signs")
        .with_masked_path("app/private");
    for name in ["app/.netrc", "app/private"] {
        let project = project(spec.clone());
        let save = |project: &Project| fs::write(project.path(name), SECRET).unwrap();
        assert_withheld(
            &project,
            &meanwhile(&project, project.sh(SCRIPT), save).await,
        );
    }
}

#[tokio::test]
async fn what_leaves_every_cover_in_place_withholds_nothing() {
    let project = project(SandboxSpec::new());
    fs::write(project.path("app/.netrc"), "old").unwrap();
    let write_in_place = |project: &Project| fs::write(project.path(".env"), SECRET).unwrap();
    let script = format!("echo A=1 >.env.local; {SCRIPT}; chmod 0 app");
    let result = meanwhile(&project, project.sh(&script), write_in_place).await;
    assert_ran(&result, 0, "printed");
    assert!(!result.text().contains(SECRET));
    assert_ran(&project.sh("chmod 755 app").await, 0, "no output");
}
