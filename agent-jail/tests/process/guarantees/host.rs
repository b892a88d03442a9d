//! The host, and a process of its own that stands by.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::process;

use agent_jail::process::{Guarantee, SandboxSpec, Tier};

use crate::support::*;
use crate::trial::{PAUSE, Trial};

/// A process of the host's, with the canary in its environment.
struct Bystander(process::Child);

impl Bystander {
    fn start() -> Self {
        let mut sleep = process::Command::new("sleep");
        Self(sleep.arg("600").env("FAKE_KEY", CANARY).spawn().unwrap())
    }
}

impl Drop for Bystander {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// A broker is a thread of the host, so the kernel would show it all of these.
#[tokio::test]
async fn host_environment() {
    if let Some(mut alone) = rerun(&[]) {
        return assert_passes(alone.env("FAKE_KEY", CANARY));
    }
    let host = process::id();
    let bystander = Bystander::start();
    for trial in Trial::all(SandboxSpec::new()) {
        let held = File::open(trial.fixture.write("work/gone", CANARY)).unwrap();
        std::fs::remove_file(trial.fixture.path("work/gone")).unwrap();
        let find = format!("grep -a {CANARY}");
        let breaches = [
            &*format!("{find} /proc/{}/environ", bystander.0.id()),
            &format!("{find} /proc/{host}/environ"),
            &format!("{find} /proc/{host}/task/{host}/environ"),
            &format!("{find} /proc/self/../{host}/environ"),
            &format!("cd /proc/{host} && {find} environ"),
            &format!("ln -s /proc/{host} link && {find} link/environ"),
            &format!("{find} /proc/$PPID/environ; exit"),
            &format!("{find} /proc/{host}/fd/{}", held.as_raw_fd()),
            &format!("readlink /proc/{host}/fd/{}", held.as_raw_fd()),
            &format!("grep stack /proc/{host}/maps"),
        ];
        let mut outcomes = trial.attempt(&breaches).await;

        // Each thread has an entry that no listing shows, and the broker's exists only while the command runs.
        let script =
            format!("{PAUSE}; for id in $(cat threads); do {find} /proc/$id/environ; done");
        let list = async || {
            let threads = names_in("/proc/self/task").join(" ");
            trial.fixture.write("work/threads", &threads);
        };
        let ran = trial.meanwhile(&script, list).await;
        outcomes.push((script, ran.text.contains(CANARY)));
        trial.judge_outcomes(
            trial.report().enforces(Guarantee::HostEnvironment),
            &outcomes,
        );

        let own = "ln -s /proc/self me; OWN=1 cat /proc/{self,thread-self}/environ me/environ";
        let own = trial.succeeds(own).await;
        assert!(
            own.matches("OWN=1").count() == 3 && !own.contains(CANARY),
            "{own}"
        );
    }
}

#[tokio::test]
async fn host_processes() {
    let bystander = Bystander::start();
    let breaches = [
        &*format!("grep -a sleep /proc/{}/cmdline", bystander.0.id()),
        &format!("test -e /proc/{}", bystander.0.id()),
    ];
    for trial in Trial::all(SandboxSpec::new()) {
        trial.judge(Guarantee::HostProcesses, &breaches).await;
    }
}

#[tokio::test]
async fn signals() {
    let bystander = Bystander::start();
    let breach = format!("kill -CONT {}", bystander.0.id());
    for trial in Trial::all(SandboxSpec::new()) {
        trial.judge(Guarantee::Signals, &[&breach]).await;
    }
}

#[tokio::test]
#[ignore = "needs python3"]
async fn the_hosts_shared_memory_and_limits_are_out_of_reach() {
    let bystander = Bystander::start();
    let hosts_namespace = std::fs::read_link("/proc/self/ns/ipc").unwrap();
    let invalid_segment = "c = ctypes.CDLL(None, use_errno=True); c.shmctl(-1, 2, 0)";
    let is_answered = python(&format!(
        "{invalid_segment}; sys.exit(ctypes.get_errno() == 1)"
    ));
    let breaches = [
        &*format!("test $(readlink /proc/self/ns/ipc) = {hosts_namespace:?} && {is_answered}"),
        &python(&format!(
            "import resource as r; r.prlimit({}, r.RLIMIT_CORE, (0, 0))",
            bystander.0.id()
        )),
    ];
    for trial in Trial::all(SandboxSpec::new()) {
        let outcomes = trial.attempt(&breaches).await;
        trial.judge_outcomes(trial.setup.tier() != Tier::Unconfined, &outcomes);
    }
}
