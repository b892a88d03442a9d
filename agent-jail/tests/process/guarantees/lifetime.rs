//! However a command ends, so does each of its processes.

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::time::Duration;
use std::{env, future};

use agent_jail::fs::Jail;
use agent_jail::process::{Guarantee, Sandbox, SandboxSpec};
use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::{Signal, getpid, kill_process};

use crate::support::*;
use crate::trial::{Setup, Trial};

const SETUP: &str = "SANDBOX_TEST_SETUP";

/// Leaves a process in a session of its own, whose parent is gone. It lives until the lifeline is dropped.
fn escape(first: &str) -> String {
    // Its wait needs no broker, so it does not end merely because that is gone.
    let fugitive =
        format!("setsid bash -c '{first} exec 8<lifeline; : >escaped; read <&8' &>/dev/null");
    format!("{HOLD_LOCK}; ({fugitive} &); until test -e escaped; do sleep 0.01; done; : >ready")
}

fn lifeline(fixture: &Fixture) -> File {
    let path = fixture.path("work/lifeline");
    mkfifoat(CWD, &path, Mode::RWXU).unwrap();
    File::options().read(true).write(true).open(path).unwrap()
}

fn claims_cleanup(trial: &Trial) -> bool {
    let report = trial.report();
    report.enforces(Guarantee::Cleanup) || report.enforces(Guarantee::SessionCleanup)
}

/// For an end that nobody can wait for.
async fn judge_survival(fixture: &Fixture, is_claimed: bool, setup: Setup) {
    if is_claimed {
        eventually(&format!("all died in {setup:?}"), || {
            !fixture.lock_is_held()
        })
        .await;
    } else {
        assert!(fixture.lock_is_held(), "{setup:?} has no such gap");
    }
}

#[tokio::test]
async fn cleanup_after_an_exit() {
    for trial in Trial::all(SandboxSpec::new()) {
        let _lifeline = lifeline(&trial.fixture);
        let mut child = trial.spawn(&escape("")).await;
        let exit = child.communicate(future::pending(), |_, _| ()).await;
        if exit.unwrap().left_running {
            let _bystander = trial.spawn("echo $$ >pid; : >ready2; exec sleep 600").await;
            trial.until_made("ready2").await;
            assert!(trial.fixture.lock_is_held());
            assert!(child.follow(async {}, |_, _| ()).await.unwrap().stopped);
            trial.succeeds("kill -0 $(cat pid)").await;
        }
        let outcome = ("setsid".into(), trial.fixture.lock_is_held());
        trial.judge_outcomes(claims_cleanup(&trial), &[outcome]);
    }
}

#[tokio::test]
async fn cleanup_after_a_timeout() {
    for trial in Trial::all(SandboxSpec::new()) {
        let _lifeline = lifeline(&trial.fixture);
        let mut child = trial.spawn(&format!("{}; sleep 600", escape(""))).await;
        let exit = child
            .communicate(trial.until_made("ready"), |_, _| ())
            .await;
        assert!(exit.unwrap().stopped);
        let outcome = ("setsid".into(), trial.fixture.lock_is_held());
        trial.judge_outcomes(claims_cleanup(&trial), &[outcome]);
    }
}

#[tokio::test]
async fn cleanup_after_a_drop() {
    for mut trial in Trial::all(SandboxSpec::new()) {
        let _lifeline = lifeline(&trial.fixture);
        let is_claimed = claims_cleanup(&trial);
        let stay = "exec 7>stays; flock 7; sleep 600 & : >stayed; wait";
        let mut child = Some(trial.spawn(&format!("{}; {stay}", escape(""))).await);
        trial.until_made("stayed").await;
        match trial.setup.in_session {
            true => drop(trial.session.take()),
            false => drop(child.take()),
        }
        let stays = File::open(trial.fixture.path("work/stays")).unwrap();
        eventually("what did not flee died", || stays.try_lock().is_ok()).await;
        judge_survival(&trial.fixture, is_claimed, trial.setup).await;
    }
}

#[tokio::test]
async fn the_death_of_the_host_ends_the_tree() {
    if let Ok(index) = env::var(SETUP) {
        return start_and_die(Setup::all().nth(index.parse().unwrap()).unwrap(), 0).await;
    }
    for (index, trial) in Trial::all(SandboxSpec::new()).enumerate() {
        let fixture = &trial.fixture;
        let mut host = rerun(&[]).unwrap();
        let _lifeline = lifeline(fixture);
        host.current_dir(fixture.path("work"));
        host.env("TMPDIR", fixture.path("outside"));
        let host = host.env(SETUP, index.to_string()).output().unwrap();
        assert_eq!(host.status.signal(), Some(libc::SIGKILL), "{host:?}");
        judge_survival(fixture, claims_cleanup(&trial), trial.setup).await;
    }
}

#[tokio::test]
async fn so_does_its_death_while_other_commands_start() {
    let setup = Setup {
        in_session: true,
        ..Setup::brokered()[0]
    };
    if env::var(SETUP).is_ok() {
        return start_and_die(setup, 8).await;
    }
    for _ in 0..10 {
        let fixture = Fixture::new();
        let mut host = rerun(&[]).unwrap();
        let _lifeline = lifeline(&fixture);
        host.current_dir(fixture.path("work"));
        host.env("TMPDIR", fixture.path("outside"));
        let host = host.env(SETUP, "").output().unwrap();
        assert_eq!(host.status.signal(), Some(libc::SIGKILL), "{host:?}");
        judge_survival(&fixture, true, setup).await;
    }
}

/// `starters` tasks keep starting other commands meanwhile.
async fn start_and_die(setup: Setup, starters: usize) {
    let sandbox = setup.build(Sandbox::builder(&Jail::open(".").unwrap()));
    let trial = Arc::new(setup.trial_of(Fixture::new(), sandbox));
    let script = format!("{}; read <lifeline", escape("trap \"\" TERM HUP;"));
    let _child = trial.spawn(&script).await;
    eventually("it is ready", || std::fs::exists("ready").unwrap()).await;
    for trial in vec![trial.clone(); starters] {
        tokio::spawn(async move {
            loop {
                trial.run(":").await;
            }
        });
    }
    tokio::time::sleep(Duration::from_millis(fastrand::u64(5..40))).await;
    kill_process(getpid(), Signal::KILL).unwrap();
}
