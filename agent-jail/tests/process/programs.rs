//! Which programs may be run.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use agent_jail::process::{Command, Program, ProgramError, SandboxError, SandboxSpec, Trust};

use crate::support::*;

fn chmod(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn install(fixture: &Fixture, relative: &str) -> PathBuf {
    let path = fixture.write(relative, "#!/bin/sh\necho installed\n");
    chmod(&path, 0o755);
    path
}

#[track_caller]
fn assert_untrusted(verdict: Result<Program, ProgramError>, why: &str) {
    assert!(
        matches!(&verdict, Err(ProgramError::Untrusted { reason, .. }) if reason.contains(why)),
        "{verdict:?}"
    );
}

#[test]
fn a_users_own_install_needs_user_runtime_trust() {
    let fixture = Fixture::new();
    let tool = install(&fixture, "tools/bin/tool");
    assert_untrusted(Program::at(&tool, Trust::System), "user-runtime");
    assert_eq!(
        Program::at(&tool, Trust::UserRuntime).unwrap().real_path(),
        tool
    );
}

#[test]
fn every_step_of_the_path_is_checked_through_links() {
    let fixture = Fixture::new();
    install(&fixture, "tools/bin/tool");
    fs::create_dir(fixture.path("hop")).unwrap();
    symlink("../tools/bin/tool", fixture.path("hop/tool")).unwrap();
    symlink("../hop/tool", fixture.path("outside/tool")).unwrap();
    let resolve = || Program::at(fixture.path("outside/tool"), Trust::UserRuntime);
    for step in ["outside", "hop", "tools", "tools/bin", "tools/bin/tool"] {
        chmod(fixture.path(step), 0o757);
        assert_untrusted(resolve(), &format!("{step} is world-writable"));
        chmod(fixture.path(step), 0o755);
    }
    assert_eq!(
        resolve().unwrap().real_path(),
        fixture.path("tools/bin/tool")
    );
}

#[test]
#[ignore = "needs root"]
fn as_root_another_owner_or_a_shared_group_is_untrusted() {
    let fixture = Fixture::new();
    let tool = install(&fixture, "tools/tool");
    std::os::unix::fs::chown(fixture.path("tools"), Some(4242), None).unwrap();
    assert_untrusted(Program::at(&tool, Trust::UserRuntime), "another user");
    std::os::unix::fs::chown(fixture.path("tools"), Some(0), Some(4242)).unwrap();
    chmod(fixture.path("tools"), 0o775);
    assert_untrusted(Program::at(&tool, Trust::UserRuntime), "shared group");
}

#[test]
fn what_is_not_an_executable_file_is_not_found() {
    let fixture = Fixture::new();
    symlink("loop", fixture.path("outside/loop")).unwrap();
    let sandbox = fixture.builder().dangerously_build_unconfined().unwrap();
    let absolute = [
        "outside/canary",
        "outside",
        "outside/missing",
        "outside/loop",
    ]
    .map(|path| fixture.path(path));
    for name in absolute
        .into_iter()
        .chain(["", "..", "./sh", "bin/sh", "no-such-program", "a\0"].map(Into::into))
    {
        let verdict = sandbox.program(&name, Trust::UserRuntime);
        assert!(
            matches!(verdict, Err(ProgramError::NotFound { .. })),
            "{name:?}: {verdict:?}"
        );
    }
}

#[tokio::test]
async fn nothing_is_run_from_where_the_agent_can_write() {
    let fixture = Fixture::new();
    symlink(install(&fixture, "outside/tool"), fixture.path("work/link")).unwrap();
    let paths = [
        install(&fixture, "work/tool"),
        install(&fixture, "cache/tool"),
        fixture.path("work/link"),
    ];
    let spec = SandboxSpec::new().with_write_grant(fixture.path("cache"));
    let sandbox = fixture
        .builder()
        .spec(spec)
        .dangerously_build_unconfined()
        .unwrap();
    for path in paths {
        assert_untrusted(
            sandbox.program(&path, Trust::UserRuntime),
            "the agent can write",
        );
        let resolved_elsewhere = Program::at(path, Trust::UserRuntime).unwrap();
        assert!(matches!(
            sandbox.spawn(Command::new(&resolved_elsewhere)).await,
            Err(SandboxError::Program(_))
        ));
    }
}

#[tokio::test]
async fn a_program_outside_the_grants_runs_without_opening_its_folder() {
    let fixture = Fixture::new();
    let tool = fixture.path("outside/cat");
    assert!(
        std::process::Command::new("cp")
            .arg("/bin/cat")
            .arg(&tool)
            .status()
            .unwrap()
            .success()
    );
    for sandbox in fixture.both_tiers(SandboxSpec::new()) {
        let cat = sandbox.program(&tool, Trust::UserRuntime).unwrap();
        let ran = finish(&sandbox, Command::new(&cat).arg("../outside/canary")).await;
        assert!(
            ran.exit.code == Some(1) && ran.text.contains("canary:"),
            "{ran:?}"
        );
    }
}

#[tokio::test]
async fn toolchains_are_granted_on_request_without_their_tokens() {
    if let Some(mut host) = rerun(&[]) {
        let user = Fixture::new();
        install(&user, "outside/.cargo/bin/echo");
        user.write("outside/.cargo/registry/crate", "downloaded");
        user.write("outside/.cargo/credentials.toml", CANARY);
        for name in ["CARGO_HOME", "RUSTUP_HOME", "PYENV_ROOT"] {
            host.env_remove(name);
        }
        let path = format!(
            "{}:/usr/bin:/bin",
            user.path("outside/.cargo/bin").display()
        );
        return assert_passes(host.env("HOME", user.path("outside")).env("PATH", path));
    }
    let fixture = Fixture::new();
    let cargo = std::env::home_dir().unwrap().join(".cargo");
    let plain = fixture.full(SandboxSpec::new());
    let system_echo = plain.program("echo", Trust::UserRuntime).unwrap();
    assert!(
        !system_echo.path().starts_with(&cargo),
        "the host's PATH was searched"
    );

    let sandbox = in_full(fixture.builder().toolchains_from_env());
    assert_eq!(sandbox.program("echo", Trust::System).unwrap(), system_echo);
    assert_eq!(
        sandbox.program("echo", Trust::UserRuntime).unwrap().path(),
        cargo.join("bin/echo")
    );
    assert!(
        sandbox
            .spec()
            .read_grants()
            .any(|grant| grant == cargo.join("bin"))
    );
    assert_eq!(
        succeeds(&sandbox, "env echo; cat ~/.cargo/registry/crate").await,
        "installed\ndownloaded"
    );
    fails(
        &sandbox,
        &format!("cat {}/credentials.toml", cargo.display()),
        out_of_reach(),
    )
    .await;
    fails(&sandbox, "touch ~/.cargo/registry/crate", "Read-only").await;
}

#[tokio::test]
async fn node_is_granted_unless_its_prefix_holds_the_users_data() {
    let Some(prefix) = std::env::var_os("NODE_PREFIX").map(PathBuf::from) else {
        for prefix in ["it's node", ".local", ""] {
            let user = Fixture::new();
            let home = user.path("outside");
            let prefix = home.join(prefix);
            fs::create_dir_all(prefix.join("include/node")).unwrap();
            user.write("rustup/settings.toml", "");
            let mut host = rerun(&[]).unwrap();
            host.env("HOME", home)
                .env("NODE_PREFIX", &prefix)
                .env("PATH", format!("{}/bin:/usr/bin:/bin", prefix.display()))
                .env("RUSTUP_HOME", user.path("rustup"))
                .env("CARGO_HOME", "")
                .env("PYENV_ROOT", "");
            assert_passes(&mut host);
        }
        return;
    };
    let fixture = Fixture::new();
    // No other test runs in this process, so no child inherits the program while it is open for writing.
    install(&fixture, prefix.join("bin/node").to_str().unwrap());
    let sandbox = in_full(fixture.builder().toolchains_from_env());
    let mut expected = vec![PathBuf::from(std::env::var_os("RUSTUP_HOME").unwrap())];
    if prefix.ends_with("it's node") {
        expected.insert(0, prefix);
        // A login shell takes a new `PATH` from `/etc/profile`.
        let text = succeeds(&sandbox, "node; PATH=/usr/bin; . ~/.profile; node").await;
        assert_eq!(text, "installed\ninstalled\n");
    }
    let mut granted: Vec<_> = sandbox.spec().read_grants().collect();
    granted.sort();
    assert_eq!(granted, expected);
}
