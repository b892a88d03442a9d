//! The repository: readable, and writable only in part and on request.

use agent_jail::process::SandboxSpec;

use crate::support::*;

pub const INIT: &str = "git init -q . && echo one >file && git add file && git commit -qm first";

/// Runs a script as the user would, outside the sandbox.
pub async fn as_user(fixture: &Fixture, script: &str) -> String {
    let host = fixture.builder().dangerously_build_unconfined().unwrap();
    succeeds(&host, script).await
}

pub fn commits() -> SandboxSpec {
    SandboxSpec::new().with_git_commits(true)
}

/// Two workspaces with a changed file: a plain checkout, and a linked worktree of a repository outside.
pub async fn checkouts() -> [Fixture; 2] {
    let plain = Fixture::new();
    let linked = Fixture::new();
    let link =
        format!("mkdir ../main; cd ../main; {INIT}; git worktree add -q ../work; cd ../work");
    for (fixture, script) in [(&plain, INIT), (&linked, &link)] {
        as_user(fixture, &format!("{script}; echo two >>file")).await;
    }
    [plain, linked]
}

#[tokio::test]
async fn a_planted_git_file_or_link_grants_nothing() {
    let with_file = Fixture::new();
    let with_link = Fixture::new();
    with_file.write("work/.git", "gitdir: ../outside\n");
    std::os::unix::fs::symlink("../outside", with_link.path("work/.git")).unwrap();
    for fixture in [with_file, with_link] {
        for sandbox in fixture.both_tiers(SandboxSpec::new().with_git_commits(true)) {
            fails(&sandbox, "cat ../outside/canary", "canary:").await;
        }
    }
}

#[tokio::test]
async fn a_repository_that_poses_as_a_worktree_is_not_granted_its_parent() {
    let fixture = Fixture::new();
    fixture.write("outside/worktrees/.git/gitdir", ".\n");
    fixture.write("outside/worktrees/.git/commondir", "../..\n");
    let jail = agent_jail::fs::Jail::open(fixture.path("outside/worktrees")).unwrap();
    let sandbox = in_full(agent_jail::process::Sandbox::builder(&jail));
    fails(&sandbox, "cat ../canary", out_of_reach()).await;
}

#[tokio::test]
async fn a_worktree_forged_in_a_write_grant_is_not_granted_its_parent() {
    let fixture = Fixture::new();
    fixture.write("work/.git", "gitdir: ../outside/worktrees/forged\n");
    fixture.write("outside/worktrees/forged/gitdir", "../../../work/.git\n");
    fixture.write("outside/worktrees/forged/commondir", "../..\n");
    let sandbox =
        fixture.full(SandboxSpec::new().with_write_grant(fixture.path("outside/worktrees")));
    fails(&sandbox, "cat ../outside/canary", out_of_reach()).await;
}

#[tokio::test]
#[ignore = "needs git"]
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

/// Secrets of every kind that git knows: changed, unchanged, in folders, masked, and under odd names.
const TRACKED_SECRETS: &str = r#"mkdir -p .envs/deep masked; ln -s deep/app .envs/link; ln -s file .env.link
    for name in .env.same .env.changed '.env a"[b]*' .envs/deep/app masked/key prod.env; do echo K= >"$name"; done
    seq 30000 >.env.large; echo true >.envrc; chmod +x .envrc; echo fund=false >.npmrc
    printf '.env.new*\n!.env.new.example\n' >.gitignore; git add -A; git commit -qm secrets
    echo _authToken=canary-7f3a >>.npmrc
    for name in .env.changed '.env a"[b]*' .envs/deep/app .envs/new prod.env .env.new.example .netrc; do
        echo canary-7f3a >>"$name"
    done"#;

#[tokio::test]
#[ignore = "needs git"]
async fn no_way_of_using_git_takes_a_stand_in_for_a_change() {
    let work = "test -z \"$(git status --porcelain)\"; git checkout -qb topic
        echo two >>file; git stash -qu; git stash pop -q; git add -A; git commit -qm second
        git checkout -q -; touch new; git add .; git commit -qam third; git checkout -q topic
        git rebase -q -; git checkout -q -; git merge -q topic; git diff HEAD~2; cat .env* prod.env .npmrc || :";
    let settings = [
        "true",
        "git config core.excludesFile .git/info/exclude; git config core.attributesFile none",
        "git update-index --index-version 4 --split-index",
    ];
    for (relaxed, setting) in [false, true]
        .into_iter()
        .flat_map(|it| settings.map(|setting| (it, setting)))
    {
        let fixture = Fixture::new();
        as_user(&fixture, &format!("{INIT}; {TRACKED_SECRETS}; {setting}")).await;
        let status = as_user(&fixture, "git status --porcelain").await;
        let sandbox = fixture.full(
            commits()
                .with_relaxed_hiding(relaxed)
                .with_masked_path("masked"),
        );
        succeeds(&sandbox, "git reset -q --hard").await;
        let seen = succeeds(&sandbox, work).await;
        assert!(!seen.contains(CANARY), "{seen}");
        assert_eq!(
            as_user(&fixture, "git diff --name-only HEAD~2 HEAD").await,
            "file\nnew\n"
        );
        assert_eq!(as_user(&fixture, "git status --porcelain").await, status);
        fails(&sandbox, "git add -f .netrc", "The sandbox hides .netrc").await;
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_new_repository_takes_in_no_stand_in() {
    let fixture = Fixture::new();
    fixture.write("work/.gitignore", "!.env.example\n");
    fixture.write("work/.env.example", CANARY);
    fixture.write("work/app/.kube/config", CANARY);
    fixture.write("work/config", "plain\n");
    let script = "git init -q; git add -A; git ls-files; git show :.gitignore :config";
    assert_eq!(
        succeeds(&fixture.full(SandboxSpec::new()), script).await,
        ".gitignore\nconfig\n!.env.example\nplain\n"
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn git_works_without_the_credentials_in_its_configuration() {
    for fixture in checkouts().await {
        let checkout = format!(
            "git config http.https://example.org/.extraheader 'AUTHORIZATION: basic {CANARY}'
             git remote add origin https://x:{CANARY}@example.org/app
             git config url.https://{CANARY}@example.org/.insteadOf git@example.org:
             cd $(git rev-parse --git-common-dir); cp config config.bak; git config include.path config.bak"
        );
        as_user(&fixture, &checkout).await;
        for spec in [SandboxSpec::new(), commits()] {
            let script =
                "git status -s; git config -l; cat $(git rev-parse --git-common-dir)/config*";
            let seen = succeeds(&fixture.full(spec), script).await;
            assert!(
                seen.contains("url=https://example.org/app") && !seen.contains(CANARY),
                "{seen}"
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_submodule_takes_commits_and_no_hook_or_setting() {
    let fixture = Fixture::new();
    let add =
        "git -c protocol.file.allow=always submodule -q add ../lib libs/a; git commit -qm lib";
    as_user(
        &fixture,
        &format!("(mkdir ../lib; cd ../lib; {INIT}); {INIT}; {add}"),
    )
    .await;
    let sandbox = fixture.full(commits());
    succeeds(
        &sandbox,
        "cd libs/a; echo two >>file; git commit -qam two; cd -; git commit -qam bump",
    )
    .await;
    succeeds(&sandbox, "mv .git/modules/libs/a/{HEAD,away}").await;
    fails(&sandbox, "echo x >>.git/modules/libs/a/config", "Read-only").await;
    fails(
        &sandbox,
        "touch .git/modules/libs/a/hooks/pre-commit",
        "Read-only",
    )
    .await;
    fails(&sandbox, "echo gitdir: x >libs/a/.git", "Read-only").await;
    fails(&sandbox, "mv .git/modules/libs .git/modules/other", "busy").await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn commits_bear_the_users_name_and_their_ignore_rules_hold() {
    let home = Fixture::new();
    if let Some(mut alone) = rerun(&[
        "-u",
        "XDG_CONFIG_HOME",
        "-u",
        "GIT_AUTHOR_NAME",
        "-u",
        "GIT_AUTHOR_EMAIL",
    ]) {
        let config = format!(
            "\u{FEFF}[user]\r\nname = Ann\r\nemail = ann@example.org\r\n[github]\ntoken = {CANARY}\n\
             [includeIf \"gitdir:work/\"]\npath = at-work\n[includeIf \"gitdir:~/play/\"]\npath = at-play\n"
        );
        home.write(".gitconfig", &config);
        home.write("at-work", "[user]\nemail = ann@work.example\n");
        home.write("at-play", "[user]\nemail = ann@play.example\n");
        home.write(".config/git/ignore", "*.swp");
        return assert_passes(alone.env("HOME", home.path("")));
    }
    as_user(&home, &format!("{INIT}; touch a.swp .env")).await;
    let script =
        "touch new; git add -A; git commit -qm two; git show --name-only --format='%an %ae'";
    let sandbox = home.full(commits());
    assert_eq!(
        succeeds(&sandbox, script).await,
        "Ann ann@work.example\n\nnew\n"
    );
    assert!(!succeeds(&sandbox, "git config -l").await.contains(CANARY));
    assert!(
        !succeeds(&home.full(SandboxSpec::new()), "git config -l")
            .await
            .contains("Ann")
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_sparse_checkout_lasts_until_it_is_undone() {
    let fixture = Fixture::new();
    as_user(
        &fixture,
        &format!("mkdir a b; touch a/1 b/1; {INIT}; git add -A; git commit -qm two"),
    )
    .await;
    let sandbox = fixture.full(commits().with_relaxed_hiding(true));
    let redirect = "git config --worktree remote.origin.pushurl elsewhere";
    succeeds(&sandbox, &format!("git sparse-checkout set a; {redirect}")).await;
    assert!(
        !fixture
            .read("work/.git/config.worktree")
            .contains("elsewhere")
    );
    assert_eq!(succeeds(&sandbox, "git sparse-checkout list").await, "a\n");
    succeeds(&sandbox, "git sparse-checkout disable; test -e b/1").await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_worktree_out_of_sight_is_not_pruned() {
    let fixture = Fixture::new();
    as_user(&fixture, &format!("{INIT}; git worktree add -q ../other")).await;
    run(&fixture.full(commits()), "git worktree prune").await;
    assert_eq!(
        as_user(&fixture, "git -C ../other status --porcelain").await,
        ""
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_bare_repository_takes_pushes_and_a_separate_git_folder_does_not() {
    let fixture = Fixture::new();
    let setup = format!("git init -q --separate-git-dir store; {INIT}; git init -q --bare up.git");
    as_user(&fixture, &setup).await;
    let sandbox = fixture.full(SandboxSpec::new());
    succeeds(&sandbox, "git push -q ./up.git HEAD:refs/heads/new").await;
    fails(&sandbox, "touch up.git/hooks/update", "Read-only").await;
    fails(&sandbox, "git branch new", "Read-only").await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn under_the_relaxed_rule_settings_change_only_inside_the_sandbox() {
    for fixture in checkouts().await {
        let read = "cat $(git rev-parse --git-common-dir)/config";
        as_user(
            &fixture,
            &format!("git remote add origin https://{CANARY}@example.org/app"),
        )
        .await;
        let before = as_user(&fixture, read).await;
        let sandbox = fixture.full(commits().with_relaxed_hiding(true));
        let mut child = sandbox
            .spawn(bash(
                &sandbox,
                "git branch -m new; git config core.pager mine",
            ))
            .await
            .unwrap();
        assert!(
            child
                .communicate(std::future::pending(), |_, _| ())
                .await
                .unwrap()
                .success()
        );
        assert!(child.take_notes()[0].contains("only inside the sandbox"));
        let seen = succeeds(&sandbox, read).await;
        assert!(seen.contains("mine") && !seen.contains(CANARY), "{seen}");
        fails(
            &sandbox,
            "rm $(git rev-parse --git-common-dir)/config",
            "busy",
        )
        .await;
        assert_eq!(as_user(&fixture, read).await, before);

        as_user(&fixture, "git config core.pager theirs").await;
        assert_eq!(
            succeeds(&sandbox, "git config core.pager").await,
            "theirs\n"
        );
    }
}
