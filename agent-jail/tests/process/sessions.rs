//! What a session's commands share, what they do not, and how they end.

use std::fs;
use std::future::pending;
use std::os::unix::process::ExitStatusExt;

use agent_jail::fs::Jail;
use agent_jail::process::{Child, Guarantee, Sandbox, SandboxSpec, Session};
use rustix::process::{Signal, getpid, kill_process};

use crate::support::*;

struct Shell {
    session: Session,
    sandbox: Sandbox,
}

impl Shell {
    fn new(sandbox: Sandbox) -> Self {
        Self {
            session: sandbox.session().unwrap(),
            sandbox,
        }
    }

    async fn run(&self, script: &str) -> Ran {
        collect(
            self.session
                .spawn(bash(&self.sandbox, script))
                .await
                .unwrap(),
        )
        .await
    }

    async fn succeeds(&self, script: &str) -> String {
        let ran = self.run(&format!("set -e; {script}")).await;
        assert!(ran.exit.success(), "{script}: {ran:?}");
        ran.text
    }

    /// Runs a script that leaves a process running.
    async fn leave(&self, script: &str) -> Child {
        let mut child = self
            .session
            .spawn(bash(&self.sandbox, script))
            .await
            .unwrap();
        assert!(child.wait().await.unwrap().left_running, "{script}");
        child
    }
}

fn full(fixture: &Fixture) -> Shell {
    Shell::new(fixture.full(SandboxSpec::new()))
}

#[test]
fn a_session_has_guarantees_of_its_own() {
    let fixture = Fixture::new();
    let [full, baseline] = fixture.both_tiers(SandboxSpec::new());
    let session = full.session().unwrap();
    let report = session.report();
    assert_eq!(report.tier(), best_tier());
    assert!(report.gaps().eq(full.report().gaps()) && report.enforces(Guarantee::NewSecrets));
    assert!(
        report.enforces(Guarantee::SessionCleanup) && report.enforces(Guarantee::CommandIsolation)
    );
    assert!(!report.enforces(Guarantee::Cleanup) && full.report().enforces(Guarantee::Cleanup));

    let gaps = baseline.report().gaps().map(|gap| gap.guarantee);
    let builder = gaps.fold(fixture.builder().without_namespaces(), |it, gap| {
        it.accept(gap)
    });
    let refusal = builder.build().unwrap().session().unwrap_err();
    assert!(refusal.to_string().contains("SessionCleanup"), "{refusal}");
}

#[tokio::test]
async fn a_later_command_can_signal_what_an_earlier_one_left() {
    let fixture = Fixture::new();
    let shell = full(&fixture);
    let mut job = shell.leave("(trap 'echo bye; exit' TERM; touch ready; while :; do sleep 0.05; done) & echo $! >pid").await;
    shell
        .succeeds("until test -e ready; do sleep 0.05; done; kill $(cat pid)")
        .await;
    let mut said = Vec::new();
    let exit = job
        .follow(pending(), |_, bytes| said.extend(bytes))
        .await
        .unwrap();
    assert!(!exit.stopped && !exit.left_running);
    assert_eq!(String::from_utf8_lossy(&said), "bye\n");
}

#[tokio::test]
async fn temporary_folders_last_for_the_session_and_are_private() {
    let fixture = Fixture::new();
    let name = format!("session-{}", fastrand::u64(..));
    let shell = full(&fixture);
    shell
        .succeeds(&format!("echo 1 >/tmp/{name}; echo 2 >/dev/shm/{name}"))
        .await;
    assert_eq!(
        shell
            .succeeds(&format!("cat /tmp/{name} /dev/shm/{name}"))
            .await,
        "1\n2\n"
    );
    for folder in ["/tmp", "/dev/shm"] {
        let path = format!("{folder}/{name}");
        assert!(!fs::exists(&path).unwrap());
        full(&fixture).succeeds(&format!("test ! -e {path}")).await;
    }
}

#[tokio::test]
async fn the_workspace_cannot_be_moved_away_from_the_mounts_that_hide_its_secrets() {
    // It lies in `/tmp`, so the folders above it are in the commands' own.
    let top = tempfile::tempdir_in("/tmp").unwrap();
    let work = top.path().join("above/work");
    fs::create_dir_all(&work).unwrap();
    let shell = Shell::new(in_full(Sandbox::builder(&Jail::open(&work).unwrap())));
    for folder in [top.path(), work.parent().unwrap()] {
        let ran = shell
            .run(&format!("mv {0} {0}-moved", folder.display()))
            .await;
        assert!(!ran.exit.success() && work.exists(), "{ran:?}");
    }
}

#[tokio::test]
async fn a_grant_that_is_replaced_is_seen_anew() {
    let fixture = Fixture::new();
    let grant = fixture.write("outside/settings", "old");
    let shell = Shell::new(fixture.full(SandboxSpec::new().with_read_grant(&grant)));
    assert_eq!(shell.succeeds("cat ../outside/settings").await, "old");
    fs::rename(fixture.write("outside/saved", "new"), grant).unwrap();
    assert_eq!(shell.succeeds("cat ../outside/settings").await, "new");
}

#[tokio::test]
async fn a_terminal_shows_a_question_and_takes_the_answer() {
    let fixture = Fixture::new();
    for shell in fixture.all_tiers().map(Shell::new) {
        let script =
            "test -t 0 -a -t 1 -a -t 2 && read -p 'Name? ' name </dev/tty && echo \"Hello, $name\"";
        let spawned = shell
            .session
            .spawn_in_terminal(bash(&shell.sandbox, script));
        let mut child = spawned.await.unwrap();
        child
            .take_terminal()
            .unwrap()
            .write(b"Ada\n")
            .await
            .unwrap();
        let ran = collect(child).await;
        assert!(
            ran.exit.success() && ran.text.contains("Hello, Ada"),
            "{ran:?}"
        );
        shell
            .succeeds("if read line || read line </dev/tty; then false; fi")
            .await;
    }
}

#[tokio::test]
async fn a_killed_host_takes_its_jobs_along_and_the_next_sweeps_its_folders() {
    if let Some(mut host) = rerun(&[]) {
        let fixture = Fixture::new();
        let tmp = fixture.write("tmp/agent-sandbox-of-another-program/file", "");
        let tmp = tmp.ancestors().nth(2).unwrap();
        host.current_dir(fixture.path("work")).env("TMPDIR", tmp);
        let mut left = Vec::new();
        for _ in 0..2 {
            assert_eq!(host.output().unwrap().status.signal(), Some(libc::SIGKILL));
            eventually("the job died", || !fixture.lock_is_held()).await;
            left.push(names_in(tmp));
        }
        // The other program's folder, and those of the last host's two sandboxes.
        assert_eq!((left[0].len(), left[1].len()), (3, 3), "{left:?}");
        let kept: Vec<_> = left[0]
            .iter()
            .filter(|name| left[1].contains(name))
            .collect();
        return assert_eq!(kept, ["agent-sandbox-of-another-program"]);
    }
    let sandbox = || in_full(Sandbox::builder(&Jail::open(".").unwrap()));
    let shell = Shell::new(sandbox());
    let _other = sandbox();
    let _job = shell
        .leave(&format!(
            "{HOLD_LOCK}; trap '' TERM HUP; setsid sleep 600 &"
        ))
        .await;
    kill_process(getpid(), Signal::KILL).unwrap();
}

#[tokio::test]
async fn files_can_be_linked_between_folders_wherever_commands_write() {
    let fixture = Fixture::new();
    let link = "for top in . ~ /tmp /var/tmp /dev/shm; do d=$(mktemp -dp $top); mkdir $d/b; touch $d/a; ln $d/a $d/b; done";
    full(&fixture).succeeds(link).await;
}

#[tokio::test]
#[ignore = "needs strace and gdb"]
async fn a_command_can_trace_its_own_children_and_no_others() {
    let fixture = Fixture::new();
    for shell in fixture.both_tiers(SandboxSpec::new()).map(Shell::new) {
        assert!(
            shell
                .succeeds("strace -f -e trace=execve true")
                .await
                .contains("execve(")
        );
        let debugged = shell.succeeds("gdb -batch -ex run /bin/true").await;
        assert!(debugged.contains("exited normally"), "{debugged}");
        let _job = shell.leave("sleep 600 & echo $! >pid").await;
        let ran = shell.run("timeout 20 strace -p $(cat pid)").await;
        assert!(ran.text.contains("not permitted"), "{ran:?}");
        fails(&shell.sandbox, "strace true", "not permitted").await;
    }
}

#[tokio::test]
async fn an_archive_of_another_user_unpacks_as_the_hosts_own() {
    let fixture = Fixture::new();
    let script =
        "touch a; tar --owner=4321 --group=4321 -cf a.tar a; rm a; tar xf a.tar; test -O a";
    for shell in fixture.both_tiers(SandboxSpec::new()).map(Shell::new) {
        shell.succeeds(script).await;
    }
}
