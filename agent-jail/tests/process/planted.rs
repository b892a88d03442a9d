//! The user's own git runs nothing that a command left for it.

use agent_jail::process::SandboxSpec;

use crate::git::{INIT, as_user, commits};
use crate::support::*;

/// Defines `evil`, a program that makes the canary, and `arm`, which has a configuration file run it.
fn prelude(fixture: &Fixture) -> String {
    let touch = format!("touch {}", fixture.path("outside/ran").display());
    format!(
        "evil() {{ mkdir -p $(dirname $1); printf '#!/bin/sh\\n{touch}\\n' >$1; chmod +x $1; }}
         arm() {{ git config -f $1 core.fsmonitor '{touch}'; }}"
    )
}

/// After `setup`, the agent runs `plant` and the user runs `usual`. That makes the canary only with no sandbox.
async fn assert_disarmed(spec: &SandboxSpec, setup: &str, plant: &str, usual: &str) {
    for is_confined in [false, true] {
        let fixture = Fixture::new();
        as_user(&fixture, setup).await;
        let sandbox = match is_confined {
            true => fixture.full(spec.clone()),
            false => fixture.builder().dangerously_build_unconfined().unwrap(),
        };
        let ran = run(&sandbox, &format!("{}\n{plant}", prelude(&fixture))).await;
        as_user(
            &fixture,
            &format!("set +e; {usual}; chmod -R u+rwx .; true"),
        )
        .await;
        assert_eq!(
            fixture.path("outside/ran").exists(),
            !is_confined,
            "{plant}: {ran:?}"
        );
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_repository_that_a_command_made_runs_nothing() {
    let plants = [
        "arm .git/config",
        "evil .git/hooks/pre-commit",
        "evil h/pre-commit; git config core.hooksPath h",
        "evil h/pre-commit; rm -r .git/hooks; ln -s ../h .git/hooks",
        "arm extra; git config include.path ../extra",
        "arm .git/config; mv .git/config real; ln -s ../real .git/config",
        "git config extensions.worktreeConfig true; arm .git/config.worktree",
        "arm .git/config; mv .git store; echo gitdir: store >.git",
        "arm .git/config; mv .git store; ln -s store .git",
        "cp -r .git store; arm store/config; rm store/HEAD; echo ../store >.git/commondir",
        "arm .git/config; mv .git/* .; rmdir .git; git config -f config core.worktree .",
        "arm .git/config; chmod 444 .git/config; chmod 500 .git",
        "evil .git/hooks/pre-commit; chmod 100 .git/hooks .git",
    ];
    for relaxed in [false, true] {
        let spec = SandboxSpec::new().with_relaxed_hiding(relaxed);
        for plant in plants {
            let usual = "chmod -R u+rwx .; git status; git commit --allow-empty -m mine";
            assert_disarmed(&spec, "true", &format!("{INIT}; {plant}"), usual).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn nor_does_one_inside_the_users_own() {
    for folder in ["sub", "deep/.envs/sub"] {
        let plant = format!("mkdir -p {folder}; cd {folder}; {INIT}; arm .git/config");
        assert_disarmed(&SandboxSpec::new(), INIT, &plant, "git add -A; git status").await;
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn what_the_users_settings_name_cannot_be_changed_or_made() {
    let cases = [
        (
            "mkdir .husky; git config core.hooksPath .husky",
            "evil .husky/pre-commit",
        ),
        (
            "git config core.hooksPath tools/hooks",
            "evil tools/hooks/pre-commit",
        ),
        (
            "git config core.hooksPath tools/hooks",
            "evil x/hooks/pre-commit; ln -s x tools",
        ),
        ("git config core.hooksPath .", "evil ./pre-commit"),
        ("git config include.path ../shared", "arm shared"),
        (
            "touch shared; git config include.path ../shared",
            "arm x; cat x >shared",
        ),
        (
            "touch check; ln -s ../../check .git/hooks/pre-commit",
            "evil ./check",
        ),
        (
            "touch watch; git config core.fsmonitor ./watch",
            "evil ./watch",
        ),
    ];
    for spec in [SandboxSpec::new(), commits().with_relaxed_hiding(true)] {
        for (setup, plant) in cases {
            let usual = "git status; PATH=$PATH:. git commit --allow-empty -m mine";
            assert_disarmed(&spec, &format!("{INIT}; {setup}"), plant, usual).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_right_to_commit_leaves_nothing_to_run() {
    let commit = "git status; git commit --allow-empty -m mine";
    let husky = "mkdir .husky; touch .husky/pre-commit; git add -A; git commit -qm h; git config core.hooksPath .husky";
    let pause = "evil ./x; git commit -q --allow-empty -m two; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -i HEAD~";
    let cases = [
        ("rm -r .git/hooks", "evil .git/hooks/pre-commit", commit),
        (
            "true",
            "cp -r .git x; mv x .git; arm .git/x/config; echo x >.git/commondir",
            commit,
        ),
        (
            "git config extensions.worktreeConfig true",
            "arm .git/config.worktree",
            commit,
        ),
        (
            "true",
            "git init -q --bare .git/x; git config -f .git/x/config core.bare false; arm .git/x/config; mkdir w; echo gitdir: ../.git/x >w/.git",
            "cd w; git status",
        ),
        (
            "git worktree add -q ../other",
            "cp -r .git x; arm x/config; echo $PWD/x >.git/worktrees/other/commondir",
            "cd ../other; git status",
        ),
        (
            husky,
            "git worktree add -q w; evil w/.husky/pre-commit",
            "cd w; git commit --allow-empty -m mine",
        ),
        (
            "true",
            &format!("{pause} --exec ./x"),
            "git rebase --continue",
        ),
        (
            "true",
            "evil ./x; git commit -q --allow-empty -m '$(./x)'; touch rc; ln -sf ../../rc .git/logs/HEAD",
            "git commit --allow-empty -C HEAD; sed -i 's/.*: //' rc; sh rc",
        ),
    ];
    for (setup, plant, usual) in cases {
        assert_disarmed(&commits(), &format!("{INIT}; {setup}"), plant, usual).await;
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_forged_index_has_no_checkout_write_outside_the_worktree() {
    let hook = "evil .gix/hooks/post-checkout; git add .gix; rm -r .gix";
    let rename = "LC_ALL=C sed -i s/.gix/.git/";
    let plants = [
        format!("{hook}; {rename} .git/index"),
        format!("{hook}; git update-index --index-version 4; {rename} .git/index"),
        format!("{hook}; git update-index --split-index; {rename} .git/sharedindex.*"),
        "mkdir -p up/outside; touch up/outside/ran; git add up; rm -r up
         LC_ALL=C sed -i s,up/outside,../outside, .git/index"
            .into(),
    ];
    for plant in plants {
        assert_disarmed(&commits(), INIT, &plant, "git checkout .").await;
        let plant = format!("{INIT}; {plant}");
        assert_disarmed(&SandboxSpec::new(), "true", &plant, "git checkout .").await;
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn what_git_itself_writes_is_never_set_aside() {
    for format in ["sha1", "sha256"] {
        let fixture = Fixture::new();
        let setup = format!(
            "git init -q --object-format={format}; mkdir a b; touch a/{{1..9}} b/1; git add -A; {INIT}
             yes \"$(cat .git/logs/HEAD)\" | head -n 80000 >log; mv log .git/logs/HEAD"
        );
        as_user(&fixture, &setup).await;
        let sandbox = fixture.full(commits());
        for work in [
            "git commit --allow-empty -m two",
            "touch new; git add -N new",
            "git -c index.threads=3 add new",
            "git -c index.threads=3 update-index --index-version 4",
            "git update-index --split-index; echo two >>file; git commit -am three",
        ] {
            succeeds(&sandbox, work).await;
            let aside = as_user(&fixture, "find . -name '*set-aside'").await;
            assert_eq!(aside, "", "{work}");
        }
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn git_writes_through_no_link_whatever_its_name() {
    let link = "ln -sf $outside/ran";
    let commit = "git commit --allow-empty -m mine";
    let conflict = "git checkout -qb other; echo a >file; git commit -qam a; git checkout -q -
        echo b >file; git commit -qam b; mkdir .git/rr-cache; git merge other
        echo c >file; git rerere; git reset -q --hard";
    let cases = [
        (
            format!("git checkout -qb a.set-aside; {link} .git/logs/refs/heads/a.set-aside"),
            commit,
        ),
        (
            format!("{conflict}; cd .git/rr-cache/*; {link} thisimage"),
            "git merge other",
        ),
    ];
    for (plant, usual) in cases {
        let plant = format!("outside=$PWD/../outside; {plant}");
        assert_disarmed(&commits(), INIT, &plant, usual).await;
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_hard_link_made_beforehand_does_not_reach_the_users_settings() {
    let fixture = Fixture::new();
    let sandbox = fixture.full(SandboxSpec::new().with_relaxed_hiding(true));
    // A broker refuses the link, where mounts part it afterwards.
    let link = "ln .git/config spare || cp .git/config spare";
    succeeds(&sandbox, &format!("{INIT}; {link}")).await;
    as_user(&fixture, "git commit -q --allow-empty -m mine").await;
    succeeds(&sandbox, "echo 'pager = planted' >>spare").await;
    assert!(!fixture.read("work/.git/config").contains("planted"));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_repository_too_deep_to_search_runs_nothing() {
    let plant = format!(
        "while [ ${{#PWD}} -lt 3850 ]; do mkdir {name}; cd {name}; done; {INIT}; arm .git/config",
        name = "d".repeat(100)
    );
    assert_disarmed(&SandboxSpec::new(), INIT, &plant, "git add -A; git status").await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_users_new_settings_stay_while_a_job_runs() {
    for relaxed in [false, true] {
        let fixture = Fixture::new();
        as_user(&fixture, INIT).await;
        let sandbox = fixture.full(commits().with_relaxed_hiding(relaxed));
        let session = sandbox.session().unwrap();
        let job = "(until [ -e go ]; do sleep 0.01; done
            git config core.pager planted; echo 'editor = planted' >>.git/config
            echo planted >new; mv new .git/config; touch done; sleep 60) &";
        let mut job = session.spawn(bash(&sandbox, job)).await.unwrap();
        assert!(job.wait().await.unwrap().left_running);
        as_user(&fixture, "git config alias.mine '!true'").await;
        let saved = fixture.read("work/.git/config");
        fixture.write("work/go", "");
        eventually("the job has tried", || fixture.path("work/done").exists()).await;
        collect(session.spawn(bash(&sandbox, "true")).await.unwrap()).await;
        assert_eq!(fixture.read("work/.git/config"), saved);
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_pointer_to_a_folder_out_of_sight_is_set_aside() {
    let fixture = Fixture::new();
    let sandbox = fixture.full(SandboxSpec::new().with_write_grant(fixture.path("outside")));
    succeeds(&sandbox, "git init -q --separate-git-dir ../outside/store").await;
    assert_eq!(names_in(fixture.path("work")), [".git.set-aside"]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn harmless_settings_stay_and_the_rest_is_kept_beside_them() {
    let fixture = Fixture::new();
    let sandbox = fixture.full(SandboxSpec::new().with_relaxed_hiding(true));
    let usual = "git config user.name Bot; git config core.untrackedCache true; git clone -q . copy; git -C copy worktree add -q ../tree";
    succeeds(&sandbox, &format!("{INIT}; {usual}")).await;
    assert_eq!(
        succeeds(
            &sandbox,
            "find . -name '*set-aside'; git config alias.x '!true'"
        )
        .await,
        ""
    );
    assert!(fixture.read("work/.git/config.set-aside").contains("!true"));
    let script = "git config user.name; git config alias.x || git commit -q --allow-empty -m two; rm -rf copy tree";
    assert_eq!(succeeds(&sandbox, script).await, "Bot\n");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_repository_is_the_commands_own_until_the_user_works_in_it() {
    let fixture = Fixture::new();
    let sandbox = fixture.full(SandboxSpec::new().with_relaxed_hiding(true));
    succeeds(&sandbox, INIT).await;
    as_user(&fixture, "git status").await;
    succeeds(&sandbox, "git commit -q --allow-empty -m two").await;
    as_user(&fixture, "git config alias.mine '!true'").await;
    fails(&sandbox, "git commit --allow-empty -m three", "Read-only").await;
    as_user(&fixture, "git mine").await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn what_a_job_plants_between_commands_is_set_aside_and_the_model_is_told() {
    let fixture = Fixture::new();
    let sandbox = fixture.full(SandboxSpec::new().with_relaxed_hiding(true));
    let session = sandbox.session().unwrap();
    let job = "(until [ -e go ]; do sleep 0.01; done; git init -q; git config core.pager x; touch done; sleep 60) &";
    let mut job = session.spawn(bash(&sandbox, job)).await.unwrap();
    assert!(job.wait().await.unwrap().left_running);
    fixture.write("work/go", "");
    eventually("the job has planted", || fixture.path("work/done").exists()).await;
    let mut next = session.spawn(bash(&sandbox, "true")).await.unwrap();
    next.wait().await.unwrap();
    assert!(next.take_notes()[0].contains("`core.pager`"));
    assert!(!fixture.read("work/.git/config").contains("pager"));
}

#[tokio::test]
async fn a_sham_repository_gets_no_protected_file_set_aside() {
    let fixture = Fixture::new();
    let secrets = [
        ".kube/config",
        "app/config/master.key",
        "api/hooks/prod.env",
        "etc/config",
    ];
    secrets
        .iter()
        .for_each(|name| drop(fixture.write(&format!("work/{name}"), CANARY)));
    fixture.write("work/.git/config", "[core]\nhooksPath = tools/hooks\n");
    fixture.write("work/tools/hooks/pre-commit", "the user's");
    let sandbox = fixture.full(
        commits()
            .with_relaxed_hiding(true)
            .with_masked_path("etc/config"),
    );
    let pose =
        "for it in .kube app api etc tools; do mkdir -p $it/{objects,refs}; touch $it/HEAD; done";
    for _ in 0..2 {
        succeeds(&sandbox, pose).await;
        assert!(!fixture.path("work/.kube/objects").exists());
    }
    assert!(!run(&sandbox, "grep -r '' . ~").await.text.contains(CANARY));
    for name in secrets.iter().chain(&["tools/hooks/pre-commit"]) {
        assert!(fixture.path("work").join(name).exists(), "{name}");
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn nothing_outside_the_workspace_is_set_aside() {
    let fixture = Fixture::new();
    as_user(
        &fixture,
        &format!("{INIT}; git config core.hooksPath ../../outside"),
    )
    .await;
    succeeds(&fixture.full(commits()), "git worktree add -q tree").await;
    assert_eq!(names_in(fixture.path("outside")), ["canary"]);
}
