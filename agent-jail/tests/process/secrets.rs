//! Which sensitive names are open to commands: the relaxed rule, and credential files.

use std::fs;

use agent_jail::process::{Sandbox, SandboxSpec};

use crate::git::{INIT, as_user};
use crate::support::*;

fn relaxed() -> SandboxSpec {
    SandboxSpec::new().with_relaxed_hiding(true)
}

async fn assert_hidden(sandbox: &Sandbox, path: &str) {
    let text = run(sandbox, &format!("cat {path}")).await.text;
    assert!(
        text.starts_with("# The") && !text.contains(CANARY),
        "{path}: {text}"
    );
}

#[tokio::test]
async fn the_strict_rule_hides_what_a_command_made() {
    let fixture = Fixture::new();
    let sandbox = fixture.full(SandboxSpec::new());
    succeeds(&sandbox, "echo PORT=1 >.env").await;
    assert_hidden(&sandbox, ".env").await;
}

#[tokio::test]
async fn in_a_folder_that_commands_made_only_what_others_wrote_is_hidden() {
    let fixture = Fixture::new();
    let sandbox = fixture.full(relaxed());
    succeeds(
        &sandbox,
        "mkdir -p .aws/cli; echo region >.aws/config; touch .aws/cli/alias",
    )
    .await;
    for name in [".aws/credentials", ".aws/cli/alias", ".aws/sso/token"] {
        fixture.write(&format!("work/{name}"), CANARY);
    }
    assert_eq!(
        succeeds(&sandbox, "cat .aws/config; ls .aws/sso").await,
        "region\n"
    );
    assert_hidden(&sandbox, ".aws/credentials .aws/cli/alias").await;
}

#[tokio::test]
async fn nothing_that_happens_during_a_command_makes_a_hidden_file_its_own() {
    let fixture = Fixture::new();
    for name in [
        "work/.env",
        "work/.env.saved",
        "work/app/.env",
        "work/.ssh/old",
    ] {
        fixture.write(name, CANARY);
    }
    let sandbox = fixture.full(relaxed());
    let script = "touch .env; ln .env .env.link; mv .env .env.moved; touch ready; until [ -e done ]; do sleep 0.01; done";
    let mut child = sandbox.spawn(bash(&sandbox, script)).await.unwrap();
    eventually("the command is ready", || {
        fixture.path("work/ready").exists()
    })
    .await;
    fixture.write("work/.env", CANARY);
    fixture.write("work/.ssh/new", CANARY);
    fs::rename(
        fixture.write("saved", CANARY),
        fixture.path("work/.env.saved"),
    )
    .unwrap();
    fs::rename(fixture.path("work/app"), fixture.path("work/web")).unwrap();
    fixture.write("work/done", "");
    child
        .communicate(std::future::pending(), |_, _| ())
        .await
        .unwrap();
    assert_hidden(&sandbox, ".env* web/.env").await;
    assert_eq!(succeeds(&sandbox, "ls .ssh").await, "");
}

#[tokio::test]
async fn credential_files_are_hidden_by_default() {
    let fixture = Fixture::new();
    let names = [
        ".netrc",
        "deploy/prod.env",
        ".kube/config",
        "home/.docker/config.json",
        ".pypirc",
        "keys/id_ed25519",
    ];
    names
        .iter()
        .for_each(|name| drop(fixture.write(&format!("work/{name}"), CANARY)));
    fixture.write(
        "work/.npmrc",
        &format!("save-exact=true\n//example.org/:_authToken={CANARY}\n"),
    );
    fixture.write("work/app/.npmrc", "fund=false\n");
    let sandbox = fixture.full(SandboxSpec::new());
    for name in names {
        assert_hidden(&sandbox, name).await;
    }
    assert_eq!(
        succeeds(&sandbox, "cat .npmrc; echo a=b >>app/.npmrc").await,
        "save-exact=true\n"
    );
    fails(&sandbox, "echo a=b >>.npmrc", ".npmrc:").await;
    fails(&sandbox, "mv .kube plain", "busy").await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_tracked_credential_name_stays_open_as_commands_and_the_jail_edit_it() {
    let fixture = Fixture::new();
    fixture.write("work/example.env", "A=\n");
    as_user(&fixture, &format!("git init -q; git add -A; {INIT}")).await;
    let sandbox = fixture.full(SandboxSpec::new());
    let read = || {
        sandbox
            .jail()
            .open_file("example.env")
            .map(|it| std::io::read_to_string(it).unwrap())
    };
    succeeds(&sandbox, "echo B= >>example.env").await;
    assert_eq!(read().unwrap(), "A=\nB=\n");
    sandbox.jail().write("example.env", "C=\n").unwrap();
    assert_eq!(succeeds(&sandbox, "cat example.env").await, "C=\n");

    fixture.write("work/example.env", CANARY);
    assert_eq!(read().unwrap_err().code(), "sensitive_path");
    assert!(
        !succeeds(&sandbox, "cat example.env; git diff")
            .await
            .contains(CANARY)
    );
}

#[tokio::test]
async fn a_sandbox_on_a_read_only_jail_cannot_write() {
    let fixture = Fixture::new();
    let jail = agent_jail::fs::Jail::open(fixture.path("work"))
        .unwrap()
        .read_only();
    fails(&in_full(Sandbox::builder(&jail)), "touch new", "Read-only").await;
}
