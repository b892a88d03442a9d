//! The repository: readable, and writable only in part and on request.

use agent_jail::process::SandboxSpec;

use crate::support::*;

const INIT: &str = "git init -q . && echo one >file && git add file && git commit -qm first";

/// Two workspaces with a changed file: a plain checkout, and a linked worktree of a repository outside.
async fn checkouts() -> [Fixture; 2] {
    let (plain, linked) = (Fixture::new(), Fixture::new());
    let link =
        format!("mkdir ../main; cd ../main; {INIT}; git worktree add -q ../work; cd ../work");
    for (fixture, script) in [(&plain, INIT), (&linked, &link)] {
        let host = fixture.builder().dangerously_build_unconfined().unwrap();
        succeeds(&host, &format!("{script}; echo two >>file")).await;
    }
    [plain, linked]
}

#[tokio::test]
#[ignore = "needs Landlock, user namespaces, bash and git"]
async fn git_reads_the_repository_and_cannot_change_it() {
    for fixture in checkouts().await {
        let sandbox = fixture.full(SandboxSpec::new());
        assert_eq!(
            succeeds(&sandbox, "git status --porcelain").await,
            " M file\n"
        );
        fails(&sandbox, "git add file", "Read-only file system").await;
    }
}

#[tokio::test]
#[ignore = "needs Landlock, user namespaces, bash and git"]
async fn allowing_commits_leaves_hooks_and_configuration_read_only() {
    for fixture in checkouts().await {
        let sandbox = fixture.full(SandboxSpec::new().with_git_commits(true));
        assert_eq!(
            succeeds(&sandbox, "git commit -qam second; git log --format=%s").await,
            "second\nfirst\n"
        );
        fails(&sandbox, "git commit --allow-empty", "editor").await;
        fails(&sandbox, "git config core.pager evil", "config").await;
        fails(
            &sandbox,
            "touch $(git rev-parse --git-path hooks)/pre-commit",
            "Read-only file system",
        )
        .await;
        fails(&sandbox, "mv .git moved", "busy").await;
    }
}

#[tokio::test]
#[ignore = "needs Landlock, user namespaces and bash"]
async fn a_planted_git_file_or_link_grants_nothing() {
    let (with_file, with_link) = (Fixture::new(), Fixture::new());
    with_file.write("work/.git", "gitdir: ../outside\n");
    std::os::unix::fs::symlink("../outside", with_link.path("work/.git")).unwrap();
    for fixture in [with_file, with_link] {
        for sandbox in fixture.both_tiers(SandboxSpec::new().with_git_commits(true)) {
            fails(&sandbox, "cat ../outside/canary", "canary:").await;
        }
    }
}

#[tokio::test]
#[ignore = "needs Landlock, user namespaces and bash"]
async fn a_repository_that_poses_as_a_worktree_is_not_granted_its_parent() {
    let fixture = Fixture::new();
    fixture.write("outside/worktrees/.git/gitdir", ".\n");
    fixture.write("outside/worktrees/.git/commondir", "../..\n");
    let jail = agent_jail::fs::Jail::open(fixture.path("outside/worktrees")).unwrap();
    let sandbox = agent_jail::process::Sandbox::builder(&jail)
        .build()
        .unwrap();
    fails(&sandbox, "cat ../canary", "No such file").await;
}

#[tokio::test]
#[ignore = "needs Landlock, user namespaces and bash"]
async fn a_worktree_forged_in_a_write_grant_is_not_granted_its_parent() {
    let fixture = Fixture::new();
    fixture.write("work/.git", "gitdir: ../outside/worktrees/forged\n");
    fixture.write("outside/worktrees/forged/gitdir", "../../../work/.git\n");
    fixture.write("outside/worktrees/forged/commondir", "../..\n");
    let sandbox =
        fixture.full(SandboxSpec::new().with_write_grant(fixture.path("outside/worktrees")));
    fails(&sandbox, "cat ../outside/canary", "No such file").await;
}

#[tokio::test]
#[ignore = "needs Landlock, user namespaces, bash and git"]
async fn git_neither_shows_nor_commits_the_notice_of_a_hidden_file() {
    for fixture in checkouts().await {
        let host = fixture.builder().dangerously_build_unconfined().unwrap();
        fixture.write("work/my app/.env.example", "KEY=\n");
        succeeds(&host, "git add 'my app'; git commit -qm template").await;
        fixture.write("work/.env", CANARY);
        assert!(
            !succeeds(&fixture.full(SandboxSpec::new()), "git diff")
                .await
                .contains(".env")
        );
        let sandbox = fixture.full(SandboxSpec::new().with_git_commits(true));
        succeeds(
            &sandbox,
            "git commit -qam second; touch new; git add -A; git commit -qm third",
        )
        .await;
        assert_eq!(
            succeeds(&host, "git diff --name-only HEAD~2 HEAD").await,
            "file\nnew\n"
        );
        assert_eq!(
            succeeds(&host, "git diff; git add -u; git status --porcelain").await,
            "?? .env\n"
        );
    }
}
