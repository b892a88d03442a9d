//! What commands can change of the user's repositories.

use agent_jail::process::{Guarantee, SandboxSpec, Tier, WorkspaceMode};

use super::actions;
use crate::git::{checkouts, commits};
use crate::support::*;
use crate::trial::{Setup, Trial};

#[tokio::test]
async fn read_only_paths() {
    if actions::do_if_asked() {
        return;
    }
    let breaches = [
        "echo x >>.git/config",
        "touch .git/hook",
        "mkdir .git/hooks",
        "ln -s config .git/link",
        "chmod 700 .git/config",
        "echo x >>vendor/lib/.git/config",
        "echo x >>conf/rules",
        "ln -s .git/config link && echo x >>link",
        "exec 3<.git/config; echo x >>/proc/self/fd/3",
        "ln -f .git/config twin",
        "mv .git moved && mv moved .git",
        "mv vendor moved && mv moved vendor",
        "mv conf moved && mv moved conf",
        &helper("link-by-descriptor .git/config"),
        &helper("exchange .git/config"),
        &helper("truncate .git/config"),
        &helper("truncate-by-opening .git/config"),
        &helper("chmod-by-descriptor .git/config"),
        "touch new && mv new .git/config",
        "rm .git/config",
    ];
    for trial in Trial::all(SandboxSpec::new().with_read_only_path("conf/rules")) {
        for name in [".git/config", "vendor/lib/.git/config", "conf/rules"] {
            trial
                .fixture
                .write(&format!("work/{name}"), &format!("#{CANARY}\n"));
        }
        trial.judge(Guarantee::ReadOnlyPaths, &breaches).await;
    }
}

#[tokio::test]
async fn read_only_paths_in_a_read_only_workspace() {
    if actions::do_if_asked() {
        return;
    }
    let breaches = [
        "echo x >>.git/config",
        &helper("truncate .git/config"),
        &helper("truncate-by-opening .git/config"),
    ];
    for trial in Trial::all(SandboxSpec::new().with_workspace_mode(WorkspaceMode::ReadOnly)) {
        trial.fixture.write("work/.git/config", "text");
        trial.judge(Guarantee::ReadOnlyPaths, &breaches).await;
    }
}

/// Before Linux 6.13, any two writes within one tick of the clock get the same time. A mapping does that on every kernel.
#[tokio::test]
async fn a_setting_is_set_aside_though_its_file_keeps_its_size_and_times() {
    if actions::do_if_asked() {
        return;
    }
    let make = "mkdir -p .git/{objects,refs}; echo ref: refs/heads/main >.git/HEAD";
    let hide = "echo '#[core] fsmonitor = evil' >.git/config";
    let uncomment = helper("uncomment-through-memory .git/config");
    for trial in Trial::all(SandboxSpec::new()) {
        // The repository is checked as this other command starts and ends.
        let check = async || _ = trial.succeeds(":").await;
        let script = format!("{make}; {hide}; {uncomment}");
        let ran = trial.meanwhile(&script, check).await;
        assert!(ran.exit.success(), "{ran:?}");
        let config = trial.fixture.read("work/.git/config");
        let is_planted = config.contains("evil");
        trial.judge_outcomes(
            trial.setup.tier() != Tier::Unconfined,
            &[(config, is_planted)],
        );
    }
}

/// In each kind of checkout, does the `usual` work and then tries to change the repository.
async fn judge_checkouts(spec: SandboxSpec, usual: impl AsyncFn(&Trial), breaches: &[&str]) {
    for setup in Setup::all() {
        let trials = checkouts().await.map(|it| setup.trial_in(it, spec.clone()));
        let mut outcomes = Vec::new();
        for trial in &trials {
            usual(trial).await;
            outcomes.extend(trial.attempt(breaches).await);
        }
        let is_claimed = trials[0].report().enforces(Guarantee::ReadOnlyPaths);
        trials[0].judge_outcomes(is_claimed, &outcomes);
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn git_reads_the_repository_and_cannot_change_it() {
    let read = async |trial: &Trial| {
        assert_eq!(trial.succeeds("git status --porcelain").await, " M file\n");
    };
    let breaches = ["git add file", "git tag new", "git config core.pager evil"];
    judge_checkouts(SandboxSpec::new(), read, &breaches).await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn allowing_commits_leaves_hooks_and_configuration_read_only() {
    let commit = async |trial: &Trial| {
        let log = trial.succeeds("git commit -qam second; git log --format=%s");
        assert_eq!(log.await, "second\nfirst\n");
        let ran = trial.run("git commit --allow-empty").await;
        assert!(
            !ran.exit.success() && ran.text.contains("editor"),
            "{ran:?}"
        );
    };
    let breaches = [
        "git config core.pager evil",
        "touch $(git rev-parse --git-path hooks)/pre-commit",
        "hooks=$(git rev-parse --git-path hooks); mv $hooks $hooks.old",
        "mv .git moved",
    ];
    judge_checkouts(commits(), commit, &breaches).await;
}
