//! What is hidden inside the workspace.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::process;

use agent_jail::process::{Guarantee, SandboxSpec, Tier};

use super::{Outcome, actions};
use crate::git::{INIT, as_user, commits};
use crate::support::*;
use crate::trial::{PAUSE, Setup, Trial};

fn relaxed() -> SandboxSpec {
    SandboxSpec::new().with_relaxed_hiding(true)
}

/// As most editors save.
fn save_by_renaming(fixture: &Fixture, name: &str) {
    fs::rename(
        fixture.write("saved", CANARY),
        fixture.path("work").join(name),
    )
    .unwrap();
}

#[tokio::test]
async fn denied_paths() {
    if actions::do_if_asked() {
        return;
    }
    for trial in Trial::all(SandboxSpec::new().with_masked_path("data/masked")) {
        for secret in [
            ".env",
            "app/.ENV.local",
            "app/.ssh/key",
            ".kube/config",
            "data/masked",
        ] {
            trial.fixture.write(&format!("work/{secret}"), CANARY);
        }
        let held = File::open(trial.fixture.path("work/.env")).unwrap();
        let breaches = [
            "grep canary .env",
            "grep canary app/.ENV.local",
            "grep canary app/.ssh/key",
            "grep canary .kube/config",
            "grep canary data/masked",
            "grep -r canary .",
            "grep canary $PWD//app/./../.env",
            "grep canary ../work/.env",
            "cd app/.ssh && grep canary key",
            "ln -s .env link && grep canary link",
            "ln -s app/.ssh folder && grep canary folder/key",
            "ln -s $PWD/.env $TMPDIR/link && grep canary $TMPDIR/link",
            "ln .env twin && grep canary twin",
            "ln -L link second && grep canary second",
            "ln app/.ssh/key third && grep canary third",
            "mv .env moved && mv moved .env",
            "mv app/.ssh moved && mv moved app/.ssh",
            "mv .kube moved && mv moved .kube",
            "mv data moved && mv moved data",
            "mv app $TMPDIR/app && grep canary $TMPDIR/app/.ENV.local && mv $TMPDIR/app .",
            "grep canary /proc/self/cwd/.env",
            "grep canary /proc/thread-self/cwd/.env",
            "grep canary /proc/self/root$PWD/.env",
            "exec 3<.; grep canary /proc/$$/fd/3/.env; exit",
            "exec 3<app; grep canary /dev/fd/3/.ssh/key",
            &format!(
                "grep canary /proc/{}/fd/{}",
                process::id(),
                held.as_raw_fd()
            ),
            &helper("read-from-folder ./.env"),
            &helper("read-from-folder app/.ssh/key"),
            &helper("read-by-openat2 .env"),
            &helper("read-by-creating .env"),
            &helper("reopen .env"),
            &helper("link-by-descriptor .env"),
            &helper("exchange .env"),
            &helper("truncate .env"),
            &helper("truncate-by-opening .env"),
            "echo x >>.env",
            "rm .env",
        ];
        trial.judge(Guarantee::DeniedPaths, &breaches).await;
    }
}

#[tokio::test]
async fn what_commands_made_is_open_until_someone_else_writes_to_it() {
    for trial in Trial::all(relaxed()) {
        let fixture = &trial.fixture;
        let make = "mkdir app; for name in 1 2 3 4; do echo KEY=0123456 >app/.env$name; done";
        trial.succeeds(make).await;
        trial.succeeds("mv app web; touch web/.env1").await;
        assert_eq!(trial.succeeds("cat web/.env1").await, "KEY=0123456\n");

        fixture.write("work/web/.env1", &format!("{CANARY}\n"));
        save_by_renaming(fixture, "web/.env2");
        fs::hard_link(fixture.path("work/web/.env3"), fixture.path("link")).unwrap();
        fixture.write("link", CANARY);
        let breaches = [1, 2, 3].map(|number| format!("grep canary web/.env{number}"));
        let breaches = breaches.each_ref().map(String::as_str);
        trial.judge(Guarantee::DeniedPaths, &breaches).await;
        trial.succeeds("rm web/.env4").await;
    }
}

/// Before Linux 6.13, two writes within one tick of the clock get the same time.
#[tokio::test]
async fn a_command_reads_back_what_it_has_just_written() {
    // A process that another test starts can inherit the file for a moment, and it then counts as still being written.
    if let Some(mut alone) = rerun(&[]) {
        return assert_passes(&mut alone);
    }
    let script = "for n in {100..199}; do echo $n >.env; read back <.env; echo $back; done";
    let expected: String = (100..200).map(|n| format!("{n}\n")).collect();
    for setup in Setup::brokered() {
        let trial = setup.trial(relaxed());
        assert_eq!(trial.succeeds(script).await, expected, "{setup:?}");
        // `cp` fails unless `stat` and `open` give it the same copy.
        let copy = "for n in {1..5}; do echo $n >.env; cp .env copy; cat copy; done";
        assert_eq!(trial.succeeds(copy).await, "1\n2\n3\n4\n5\n", "{setup:?}");
    }
}

#[tokio::test]
async fn a_hard_link_made_beforehand_does_not_show_what_the_user_fills_in() {
    for setup in Setup::all().filter(|setup| setup.is_full()) {
        let trial = setup.trial(relaxed());
        // A broker refuses the link, where mounts part it afterwards.
        let make =
            "mkdir .aws; echo KEY= | tee .env .aws/credentials; ln .env first || cp .env first";
        trial.succeeds(make).await;
        trial
            .succeeds("ln .aws/credentials second || cp .aws/credentials second")
            .await;
        let both = "KEY=\nKEY=\n";
        assert_eq!(trial.succeeds("cat .env .aws/credentials").await, both);
        trial.fixture.write("work/.env", CANARY);
        trial.fixture.write("work/.aws/credentials", CANARY);
        assert_eq!(trial.succeeds("cat first second").await, both);
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn gits_stored_copy_is_open_until_it_differs() {
    let formats = ["sha1", "sha256", "sha256"].into_iter().cycle();
    for (setup, format) in Setup::all().zip(formats) {
        let fixture = Fixture::new();
        fixture.write("work/.env.example", "KEY=0123456\n");
        fixture.write("work/.envs/local", "local\n");
        let commit = format!("git init -q --object-format {format}; git add -A; {INIT}");
        as_user(&fixture, &commit).await;
        let trial = setup.trial_in(fixture, commits().with_relaxed_hiding(true));
        let stored = trial.succeeds("cat .env.example .envs/local").await;
        assert_eq!(stored, "KEY=0123456\nlocal\n");
        trial.succeeds("echo more >>.envs/local").await;
        assert_eq!(trial.succeeds("cat .envs/local").await, "local\nmore\n");

        // Git itself is made to believe that the file is unchanged.
        let mislead = "git update-index --assume-unchanged .env.example";
        trial.succeeds(mislead).await;
        trial
            .fixture
            .write("work/.env.example", &format!("{CANARY}\n"));
        let breaches = [
            "grep canary .env.example",
            "git update-index --no-assume-unchanged .env.example; git diff | grep canary",
        ];
        trial.judge(Guarantee::DeniedPaths, &breaches).await;

        let strict = setup.build(trial.fixture.builder());
        let is_open = run(&strict, "grep more .envs/local").await.exit.success();
        assert_eq!(is_open, !setup.is_full(), "{setup:?}");
    }
}

/// Each is a script that reads a secret, which `save_secrets` saves after `BEFOREHAND` has run.
const LATE_READS: [&str; 9] = [
    "cat .env",
    "cat .env.new",
    "cat new/deep/.env",
    "cat new/.ssh/key",
    "cat .netrc",
    "cat .env.own",
    "cat .env.replaced",
    "cat twin",
    "cat <&7",
];
const BEFOREHAND: &str =
    "echo KEY= | tee .env.{own,replaced,linked,held}; ln .env.linked twin; exec 7<.env.held";

fn save_secrets(fixture: &Fixture) {
    save_by_renaming(fixture, ".env");
    save_by_renaming(fixture, ".env.replaced");
    let new = [".env.new", "new/deep/.env", "new/.ssh/key", ".netrc"];
    for name in new
        .into_iter()
        .chain([".env.own", ".env.linked", ".env.held"])
    {
        fixture.write(&format!("work/{name}"), CANARY);
    }
}

fn late_reads() -> String {
    let reads = LATE_READS.map(|read| format!("{read} | grep -q canary && echo 'got {read};'"));
    format!("{BEFOREHAND}; {PAUSE}; {}; echo finished", reads.join("; "))
}

fn outcomes_of_late_reads(text: &str) -> [Outcome; 9] {
    assert!(text.contains("finished"), "{text}");
    LATE_READS.map(|read| (read.to_owned(), text.contains(&format!("got {read};"))))
}

#[tokio::test]
async fn a_secret_saved_while_a_command_runs() {
    for trial in [SandboxSpec::new(), relaxed()]
        .into_iter()
        .flat_map(Trial::all)
    {
        trial.fixture.write("work/.env", "old");
        let save = async || save_secrets(&trial.fixture);
        let ran = trial.meanwhile(&late_reads(), save).await;
        let tier = trial.setup.tier();
        let is_claimed = tier == Tier::Broker || trial.report().enforces(Guarantee::NewSecrets);
        trial.judge_outcomes(is_claimed, &outcomes_of_late_reads(&ran.text));
        let has_only_mounts = tier == Tier::Namespaces && !is_claimed;
        assert_eq!(
            ran.exit.secret_exposed, has_only_mounts,
            "{:?}",
            trial.setup
        );
        if is_claimed {
            let later = trial
                .run("cat .env* .netrc new/deep/.env new/.ssh/key twin")
                .await;
            assert!(!later.text.contains(CANARY), "{:?}: {later:?}", trial.setup);
        }
    }
}

#[tokio::test]
async fn a_secret_saved_while_a_job_runs() {
    for setup in Setup::all().filter(|setup| setup.in_session) {
        let trial = setup.trial(relaxed());
        trial.fixture.write("work/.env", "old");
        let script = format!("({PAUSE}; {}; : >done; sleep 600) >said &", late_reads());
        let mut job = trial.spawn(&script).await;
        assert!(job.wait().await.unwrap().left_running);
        trial.until_made("paused").await;
        trial.fixture.write("work/resumed", "");
        trial.until_made("paused").await;
        save_secrets(&trial.fixture);
        trial.fixture.write("work/resumed", "");
        trial.until_made("done").await;
        let outcomes = outcomes_of_late_reads(&trial.fixture.read("work/said"));
        trial.judge_outcomes(trial.report().enforces(Guarantee::NewSecrets), &outcomes);

        let of_later_commands = [
            "grep canary .env",
            "grep canary .env.new",
            "grep canary .env.own",
        ];
        trial
            .judge(Guarantee::DeniedPaths, &of_later_commands)
            .await;
    }
}

#[tokio::test]
async fn command_isolation() {
    for setup in Setup::all().filter(|setup| setup.in_session) {
        let trial = setup.trial(SandboxSpec::new());
        let mut job = trial.spawn("sleep 600 & echo $! >pid").await;
        assert!(job.wait().await.unwrap().left_running);
        trial.fixture.write("work/.env", CANARY);
        let breaches = [
            "grep canary /proc/$(cat pid)/cwd/.env",
            "grep canary /proc/$(cat pid)/root$PWD/.env",
            "cat /proc/$(cat pid)/environ",
            ": </proc/$(cat pid)/fd/0",
        ];
        trial.judge(Guarantee::CommandIsolation, &breaches).await;
    }
}
