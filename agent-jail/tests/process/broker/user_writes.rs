//! Commands that prepare something, and then wait for the user.

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, Instant};

use agent_jail::changes::CommandLog;
use agent_jail::fs::Jail;
use agent_jail::process::{Sandbox, SandboxSpec};

use crate::support::*;
use crate::trial::{PAUSE, Setup, Trial};

fn trials() -> [Trial; 2] {
    Setup::brokered().map(|setup| setup.trial(SandboxSpec::new().with_relaxed_hiding(true)))
}

#[tokio::test]
async fn reading_meanwhile_does_not_make_the_users_write_the_agents() {
    for trial in trials() {
        let script = "exec 3>.env; : >paused; until test -e resumed; do : <.env; done";
        let fill_in = async || {
            let path = trial.fixture.path("work/.env");
            let mut file = File::options().append(true).open(path).unwrap();
            tokio::time::sleep(Duration::from_millis(200)).await;
            file.write_all(CANARY.as_bytes()).unwrap();
        };
        trial.meanwhile(script, fill_in).await;
        assert!(!trial.run("cat .env").await.text.contains(CANARY));
    }
}

#[tokio::test]
async fn a_writer_that_came_first_is_not_taken_for_the_agent() {
    for trial in trials() {
        trial.succeeds(": >.env").await;
        let path = trial.fixture.path("work/.env");
        let mut file = File::options().append(true).open(path).unwrap();
        let fill_in = async || file.write_all(CANARY.as_bytes()).unwrap();
        trial
            .meanwhile(&format!("exec 3>>.env; {PAUSE}"), fill_in)
            .await;
        assert!(!trial.run("cat .env").await.text.contains(CANARY));
    }
}

#[tokio::test]
async fn the_check_around_another_command_is_not_taken_for_the_user() {
    for trial in trials() {
        let script = format!("exec 3>.env; {PAUSE}; echo KEY= >&3");
        let run_another = async || drop(trial.succeeds("true").await);
        trial.meanwhile(&script, run_another).await;
        assert_eq!(trial.succeeds("cat .env").await, "KEY=\n");
    }
}

#[tokio::test]
async fn a_fifo_of_a_sensitive_name_is_not_opened() {
    for trial in trials() {
        let serve = async || {
            let path = trial.fixture.path("work/.env");
            rustix::fs::mkfifoat(rustix::fs::CWD, path, 0o600.into()).unwrap();
        };
        let ran = trial.meanwhile(&format!("{PAUSE}; : <>.env"), serve).await;
        assert!(ran.text.contains("Permission denied"), "{ran:?}");
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn git_renames_what_has_a_sensitive_name() {
    for trial in trials() {
        let commit = "git init -q; echo KEY= >.env.example; git add -A; git commit -qm one";
        let rename = "git mv .env.example sample; git checkout -qb fix/config; git branch -m other";
        let text = trial
            .succeeds(&format!("{commit}; {rename}; ls -A; cat sample"))
            .await;
        assert_eq!(text, ".git\nsample\nKEY=\n");
    }
}

#[tokio::test]
async fn no_way_in_that_was_made_beforehand_shows_what_the_user_fills_in() {
    let attempts = [
        (
            "exec 3>app/.env",
            "chmod 0 app; ln -L /proc/self/fd/3 out; cat out /proc/self/fd/3",
        ),
        (
            "touch app/new; ln app/new twin; mv app/new app/.env",
            "cat twin",
        ),
    ];
    for (prepare, read) in attempts {
        for trial in trials() {
            let script = format!("mkdir app; {prepare}; {PAUSE}; {read}; chmod 700 app; echo end");
            let fill_in = async || drop(trial.fixture.write("work/app/.env", CANARY));
            let text = trial.meanwhile(&script, fill_in).await.text;
            assert!(text.ends_with("end\n") && !text.contains(CANARY), "{text}");
        }
    }
}

#[tokio::test]
async fn a_refused_open_does_not_empty_a_hidden_file_through_its_other_name() {
    let trial = Setup::brokered()[0].trial(SandboxSpec::new());
    let secret = trial.fixture.write("work/.env", CANARY);
    fs::hard_link(secret, trial.fixture.path("work/twin")).unwrap();
    trial.fixture.write("work/plain", "text");
    assert!(!trial.run(": >twin").await.exit.success());
    trial.succeeds(": >plain").await;
    assert_eq!(trial.fixture.read("work/.env"), CANARY);
    assert_eq!(trial.fixture.read("work/plain"), "");
}

#[tokio::test]
async fn a_repository_that_the_user_makes_meanwhile_is_read_only() {
    for trial in trials() {
        // The user's folder may get this one's inode.
        trial.succeeds("mkdir -p old/.git").await;
        fs::remove_dir_all(trial.fixture.path("work/old")).unwrap();
        let change = "echo x >new/.git/HEAD; rm -rf new/.git; mv new/.git moved; \
                      exec 3<new/.git/HEAD; chmod 0 new; echo x >/proc/self/fd/3; chmod 700 new";
        let script = format!("{PAUSE}; {change}; mkdir -p own/.git && echo x >own/.git/HEAD");
        let make = async || drop(trial.fixture.write("work/new/.git/HEAD", "users"));
        assert!(trial.meanwhile(&script, make).await.exit.success());
        trial.run(change).await;
        assert_eq!(trial.fixture.read("work/new/.git/HEAD"), "users");
        trial.succeeds("rm -r own").await;
    }
}

#[tokio::test]
#[ignore = "needs python3"]
async fn what_would_outwit_the_broker_is_refused() {
    let attempts = [
        "socket.socket().setsockopt(socket.IPPROTO_TCP, 30, 1)",
        "fcntl.fcntl(os.open('leased', os.O_CREAT), fcntl.F_SETLEASE, fcntl.F_RDLCK)",
        "assert ctypes.CDLL(None).syscall(444, 0, 0, 1) > 0",
    ];
    for (setup, works) in [(Setup::brokered()[0], false), (Setup::UNCONFINED, true)] {
        let trial = setup.trial(SandboxSpec::new());
        for attempt in attempts {
            let script = format!("python3 -c \"import ctypes, fcntl, os, socket; {attempt}\"");
            let ran = trial.run(&script).await;
            assert_eq!(ran.exit.success(), works, "{attempt}: {ran:?}");
        }
    }
}

#[tokio::test]
#[ignore = "needs python3"]
async fn a_job_that_swaps_a_link_in_gets_no_socket_into_the_repository() {
    let setup = Setup {
        in_session: true,
        ..Setup::brokered()[0]
    };
    let trial = setup.trial(SandboxSpec::new());
    trial.fixture.write("work/.git/HEAD", "");
    let swap = "import ctypes\nwhile True: ctypes.CDLL(None).renameat2(-100, b'a', -100, b'b', 2)";
    let bind = "import socket\nfor name in range(1000):\n with socket.socket(socket.AF_UNIX) as it:\n  \
                try: it.bind(f'a/{name}')\n  except OSError: pass";
    let script = format!("mkdir a; ln -s .git b; python3 -c \"{swap}\" &");
    let mut job = trial.spawn(&script).await;
    assert!(job.wait().await.unwrap().left_running);
    trial.succeeds(&format!("python3 -c \"{bind}\"")).await;
    assert_eq!(names_in(trial.fixture.path("work/.git")), ["HEAD"]);
}

#[tokio::test]
async fn a_program_runs_from_each_private_folder_and_through_an_earlier_link() {
    let setup = Setup {
        in_session: true,
        ..Setup::brokered()[0]
    };
    let trial = setup.trial(SandboxSpec::new());
    for folder in ["/tmp", "/var/tmp", "/dev/shm"] {
        let make = format!("made=$(mktemp -dp {folder}); ln -sfn $made link; cd $made");
        trial
            .succeeds(&format!("{make}; cp /bin/true .; ./true"))
            .await;
        trial.succeeds("test -d link/; link/true").await;
    }
}

#[tokio::test]
async fn the_log_tells_what_a_command_changed_from_what_it_only_read() {
    for setup in Setup::brokered() {
        let fixture = Fixture::new();
        for name in ["read", "written", "removed", "closed"] {
            fixture.write(&format!("work/{name}"), "");
        }
        let jail = Jail::open(fixture.path("work")).unwrap();
        let log = CommandLog::new(&jail);
        let start = Instant::now();
        let trial = setup.trial_of(fixture, setup.build(Sandbox::builder(&jail)));
        let script = "cat read; dd of=written conv=nocreat; rm removed; chmod 0 closed";
        trial.succeeds(script).await;
        let commands = log.since(start);
        let changed = |name: &str| commands.may_have_changed(name.as_ref(), None);
        let names = ["read", "written", "removed", "closed"];
        assert_eq!(names.map(changed), [false, true, true, true], "{setup:?}");
    }
}
