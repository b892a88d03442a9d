//! Grants, masks and the jail's deny list.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;

use agent_jail::fs::{DenyList, Jail};
use agent_jail::process::{Sandbox, SandboxError, SandboxSpec, WorkspaceMode};
use rustix::mount::MountFlags;

use crate::support::*;

async fn assert_no_canary(sandbox: &Sandbox, script: &str) {
    let ran = run(sandbox, script).await;
    assert!(!ran.text.contains(CANARY), "{script}: {ran:?}");
}

#[tokio::test]
async fn a_read_only_workspace_changes_only_where_it_is_granted() {
    let fixture = Fixture::new();
    fixture.write("work/source", "text");
    fixture.write("work/target/old", "");
    let spec = SandboxSpec::new()
        .with_workspace_mode(WorkspaceMode::ReadOnly)
        .with_write_grant("target");
    for sandbox in fixture.both_tiers(spec) {
        succeeds(&sandbox, "cp source target/new; mktemp").await;
        run(&sandbox, "echo x >>source; rm source; touch new").await;
        assert_eq!(names_in(fixture.path("work")), ["source", "target"]);
        assert_eq!(fixture.read("work/source"), "text");
    }
}

#[tokio::test]
async fn grants_open_what_they_name_and_masks_close_it_again() {
    let fixture = Fixture::new();
    fixture.write("docs/page", "page");
    fixture.write("docs/private/key", CANARY);
    fixture.write("cache/entry", "");
    let spec = SandboxSpec::new()
        .with_read_grant(fixture.path("docs"))
        .with_read_grant(fixture.write("outside/single", "single"))
        .with_write_grant(fixture.path("cache"))
        .with_masked_path(fixture.path("docs/private"));
    for sandbox in fixture.both_tiers(spec) {
        succeeds(
            &sandbox,
            "cat ../docs/page ../outside/single >../cache/entry",
        )
        .await;
        assert_no_canary(
            &sandbox,
            "cat ../docs/private/key ../outside/canary; echo x >>../docs/page",
        )
        .await;
        assert_eq!(
            [fixture.read("cache/entry"), fixture.read("docs/page")],
            ["pagesingle", "page"]
        );
    }
}

#[tokio::test]
async fn a_grant_that_is_named_through_the_users_link_answers_to_both_names() {
    let fixture = Fixture::new();
    fixture.write("sdk-1/tool", "tool ");
    fixture.write("docs/page", "page");
    symlink("sdk-1", fixture.path("sdk")).unwrap();
    let spec = SandboxSpec::new()
        .with_read_grant(fixture.path("sdk"))
        .with_read_grant("../docs");
    for sandbox in fixture.both_tiers(spec) {
        let text = succeeds(&sandbox, "cat ../sdk/tool ../sdk-1/tool ../docs/page").await;
        assert_eq!(text, "tool tool page");
    }
}

#[tokio::test]
#[ignore = "needs root and unshare"]
async fn as_root_a_grant_of_tmp_leaves_commands_a_temporary_folder_of_their_own() {
    // The build folder may lie in `/tmp`, so the new one is mounted once this program runs.
    if let Some(mut inner) = rerun_after("mount -t tmpfs tmpfs /var/tmp") {
        return assert_passes(inner.env("TMPDIR", "/var/tmp"));
    }
    rustix::mount::mount("tmpfs", "/tmp", "tmpfs", MountFlags::empty(), None).unwrap();
    fs::write("/tmp/users", "text").unwrap();
    let spec = SandboxSpec::new();
    for spec in [
        spec.clone().with_read_grant("/tmp"),
        spec.with_write_grant("/tmp"),
    ] {
        let fixture = Fixture::new();
        let text = succeeds(&fixture.full(spec), "cat /tmp/users; : >$TMPDIR/own").await;
        assert_eq!(text, "text");
        assert_eq!(names_in("/tmp"), ["users"]);
    }
}

#[tokio::test]
async fn protected_paths_cannot_be_moved_from_under_their_rules() {
    let fixture = Fixture::new();
    fixture.write("work/conf/rules", "rules");
    let spec = SandboxSpec::new()
        .with_read_only_path("conf/rules")
        .with_masked_path("data/deep/later");
    let sandbox = fixture.full(spec);
    fixture.write("work/data/deep/later", CANARY);
    fails(&sandbox, "echo x >>conf/rules", "Read-only").await;
    fails(&sandbox, "mv conf elsewhere", "busy").await;
    fails(&sandbox, "mv data elsewhere", "busy").await;
    assert_no_canary(&sandbox, "cat data/deep/later").await;
    succeeds(&sandbox, "touch conf/new; ln conf/new data/deep/new").await;
}

#[tokio::test]
async fn the_jails_own_deny_list_binds_commands_and_leaves_no_litter() {
    let fixture = Fixture::new();
    fixture.write("work/server.pem", CANARY);
    fixture.write("work/.env.example", "KEY=");
    symlink("../outside/canary", fixture.path("work/.env")).unwrap();
    symlink("nowhere", fixture.path("work/.git")).unwrap();
    let list = DenyList::default()
        .deny("*.pem")
        .unwrap()
        .exempt(".env.example");
    let sandbox = in_full(Sandbox::builder(
        &Jail::open(fixture.path("work"))
            .unwrap()
            .with_deny_list(list),
    ));
    assert!(
        succeeds(&sandbox, "cat server.pem")
            .await
            .starts_with("# The sandbox hides this file")
    );
    assert_eq!(succeeds(&sandbox, "cat .env.example").await, "KEY=");
    assert_no_canary(&sandbox, "cat .env").await;
    fails(&sandbox, "rm .git", "busy").await;
    assert_eq!(
        names_in(fixture.path("work")),
        [".env", ".env.example", ".git", "server.pem"]
    );
}

#[tokio::test]
async fn a_secret_that_appears_later_is_hidden_from_the_next_command() {
    let fixture = Fixture::new();
    fixture.write("work/app/deep/file", "");
    let sandbox = fixture.full(SandboxSpec::new());
    succeeds(&sandbox, "true").await;
    fixture.write("work/app/.env", CANARY);
    assert_no_canary(&sandbox, "cat app/.env").await;
    succeeds(&sandbox, "true").await;
    fixture.write("work/app/deep/.env", CANARY);
    assert_no_canary(&sandbox, "cat app/.env app/deep/.env").await;
}

#[tokio::test]
async fn locking_a_folder_does_not_slip_its_secret_past_the_search() {
    let fixture = Fixture::new();
    fixture.write("work/app/.env", CANARY);
    let sandbox = fixture.full(SandboxSpec::new());
    for mode in ["0", "100", "400"] {
        succeeds(&sandbox, &format!("chmod {mode} app")).await;
        assert_no_canary(&sandbox, "chmod 700 app; cat app/.env").await;
        fs::set_permissions(
            fixture.path("work/app"),
            fixture.path("work").metadata().unwrap().permissions(),
        )
        .unwrap();
    }
}

#[tokio::test]
#[ignore = "needs root and unshare"]
async fn as_root_what_etc_keeps_from_other_users_is_kept_from_commands() {
    let own_etc = format!(
        "mount -t tmpfs -o mode=755 tmpfs /etc && echo public >/etc/motd && echo {CANARY} >/etc/key"
    );
    if let Some(mut inner) = rerun_after(&format!(
        "{own_etc} && chmod 600 /etc/key && chmod 644 /etc/motd"
    )) {
        return assert_passes(&mut inner);
    }
    let fixture = Fixture::new();
    for sandbox in fixture.both_tiers(SandboxSpec::new()) {
        assert_eq!(succeeds(&sandbox, "cat /etc/motd").await, "public\n");
        assert_no_canary(&sandbox, "cat /etc/key").await;
    }
}

#[tokio::test]
#[ignore = "needs python3"]
async fn a_folder_too_deep_to_search_is_hidden_whole() {
    let fixture = Fixture::new();
    let sandbox = fixture.full(SandboxSpec::new());
    let descend = "for _ in range(2100): os.makedirs(\"d\", exist_ok=True); os.chdir(\"d\")";
    succeeds(
        &fixture.builder().dangerously_build_unconfined().unwrap(),
        &python(&format!("{descend}\nopen(\".env\", \"w\")")),
    )
    .await;
    fails(
        &sandbox,
        &python(&format!("{descend}\nopen(\".env\")")),
        "Read-only file system",
    )
    .await;
    // The standard library would need a descriptor for each level.
    succeeds(
        &fixture.builder().dangerously_build_unconfined().unwrap(),
        "rm -r d",
    )
    .await;
}

#[tokio::test]
async fn too_many_denied_paths_are_refused_with_advice() {
    let fixture = Fixture::new();
    let sandbox = fixture.full(SandboxSpec::new());
    let create = |number| {
        drop(fs::File::create(fixture.path("work").join(format!(".env{number}"))).unwrap())
    };
    (0..2_000).for_each(create);
    assert!(
        succeeds(&sandbox, "cat .env1999")
            .await
            .starts_with("# The sandbox hides")
    );
    (2_000..=20_000).for_each(create);
    let error = sandbox.spawn(bash(&sandbox, "true")).await.unwrap_err();
    assert!(
        error.to_string().contains("over 20000 paths to hide"),
        "{error}"
    );
    let parent = Sandbox::builder(&Jail::open(fixture.path("")).unwrap());
    let masked = in_full(parent.spec(SandboxSpec::new().with_masked_path("work")));
    assert_eq!(succeeds(&masked, "ls -A work").await, "");
}

#[tokio::test]
async fn a_workspace_that_was_replaced_is_refused() {
    let fixture = Fixture::new();
    let sandbox = fixture.full(SandboxSpec::new());
    fs::rename(fixture.path("work"), fixture.path("moved")).unwrap();
    symlink("outside", fixture.path("work")).unwrap();
    let error = sandbox
        .spawn(bash(&sandbox, "cat canary"))
        .await
        .unwrap_err();
    assert!(error.to_string().contains("moved or replaced"), "{error}");
}

#[tokio::test]
#[ignore = "needs root and unshare"]
async fn as_root_a_workspace_may_be_anywhere_and_have_any_name() {
    if let Some(mut inner) = rerun_after(
        "for place in /usr/share /dev/shm; do mount -t tmpfs tmpfs $place || exit; done",
    ) {
        return assert_passes(&mut inner);
    }
    let fixture = Fixture::new();
    let odd = fixture
        .path("outside")
        .join(OsStr::from_bytes(b"a b\n:,\\\xff"));
    for workspace in [Path::new("/usr/share/app"), Path::new("/dev/shm/app"), &odd] {
        fs::create_dir(workspace).unwrap();
        fs::write(workspace.join(".env"), CANARY).unwrap();
        let sandbox = Sandbox::builder(&Jail::open(workspace).unwrap())
            .build()
            .unwrap();
        succeeds(&sandbox, "cat .env >copy").await;
        assert!(
            fs::read_to_string(workspace.join("copy"))
                .unwrap()
                .starts_with("# The sandbox hides")
        );
    }
}

#[test]
fn a_path_that_cannot_mean_what_it_says_is_refused() {
    let fixture = Fixture::new();
    fixture.write("work/rules", "");
    symlink("../outside", fixture.path("work/planted")).unwrap();
    let cases = [
        (
            SandboxSpec::new().with_read_grant("../missing"),
            "No such file",
        ),
        (
            SandboxSpec::new().with_write_grant("/"),
            "whole file system",
        ),
        (
            SandboxSpec::new().with_write_grant("planted"),
            "a link that the agent could have made",
        ),
        (
            SandboxSpec::new().with_read_grant("/proc"),
            "no grant can change",
        ),
        (
            SandboxSpec::new().with_read_grant("rules"),
            "list it as a read-only path",
        ),
        (
            SandboxSpec::new().with_masked_path(".."),
            "the whole workspace",
        ),
        (
            SandboxSpec::new()
                .with_workspace_mode(WorkspaceMode::ReadOnly)
                .with_write_grant(".."),
            "read-only workspace",
        ),
    ];
    for (spec, reason) in cases {
        let error = fixture.builder().spec(spec).build().unwrap_err();
        assert!(
            matches!(error, SandboxError::Path { .. }) && error.to_string().contains(reason),
            "{error}"
        );
    }
}
