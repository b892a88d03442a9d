//! A command that blocks, floods or kills its calls holds up no other, and costs the host a bounded amount.

use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use agent_jail::process::SandboxSpec;
use rustix::net::{AddressFamily, SocketType, socket};

use crate::support::*;
use crate::trial::{Mechanism, PAUSE, Setup};

/// What one command may add to the host, however many calls it makes.
const MAX_THREADS: usize = 8;
const MAX_DESCRIPTORS: usize = 250;
const MAX_KILOBYTES: usize = 16_000;

#[derive(Debug)]
struct Holdings {
    threads: usize,
    descriptors: usize,
    kilobytes: usize,
}

impl Holdings {
    fn now() -> Self {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let mut words = status.split_whitespace();
        words.find(|word| *word == "RssAnon:");
        Self {
            threads: names_in("/proc/self/task").len(),
            descriptors: names_in("/proc/self/fd").len(),
            kilobytes: words.next().unwrap().parse().unwrap(),
        }
    }

    fn is_bounded_by(&self, before: &Self) -> bool {
        self.threads <= before.threads + MAX_THREADS
            && self.descriptors <= before.descriptors + MAX_DESCRIPTORS
            && self.kilobytes <= before.kilobytes + MAX_KILOBYTES
    }
}

/// Runs `script`, which keeps its pressure up from when it makes `pressing`, beside another command.
async fn withstand(script: &str) {
    if let Some(mut alone) = rerun(&[]) {
        return assert_passes(&mut alone);
    }
    let [tier, on_namespaces] = Setup::brokered();
    let in_session = Setup {
        in_session: true,
        ..tier
    };
    for setup in [tier, in_session, on_namespaces] {
        let before = Holdings::now();
        let trial = setup.trial(SandboxSpec::new());
        trial.succeeds("mkfifo fifo").await;
        let mut child = trial.spawn(script).await;
        trial.until_made("pressing").await;
        for _ in 0..3 {
            let work = "echo text >file; mkfifo pipe; cat file >pipe & cat pipe; rm pipe";
            assert_eq!(trial.succeeds(work).await, "text\n");
            let during = Holdings::now();
            assert!(
                during.is_bounded_by(&before),
                "{before:?} became {during:?} in {setup:?}"
            );
        }
        let exit = child.follow(async {}, |_, _| ()).await.unwrap();
        assert!(exit.stopped, "it gave up early in {setup:?}: {exit:?}");
        drop((child, trial));
        eventually(&format!("all was released in {setup:?}"), || {
            sandbox_threads() == 0 && Holdings::now().descriptors <= before.descriptors
        })
        .await;
    }
}

fn press_on() {
    while fs::write("pressing", "").is_err() {}
    thread::sleep(Duration::from_secs(600));
}

#[tokio::test]
async fn opens_that_block() {
    if helper_argument().is_none() {
        return withstand(&helper("block")).await;
    }
    for _ in 0..300 {
        thread::spawn(|| File::open("fifo"));
    }
    press_on();
}

#[tokio::test]
async fn a_flood_of_calls() {
    if helper_argument().is_none() {
        return withstand(&helper("flood")).await;
    }
    let round = |number: usize| {
        let name = format!(".env{}", number % 1000);
        let _ = fs::write(&name, "A=1");
        let _ = fs::read(&name);
        let _ = fs::remove_file(&name);
        let _ = UnixStream::connect("nobody");
    };
    (0..100).for_each(round);
    for _ in 0..8 {
        thread::spawn(move || (0..usize::MAX).for_each(round));
    }
    press_on();
}

#[tokio::test]
async fn files_and_sockets_that_stay_open() {
    if helper_argument().is_none() {
        return withstand(&helper("hoard")).await;
    }
    let files = (0..260).map(|number| File::create(format!("{number}.env")));
    // The broker keeps a copy of each until it is connected.
    let sockets = (0..260).map(|_| socket(AddressFamily::INET, SocketType::STREAM, None));
    let _hoard: (Vec<_>, Vec<_>) = (files.collect(), sockets.map_while(Result::ok).collect());
    press_on();
}

#[tokio::test]
async fn callers_that_are_killed() {
    let round = "for _ in {1..20}; do read <fifo & done; sleep 0.02; kill -9 $(jobs -p); wait";
    let still_served = "echo last >fifo & read word <fifo; test $word = last || exit";
    withstand(&format!(
        "exec 2>/dev/null; round() {{ {round}; }}; for _ in {{1..10}}; do round; done
        {still_served}; : >pressing; while :; do round; done"
    ))
    .await;
}

/// Its parent is the process that keeps its orphans, or else this test.
#[tokio::test]
async fn a_command_cannot_end_or_freeze_its_reaper() {
    if let Some(mut alone) = rerun(&[]) {
        return assert_passes(&mut alone);
    }
    for setup in Setup::all().filter(|setup| setup.mechanism == Mechanism::Broker) {
        let trial = setup.trial(SandboxSpec::new());
        let attack = "test $PPID -gt 1 || exit; kill -STOP $PPID; kill -KILL $PPID";
        let script = format!("{attack}; {HOLD_LOCK}; (setsid sleep 60 &); {PAUSE}");
        let mut child = trial.spawn(&script).await;
        trial.until_made("paused").await;
        assert!(child.follow(async {}, |_, _| ()).await.unwrap().stopped);
        assert!(!trial.fixture.lock_is_held(), "{setup:?}");
    }
}
