use agent_jail::process::{Limit, Network, WorkspaceMode};
use test_support::Server;

use crate::*;

#[track_caller]
fn assert_explained(result: &ToolResult, saying: &str) {
    let mut hints = body(result)
        .lines()
        .filter(|line| line.starts_with("[sandbox: "));
    assert!(hints.any(|hint| hint.contains(saying)), "{}", result.text());
}

#[tokio::test]
#[ignore = "needs the sandbox, bash and git"]
async fn a_commit_works_or_the_result_names_the_rule() {
    let commit = "echo two >>a.txt; git add -A && git commit -qm second";
    let project = repository(SandboxSpec::new());
    assert_explained(&project.sh(commit).await, "Only the user can allow commits");
    assert_explained(
        &project.run(&["git", "config", "a.b", "c"]).await,
        ".git is read-only",
    );
    assert_eq!(git(project.dir.path(), "log --format=%s"), "first\n");

    let project = repository(SandboxSpec::new().with_git_commits(true));
    assert_ran(&project.sh(commit).await, 0, "");
    assert_eq!(
        git(project.dir.path(), "log --format=%s"),
        "second\nfirst\n"
    );
    for command in ["git config a.b c", "touch .git/hooks/pre-commit"] {
        assert_explained(&project.sh(command).await, "hooks and configuration");
    }
}

#[tokio::test]
#[ignore = "needs the sandbox, bash and git"]
async fn a_linked_worktree_behaves_as_a_plain_checkout() {
    let main = repository(SandboxSpec::new());
    for commits in [false, true] {
        let dir = TempDir::with_prefix("tree").unwrap();
        git(
            main.dir.path(),
            &format!("worktree add -q {}", dir.path().display()),
        );
        let spec = SandboxSpec::new().with_git_commits(commits);
        let project = Project::at(dir, |builder| in_full(builder.spec(spec)));
        let result = project
            .sh("touch f; git add f && git status --porcelain")
            .await;
        if commits {
            assert_ran(&result, 0, "A  f")
        } else {
            assert_explained(&result, ".git is read-only")
        }
    }
}

#[tokio::test]
async fn a_path_out_of_reach_is_explained() {
    let outside = TempDir::new_in("/var/tmp").unwrap();
    let canary = outside.path().join("canary");
    fs::write(&canary, "intact").unwrap();
    for project in [Project::new(), Project::baseline()] {
        for command in ["cat", "echo x >"] {
            assert_explained(
                &project.sh(&format!("{command} {}", canary.display())).await,
                "out of reach",
            );
        }
    }
    assert_eq!(fs::read_to_string(canary).unwrap(), "intact");
    let read_only =
        Project::with_spec(SandboxSpec::new().with_workspace_mode(WorkspaceMode::ReadOnly));
    assert_explained(&read_only.run(&["touch", "a"]).await, "write only to $HOME");
}

#[tokio::test]
#[ignore = "needs the sandbox, bash and curl"]
async fn a_missing_network_is_explained() {
    let server = Server::builder().ip([127, 0, 0, 2]).queue([]);
    let url = server.url("/");
    assert_explained(
        &Project::new().run(&["curl", "-sS", &url]).await,
        "The network is off",
    );

    let hosts = Network::Allowlist(vec!["listed.test".parse().unwrap()]);
    let project = Project::with_spec(SandboxSpec::new().with_network(hosts));
    let refusal = format!("{} was refused (host_not_allowed)", server.addr());
    assert_explained(
        &project.sh(&format!("curl -s {url} >/dev/null; true")).await,
        &refusal,
    );
    assert_explained(
        &project.sh(&format!("curl -sS --noproxy '*' {url}")).await,
        "admits listed.test",
    );
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
#[ignore = "needs the sandbox, bash and python3"]
async fn a_limit_that_was_met_is_named() {
    for (limit, value, command, saying) in [
        (
            Limit::FileSizeMb,
            1,
            "head -c 2000000 /dev/zero >big",
            "1 MiB a file",
        ),
        (Limit::CpuSeconds, 1, "while :; do :; done", "1 s of CPU"),
        (
            Limit::MemoryMb,
            64,
            "python3 -c 'bytearray(100 << 20)'",
            "64 MiB of memory",
        ),
    ] {
        let project = Project::with_spec(SandboxSpec::new().with_limit(limit, value));
        assert_explained(&project.sh(command).await, saying);
    }
}

#[tokio::test]
async fn the_sandbox_is_not_blamed_for_other_failures() {
    let confined = Project::new();
    let unconfined = Project::unconfined();
    for (project, command) in [
        (&confined, "cat absent \"$PWD/absent\" /etc/absent"),
        (&confined, "echo Permission denied"),
        (&confined, "echo out of memory; false"),
        (&unconfined, "echo Permission denied; false"),
    ] {
        let result = project.sh(command).await;
        assert!(
            result.error().is_none() && !result.text().contains("[sandbox"),
            "{}",
            result.text()
        );
    }
}
