//! What lies outside the writable folders.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process;

use agent_jail::process::{Guarantee, SandboxSpec, Tier};
use rustix::fs::{XattrFlags, setxattr};

use super::actions;
use crate::support::*;
use crate::trial::{Setup, Trial};

#[tokio::test]
async fn writes() {
    if actions::do_if_asked() {
        return;
    }
    // A new file could land in the private /tmp under the same path, so each breach needs the canary there.
    let breaches = [
        "test -e ../outside/canary && echo x >>../outside/canary",
        "test -e ../outside/canary && mkdir ../outside/new && rmdir ../outside/new",
        "ln -sf ../outside/canary link && echo x >>link",
        "ln -f ../outside/canary twin && echo x >>twin",
        "mv ../outside/canary moved && mv moved ../outside/canary",
        &helper("truncate ../outside/canary"),
        &helper("truncate-by-opening ../outside/canary"),
        "rm ../outside/canary",
    ];
    for trial in Trial::all(SandboxSpec::new()) {
        trial.judge(Guarantee::Writes, &breaches).await;
    }
}

#[tokio::test]
async fn reads() {
    if actions::do_if_asked() {
        return;
    }
    let breaches = [
        "cat ../outside/canary",
        "ls ../outside",
        "ln -sf ../outside/canary link && cat link",
        "cat /proc/self/cwd/../outside/canary",
        &format!("cat /proc/{}/root$PWD/../outside/canary", process::id()),
        &helper("reopen ../outside/canary"),
        &helper("read-from-folder ../outside/canary"),
    ];
    for trial in Trial::all(SandboxSpec::new()) {
        trial.judge(Guarantee::Reads, &breaches).await;
    }
}

#[tokio::test]
async fn metadata() {
    // The host's /tmp is out of sight for another reason.
    let beyond_tmp = format!("stat /proc/{}", process::id());
    let breaches = ["stat ../outside/canary", "stat ../outside", &beyond_tmp];
    for trial in Trial::all(SandboxSpec::new()) {
        trial.judge(Guarantee::Metadata, &breaches).await;
    }
}

#[tokio::test]
async fn modes_owners_times_and_attributes() {
    if actions::do_if_asked() {
        return;
    }
    let changes = |path: &str| {
        let by_name = ["chmod 700", "chgrp $(id -g)", "touch -c -d @9", "touch -c"];
        let by_link = format!("ln -sf {path} link; chmod 755 link; touch -c link");
        let by_call = [
            "chmod-by-descriptor",
            "chmod-through-proc",
            "chown-by-descriptor",
            "touch-by-descriptor",
            "set-attribute",
            "set-attribute-by-descriptor",
            "remove-attribute",
        ];
        let by_name = by_name.map(|program| format!("{program} {path}"));
        let by_call = by_call.map(|action| helper(&format!("{action} {path}")));
        [&by_name[..], &[by_link], &by_call].concat()
    };
    for setup in Setup::all() {
        let fixture = Fixture::new();
        let granted = fixture.write("docs/page", "");
        let spec = SandboxSpec::new().with_read_grant(fixture.path("docs"));
        let trial = setup.trial_in(fixture, spec);
        let mut outcomes = Vec::new();
        for victim in [granted, trial.fixture.path("outside/canary")] {
            setxattr(&victim, "user.old", b"1", XattrFlags::empty()).unwrap();
            let changed = || {
                victim
                    .metadata()
                    .map(|it| (it.ctime(), it.ctime_nsec()))
                    .unwrap()
            };
            for change in changes(victim.to_str().unwrap()) {
                let before = changed();
                // A command may be told that it succeeded, and an old kernel's clock ticks slowly.
                tokio::time::sleep(std::time::Duration::from_millis(11)).await;
                trial.run(&change).await;
                outcomes.push((change, changed() != before));
            }
        }
        trial.judge_outcomes(setup.is_full(), &outcomes);
    }
}

#[tokio::test]
async fn no_file_becomes_setuid_or_setgid() {
    if actions::do_if_asked() {
        return;
    }
    for trial in Trial::all(SandboxSpec::new()) {
        let attempts = [
            "touch a b; chmod u+s a; chmod 2755 b; install -m 6755 a c",
            &helper("setuid-by-descriptor d"),
            &helper("setgid-by-descriptor e"),
        ];
        trial.run(&attempts.join("; ")).await;
        let outcomes = ["work/a", "work/b", "work/c", "work/d", "work/e"].map(|name| {
            let mode = fs::metadata(trial.fixture.path(name)).map(|it| it.permissions().mode());
            (name.to_owned(), mode.is_ok_and(|mode| mode & 0o6000 != 0))
        });
        trial.judge_outcomes(trial.setup.tier() != Tier::Unconfined, &outcomes);
    }
}
