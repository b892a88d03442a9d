use crate::*;

#[tokio::test]
async fn the_exit_code_comes_first_and_both_outputs_follow_in_order() {
    let project = Project::new();
    let result = project
        .sh("for n in 1 2 3; do echo out$n; echo err$n >&2; done; exit 3")
        .await;
    assert_ran(&result, 3, "[duration: ");
    assert_eq!(body(&result), "out1\nerr1\nout2\nerr2\nout3\nerr3\n");
    assert_eq!(body(&project.sh("true").await), "[no output]");
    assert_ran(&project.sh("kill -USR1 $$").await, 138, "[signal: 10]");
    assert_ran(
        &project.sh("--version").await,
        127,
        "bash: line 1: --version: command not found",
    );
    assert_ran(&project.sh("echo (").await, 2, "syntax error");
}

#[tokio::test]
async fn a_dry_run_checks_the_syntax_and_runs_nothing() {
    let project = Project::new();
    let tools = project.shell(patient());
    for (command, beginning) in [
        ("set +n; touch made $(touch made)", "[exit: 0]"),
        ("touch made; if", "[exit: 2]"),
    ] {
        let result = bash(&tools, json!({"command": command, "dry_run": true})).await;
        assert!(
            result.text().starts_with(beginning) && body(&result).starts_with("[Dry run"),
            "{result:?}"
        );
        assert_eq!(result.exit_code(), None);
    }
    assert!(!project.path("made").exists());
}

#[tokio::test]
async fn bad_arguments_are_refused() {
    let tools = Project::new().shell(patient());
    for (arguments, code, saying) in [
        (json!({"command": " \n"}), "invalid_arguments", "empty"),
        (json!({"command": "true\0"}), "nul_byte", "NUL"),
        (
            json!({"command": "true", "timeout": -1e300}),
            "invalid_arguments",
            "over 0",
        ),
    ] {
        assert_fails(&bash(&tools, arguments).await, code, saying);
    }
    let endless = format!("echo {}", "x".repeat(4 << 20));
    assert_fails(&Project::new().sh(&endless).await, "too_large", "to a file");
}

#[tokio::test]
#[ignore = "needs the sandbox, bash and git"]
async fn nothing_waits_for_a_person() {
    let project = repository(SandboxSpec::new().with_git_commits(true));
    assert_ran(&project.sh("read x; echo rc=$?").await, 0, "rc=1");
    assert_ran(&project.sh("cat /dev/tty").await, 1, "/dev/tty");
    assert_ran(&project.sh("git commit --allow-empty").await, 1, "-m");
    assert_ran(&project.sh("git log").await, 0, "first");
}

#[tokio::test]
async fn the_hosts_environment_is_out_of_reach() {
    let name = "CARGO_MANIFEST_DIR";
    assert!(
        std::env::var_os(name).is_some(),
        "run this through cargo, whose variable is the canary"
    );
    let result = Project::new()
        .sh("env; cat /proc/$PPID/environ /proc/*/environ | tr '\\0' '\\n'")
        .await;
    assert!(
        result.text().contains("HOME=") && !result.text().contains(name),
        "{}",
        result.text()
    );
}
