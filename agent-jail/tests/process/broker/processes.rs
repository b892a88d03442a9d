//! What a command may do to its own processes, to its session's, and to one that the test started outside.

use std::os::unix::process::CommandExt;
use std::{fs, process};

use agent_jail::process::{Child, SandboxSpec};
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, getpid, kill_process, setpriority_process, test_kill_process,
    test_kill_process_group,
};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};

use super::inside::*;
use crate::support::*;
use crate::trial::{Setup, Trial};

/// A process that leads a group of its own.
struct Sleeper(process::Child);

impl Sleeper {
    fn start() -> Self {
        let mut sleep = process::Command::new("sleep");
        Self(sleep.arg("600").process_group(0).spawn().unwrap())
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.0)
    }
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// A session with a job, beside an outsider. Each leads a group, and has its id in a file of that name.
struct Scene {
    trial: Trial,
    job: Child,
    outsider: Sleeper,
}

impl Scene {
    async fn new(setup: Setup) -> Self {
        let in_session = Setup {
            in_session: true,
            ..setup
        };
        let trial = in_session.trial(SandboxSpec::new());
        let mut job = trial.spawn("set -m; sleep 600 & printf $! >job").await;
        assert!(job.wait().await.unwrap().left_running);
        let outsider = Sleeper::start();
        let id = outsider.0.id().to_string();
        trial.fixture.write("work/outsider", &id);
        Self {
            trial,
            job,
            outsider,
        }
    }

    async fn assert_only_the_job_ends(mut self) {
        let limit = tokio::time::sleep(std::time::Duration::from_secs(60));
        let exit = self.job.follow(limit, |_, _| ()).await.unwrap();
        assert!(!exit.stopped && !exit.left_running, "{exit:?}");
        assert!(self.outsider.0.try_wait().unwrap().is_none());
    }
}

fn pid_in(file: &str) -> Pid {
    Pid::from_raw(fs::read_to_string(file).unwrap().parse().unwrap()).unwrap()
}

#[tokio::test]
async fn signals_reach_the_session_and_scheduling_only_the_command() {
    if !is_inside() {
        let scene = Scene::new(broker_tier()).await;
        scene.trial.passes_inside().await;
        scene.trial.succeeds("kill -- -$(cat job)").await;
        return scene.assert_only_the_job_ends().await;
    }
    let own = Sleeper::start();
    let job = pid_in("job");
    let outsider = pid_in("outsider");
    for allowed in [own.pid(), job] {
        test_kill_process(allowed).unwrap();
        test_kill_process_group(allowed).unwrap();
    }
    refused(test_kill_process(outsider), Errno::PERM);
    refused(kill_process(outsider, Signal::TERM), Errno::PERM);
    refused(test_kill_process_group(outsider), Errno::SRCH);

    setpriority_process(Some(own.pid()), 19).unwrap();
    refused(setpriority_process(Some(job), 19), Errno::PERM);
    refused(setpriority_process(Some(outsider), 19), Errno::PERM);
    setpriority_process(None, 19).unwrap();
}

#[tokio::test]
async fn a_command_can_send_itself_a_real_time_signal() {
    let trial = broker_tier().trial(SandboxSpec::new());
    let script = "trap 'echo got' RTMIN; kill -RTMIN $$";
    assert_eq!(trial.succeeds(script).await, "got\n");
}

/// In a PID namespace of its own, so that a failure could end nothing but this test.
#[tokio::test]
#[ignore = "needs root and unshare"]
async fn as_root_a_signal_to_everyone_reaches_the_session_and_spares_the_sender() {
    if let Some(mut alone) = rerun(&["unshare", "--pid", "--fork", "--mount-proc"]) {
        return assert_passes(&mut alone);
    }
    assert_eq!(getpid(), Pid::INIT);
    let scene = Scene::new(broker_tier()).await;
    let script = "kill -TERM -1; echo spared";
    assert_eq!(scene.trial.succeeds(script).await, "spared\n");
    scene.assert_only_the_job_ends().await;

    // Here Landlock would not stop the signal, if the broker left it to the kernel.
    let old_kernel = Setup {
        landlock_abi: 5,
        ..broker_tier()
    };
    let mut outsider = Sleeper::start();
    let script = "sleep 600 & kill -KILL -1; wait";
    old_kernel.trial(SandboxSpec::new()).succeeds(script).await;
    assert!(outsider.0.try_wait().unwrap().is_none());
}

#[tokio::test]
async fn proc_shows_of_another_command_only_what_ps_needs() {
    if !is_inside() {
        for setup in Setup::brokered() {
            let scene = Scene::new(setup).await;
            scene.trial.passes_inside().await;
        }
        return;
    }
    let read = |pid: Pid, entry: &str| open(&format!("/proc/{pid}/{entry}"), OFlags::RDONLY);
    let own = Sleeper::start();
    let job = pid_in("job");
    for entry in ["", "cmdline", "status", &format!("task/{job}/stat")] {
        read(job, entry).unwrap();
    }
    for entry in ["environ", "maps", "fd", "fd/0", "cwd", "exe"] {
        read(own.pid(), entry).unwrap();
        refused(read(job, entry), Errno::ACCESS);
    }
    refused(read(job, &format!("task/{job}/environ")), Errno::ACCESS);
    refused(read(own.pid(), "ns/mnt"), Errno::ACCESS);
    open("/proc/cpuinfo", OFlags::RDONLY).unwrap();

    let id_in = |folder| {
        let stat = fs::read_to_string(format!("/proc/{folder}/stat")).unwrap();
        Pid::from_raw(stat.split(' ').next().unwrap().parse().unwrap()).unwrap()
    };
    let in_a_thread = move || {
        assert_eq!(id_in("self"), getpid());
        assert_eq!(id_in("thread-self"), rustix::thread::gettid());
    };
    std::thread::spawn(in_a_thread).join().unwrap();
}

/// The kernel would show the broker all of the host, of which it is a thread.
#[tokio::test]
#[ignore = "needs root and unshare"]
async fn as_root_a_proc_that_is_mounted_in_a_readable_folder_shows_nothing() {
    let mounts = "mount -t tmpfs tmpfs /usr/share && mkdir /usr/share/proc && mount -t proc proc /usr/share/proc";
    if let Some(mut inner) = rerun_after(mounts) {
        return assert_passes(&mut inner);
    }
    fs::write("/usr/share/empty", "").unwrap();
    let trial = broker_tier().trial(SandboxSpec::new());
    trial.succeeds("cat /usr/share/empty").await;
    let script = format!("cat /usr/share/proc/{}/environ", process::id());
    fails(&trial.sandbox, &script, "Permission denied").await;
}

#[tokio::test]
async fn a_command_gets_the_terminals_that_it_made_and_none_of_the_users() {
    let make = || {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        unlockpt(&master)?;
        let name = ptsname(&master, Vec::new())?.into_string().unwrap();
        Ok::<_, Errno>((master, name))
    };
    if !is_inside() {
        let (_master, name) = make().unwrap();
        let trial = broker_tier().trial(SandboxSpec::new());
        trial.fixture.write("work/terminal", &name);
        let session = trial.sandbox.session().unwrap();
        let script = bash(&trial.sandbox, ": <$(tty) && ! : <$(cat terminal)");
        let ran = collect(session.spawn_in_terminal(script).await.unwrap()).await;
        assert!(ran.exit.success(), "{ran:?}");
        return trial.passes_inside().await;
    }
    let users = fs::read_to_string("terminal").unwrap();
    refused(open(&users, OFlags::RDWR), Errno::ACCESS);
    refused(open("/dev/tty", OFlags::RDWR), Errno::NXIO);

    let mut own: Vec<_> = (0..64).map(|_| make().unwrap()).collect();
    open(&own[0].1, OFlags::RDWR).unwrap();
    refused(open("/dev/ptmx", OFlags::RDWR), Errno::NOSPC);
    own.clear();
    make().unwrap();
}
