//! What one command can leave behind to weaken or break the next, or to harm the host.

use std::fs::{self, Permissions};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::{env, io};

use agent_jail::process::SandboxSpec;
use rustix::fs::{Mode, OFlags, mkdirat, openat};
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::support::*;

#[tokio::test]
async fn locking_a_folder_does_not_lift_the_rules_beneath_it() {
    let fixture = Fixture::new();
    fixture.write("work/.git/hooks/sample", "");
    fixture.write("cache/deep/key", CANARY);
    let spec = SandboxSpec::new()
        .with_git_commits(true)
        .with_write_grant(fixture.path("cache"))
        .with_masked_path(fixture.path("cache/deep/key"));
    let sandbox = fixture.full(spec);
    succeeds(&sandbox, "chmod 0 .git ../cache/deep ../cache").await;
    let ran = run(
        &sandbox,
        "exec 2>&1; chmod 700 .git ../cache ../cache/deep; cat ../cache/deep/key; : >.git/hooks/new",
    )
    .await;
    assert!(
        ran.text.starts_with("# The sandbox hides") && ran.text.contains("Read-only"),
        "{ran:?}"
    );
}

#[tokio::test]
async fn a_command_can_unlock_what_an_earlier_one_locked() {
    let fixture = Fixture::new();
    fixture.write("work/app/source", "text ");
    fixture.write("work/app/.env", CANARY);
    let sandbox = fixture.full(SandboxSpec::new());
    succeeds(&sandbox, "chmod 644 app .").await;
    let text = succeeds(
        &sandbox,
        "stat -c %a $PWD; chmod 755 $PWD app; cat app/source app/.env",
    )
    .await;
    // With no user namespace, a command can start there only if the host gives the search permission back.
    let mode = if has_namespaces() { 644 } else { 744 };
    let expected = format!("{mode}\ntext # The sandbox hides");
    assert!(text.starts_with(&expected), "{text}");
}

#[tokio::test]
#[ignore = "needs root"]
async fn as_root_another_users_private_folder_stops_no_command() {
    let fixture = Fixture::new();
    fixture.write("work/theirs/.env", CANARY);
    fixture.write("work/theirs/rules", "");
    chown(fixture.path("work/theirs"), Some(4242), Some(4242)).unwrap();
    fs::set_permissions(fixture.path("work/theirs"), Permissions::from_mode(0o700)).unwrap();
    for spec in [
        SandboxSpec::new(),
        SandboxSpec::new().with_read_only_path("theirs/rules"),
    ] {
        assert_eq!(succeeds(&fixture.full(spec), "ls -A theirs").await, "");
    }
}

#[tokio::test]
async fn a_link_on_the_way_to_a_read_only_path_cannot_be_replaced() {
    let fixture = Fixture::new();
    fixture.write("work/scripts/pre-commit", "");
    fixture.write("work/.git/config", "");
    fixture.write("work/v2/rules", "");
    symlink("../scripts", fixture.path("work/.git/hooks")).unwrap();
    symlink("v2", fixture.path("work/current")).unwrap();
    let sandbox = fixture.full(
        SandboxSpec::new()
            .with_git_commits(true)
            .with_read_only_path("current/rules"),
    );
    fails(&sandbox, "rm .git/hooks", "busy").await;
    fails(&sandbox, "rm current", "busy").await;
    fails(
        &sandbox,
        "echo x >>scripts/pre-commit || echo x >>v2/rules",
        "Read-only",
    )
    .await;
}

#[tokio::test]
async fn a_planted_link_turns_no_rule_on_the_workspace_or_the_system() {
    for plant in [
        "ln -s . masked",
        "ln -s /usr masked",
        "ln -s . frozen",
        "mkdir a; ln -s .. a/.git",
    ] {
        let fixture = Fixture::new();
        let sandbox = fixture.full(
            SandboxSpec::new()
                .with_masked_path("masked")
                .with_read_only_path("frozen"),
        );
        succeeds(&sandbox, plant).await;
        succeeds(&sandbox, "touch made").await;
    }
}

#[test]
fn nothing_in_the_workspace_lowers_the_tier_of_the_next_sandbox() {
    let fixture = Fixture::new();
    symlink("/usr", fixture.path("work/masked")).unwrap();
    let builder = fixture
        .builder()
        .spec(SandboxSpec::new().with_masked_path("masked"))
        .accept_baseline();
    assert_eq!(builder.build().unwrap().report().tier(), best_tier());
}

#[tokio::test]
async fn many_denied_paths_in_a_deep_folder_cost_the_host_little_memory() {
    if let Some(mut alone) = rerun(&[]) {
        return assert_passes(&mut alone);
    }
    let fixture = Fixture::new();
    let deep = "d/".repeat(300);
    (0..2_000).for_each(|number| drop(fixture.write(&format!("work/{deep}.env{number}"), "")));
    succeeds(&fixture.full(SandboxSpec::new()), "true").await;
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status
        .split_whitespace()
        .skip_while(|word| *word != "VmHWM:")
        .nth(1)
        .unwrap();
    assert!(peak.parse::<u32>().unwrap() < 100_000, "{peak} kB");
}

#[test]
fn a_private_folder_of_any_depth_is_removed() -> io::Result<()> {
    if let Some(mut alone) = rerun(&[]) {
        assert_passes(alone.env("TMPDIR", Fixture::new().path("work")));
        return Ok(());
    }
    let fixture = Fixture::new();
    let before = names_in(env::temp_dir());
    let sandbox = fixture.builder().dangerously_build_unconfined().unwrap();
    let private = names_in(env::temp_dir())
        .into_iter()
        .find(|name| !before.contains(name))
        .unwrap();
    let mut folder = OwnedFd::from(fs::File::open(env::temp_dir().join(private).join("tmp"))?);
    // Fewer descriptors than levels, so that a removal which recurses fails long before its stack overflows.
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: Some(100),
            maximum: Some(100),
        },
    )?;
    for _ in 0..300 {
        mkdirat(&folder, "d", Mode::RWXU)?;
        folder = openat(&folder, "d", OFlags::DIRECTORY, Mode::empty())?;
    }
    rustix::fs::symlinkat(fixture.path("outside"), folder, "link")?;
    drop(sandbox);
    assert_eq!(names_in(env::temp_dir()), before);
    assert_eq!(fixture.read("outside/canary"), CANARY);
    Ok(())
}
