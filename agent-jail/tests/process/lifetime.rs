//! How commands end, and what they leave.

use std::env;
use std::time::Duration;

use agent_jail::process::{Command, Sandbox, SandboxSpec, Trust};
use rustix::process::{WaitOptions, wait};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::support::*;

/// Stops a script at its first output.
async fn interrupt(sandbox: &Sandbox, script: &str) -> Ran {
    let mut child = sandbox.spawn(bash(sandbox, script)).await.unwrap();
    let spoke = Notify::new();
    let mut text = String::new();
    let listen = |_, bytes: &[u8]| {
        text.push_str(&String::from_utf8_lossy(bytes));
        spoke.notify_one();
    };
    Ran {
        exit: child.communicate(spoke.notified(), listen).await.unwrap(),
        text,
    }
}

#[tokio::test]
async fn a_call_ends_with_its_process_and_not_with_its_pipes() {
    let fixture = Fixture::new();
    for sandbox in fixture.all_tiers() {
        let ran = run(&sandbox, &format!("{HOLD_LOCK}; sleep 600 & echo ok")).await;
        assert!(
            ran.exit.success() && ran.exit.killed_leftovers && ran.text == "ok\n",
            "{ran:?}"
        );
        eventually("the leftover died", || !fixture.lock_is_held()).await;
        let ran = run(&sandbox, "exec >&- 2>&-; sleep .1; exit 7").await;
        assert_eq!((ran.exit.code, ran.exit.killed_leftovers), (Some(7), false));
        assert!(run(&sandbox, "yes & sleep .05").await.exit.killed_leftovers);
    }
}

#[tokio::test]
async fn a_stop_lets_every_process_clean_up_and_keeps_the_output() {
    let fixture = Fixture::new();
    let member = "trap 'echo bye; exit' TERM; echo up; while :; do sleep .02; done 2>/dev/null";
    let [full, baseline, unconfined] = fixture.all_tiers();
    for (sandbox, detach) in [(full, "setsid"), (baseline, ""), (unconfined, "")] {
        let ran = interrupt(&sandbox, &format!("{detach} bash -c \"{member}\" & wait")).await;
        assert_eq!(
            (&*ran.text, ran.exit.signal, ran.exit.stopped),
            ("up\nbye\n", Some(libc::SIGTERM), true)
        );
    }
}

#[tokio::test]
async fn what_ignores_sigterm_is_killed_after_three_seconds() {
    let fixture = Fixture::new();
    for sandbox in fixture.both_tiers(SandboxSpec::new()) {
        let exit = interrupt(
            &sandbox,
            &format!("{HOLD_LOCK}; trap '' TERM; sleep 600 & echo up; wait"),
        )
        .await
        .exit;
        assert!(
            exit.signal == Some(libc::SIGKILL) && exit.duration >= Duration::from_secs(3),
            "{exit:?}"
        );
        eventually("the tree died", || !fixture.lock_is_held()).await;
    }
}

#[test]
fn a_command_outlives_the_thread_and_the_runtime_that_started_it() {
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
    };
    let fixture = Fixture::new();
    for sandbox in fixture.both_tiers(SandboxSpec::new()) {
        let command = bash(&sandbox, "cat; exit 7").piped_stdin();
        let starter =
            std::thread::spawn(move || runtime().block_on(sandbox.spawn(command)).unwrap());
        let mut child = starter.join().unwrap();
        drop(child.take_stdin());
        assert_eq!(runtime().block_on(child.wait()).unwrap().code, Some(7));
    }
}

/// Lets one command in ten fail to start, and abandons one as it starts and one as it runs.
async fn run_or_abandon(sandbox: &Sandbox, number: usize) {
    let program = |name| Command::new(&sandbox.program(name, Trust::System).unwrap());
    match number % 10 {
        0 => drop(
            sandbox
                .spawn(program("true").current_dir("missing"))
                .await
                .unwrap_err(),
        ),
        1 => drop(sandbox.spawn(program("sleep").arg("600")).await.unwrap()),
        2 => {
            tokio::select! { biased; _ = sandbox.spawn(program("sleep").arg("600")) => {}, () = async {} => {} }
        }
        _ => assert!(finish(sandbox, program("mktemp")).await.exit.success()),
    }
}

#[tokio::test]
async fn a_thousand_commands_leave_no_process_thread_descriptor_or_folder() {
    if let Some(mut alone) = rerun(&[]) {
        return assert_passes(alone.env("TMPDIR", Fixture::new().path("work")));
    }
    let fixture = Fixture::new();
    let holdings = || (names_in("/proc/self/fd").len(), names_in(env::temp_dir()));
    let before = holdings();
    let [full, baseline] = fixture.both_tiers(SandboxSpec::new());
    let broker = fixture.builder().broker_only().accept_container();
    let broker = broker.build().unwrap();
    succeeds(&full, "mkdir -p ~/locked/in; chmod 0 ~/locked").await;
    let mut workers = JoinSet::new();
    for (sandbox, count) in [
        (full.clone(), 500),
        (full, 500),
        (baseline, 200),
        (broker, 200),
    ] {
        workers.spawn(async move {
            for number in 0..count {
                run_or_abandon(&sandbox, number).await;
            }
        });
    }
    workers.join_all().await;
    eventually("the threads ended", || sandbox_threads() == 0).await;
    eventually("all was released", || holdings() == before).await;
    assert_eq!(
        wait(WaitOptions::NOHANG).unwrap_err(),
        rustix::io::Errno::CHILD
    );
}
