use std::os::unix::fs::symlink;

use crate::*;

#[tokio::test]
async fn with_no_allowlist_nothing_runs() {
    let tools = Project::unconfined().commands(CommandSettings::default());
    assert_fails(
        &argv(&tools, &["echo", "hi"]).await,
        "disabled",
        "Only the user",
    );
}

#[tokio::test]
async fn a_name_and_a_path_to_the_same_file_are_one_program() {
    let project = Project::unconfined();
    for listed in ["echo", "/bin/echo"] {
        let tools = project.commands(CommandSettings::default().allow([listed, listed]));
        assert!(tools.specs()[0].description.ends_with(": echo.") && !tools.specs()[0].read_only);
        for asked in ["echo", "/bin/echo"] {
            assert_eq!(
                body(&argv(&tools, &[asked, "a  b", "\"c\""]).await),
                "[stdout: 9 bytes]\na  b \"c\"\n"
            );
        }
    }
}

#[tokio::test]
async fn a_workspace_file_is_not_the_program_that_it_is_named_after() {
    let project = Project::unconfined();
    let tools = project.commands(allowing(["echo"]));
    let impostor = stub(project.dir.path(), "echo");
    for asked in [
        &*impostor, "./echo", "echo/", "echo hi", "echo\0", "cat", "",
    ] {
        assert_fails(&argv(&tools, &[asked]).await, "not_allowed", "args: echo.");
    }
    assert_ran(&argv(&tools, &["echo", "real"]).await, 0, "real");
    let error = run_command(&project.sandbox, allowing([&impostor]))
        .unwrap_err()
        .to_string();
    assert!(error.contains("the agent can write"), "{error}");
}

#[tokio::test]
async fn one_file_under_another_name_is_another_program() {
    let bin = TempDir::new().unwrap();
    let manager = stub(bin.path(), "manager");
    let listed = bin.path().join("builder");
    symlink(&manager, &listed).unwrap();
    let tools = Project::unconfined().commands(allowing([listed.to_str().unwrap()]));
    assert_fails(&argv(&tools, &[&manager]).await, "not_allowed", "builder");
}

#[tokio::test]
async fn shells_are_blocked_even_if_listed_and_under_any_name() {
    let project = Project::unconfined();
    let bin = TempDir::new().unwrap();
    for shell in
        "sh bash zsh fish ksh csh tcsh dash ash env xargs eval exec source /bin/sh".split(' ')
    {
        for listed in [shell, "echo"] {
            assert_fails(
                &argv(&project.commands(allowing([listed])), &[shell]).await,
                "shell_blocked",
                "shell",
            );
        }
    }
    let alias = bin.path().join("alias");
    symlink(stub(bin.path(), "dash"), &alias).unwrap();
    assert_fails(
        &project.run(&[alias.to_str().unwrap()]).await,
        "shell_blocked",
        "alias",
    );
}

#[tokio::test]
async fn metacharacters_are_refused_unless_the_host_lets_them_pass_unchanged() {
    let project = Project::unconfined();
    let strict = project.commands(allowing(["echo"]));
    let lax = project.commands(allowing(["echo"]).with_refuse_metacharacters(false));
    for character in ";|&`$<>*?~(){}[]!\\\n\r\t".chars() {
        let refused = argv(&strict, &["echo", "a", &format!("b{character}")]).await;
        assert_fails(
            &refused,
            "shell_metacharacter",
            &format!("Argument 2 holds {character:?}"),
        );
    }
    let text = "$(touch made); * ~ $HOME > made";
    assert_ran(&argv(&lax, &["echo", text]).await, 0, text);
    assert!(!project.path("made").exists());
    for tools in [strict, lax] {
        assert_fails(
            &argv(&tools, &["echo", "a\0b"]).await,
            "nul_byte",
            "Argument 1",
        );
    }
}

#[tokio::test]
async fn arguments_too_long_for_the_system_get_advice() {
    assert_fails(
        &Project::unconfined()
            .run(&["echo", &"x".repeat(8 << 20)])
            .await,
        "too_large",
        "to a file",
    );
}

#[tokio::test]
async fn a_program_that_vanished_is_a_failure_to_start() {
    let bin = TempDir::new().unwrap();
    let tools = Project::unconfined().commands(allowing([&stub(bin.path(), "gone")]));
    drop(bin);
    assert_fails(
        &argv(&tools, &["gone"]).await,
        "spawn_failed",
        "did not start",
    );
}

#[test]
fn settings_that_cannot_work_are_named_at_set_up() {
    let Project { sandbox, dir: _dir } = Project::unconfined();
    let bin = TempDir::new().unwrap();
    let command = |settings| run_command(&sandbox, settings).unwrap_err().to_string();
    let shell = |settings| run_shell(&sandbox, settings).unwrap_err().to_string();
    for (error, saying) in [
        (command(allowing(["no-such-program"])), "no-such-program"),
        (
            command(CommandSettings::default().allow([stub(bin.path(), "mine")])),
            "user-runtime",
        ),
        (
            command(allowing([]).with_timeout(Duration::ZERO)),
            "timeout_ms",
        ),
        (command(allowing([]).with_stdout_bytes(255)), "stdout_bytes"),
        (command(allowing([]).with_stderr_bytes(0)), "stderr_bytes"),
        (
            shell(patient().with_max_timeout(Duration::MAX)),
            "max_timeout_ms",
        ),
        (shell(patient().with_output_bytes(1)), "output_bytes"),
        (
            shell(patient().with_bash("no-such-bash", Trust::System)),
            "no-such-bash",
        ),
    ] {
        assert!(error.contains(saying), "{error}");
    }
}

#[test]
fn stored_settings_open_whole_and_hold_the_defaults() {
    let command = "allowed = ['git']\ntrust = 'system'\nrefuse_metacharacters = true\ntimeout_ms = 60000\n\
                   stdout_bytes = 32768\nstderr_bytes = 16384\nspill_after_bytes = 1000000";
    assert_eq!(
        toml::from_str(command),
        Ok(CommandSettings::default().allow(["git"]))
    );
    let shell = "bash = 'bash'\ntrust = 'system'\ntimeout_ms = 30000\nmax_timeout_ms = 300000\n\
                 output_bytes = 32768\nspill_after_bytes = 1000000";
    assert_eq!(toml::from_str(shell), Ok(ShellSettings::default()));
    assert_eq!(toml::from_str(""), Ok(CommandSettings::default()));
    assert!(
        toml::from_str::<CommandSettings>("allow = []")
            .unwrap_err()
            .to_string()
            .contains("allowed")
    );
    assert!(
        toml::from_str::<ShellSettings>("timeout = 3")
            .unwrap_err()
            .to_string()
            .contains("timeout_ms")
    );
}
